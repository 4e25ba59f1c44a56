"""Finds, by names alone, the functions and files from which a kernel may be reached."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from typing import NamedTuple

from kernelsight.launches.python.project import Project, may_import
from kernelsight.model.recent import recent
from kernelsight.model.text import Source


class Caller(NamedTuple):
    """Another file that may lead to a launch."""

    source: Source
    names: frozenset[str]
    """The kernels, functions, classes and methods through which it may."""


@recent(32)
def named_in(tree: ast.Module) -> dict[ast.FunctionDef, frozenset[str]]:
    """The names and attributes in each function's body."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    return {
        function: frozenset(
            node.id if isinstance(node, ast.Name) else node.attr
            for statement in function.body
            for node in ast.walk(statement)
            if isinstance(node, ast.Name | ast.Attribute)
        )
        for function in functions
    }


def leading_to(tree: ast.Module, names: Collection[str]) -> list[ast.FunctionDef]:
    """The functions from which one of these names can be reached, callers before those that they call."""
    named, found = named_in(tree), []
    while fresh := [each for each in named if each not in found and not named[each].isdisjoint(names)]:
        found += fresh
        names = {each.name for each in fresh}
    called = {name for each in found for name in named[each] - {each.name}}
    found.reverse()
    return sorted(found, key=lambda each: (each.name in called, each.name != "__init__"))


def entry_points(tree: ast.Module, names: Collection[str]) -> tuple[set[str], set[str]]:
    """What another file may use to reach one of these names: functions and classes, and the methods of those."""
    leading = set(leading_to(tree, names))
    public = {each.name for each in tree.body if isinstance(each, ast.FunctionDef) and each in leading} - {"main"}
    methods: set[str] = set()
    for kind in (each for each in tree.body if isinstance(each, ast.ClassDef)):
        own = {each.name for each in kind.body if isinstance(each, ast.FunctionDef) and each in leading}
        inherits = any(ast.unparse(base).rpartition(".")[2] in (*names, *public) for base in kind.bases)
        if own or inherits:
            public.add(kind.name)
            methods |= {name for name in own if not name.startswith("__")}
    return public, methods


def _is_test(source: Source) -> bool:
    return source.path.name.startswith("test") or source.path.parent.name in ("test", "tests")


def files_using(project: Project, source: Source, public: Collection[str]) -> list[Source]:
    """The files that do more than import one of a file's names. Programs come before tests, and short ones first."""
    if not public:
        return []
    names = "|".join(sorted(public))
    used = re.compile(
        rf"(?<!def )(?<!class )\b(?:{names})\s*[(\[.]|[(=][ \t]*(?:\w+\.)*(?:{names})\b|\b(?:{names}) as "
    )
    homes = {source.path.stem, *(folder.name for folder in project.folders_of(source.path))}
    found = [
        each
        for each in project.awaiting(public)
        if each.path != source.path and may_import(each, source.path, homes) and used.search(each.text)
    ]
    return sorted(found, key=lambda each: (_is_test(each), len(each.text)))
