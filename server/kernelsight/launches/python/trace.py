"""Follows a file's host code to every place where it makes or launches a kernel."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable
from dataclasses import replace

from kernelsight.launches.python import arrays
from kernelsight.launches.python.calls import wrapped_function
from kernelsight.launches.python.interpreter import STATEMENT_STEPS, Interpreter
from kernelsight.launches.python.operators import items
from kernelsight.launches.python.project import Project
from kernelsight.launches.python.values import Function, Site, Symbol, Value, describe
from kernelsight.model.kernel import Argument
from kernelsight.model.recent import recent
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import PythonSyntaxError, span_of

MAX_LAUNCHING_FILES = 8
CALLER_STEPS = 5_000
"""For a function that nothing calls, and that leads to kernels only through others: it tells little."""
OTHER_FILE_STEPS = 15_000


@recent(32)
def _mentions(tree: ast.Module) -> dict[ast.FunctionDef, frozenset[str]]:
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


def _leading_to(tree: ast.Module, names: set[str]) -> list[ast.FunctionDef]:
    """The functions from which one of these names can be reached, callers before those that they call."""
    mentions, found = _mentions(tree), []
    while fresh := [each for each in mentions if each not in found and mentions[each] & names]:
        found += fresh
        names = {each.name for each in fresh}
    called = {name for each in found for name in mentions[each] - {each.name}}
    found.reverse()
    return sorted(found, key=lambda each: (each.name in called, each.name != "__init__"))


def _kernel_names(run: Interpreter, source: Source) -> set[str]:
    scopes = [run.scopes[source.path], *(each.scope for each in run.classes if each.scope.source == source)]

    def holds_kernel(value: Value) -> bool:
        inside = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list | tuple) else []
        return any(map(run.is_watched, (value, *inside[:64])))

    return {name for scope in scopes for name, value in scope.values.items() if holds_kernel(value)}


def _explore(run: Interpreter, source: Source, names: set[str]) -> set[str]:
    """Read a module, then call, with unknown arguments, the functions that lead to kernels and were not reached."""
    tree = run.tree(source)
    run.important.update(_leading_to(tree, names))
    run.read(source, "__main__")
    names = names | _kernel_names(run, source)
    leading = _leading_to(tree, names)
    run.important.update(leading)
    for node in leading * 2:  # a nested function is defined only once its parent has been read
        function = run.functions.get(node)
        if function is None or node in run.calls.entered or _is_kernel(run, function):
            continue
        with run.within(STATEMENT_STEPS if _mentions(tree)[node] & names else CALLER_STEPS):
            enter_blindly(run, function)
    return names


def enter_blindly(run: Interpreter, function: Function) -> None:
    """Read a call of a function or method with its defaults, and with its other arguments unknown."""
    site = Site(function.scope.source, function.node)
    owner = next((each for each in run.classes if each.scope is function.scope), None)
    if owner and "staticmethod" not in function.marks:
        receiver = owner if "classmethod" in function.marks else run.calls.construct(owner, [], {}, site)
        function = replace(function, receiver=receiver)
    run.calls.enter(function, [], {}, site)


def _is_kernel(run: Interpreter, function: Function) -> bool:
    return any(wrapped_function(event) is function for event in run.events)


def trace(source: Source, snapshot: Snapshot, watches: Callable[[str], bool], words: set[str]) -> Interpreter:
    """`words` are the last parts of the names that `watches` accepts. Raises PythonSyntaxError."""
    run = Interpreter(Project(snapshot, source.path), watches)
    _explore(run, source, words)
    own = {name for name in _kernel_names(run, source) if _made_in(run.scopes[source.path].values.get(name), source)}
    own |= {each.name for each in _leading_to(run.tree(source), words) if each.name not in ("main", "__init__")}
    if own and any(event.site and event.site.source == source for event in run.events):
        for other in run.project.mentioning(own)[:MAX_LAUNCHING_FILES]:
            with run.within(OTHER_FILE_STEPS), contextlib.suppress(PythonSyntaxError):
                _explore(run, other, own)
    return run


def _made_in(value: Value, source: Source) -> bool:
    return not isinstance(value, Symbol) or (value.site is not None and value.site.source == source)


def dimensions(value: Value) -> tuple[int, ...] | None:
    """A grid or a block."""
    extents = [arrays.as_int(each) for each in items(value) or [value]]
    known = tuple(extent for extent in extents if extent is not None and extent > 0)
    return known if len(known) == len(extents) else None


def part_span(site: Site | None, node: ast.AST | None) -> Span | None:
    return span_of(site.source, node) if site and node else None


def arguments(values: Value, site: Site | None, nodes: list[ast.expr]) -> tuple[Argument, ...] | None:
    """A launch's arguments, with their text where each is written out."""
    listed = items(values)
    if listed is None:
        return None
    plain = len(nodes) == len(listed) and not any(isinstance(node, ast.Starred) for node in nodes)
    return tuple(
        replace(describe(value) or Argument(), span=part_span(site, nodes[at]) if plain else None)
        for at, value in enumerate(listed)
    )
