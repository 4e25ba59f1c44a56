"""What may make a kernel's globals mean something else at run time than they do in its slice."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from kernelsight.frontends.numba.slicer import Slice
from kernelsight.launches.python.calls import wrapped_function
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.project import Project
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Function,
    Imported,
    Module,
    Scope,
    Value,
    describe,
    library_name,
)
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import free_references, parse, span_of


class Change(NamedTuple):
    name: str
    """As the kernel writes it."""
    value: Value
    span: Span
    """Where it is assigned again."""

    @property
    def clause(self) -> str:
        return f"`{self.name}` is assigned at run time (line {self.span.shown_line} of {self.span.path.name})"

    @property
    def note(self) -> str:
        known = isinstance(self.value, int | float)
        used = f"These numbers are for {self.value!r}" if known else "These numbers may be for another"
        return f"{self.clause}, and numba keeps the value that it has at the first launch. {used}."


@lru_cache(maxsize=32)
def _assigned_in_functions(source: Source) -> dict[str, Span]:
    """By a `global` statement, or `globals()[name]`. The key `*` is for any other use of `globals()` or `exec`."""
    found: dict[str, Span] = {}
    if "global" not in source.text and "exec" not in source.text:
        return found
    for node in ast.walk(parse(source)):
        if isinstance(node, ast.FunctionDef):
            shared = {name for each in ast.walk(node) if isinstance(each, ast.Global) for name in each.names}
            for each in ast.walk(node) if shared else ():
                stored = each.id if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store) else None
                if (name := stored or getattr(each, "asname", None) or getattr(each, "name", None)) in shared:
                    found.setdefault(str(name), span_of(source, each))
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            if isinstance(node.slice, ast.Constant) and ast.unparse(node.value) == "globals()":
                found.setdefault(str(node.slice.value), span_of(source, node))
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("globals", "exec"):
            found.setdefault("*", span_of(source, node))
    return found


def _assigned_from_outside(project: Project, module: Source, name: str) -> Span | None:
    stem = module.path.parent.name if module.path.stem == "__init__" else module.path.stem
    assignment = rf"^[ \t]*(?:\w+\.)*(\w+)\.{name}[ \t]*(?:[-+*/|&]|//|<<|>>)?=(?!=)"
    for source in project.holding(f".{name}", assignment):
        aliases = {stem, *re.findall(rf"\b{re.escape(stem)}\s+as\s+(\w+)", source.text)}
        for found in re.finditer(assignment, source.text, re.MULTILINE):
            if found[1] in aliases:
                return Span(source, *found.span(1))
    return None


def _home(run: Interpreter, scope: Scope | None, name: str) -> tuple[Scope | None, str]:
    """The module that a global was first assigned in, and its name there."""
    for _ in range(20):
        if scope is None or not isinstance(imported := scope.values.get(name), Imported):
            break
        scope, name = run.load(imported.module), imported.name
    return scope, name


def _changed_at(run: Interpreter, scope: Scope, name: str, defined: int | None) -> Span | None:
    written = _assigned_in_functions(scope.source) if scope.history.keys() - {"__name__", "__file__"} else {}
    later = [node for time, _, node in scope.history.get(name, [])[1:] if defined and time > defined and node]
    return (
        written.get(name)
        or _assigned_from_outside(run.project, scope.source, name)
        or (span_of(scope.source, later[-1]) if later else None)
        or (None if name in scope.values else written.get("*"))
    )


def _globals(run: Interpreter, cut: Slice, function: Function) -> Iterator[tuple[str, Scope | None, str]]:
    """Each global that a function reads: as it is written, its module, and its name there."""
    assert isinstance(function.node, ast.FunctionDef)
    module = list(function.scope.chain())[-1]
    for dotted in free_references(function.node):
        written, *attributes = dotted.split(".")
        scope, name = function.scope.owner(written) or module, written
        while attributes and isinstance(holder := cut.references.get((function.node, written)), Module):
            name = attributes.pop(0)
            scope, written = run.load(holder) or scope, f"{written}.{name}"
        if scope.parent is None:
            yield written, *_home(run, scope, name)


def earlier_values(run: Interpreter, function: Function, dotted: str) -> list[Value]:
    """What a global has been, the latest first."""
    first, *attributes = dotted.split(".")
    scope, name = function.scope.owner(first), first
    holder = run.evaluate.lookup(first, function.scope)
    for name in attributes:
        if not isinstance(holder, Module):
            return []
        scope, holder = run.load(holder), run.member(holder, name)
    scope, name = _home(run, scope, name)
    is_global = scope is not None and scope.parent is None
    return [value for _, value, _ in reversed(scope.history.get(name, []))] if scope and is_global else []


def reassigned(run: Interpreter, cut: Slice, defined: int | None) -> list[Change]:
    """The globals of a slice that are assigned after the time `defined`, or by code that may run at any time."""
    found: dict[str, Change] = {}
    for function in cut.functions:
        for written, scope, name in _globals(run, cut, function):
            value = cut.references.get((function.node, written), MISSING)
            code = isinstance(value, Function | Class | Module) or wrapped_function(value)
            if written in found or scope is None or code or (library_name(value) and not describe(value)):
                continue
            if span := _changed_at(run, scope, name, defined):
                found[written] = Change(written, value, span)
    return list(found.values())


def extended(project: Project, names: Iterable[str]) -> str | None:
    """Which of these functions, methods or classes the project teaches numba, with `@overload` or its like."""
    for name in names:
        mention = rf"""\w\(\s*(?:[\w.]+\s*,\s*)?["']?(?:\w+\.)*{re.escape(name)}["']?\s*[,)]"""
        registers = rf"^(?:[ \t]*@[\w.]*|[\w.]*(?:overload|register|lower)[\w.]*){mention}"
        sources = project.holding(name, registers)
        if any(re.search(r"\b(?:extending|cudadecl|cudaimpl|imputils)\b", each.text) for each in sources):
            return name
    return None
