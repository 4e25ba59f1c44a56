"""Follows a file's host code to every place where it makes or launches a kernel."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable
from dataclasses import replace

from kernelsight.launches.python import arrays, certainty, mentions
from kernelsight.launches.python.budget import STATEMENT_STEPS
from kernelsight.launches.python.conditions import ALL_GUARDS, Condition, Conditions
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.needs import needed_frames
from kernelsight.launches.python.operators import has_gap, items
from kernelsight.launches.python.opt_ins import note_opt_ins
from kernelsight.launches.python.project import Project
from kernelsight.launches.python.values import (
    AnyArguments,
    Class,
    Function,
    Instance,
    Site,
    Symbol,
    Value,
    describe,
    unknown,
    wrapped_function,
)
from kernelsight.model.kernel import Argument
from kernelsight.model.recent import recent
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import PythonSyntaxError, span_of

MAX_LAUNCHING_FILES = 8
CALLER_STEPS = 5_000
"""For a function that nothing calls, and that leads to kernels only through others: it tells little."""
OTHER_FILE_STEPS = 15_000
MAX_REREADINGS = 4
"""What was skipped and is needed may itself need more that was skipped."""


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
    named, found = _mentions(tree), []
    while fresh := [each for each in named if each not in found and named[each] & names]:
        found += fresh
        names = {each.name for each in fresh}
    called = {name for each in found for name in named[each] - {each.name}}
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
    entered: set[ast.AST] = set()
    for node in leading * 2:  # a nested function is defined only once its parent has been read
        escaped = run.forgetting.escaped.get(node)
        function = run.functions.get(node)
        if function is None or node in entered or (node in run.calls.entered and not escaped):
            continue
        if any(wrapped_function(event) is function for event in run.events):
            continue
        entered.add(node)
        first = (run.first or run).calls
        is_direct = bool(_mentions(tree)[node] & names)
        if run.wary and not is_direct and node in first.entered and node not in first.eventful:
            continue
        # What else calls a function that has escaped is not known, nor whether anything does.
        condition = Condition() if escaped and node not in first.entered_blindly else None
        if run.wary and not escaped and _is_avoided(run, tree, node):
            condition = Condition(guards=ALL_GUARDS)
        with run.within(STATEMENT_STEPS if is_direct else CALLER_STEPS):
            enter_blindly(run, function, condition)
    reaching = names | {each.name for each in leading}
    for each in [each for node, each in run.forgetting.escaped.items() if isinstance(node, ast.Lambda)]:
        found = mentions.of(each.node)
        if each.scope.source == source and reaching & (found.names | found.attributes):
            with run.within(CALLER_STEPS):
                enter_blindly(run, each, Condition())
    return names


def _is_avoided(run: Interpreter, tree: ast.Module, function: ast.FunctionDef) -> bool:
    """Whether code that was read calls a function which was not reached, so that a test keeps the program from it."""
    if function.name not in mentions.changes(tree).called:
        return False
    read = (each for each in tree.body if not isinstance(each, ast.FunctionDef | ast.ClassDef))
    return any(function.name in mentions.of(each).names for each in read) or any(
        function.name in named for each, named in _mentions(tree).items() if each in run.calls.entered
    )


def enter_blindly(run: Interpreter, function: Function, condition: Condition | None = None) -> None:
    """Read a call of a function or method whose arguments are unknown. The first reading takes its defaults."""
    site = Site(function.scope.source, function.node)
    owner = next((each for each in run.classes if each.scope is function.scope), None)
    arguments: list[Value] = [AnyArguments("unknown", "its caller is not known")] if run.wary else []
    keywords = {"**": unknown("its caller is not known")} if run.wary else {}
    run.calls.entered_blindly.add(function.node)
    run.sharing.enter()
    run.conditions = Conditions()
    with run.doubting(condition) if condition else contextlib.nullcontext():
        if owner and "staticmethod" not in function.marks:
            made = None if "classmethod" in function.marks else run.calls.construct(owner, arguments, keywords, site)
            function = replace(function, receiver=made or owner)
            if run.wary:
                _share(run, owner, made)
        run.calls.enter(function, arguments, keywords, site)


def _share(run: Interpreter, owner: Class, instance: Instance | None) -> None:
    """A method's object may have been used before, and may be of a subclass."""
    derived = [each for each in run.classes if owner in each.order[1:]]
    run.forgetting.volatile(owner.scope, {name for each in derived for name in each.scope.values})
    if instance:
        instance.shared = True
        instance.forgotten |= any(
            each.find("__init__") is not owner.find("__init__") or each.fields for each in derived
        )


def _follow(run: Interpreter, source: Source, words: set[str], others: list[Source] | None = None) -> list[Source]:
    """Read a file, then the others that may launch its kernels. Returns those that did."""
    _explore(run, source, words)
    own = {name for name in _kernel_names(run, source) if _made_in(run.scopes[source.path].values.get(name), source)}
    own |= {each.name for each in _leading_to(run.tree(source), words) if each.name not in ("main", "__init__")}
    made = [event for event in run.events if event.site and event.site.source == source]
    if others is None:
        others = run.project.mentioning(own) if own and made else []
    eventful = []
    for other in others[:MAX_LAUNCHING_FILES]:
        run.sharing.enter()
        count = len(run.events)
        with run.within(OTHER_FILE_STEPS), contextlib.suppress(PythonSyntaxError):
            _explore(run, other, own)
        eventful += [other] if len(run.events) > count else []
    return eventful


def _is_use(event: Symbol) -> bool:
    """Whether an event does more than make a numba kernel."""
    return not wrapped_function(event) and not event.callee.endswith(("jit", "rawkernel"))


def trace(source: Source, snapshot: Snapshot, watches: Callable[[str], bool], words: set[str]) -> Interpreter:
    """`words` are the last parts of the names that `watches` accepts. Raises PythonSyntaxError and Cancelled."""
    project = Project(snapshot, source.path)
    others = _follow(run := Interpreter(project, watches), source, words)
    for _ in range(MAX_REREADINGS):
        if not (more := needed_frames(run)):
            break
        others = _follow(run := Interpreter(project, watches, {*run.needed, *more}), source, words)
    if any(map(_is_use, run.events)) or (run.events and "lambda" in source.text):
        _follow(wary := Interpreter(project, watches, run.needed, run), source, words, others)
        certainty.pair(run.events, wary.events, wary.defaults)
        note_opt_ins(run)
    return run


def _made_in(value: Value, source: Source) -> bool:
    return not isinstance(value, Symbol) or (value.site is not None and value.site.source == source)


def dimensions(value: Value) -> tuple[int, ...] | None:
    """A grid or a block."""
    extents = [arrays.as_int(each) for each in items(value) or [value]]
    known = tuple(extent for extent in extents if extent is not None and extent > 0)
    return known if len(known) == len(extents) else None


def shared_bytes(call: Symbol, value: Value) -> int | None:
    """Dynamic shared memory, given the argument for it or None."""
    if value is None:
        return None if "**" in call.keywords or has_gap(call.parts) else 0
    return arrays.as_int(value)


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
