"""Executes statements. Where a condition is not known, both branches run and their results are joined."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from kernelsight.launches.python import arrays, operators
from kernelsight.launches.python.expressions import library_value
from kernelsight.launches.python.operators import FAILURES, derived, items, truth
from kernelsight.launches.python.project import is_library
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Imported,
    Instance,
    Method,
    Module,
    OneOf,
    Scope,
    Site,
    Symbol,
    Value,
    describe,
    is_known,
    join,
    join_all,
    unknown,
)
from kernelsight.model.recent import recent

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

Flow = Literal["return", "break", "continue", "left"] | None
"""`left`: each way out of the round of a loop has been taken, and is noted with that loop."""
State = dict[str, Value]
RETURNED = "<return>"
"""Under this name, a call's scope holds what it may return."""
LAUNCH_ROUNDS = 8
"""How often a loop that launches kernels is followed before its counter counts as unknown."""
MAX_ROUNDS = 4096
SETTLING_ROUNDS = 4
"""An arbitrary round is read again while it makes unknown what the next could read."""
_IN_PLACE: dict[tuple[type, type], str] = {
    (list, ast.Add): "extend",
    (dict, ast.BitOr): "update",
    (set, ast.BitOr): "update",
}


@recent(1024)
def _assigned(loop: ast.For | ast.While) -> dict[str, ast.Name]:
    nodes = (node for statement in loop.body for node in ast.walk(statement))
    return {node.id: node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


class Executor:
    """Has one method for each kind of statement that matters, named after its `ast` class."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter
        self._evaluate = interpreter.evaluate
        self._exits: list[dict[str, list[State]]] = []
        """For each loop being read, the states in which it may have met `break` and `continue`."""

    def body(self, statements: list[ast.stmt], scope: Scope) -> bool:
        """Read a function's body, and say whether it is certain to return or raise before its end."""
        doubt = self._run.doubt
        try:
            return self.block(statements, scope) == "return"
        finally:
            self._run.doubt = doubt

    def block(self, statements: list[ast.stmt], scope: Scope) -> Flow:
        for node in statements:
            handler: Callable[[Any, Scope], Flow] | None = getattr(self, f"_{type(node).__name__.lower()}", None)
            if handler and (flow := handler(node, scope)):
                return flow
        return None

    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        site = Site(scope.source, target)
        if isinstance(target, ast.Name):
            if (self._run.doubt or RETURNED in scope.values) and target.id in scope.shared:
                value = self._run.perhaps(scope.shared[target.id].values.get(target.id, MISSING), value, site)
            scope.assign(target.id, value, target)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value, scope, site)
        elif isinstance(target, ast.Attribute):
            base = self._evaluate(target.value, scope)
            if RETURNED in scope.values and isinstance(base, Instance):  # the call may have returned by now
                value = self._run.perhaps(base.attributes.get(target.attr, MISSING), value, site)
            self._set_attribute(base, target.attr, value, site)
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
            base.attributes[name] = (
                self._run.perhaps(base.attributes.get(name, MISSING), value, site) if doubted else value
            )
        elif isinstance(base, Class):
            base.scope.assign(name, self._run.perhaps(base.find(name), value, site) if self._run.doubt else value)
        elif isinstance(base, Module) and (scope := self._run.load(base)):
            scope.assign(
                name, self._run.perhaps(scope.values.get(name, MISSING), value, site) if self._run.doubt else value
            )
        elif isinstance(base, Symbol):
            self._run.changed(base, Symbol("store", name, (base, value), site=site))

    def _set_item(self, base: Value, index: Value, value: Value, site: Site) -> None:
        if isinstance(base, Symbol):
            self._run.changed(base, Symbol("store", "", (base, index, value), site=site))
        elif isinstance(base, list | dict):
            try:
                if self._run.doubted(base):
                    absent = None if is_known(value) else MISSING
                    value = self._run.perhaps(
                        base.get(index, absent) if isinstance(base, dict) else base[index], value, site
                    )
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
        merged = join_all(listed[:64], site)
        whole = len(listed) <= 64 and not operators.has_gap(iterable)
        if isinstance(merged, OneOf) or (whole and isinstance(merged, tuple)):
            return merged
        common = describe(merged)
        return unknown("it changes in a loop", site, common if whole else common and replace(common, bounds=None))

    def _merge(self, states: list[State], scope: Scope, site: Site) -> None:
        """Go on from any one of these states. What may have been returned so far stays."""
        for name in dict.fromkeys(name for state in states for name in state if name != RETURNED):
            merged = join_all((state.get(name, MISSING) for state in states), site)
            if merged is not scope.values.get(name, MISSING) or merged is not scope.history[name][-1][1]:
                scope.assign(name, merged)

    def _exit_count(self) -> int:
        return sum(map(len, self._exits[-1].values())) if self._exits else 0

    def _either(self, branches: list[Callable[[], Flow]], scope: Scope, node: ast.AST) -> Flow:
        before = {name: value for name, value in scope.values.items() if name != RETURNED}
        results, doubt, exits = [], self._run.doubt, self._exit_count()
        for branch in branches:
            with self._run.doubting():
                results.append((branch(), dict(scope.values)))
            self._run.doubt = doubt
            returned = {RETURNED: scope.values[RETURNED]} if RETURNED in scope.values else {}
            scope.values.clear()
            scope.values.update(before | returned)
        flows = {flow for flow, _ in results}
        for flow, state in results:
            if flow in ("break", "continue") and self._exits:
                self._exits[-1][flow].append(state)
        going_on = [state for flow, state in results if flow is None]
        self._merge(going_on or [before], scope, Site(scope.source, node))
        if going_on and self._exit_count() > exits:
            self._run.doubt += 1  # until the round ends
        return None if going_on else "left" if flows - {"return"} else "return"

    def _if(self, node: ast.If, scope: Scope) -> Flow:
        chosen = truth(self._evaluate(node.test, scope))
        if chosen is not None:
            return self.block(node.body if chosen else node.orelse, scope)
        return self._either([lambda: self.block(node.body, scope), lambda: self.block(node.orelse, scope)], scope, node)

    def _match(self, node: ast.Match, scope: Scope) -> Flow:
        subject = self._evaluate(node.subject, scope)

        def branch(case: ast.match_case) -> Flow:
            for each in ast.walk(case.pattern):
                if name := getattr(each, "name", None) or getattr(each, "rest", None):
                    scope.assign(name, unknown("it is taken from a pattern", Site(scope.source, each)))
            return self.block(case.body, scope)

        branches: list[Callable[[], Flow]] = []
        for case in node.cases:
            matches = None if case.guard else self._matches(case.pattern, subject, scope)
            if matches is not False:
                branches.append(partial(branch, case))
            if matches:
                return branch(case) if len(branches) == 1 else self._either(branches, scope, node)
        return self._either([*branches, lambda: None], scope, node)

    def _matches(self, pattern: ast.pattern, subject: Value, scope: Scope) -> bool | None:
        if isinstance(pattern, ast.MatchValue):
            return operators.equal(subject, self._evaluate(pattern.value, scope))
        return True if isinstance(pattern, ast.MatchAs) and pattern.pattern is None else None

    def _round(self, node: ast.For | ast.While, scope: Scope) -> Flow:
        """None if another round may follow."""
        doubt, exits = self._run.doubt, self._exits[-1]
        flow = self.block(node.body, scope)
        self._run.doubt = doubt
        if flow in ("break", "continue"):
            exits[flow].append(dict(scope.values))
        states, exits["continue"] = exits["continue"] + [dict(scope.values)] * (flow is None), []
        self._merge(states, scope, Site(scope.source, node))
        return None if states else "return" if flow == "return" else "left"

    def _forget(self, node: ast.For | ast.While, scope: Scope) -> None:
        """Before an arbitrary round: the plain values that the loop assigns may be those of any round before."""
        for name, target in _assigned(node).items():
            value = scope.values.get(name)
            if isinstance(value, list | dict | set):
                self._run.spoil(value, Site(scope.source, target))
            elif value is not None and (is_known(value) or arrays.as_int(value) is not None):
                data = describe(value)
                changing = unknown(
                    "it changes in a loop", Site(scope.source, target), data and replace(data, bounds=None)
                )
                changing.example = value
                scope.assign(name, changing)

    def _rounds(
        self, node: ast.For | ast.While, scope: Scope, advance: Callable[[], bool | None], any_round: Callable[[], None]
    ) -> Flow:
        for _ in range(MAX_ROUNDS):
            if self._exits[-1]["break"] or (more := advance()) is None:
                break
            if not more:
                return None
            if flow := self._round(node, scope):
                return flow

        def once() -> Flow:
            self._forget(node, scope)
            any_round()
            return self._round(node, scope)

        for _ in range(SETTLING_ROUNDS):
            losses = self._run.losses
            self._either([once, lambda: None], scope, node)
            if losses == self._run.losses:
                break
        return None

    def _loop(
        self, node: ast.For | ast.While, scope: Scope, advance: Callable[[], bool | None], any_round: Callable[[], None]
    ) -> Flow:
        """`advance` starts the next round and says whether there is one; `any_round` starts an arbitrary one."""
        self._exits.append({"break": [], "continue": []})
        try:
            flow = self._rounds(node, scope, advance, any_round)
        finally:
            broken = self._exits.pop()["break"]
        if not broken:
            return flow or self.block(node.orelse, scope)
        self._merge(broken + [dict(scope.values)] * (flow is None), scope, Site(scope.source, node))
        if flow is None and node.orelse:
            return self._either([lambda: self.block(node.orelse, scope), lambda: None], scope, node)
        return None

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
        """Only `raise` is taken to raise: an optional import counts as present."""

        def attempt() -> Flow:
            return self.block(node.body, scope) or self.block(node.orelse, scope)

        raises = any(isinstance(each, ast.Raise) for statement in node.body for each in ast.walk(statement))
        handlers = [partial(self.block, handler.body, scope) for handler in node.handlers if raises]
        flow = self._either([attempt, *handlers], scope, node) if handlers else attempt()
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
        operand = self._evaluate(node.value, scope)
        if isinstance(old, list | dict | set) and (method := _IN_PLACE.get((type(old), type(node.op)))):
            self._run.calls.call(Method(old, method), [operand], {}, site)
            return
        new = operators.apply(node.op, (old, operand), site)
        if isinstance(new, Symbol) and (data := describe(old)) and data.shape != ():
            new.data = replace(data, bounds=None)  # an array changes in place, and so keeps its dtype
        self.assign(node.target, new, scope)

    def _delete(self, node: ast.Delete, scope: Scope) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                base, index = self._evaluate(target.value, scope), self._evaluate(target.slice, scope)
                site = Site(scope.source, target)
                if isinstance(base, list | dict) and isinstance(index, int | str):
                    self._run.calls.call(Method(base, "pop"), [index], {}, site)
                else:
                    self._run.spoil(base, site)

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
                continue
            dotted = f"{module if isinstance(module, str) else node.module}.{alias.name}"
            foreign = not node.level and is_library(dotted)
            value = library_value(dotted) if foreign or isinstance(module, str) else Imported(module, alias.name)
            scope.assign(alias.asname or alias.name, value, alias)
