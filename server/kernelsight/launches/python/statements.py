"""Executes statements."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kernelsight.launches.python import arrays, operators, shapes
from kernelsight.launches.python.aliases import shared_with
from kernelsight.launches.python.control import RETURNED as RETURNED
from kernelsight.launches.python.control import Control, stops
from kernelsight.launches.python.control import Flow as Flow
from kernelsight.launches.python.expressions import library_value
from kernelsight.launches.python.forgetting import unseen
from kernelsight.launches.python.operators import FAILURES, derived, has_gap, items
from kernelsight.launches.python.project import is_library
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Gap,
    Imported,
    Instance,
    Method,
    Module,
    OneOf,
    Raised,
    Scope,
    Site,
    Symbol,
    Value,
    describe,
    is_known,
    join_all,
    reachable,
    unknown,
)
from kernelsight.syntax.python.module import dotted_name

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

_IN_PLACE: dict[tuple[type, type], str] = {
    (list, ast.Add): "extend",
    (dict, ast.BitOr): "update",
    (set, ast.BitOr): "update",
}
_ITERATORS = ("zip", "map", "enumerate", "reversed", "chain", "product", "items", "keys", "values")
_GEOMETRY = ("shape", "dtype", "strides", "data")


def _is_iterator(node: ast.expr) -> bool:
    called = dotted_name(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
    return isinstance(node, ast.GeneratorExp) or called in _ITERATORS


class Executor:
    """Has one method for each kind of simple statement that matters, named after its `ast` class."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter
        self._evaluate = interpreter.evaluate
        self._control = Control(interpreter, self.block)

    def body(self, statements: list[ast.stmt], scope: Scope) -> bool:
        """Read a function's body, and say whether it is certain to return or raise before its end."""
        conditions = self._run.conditions
        around, exits = len(conditions.around), len(conditions.exits)
        try:
            return self.block(statements, scope) in ("return", "raise")
        finally:
            del conditions.around[around:], conditions.exits[exits:]

    def block(self, statements: list[ast.stmt], scope: Scope) -> Flow:
        for node in statements:
            kind = type(node).__name__.lower()
            compound = getattr(self._control, f"{kind}_", None)
            handler: Callable[[Any, Scope], Flow] | None = getattr(self, f"_{kind}", compound)
            if handler and (flow := handler(node, scope)):
                return flow
        return None

    def bind(self, name: str, value: Value, scope: Scope, node: ast.AST, perhaps: bool = False) -> None:
        """Assign a variable."""
        owner = scope.shared.get(name, scope)
        if perhaps or (owner is not scope and (self._run.doubted(owner) or RETURNED in scope.values)):
            value = self._run.perhaps(owner.values.get(name, MISSING), value, Site(scope.source, node), owner)
        scope.assign(name, value, node)
        if name in owner.exposed:
            self._run.forgetting.forget(value)

    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        site = Site(scope.source, target)
        if isinstance(target, ast.Name):
            self.bind(target.id, value, scope, target)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value, scope, site)
        elif isinstance(target, ast.Attribute):
            base = self._evaluate(target.value, scope)
            if RETURNED in scope.values and isinstance(base, Instance) and not self._run.wary:  # it may have returned
                value = self._run.perhaps(base.attributes.get(target.attr, MISSING), value, site, base)
            self.set_attribute(base, target.attr, value, site)
        elif isinstance(target, ast.Subscript):
            self._set_item(self._evaluate(target.value, scope), self._evaluate(target.slice, scope), value, site)

    def _unpack(self, targets: list[ast.expr], value: Value, scope: Scope, site: Site) -> None:
        values = items(value)
        star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if values is not None and star is not None:
            end = len(values) - len(targets) + star + 1
            values[star:end] = [values[star:end]]
        if values is None or len(values) != len(targets):
            indexed = isinstance(value, Symbol) and star is None
            values = [
                operators.item(value, at, site) if indexed else derived(value, site) for at in range(len(targets))
            ]
        for target, each in zip(targets, values, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, each, scope)

    def set_attribute(self, base: Value, name: str, value: Value, site: Site, perhaps: bool = False) -> None:
        run = self._run
        if isinstance(base, Instance | Class):
            run.objects.set(base, name, value, site, perhaps)
        elif isinstance(base, Module) and (scope := run.load(base)):
            weak = perhaps or run.doubt
            scope.assign(name, run.perhaps(scope.values.get(name, MISSING), value, site, scope) if weak else value)
            if name in scope.exposed:
                run.forgetting.forget(value)
        elif isinstance(base, OneOf):
            for option in base.options if run.wary else ():
                self.set_attribute(option, name, value, site, perhaps=True)
        else:
            run.forgetting.forget(value)
        if not isinstance(base, Symbol):
            return
        if name in _GEOMETRY:
            self._set_geometry(base, name, value)
        run.changed(base, Symbol("store", name, (base, value), site=site))
        for each in reachable(base, shared_with) if run.wary and not run.is_watched(base) else ():
            if isinstance(each, Instance):
                run.forgetting.forget((each, each.kind))
            elif isinstance(each, Class | Module):
                run.forgetting.forget(each)

    def _set_geometry(self, array: Symbol, name: str, value: Value) -> None:
        """The new shape is kept only if no launch has seen the old one."""
        before, is_new = array.data, not any(event.time > array.time for event in self._run.events[-1:])
        self._run.forgetting.reshaped(array, keep_dtype=name in ("shape", "strides"))
        if before and name == "shape" and is_new and array.op != "unknown" and not self._run.doubted(array):
            array.data = shapes.reshaped(before, value)

    def _set_item(self, base: Value, index: Value, value: Value, site: Site) -> None:
        run = self._run
        if isinstance(base, Symbol):
            run.changed(base, Symbol("store", "", (base, index, value), site=site))
        elif not run.wary:
            run.likely.special(base, "__setitem__", [index, value], site)
        if not isinstance(base, list | dict):
            if not isinstance(base, Instance):  # a `__setitem__` that changes anything has made it forgotten
                run.forgetting.forget(base)
            run.forgetting.forget(None if describe(base) else value)
            return
        try:
            if run.wary and (
                not is_known(index) or (isinstance(base, dict) and index not in base and run.doubted(base))
            ):
                run.spoil(base, site)
            if isinstance(index, slice):
                run.spoil(base, site)
                index, value = slice(0, 0), [Gap("unknown", "a slice is assigned", site=site, sources=(value,))]
            elif run.doubted(base) or (run.wary and has_gap(base)):
                absent = None if is_known(value) else MISSING
                value = run.perhaps(
                    base.get(index, absent) if isinstance(base, dict) else base[index], value, site, base
                )
            base[index] = value
        except FAILURES:
            run.spoil(base, site)
        if run.wary and has_gap(base):
            run.spoil(base, site)
            run.forgetting.forget(value)

    def some_item(self, iterable: Value, site: Site | None) -> Value:
        """One value for any item of an iterable."""
        if isinstance(iterable, range) or (isinstance(iterable, Symbol) and iterable.callee == "builtins.range"):
            ends = (iterable[0], iterable[-1]) if isinstance(iterable, range) and iterable else ()
            counter = replace(arrays.PYTHON_INT, bounds=(min(ends), max(ends)) if ends else None)
            return unknown("it changes in a loop", site, counter)
        if not isinstance(iterable, list | tuple):
            return unknown("it changes in a loop", site, sources=(iterable,))
        if self._run.wary:
            return self._run.forgetting.any_of(iterable, site)
        merged = join_all([each for each in iterable[:65] if not isinstance(each, Gap)], site)
        whole = len(iterable) <= 64 and not has_gap(iterable)
        if isinstance(merged, OneOf) or (whole and isinstance(merged, tuple)):
            return merged
        common = describe(merged)
        data = common if whole and common and common.is_scalar else common and replace(common, bounds=None)
        return unknown("it changes in a loop", site, data, (iterable,))

    def _return(self, node: ast.Return, scope: Scope) -> Flow:
        value = node.value and self._evaluate(node.value, scope)
        scope.assign(RETURNED, self._run.join(scope.values.get(RETURNED, MISSING), value, Site(scope.source, node)))
        return "return"

    def _raise(self, _node: ast.Raise, _scope: Scope) -> Flow:
        return "raise"

    def _assert(self, node: ast.Assert, scope: Scope) -> Flow:
        if not self._run.wary:
            return None
        self._run.conditions.check(test := self._evaluate(node.test, scope))
        return "raise" if operators.truth(test) is False else None

    def _break(self, _node: ast.Break, _scope: Scope) -> Flow:
        return "break"

    def _continue(self, _node: ast.Continue, _scope: Scope) -> Flow:
        return "continue"

    def _expr(self, node: ast.Expr, scope: Scope) -> Flow:
        if isinstance(node.value, ast.Constant):
            return None
        result = self._evaluate(node.value, scope)
        # A call whose result is dropped is made for what it does to its receiver or arguments.
        dropped = isinstance(result, Symbol) and result.op == "call" and not self._run.is_harmless(result)
        if dropped and not self._run.wary:
            callee = result.parts[0]
            receiver = callee.parts[:1] if isinstance(callee, Symbol) and callee.op == "attribute" else ()
            for each in (*receiver, *result.parts[1:], *result.keywords.values()):
                self._run.changed(each, result)
        return "raise" if self._run.wary and (stops(node) or isinstance(result, Raised)) else None

    def _assign(self, node: ast.Assign, scope: Scope) -> Flow:
        value = self._evaluate(node.value, scope)
        if self._run.wary and isinstance(value, Raised):
            return "raise"
        if self._run.wary and _is_iterator(node.value):  # it is read as a list, but is empty after one use
            self._run.spoil(value, None)
        for target in node.targets:
            self.assign(target, value, scope)
        return None

    def _annassign(self, node: ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            self.assign(node.target, self._evaluate(node.value, scope), scope)

    def _augassign(self, node: ast.AugAssign, scope: Scope) -> None:
        run, site, target = self._run, Site(scope.source, node), node.target
        if isinstance(target, ast.Name):
            base, index, old = None, None, self._evaluate(target, scope)
        elif isinstance(target, ast.Attribute):
            base, index = self._evaluate(target.value, scope), None
            old = self._evaluate.attribute(base, target.attr, Site(scope.source, target, scope))
        else:
            base, index = self._evaluate(target.value, scope), self._evaluate(target.slice, scope)
            old = self._evaluate.item(base, index, Site(scope.source, target, scope))
        operand = self._evaluate(node.value, scope)
        if isinstance(old, list | dict | set) and (method := _IN_PLACE.get((type(old), type(node.op)))):
            run.calls.call(Method(old, method), [operand], {}, site)
            return
        new, data = self._evaluate.operation(node.op, (old, operand), site), describe(old)
        if isinstance(old, Symbol) and data and not data.is_scalar:  # an array changes in place, and keeps its type
            run.forgetting.written(old)
            new.data, new.sources = old.data, (old,)
            new = old if run.wary else new
        elif run.wary and isinstance(old, list | dict | set | Symbol) and not data:
            run.forgetting.forget((old, operand))
            new = old if isinstance(old, list | dict | set) else new
        if isinstance(target, ast.Name):
            self.assign(target, new, scope)
        elif isinstance(target, ast.Attribute):
            self.set_attribute(base, target.attr, new, Site(scope.source, target), RETURNED in scope.values)
        else:
            self._set_item(base, index, new, Site(scope.source, target))

    def _delete(self, node: ast.Delete, scope: Scope) -> None:
        for target in node.targets:
            site = Site(scope.source, target)
            if isinstance(target, ast.Subscript):
                base, index = self._evaluate(target.value, scope), self._evaluate(target.slice, scope)
                if isinstance(base, list | dict) and isinstance(index, int | str):
                    self._run.calls.call(Method(base, "pop"), [index], {}, site)
                else:
                    self._run.spoil(base, site)
                    self._run.forgetting.forget(base)
            elif isinstance(target, ast.Attribute) and self._run.wary:
                base = self._evaluate(target.value, scope)
                self.set_attribute(base, target.attr, unseen(base, site), site, perhaps=True)

    def _functiondef(self, node: ast.FunctionDef, scope: Scope) -> None:
        self.bind(node.name, self._run.calls.decorate(self._run.calls.define(node, scope), node, scope), scope, node)

    def _asyncfunctiondef(self, node: ast.AsyncFunctionDef, scope: Scope) -> None:
        self._run.abandon(node, scope)

    def _classdef(self, node: ast.ClassDef, scope: Scope) -> None:
        self.bind(node.name, self._run.objects.define(node, scope), scope, node)

    def _global(self, node: ast.Global, scope: Scope) -> None:
        scope.shared |= dict.fromkeys(node.names, list(scope.chain())[-1])

    def _nonlocal(self, node: ast.Nonlocal, scope: Scope) -> None:
        scope.shared |= {name: owner for name in node.names if (owner := scope.owner(name))}

    def _import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            found = self._run.project.find(name, 0, scope.source.path)
            if isinstance(found, Module):
                self._run.importing(found)
                self._run.importing(Module(found.location.joinpath(*alias.name.removeprefix(name).split("."))))
            scope.assign(alias.asname or name, library_value(found) if isinstance(found, str) else found, alias)

    def _import_all(self, module: Module | str, scope: Scope, node: ast.alias) -> None:
        """Names are looked for there when they are used, but those that are already defined are replaced now."""
        run = self._run
        scope.stars.append(module)
        source = run.project.source(module) if isinstance(module, Module) else None
        for name, value in list(scope.values.items()):
            if name.startswith("_") or run.forgetting.is_code(value) or isinstance(value, Imported):
                continue
            if isinstance(module, str):
                if run.wary and not is_library(module):
                    scope.assign(name, run.join(value, unseen(value), None), node)
            elif source and name in source.text and run.member(module, name) is not MISSING:
                theirs = run.member(module, name)
                scope.assign(name, run.join(value, theirs, None) if "__all__" in source.text else theirs, node)

    def _importfrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        module = self._run.project.find(node.module or "", node.level, scope.source.path)
        if isinstance(module, Module):
            self._run.importing(module)
        for alias in node.names:
            if alias.name == "*":
                self._import_all(module, scope, alias)
                continue
            dotted = f"{module if isinstance(module, str) else node.module}.{alias.name}"
            foreign = not node.level and is_library(dotted)
            value = library_value(dotted) if foreign or isinstance(module, str) else Imported(module, alias.name)
            scope.assign(alias.asname or alias.name, value, alias)
