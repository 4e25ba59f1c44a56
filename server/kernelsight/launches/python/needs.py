"""Finds the skipped code whose values a kernel needs."""

from __future__ import annotations

import ast
from bisect import bisect
from collections.abc import Iterable
from typing import TYPE_CHECKING

from kernelsight.launches.python import mentions
from kernelsight.launches.python.values import (
    Class,
    Function,
    Instance,
    Module,
    OneOf,
    Symbol,
    Value,
    members,
    reachable,
)

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter


def _globals(run: Interpreter, function: Function) -> list[Value]:
    found = mentions.of(function.node)
    values = [run.evaluate.lookup(name, function.scope) for name in found.names - found.assigned]
    modules = [each for each in values if isinstance(each, Module)]
    return [*values, *(run.member(module, name) for module in modules for name in found.attributes)]


def _is_typed(value: Value) -> bool:
    """Of a launch's array, the type is enough."""
    return isinstance(value, Symbol) and value.data is not None and bool(value.data.dtype and value.data.shape)


def _passed(values: Iterable[Value], depth: int = 0) -> list[Value]:
    found = []
    for each in values:
        if isinstance(each, tuple | list) and depth < 2:
            found += _passed(members(each), depth + 1)
        elif not _is_typed(each):
            found.append(each)
    return found


def needed_frames(run: Interpreter, events: Iterable[Symbol] | None = None) -> set[ast.AST]:
    """The functions and top-level statements in which such code stands, for some events or else for all."""

    def inputs(value: Value) -> Iterable[Value]:
        if isinstance(value, Symbol) and value.event:
            return _passed((*value.parts, *value.keywords.values()))
        if isinstance(value, Symbol):
            return *value.parts, *value.keywords.values(), *value.sources, *value.effects
        if isinstance(value, Function):
            return *value.defaults.values(), *_globals(run, value)
        if isinstance(value, Instance | Class):
            return members(value.attributes if isinstance(value, Instance) else value.scope.values)
        return value.options if isinstance(value, OneOf) else members(value)

    reached = reachable(tuple(run.events if events is None else events), inputs) if run.skipped else ()
    times = sorted(each.time for each in reached if isinstance(each, Symbol) and each.op == "unknown")
    return {frame for during, frame in run.skipped if bisect(times, during.start) < bisect(times, during.stop)}
