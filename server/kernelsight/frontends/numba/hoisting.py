"""Moves a kernel out of its factory, so that numba compiles it once and not for each call of the factory."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.hostcode import expressions
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.hostcode.stability import Interval
from kernelsight.frontends.numba.discovery import Dispatcher
from kernelsight.frontends.numba.parameter import runtime_parameter
from kernelsight.frontends.numba.program import Globals
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Edit, Span, apply_edits, follow
from kernelsight.model.tree import Function, Variable
from kernelsight.syntax.python.module import definition_span, free_references, parse, span_of


def _check_globals(kernel: Dispatcher, names: Collection[str], top: ast.stmt, snapshot: Snapshot) -> None:
    """In its factory, the kernel takes the globals anew at each call. Outside it takes them once."""
    source = kernel.function.scope.source
    modules = Modules(snapshot, source.path)
    file = modules.file(source)
    place = next(each for each in file.tree.body if file.span(each) == span_of(source, top))
    if any(file.lookup(each.id, each) is None for each in file.reads.get(kernel.node.name, ())):
        raise RefusedError(f"at the top of the module, `{kernel.node.name}` would hide another")
    for name in sorted(names):
        value = replace(expressions.read(modules, file, name, place), containers=frozenset(name.split(".")[-1:]))
        Interval(modules, file, place).keep(value)
        bindings = (binding for each in value.names if each.file is file for binding in each.bindings)
        at_once = kernel.signature is not None or name not in free_references(kernel.node)
        if at_once and any(file.precedes(place, binding) for binding in bindings):
            raise RefusedError(f"`{name}` is defined after the factory")


def hoist(
    kernel: Dispatcher,
    passed: str,
    edits: Sequence[Edit],
    snapshot: Snapshot | None = None,
    others: Collection[str] = (),
) -> list[Edit]:
    """`edits` make the closure value `passed` a parameter, and the `others`. Those inside the kernel move with it."""
    scope, source = kernel.function.scope, kernel.function.scope.source
    module = list(scope.chain())[-1]
    decorators = {n.id for each in kernel.node.decorator_list for n in ast.walk(each) if isinstance(n, ast.Name)}
    names = ({name.partition(".")[0] for name in free_references(kernel.node)} | decorators) - {passed, *others}
    if left := sorted(name for name in names if scope.owner(name) not in (module, None)):
        raise RefusedError(f"the kernel also takes `{left[0]}` from its factory")
    if kernel.node.name in module.values or not kernel.node.decorator_list:
        raise RefusedError(f"`{kernel.node.name}` cannot be moved to the top of the module")
    whole = definition_span(source, kernel.node)
    top = next(each for each in reversed(parse(source).body) if each.lineno <= kernel.node.lineno)
    needed = ({*free_references(kernel.node)} | decorators) - {passed, *others}
    _check_globals(kernel, needed, top, snapshot or Snapshot({source.path: source}))
    first = min(node.lineno for node in (top, *getattr(top, "decorator_list", ()))) - 1
    while first and source.line_span(first - 1).text.startswith("#"):
        first -= 1
    start = whole.line
    while source.line_span(start - 1).text.lstrip().startswith("#"):
        start -= 1
    after = re.compile(r"[^\r\n]*\s*[\r\n]|[^\r\n]*").match(source.plain, whole.end)
    lines = Span(source, source.lines.starts[start], after.end() if after else whole.end)
    inside = [edit for edit in edits if lines.contains(edit.span)]
    text = apply_edits(inside).get(source.path, source).text[slice(*follow(lines, inside))].replace("\r\n", "\n")
    moved = re.sub(rf"(?m)^{whole.indent}", "", text).rstrip() + "\n\n\n"
    return [source.line_span(first).prepend(moved), lines.replace(""), *(edit for edit in edits if edit not in inside)]


def captured(scope: Globals, program: Function) -> list[Variable]:
    """The numbers that a kernel takes from its factory."""
    constants = dict.fromkeys(node.variable for node in program.nodes() if node.variable and node.value is not None)
    owners = ((each, scope.kernel.function.scope.owner(each.name)) for each in constants if each.role == "global")
    return [each for each, owner in owners if owner and owner.function]


def _in_turn(rounds: Iterable[Sequence[Edit]]) -> list[Edit]:
    """Each round was worked out for the same text. Where several add an item to one list, commas go between them."""
    found: dict[Span, str] = {}
    for edit in (edit for edits in rounds for edit in edits):
        before = found.get(edit.span, "")
        apart = not before or before.rstrip().endswith(",") or edit.text.startswith((",", "\r", "\n"))
        found[edit.span] = (
            before if edit.text == before else before + (edit.text if apart else f", {edit.text.lstrip()}")
        )
    return [Edit(span, text) for span, text in found.items()]


def out_of_factory(run: Interpreter, scope: Globals, program: Function, constant: Variable) -> list[Edit]:
    """It can leave only with all the numbers that it takes from there."""
    constants = captured(scope, program) or [constant]
    edits = _in_turn(runtime_parameter(run, scope, program, each) for each in constants)
    return hoist(scope.kernel, constant.name, edits, run.project.snapshot, [each.name for each in constants])
