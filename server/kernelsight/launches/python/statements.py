"""Executes statements. Where a condition is not known, both branches run and their results are joined."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal

from kernelsight.launches.python import arrays, operators
from kernelsight.launches.python.expressions import library_value
from kernelsight.launches.python.operators import FAILURES, derived, items, truth
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Imported,
    Instance,
    Module,
    OneOf,
    Scope,
    Site,
    Symbol,
    Value,
    describe,
    join,
    unknown,
)

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

Flow = Literal["return", "break", "continue"] | None
RETURNED = "<return>"
"""Under this name, a call's scope holds what it may return."""
LAUNCH_ROUNDS = 8
"""How often a loop that launches kernels is followed before its counter counts as unknown."""
MAX_ROUNDS = 4096


class Executor:
    """Has one method for each kind of statement that matters, named after its `ast` class."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter
        self._evaluate = interpreter.evaluate

    def block(self, statements: list[ast.stmt], scope: Scope) -> Flow:
        for node in statements:
            handler: Callable[[Any, Scope], Flow] | None = getattr(self, f"_{type(node).__name__.lower()}", None)
            if handler and (flow := handler(node, scope)):
                return flow
        return None

    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        site = Site(scope.source, target)
        if isinstance(target, ast.Name):
            scope.assign(target.id, value, target)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value, scope, site)
        elif isinstance(target, ast.Attribute):
            self._set_attribute(self._evaluate(target.value, scope), target.attr, value, site)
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

    def _set_attribute(self, base: Value, name: str, value: Value, site: Site) -> None:
        if isinstance(base, Instance):
            doubted = self._run.doubted(base)
            base.attributes[name] = join(base.attributes.get(name, MISSING), value, site) if doubted else value
        elif isinstance(base, Class):
            base.scope.assign(name, value)
        elif isinstance(base, Module) and (scope := self._run.load(base)):
            scope.assign(name, join(scope.values.get(name, MISSING), value, site) if self._run.doubt else value)
        elif isinstance(base, Symbol):
            self._run.changed(base, Symbol("store", name, (base, value), site=site))

    def _set_item(self, base: Value, index: Value, value: Value, site: Site) -> None:
        if isinstance(base, Symbol):
            self._run.changed(base, Symbol("store", "", (base, index, value), site=site))
        elif isinstance(base, list | dict):
            try:
                if self._run.doubted(base):
                    value = join(base.get(index, MISSING) if isinstance(base, dict) else base[index], value, site)
                base[index] = value
            except FAILURES:
                self._run.spoil(base, site)

    def some_item(self, iterable: Value, site: Site | None) -> Value:
        """One value for any item of an iterable."""
        if isinstance(iterable, range) or (isinstance(iterable, Symbol) and iterable.callee == "builtins.range"):
            data = arrays.PYTHON_INT
            if isinstance(iterable, range) and iterable:
                data = replace(data, bounds=(min(iterable[0], iterable[-1]), max(iterable[0], iterable[-1])))
            return unknown("it changes in a loop", site, data)
        listed = (
            [each for each in iterable if not isinstance(each, operators.Gap)]
            if isinstance(iterable, list | tuple)
            else []
        )
        merged = reduce(lambda a, b: join(a, b, site), listed[:64], None)
        return merged if isinstance(merged, OneOf | tuple) else unknown("it changes in a loop", site, describe(merged))

    def _either(self, branches: list[Callable[[], Flow]], scope: Scope, node: ast.AST) -> Flow:
        before, results = dict(scope.values), []
        for branch in branches:
            with self._run.doubting():
                results.append((branch(), dict(scope.values)))
            scope.values.clear()
            scope.values.update(before)
        flows = {flow for flow, _ in results}
        site = Site(scope.source, node)
        going_on = [values for flow, values in results if flow != "return"] or [before]
        for name in dict.fromkeys(name for _, values in results for name in values):
            options = [values for _, values in results] if name == RETURNED else going_on
            merged = reduce(lambda a, b: join(a, b, site), (values.get(name, MISSING) for values in options))
            if merged is not before.get(name, MISSING):
                scope.assign(name, merged)
        if len(flows) > 1 and flows & {"break", "continue"}:
            self._run.leaves_loop = True
        return flows.pop() if len(flows) == 1 else None

    def _if(self, node: ast.If, scope: Scope) -> Flow:
        chosen = truth(self._evaluate(node.test, scope))
        if chosen is not None:
            return self.block(node.body if chosen else node.orelse, scope)
        return self._either([lambda: self.block(node.body, scope), lambda: self.block(node.orelse, scope)], scope, node)

    def _match(self, node: ast.Match, scope: Scope) -> Flow:
        def branch(case: ast.match_case) -> Callable[[], Flow]:
            return lambda: self.block(case.body, scope)

        return self._either([branch(case) for case in node.cases], scope, node)

    def _loop(
        self, node: ast.For | ast.While, scope: Scope, advance: Callable[[], bool | None], any_round: Callable[[], None]
    ) -> Flow:
        """`advance` starts the next round and says whether there is one; `any_round` starts an arbitrary one."""
        outer, self._run.leaves_loop = self._run.leaves_loop, False
        try:
            for _ in range(MAX_ROUNDS):
                if self._run.leaves_loop or (more := advance()) is None:
                    break
                if not more:
                    return self.block(node.orelse, scope)
                if (flow := self.block(node.body, scope)) in ("break", "return"):
                    return None if flow == "break" else flow

            def once() -> Flow:
                any_round()
                return "return" if self.block(node.body, scope) == "return" else None

            return self._either([once, lambda: None], scope, node)
        finally:
            self._run.leaves_loop = outer

    def _for(self, node: ast.For, scope: Scope) -> Flow:
        iterable = self._evaluate(node.iter, scope)
        values, events, done = items(iterable), len(self._run.events), 0

        def advance() -> bool | None:
            nonlocal done
            launching = isinstance(iterable, range) and len(self._run.events) > events
            if values is not None and done == len(values):
                return False
            if values is None or (launching and done >= LAUNCH_ROUNDS):
                return None
            self.assign(node.target, values[done], scope)
            done += 1
            return True

        site = Site(scope.source, node.target)
        return self._loop(node, scope, advance, lambda: self.assign(node.target, self.some_item(iterable, site), scope))

    def _while(self, node: ast.While, scope: Scope) -> Flow:
        events = len(self._run.events)

        def advance() -> bool | None:
            going = truth(self._evaluate(node.test, scope))
            return None if going and len(self._run.events) > events + 4 * LAUNCH_ROUNDS else going

        return self._loop(node, scope, advance, lambda: None)

    def _try(self, node: ast.Try, scope: Scope) -> Flow:
        """Nothing is taken to raise: an optional import counts as present."""
        flow = self.block(node.body, scope) or self.block(node.orelse, scope)
        return self.block(node.finalbody, scope) or flow

    def _with(self, node: ast.With, scope: Scope) -> Flow:
        for each in node.items:
            value = self._evaluate(each.context_expr, scope)
            if each.optional_vars:
                self.assign(each.optional_vars, value, scope)
        return self.block(node.body, scope)

    def _return(self, node: ast.Return, scope: Scope) -> Flow:
        value = node.value and self._evaluate(node.value, scope)
        scope.assign(RETURNED, join(scope.values.get(RETURNED, MISSING), value, Site(scope.source, node)))
        return "return"

    def _raise(self, _node: ast.Raise, _scope: Scope) -> Flow:
        return "return"

    def _break(self, _node: ast.Break, _scope: Scope) -> Flow:
        return "break"

    def _continue(self, _node: ast.Continue, _scope: Scope) -> Flow:
        return "continue"

    def _expr(self, node: ast.Expr, scope: Scope) -> None:
        if isinstance(node.value, ast.Constant):
            return
        result = self._evaluate(node.value, scope)
        # A call whose result is dropped is made for what it does to its receiver or arguments.
        if isinstance(result, Symbol) and result.op == "call" and not self._run.is_harmless(result):
            callee = result.parts[0]
            receiver = callee.parts[:1] if isinstance(callee, Symbol) and callee.op == "attribute" else ()
            for each in (*receiver, *result.parts[1:], *result.keywords.values()):
                self._run.changed(each, result)

    def _assign(self, node: ast.Assign, scope: Scope) -> None:
        value = self._evaluate(node.value, scope)
        for target in node.targets:
            self.assign(target, value, scope)

    def _annassign(self, node: ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            self.assign(node.target, self._evaluate(node.value, scope), scope)

    def _augassign(self, node: ast.AugAssign, scope: Scope) -> None:
        old, site = self._evaluate(node.target, scope), Site(scope.source, node)
        new = operators.apply(node.op, (old, self._evaluate(node.value, scope)), site)
        if isinstance(new, Symbol) and (data := describe(old)) and data.shape != ():
            new.data = replace(data, bounds=None)  # an array changes in place, and so keeps its dtype
        self.assign(node.target, new, scope)

    def _functiondef(self, node: ast.FunctionDef, scope: Scope) -> None:
        scope.assign(node.name, self._run.calls.decorate(self._run.calls.define(node, scope), node, scope), node)

    def _classdef(self, node: ast.ClassDef, scope: Scope) -> None:
        inner = Scope(scope.source, scope, is_class=True)
        self.block(node.body, inner)
        scope.assign(node.name, Class(node, inner, tuple(self._evaluate.sequence(node.bases, scope))), node)
        self._run.classes.append(scope.values[node.name])

    def _global(self, node: ast.Global, scope: Scope) -> None:
        scope.shared |= dict.fromkeys(node.names, list(scope.chain())[-1])

    def _nonlocal(self, node: ast.Nonlocal, scope: Scope) -> None:
        scope.shared |= {name: owner for name in node.names if (owner := scope.owner(name))}

    def _import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            found = self._run.project.find(name, 0, scope.source.path)
            scope.assign(alias.asname or name, library_value(found) if isinstance(found, str) else found, alias)

    def _importfrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        module = self._run.project.find(node.module or "", node.level, scope.source.path)
        for alias in node.names:
            if alias.name == "*":
                scope.stars.append(module)
            else:
                value = (
                    library_value(f"{module}.{alias.name}") if isinstance(module, str) else Imported(module, alias.name)
                )
                scope.assign(alias.asname or alias.name, value, alias)
