"""Executes branches, loops and handlers. Where a condition is not known, all branches run and are joined."""

from __future__ import annotations

import ast
import builtins
import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Literal

from kernelsight.launches.python import arrays, mentions, operators
from kernelsight.launches.python.budget import charge
from kernelsight.launches.python.certainty import facts_of
from kernelsight.launches.python.conditions import Condition
from kernelsight.launches.python.operators import has_gap, items, truth
from kernelsight.launches.python.project import is_library
from kernelsight.launches.python.values import (
    MISSING,
    Function,
    Instance,
    Scope,
    Site,
    Symbol,
    Value,
    clock,
    describe,
    is_known,
    note_fork,
    unknown,
)
from kernelsight.model.kernel import Guard
from kernelsight.model.recent import recent
from kernelsight.syntax.python.module import dotted_name

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

Flow = Literal["return", "raise", "break", "continue", "left"] | None
"""`left`: each way out of the round of a loop has been taken, and is noted with that loop."""
State = dict[str, Value]
Loop = ast.For | ast.While
RETURNED = "<return>"
"""Under this name, a call's scope holds what it may return."""
LAUNCH_ROUNDS = 8
"""How often a loop that launches kernels is followed before its counter counts as unknown."""
MAX_ROUNDS = 4096
SETTLING_ROUNDS = 4
"""An arbitrary round is read again while it makes unknown what the next could read."""
_LAUNCH_FAILURES = ("BaseException", "Exception", "RuntimeError", "ValueError", "TypeError")
_SWALLOWS = re.compile(r"suppress|raises|catch(?!_warn)|expect|ignore", re.IGNORECASE)
_CAUGHT: frozenset[Guard] = frozenset({"caught"})


@recent(1024)
def _assigned(loop: Loop) -> dict[str, ast.Name]:
    parts: list[ast.AST] = [*loop.body, *([loop.test] if isinstance(loop, ast.While) else [])]
    nodes = (node for part in parts for node in ast.walk(part))
    return {node.id: node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _holds(statements: Sequence[ast.AST], *kinds: type[ast.AST]) -> bool:
    return any(isinstance(each, kinds) for statement in statements for each in ast.walk(statement))


def stops(statement: ast.stmt) -> bool:
    """`raise`, `sys.exit()` and their like."""
    called = statement.value.func if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call) else None
    return isinstance(statement, ast.Raise) or (called is not None and dotted_name(called) in _EXITS)


_EXITS = ("sys.exit", "exit", "quit", "os._exit", "pytest.skip", "self.skipTest")


def _recovers(handler: ast.ExceptHandler) -> bool:
    """Whether the program goes on after a launch has failed."""
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = [dotted_name(each) if each else "Exception" for each in kinds]
    return any(name in _LAUNCH_FAILURES or not hasattr(builtins, name) for name in names) and not stops(
        handler.body[-1]
    )


def _cannot_fail(statement: ast.stmt) -> bool:
    """A library that is known by name counts as installed."""
    if isinstance(statement, ast.Import):
        return all(is_library(each.name) for each in statement.names)
    if isinstance(statement, ast.ImportFrom):
        return is_library(statement.module or "") and not statement.level
    plain = isinstance(statement, ast.Assign) and all(isinstance(each, ast.Name) for each in statement.targets)
    return plain and isinstance(getattr(statement, "value", None), ast.Constant)


class Control:
    """Has one public method for each kind of compound statement, named after its `ast` class."""

    def __init__(self, interpreter: Interpreter, block: Callable[[list[ast.stmt], Scope], Flow]) -> None:
        self._run, self._evaluate, self._block = interpreter, interpreter.evaluate, block
        self._exits: list[dict[str, list[State]]] = []
        """For each loop being read, the states in which it may have met `break` and `continue`."""

    def _merge(self, states: list[State], scope: Scope, site: Site) -> None:
        """Go on from any one of these states. What may have been returned so far stays."""
        charge(sum(map(len, states)) // 8)
        for name in dict.fromkeys(name for state in states for name in state if name != RETURNED):
            merged = states[0].get(name, MISSING)
            for state in states[1:]:
                if (other := state.get(name, MISSING)) is not merged:
                    merged = self._run.join(merged, other, site)
            if merged is not scope.values.get(name, MISSING) or merged is not scope.history[name][-1][1]:
                scope.assign(name, merged)

    def _exit_count(self) -> int:
        return sum(map(len, self._exits[-1].values())) if self._exits else 0

    def _either(self, branches: list[Callable[[], Flow]], scope: Scope, node: ast.AST, test: Value = None) -> Flow:
        before = {name: value for name, value in scope.values.items() if name != RETURNED}
        results, conditions, exits = [], self._run.conditions, self._exit_count()
        returns = len(conditions.exits)
        for branch in branches:
            with self._run.doubting(Condition(test)):
                results.append((branch(), dict(scope.values)))
            returned = {RETURNED: scope.values[RETURNED]} if RETURNED in scope.values else {}
            scope.values.clear()
            scope.values.update(before | returned)
        flows = {flow for flow, _ in results}
        for flow, state in results:
            if flow in ("break", "continue") and self._exits:
                self._exits[-1][flow].append(state)
        going_on = [state for flow, state in results if flow is None]
        with self._run.doubting(Condition(test)):
            self._merge(going_on or [before], scope, Site(scope.source, node))
        if isinstance(node, ast.If) and len(going_on) == 2:
            for name in going_on[0].keys() & going_on[1].keys() - {RETURNED}:
                note_fork(scope.values[name], test, going_on[0][name], going_on[1][name])
        caught = _CAUGHT if any(map(_recovers, getattr(node, "handlers", ()))) else frozenset()
        if self._run.wary and ("return" in flows or len(conditions.exits) > returns):
            conditions.exits.append(Condition(test, caught))
        if self._run.wary and "raise" in flows:
            conditions.check(test)
        if going_on and self._exit_count() > exits:
            conditions.around.append(Condition(test, caught))  # until the round ends
        if going_on:
            return None
        return "left" if flows - {"return", "raise"} else "return" if "return" in flows else "raise"

    def if_(self, node: ast.If, scope: Scope) -> Flow:
        test = self._evaluate(node.test, scope)
        if (chosen := truth(test)) is not None:
            return self._block(node.body if chosen else node.orelse, scope)
        return self._either([partial(self._block, each, scope) for each in (node.body, node.orelse)], scope, node, test)

    def match_(self, node: ast.Match, scope: Scope) -> Flow:
        subject = self._evaluate(node.subject, scope)

        def branch(case: ast.match_case) -> Flow:
            for each in ast.walk(case.pattern):
                if name := getattr(each, "name", None) or getattr(each, "rest", None):
                    taken = unknown("it is taken from a pattern", Site(scope.source, each), sources=(subject,))
                    scope.assign(name, taken)
            if case.guard:
                self._evaluate(case.guard, scope)
            return self._block(case.body, scope)

        branches: list[Callable[[], Flow]] = []
        for case in node.cases:
            matches = None if case.guard else self._matches(case.pattern, subject, scope)
            if matches is not False:
                branches.append(partial(branch, case))
            if matches:
                return branch(case) if len(branches) == 1 else self._either(branches, scope, node, subject)
        return self._either([*branches, lambda: None], scope, node, subject)

    def _matches(self, pattern: ast.pattern, subject: Value, scope: Scope) -> bool | None:
        if isinstance(pattern, ast.MatchValue):
            return operators.equal(subject, self._evaluate(pattern.value, scope))
        return True if isinstance(pattern, ast.MatchAs) and pattern.pattern is None else None

    def _round(self, node: Loop, scope: Scope) -> Flow:
        """None if another round may follow."""
        around, count, exits = self._run.conditions.around, len(self._run.conditions.around), self._exits[-1]
        try:
            flow = self._block(node.body, scope)
        finally:
            del around[count:]
        if flow is None and not exits["continue"]:
            return None
        if flow in ("break", "continue"):
            exits[flow].append(dict(scope.values))
        states, exits["continue"] = exits["continue"] + [dict(scope.values)] * (flow is None), []
        self._merge(states, scope, Site(scope.source, node))
        return None if states else flow if flow in ("return", "raise") else "left"

    def _forget(self, node: Loop, scope: Scope) -> None:
        """Before an arbitrary round: the plain values that the loop assigns may be those of any round before."""
        for name, target in _assigned(node).items():
            value, site = scope.values.get(name), Site(scope.source, target)
            if isinstance(value, list | dict | set):
                self._run.spoil(value, site)
            elif value is not None and (is_known(value) or arrays.as_int(value) is not None):
                data = describe(value)
                changing = unknown("it changes in a loop", site, data and replace(data, bounds=None), (value,))
                changing.example = value
                scope.assign(name, changing)

    def _any_rounds(self, node: Loop, scope: Scope, start_round: Callable[[], Value]) -> None:
        """Any number of further rounds, which is read until nothing new becomes unknown."""
        run = self._run

        def once() -> Flow:
            self._forget(node, scope)
            run.open_loops.append(node)
            try:
                with run.doubting(Condition(start_round())):
                    return self._round(node, scope)
            finally:
                run.open_loops.pop()

        def carried() -> dict[str, object]:
            return {name: facts_of(value) for name, value in scope.values.items() if run.wary and name in names}

        names = mentions.of(node).assigned
        for _ in range(SETTLING_ROUNDS):
            losses, start, before = len(run.losses), next(clock), carried()
            self._either([once, lambda: None], scope, node)
            if all(time > start for time in run.losses[losses:]) and before.items() <= carried().items():
                return
        if run.wary:
            run.forgetting.expose(node, scope)
            for name in names & scope.values.keys():
                scope.assign(name, run.join(scope.values[name], unknown("it changes in a loop"), None))
            self._either([once, lambda: None], scope, node)

    def _rounds(
        self, node: Loop, scope: Scope, advance: Callable[[], bool | None], start_round: Callable[[], Value]
    ) -> Flow:
        run, impatient = self._run, False
        steps, events = run.steps.steps, len(run.events)
        for _ in range(MAX_ROUNDS):
            run.spend()
            impatient = run.is_impatient(steps, events)
            if impatient or run.steps.is_low or self._exits[-1]["break"] or (more := advance()) is None:
                break
            if not more:
                return None
            if flow := self._round(node, scope):
                return flow
        with run.skipping() if impatient else contextlib.nullcontext():
            self._any_rounds(node, scope, start_round)
        return None

    def _loop(
        self, node: Loop, scope: Scope, advance: Callable[[], bool | None], start_round: Callable[[], Value]
    ) -> Flow:
        """`advance` starts the next round and says whether there is one; `start_round` starts an arbitrary one, and
        returns the test that it passed."""
        self._exits.append({"break": [], "continue": []})
        try:
            flow = self._rounds(node, scope, advance, start_round)
        finally:
            broken = self._exits.pop()["break"]
        if not broken:
            return flow or self._block(node.orelse, scope)
        if flow == "return" and self._run.wary:
            self._run.conditions.exits.append(Condition())
        self._merge(broken + [dict(scope.values)] * (flow is None), scope, Site(scope.source, node))
        if flow is None and node.orelse:
            return self._either([lambda: self._block(node.orelse, scope), lambda: None], scope, node)
        return None

    def for_(self, node: ast.For, scope: Scope) -> Flow:
        run, iterable = self._run, self._evaluate(node.iter, scope)
        values = iterable[: MAX_ROUNDS + 1] if isinstance(iterable, range) else items(iterable)
        events, done, site = len(run.events), 0, Site(scope.source, node.target)

        def advance() -> bool | None:
            nonlocal done
            current = iterable if isinstance(iterable, list) else values  # the loop may change it
            if current is None or values is None or has_gap(iterable):
                return None
            if done >= len(current):
                return False
            if isinstance(iterable, range) and len(run.events) > events and done >= run.launch_rounds:
                return None
            run.statements.assign(node.target, current[done], scope)
            done += 1
            return True

        def start_round() -> None:
            run.statements.assign(node.target, run.statements.some_item(iterable, site), scope)

        return self._loop(node, scope, advance, start_round)

    def while_(self, node: ast.While, scope: Scope) -> Flow:
        events = len(self._run.events)

        def advance() -> bool | None:
            going = truth(self._evaluate(node.test, scope))
            return None if going and len(self._run.events) > events + 4 * self._run.launch_rounds else going

        def start_round() -> Value:
            return self._evaluate(node.test, scope)

        if self._run.wary and _holds([node.test], ast.NamedExpr):
            self._run.forgetting.volatile(scope, set(mentions.of(node.test).assigned))
        return self._loop(node, scope, advance, start_round)

    def _interrupted(self, scope: Scope, start: int, end: int, site: Site) -> None:
        """Go on from any point of what was read between two times."""
        for name, past in scope.history.items():
            if name != RETURNED and past[-1][0] > start:
                earlier = [value for time, value, _ in past if time < start][-1:]
                values = [value for time, value, _ in past if start < time < end]
                if values:
                    first = scope.values.get(name, MISSING)
                    scope.assign(name, reduce(partial(self._run.join, site=site), [*earlier, *values], first))

    def _attempt(
        self, node: ast.stmt, scope: Scope, body: Callable[[], Flow], rest: Callable[[], Flow], handlers: list[ast.AST]
    ) -> Flow:
        """Any part of a body may fail. A handler is an `except` clause, or else does nothing."""
        start, end, site = next(clock), 0, Site(scope.source, node)
        recovers = any(not isinstance(each, ast.ExceptHandler) or _recovers(each) for each in handlers)

        def attempt() -> Flow:
            nonlocal end
            around = self._run.conditions.around
            around.append(trying := Condition(guards=_CAUGHT if recovers else frozenset(), interrupts=True))
            flow, end = body(), next(clock)
            around.remove(trying)
            return flow or rest()

        def handle(handler: ast.AST) -> Flow:
            self._interrupted(scope, start, end, site)
            if not isinstance(handler, ast.ExceptHandler):
                return None
            if handler.name:
                scope.assign(handler.name, unknown("it is an exception", site))
            return self._block(handler.body, scope)

        return self._either([attempt, *(partial(handle, each) for each in handlers)], scope, node)

    def try_(self, node: ast.Try, scope: Scope) -> Flow:
        """The first reading takes only `raise` to raise, so that an optional import counts as present."""
        body, rest = partial(self._block, node.body, scope), partial(self._block, node.orelse, scope)
        run, start, around = self._run, next(clock), len(self._run.conditions.around)
        if run.wary and node.handlers and not all(map(_cannot_fail, node.body)):
            flow = self._attempt(node, scope, body, rest, list(node.handlers))
        elif not run.wary and node.handlers and _holds(node.body, ast.Raise):
            handlers = [partial(self._block, handler.body, scope) for handler in node.handlers]
            flow = self._either([lambda: body() or rest(), *handlers], scope, node)
        else:
            flow = body() or rest()
        jumps = run.wary and node.finalbody and _holds([node], ast.Return, ast.Break, ast.Continue, ast.Raise)
        if jumps or (run.wary and node.finalbody and any(each.interrupts for each in run.conditions.around[:around])):
            self._interrupted(scope, start, next(clock), Site(scope.source, node))
            run.forgetting.volatile(scope, {name for each in node.finalbody for name in mentions.of(each).assigned})
        return self._block(node.finalbody, scope) or flow

    trystar_ = try_

    def _may_swallow(self, manager: Value, written: ast.expr) -> bool:
        if isinstance(manager, Instance):
            leaving = manager.kind.find("__exit__")
            nodes = ast.walk(leaving.node) if isinstance(leaving, Function) else ()
            results = (each.value for each in nodes if isinstance(each, ast.Return) and each.value)
            return any(not isinstance(each, ast.Constant) or each.value for each in results)
        made_by = [each for each in getattr(manager, "sources", ()) if isinstance(each, Function)]
        if isinstance(manager, Symbol) and manager.op == "call":
            made_by += (each for each in manager.parts[0].parts if isinstance(each, Function))
        if made_by:
            return _holds([each.node for each in made_by], ast.ExceptHandler)
        return bool(_SWALLOWS.search(dotted_name(getattr(written, "func", written))))

    def with_(self, node: ast.With, scope: Scope, at: int = 0) -> Flow:
        if at == len(node.items):
            return self._block(node.body, scope)
        run, item = self._run, node.items[at]
        value = manager = self._evaluate(item.context_expr, scope)
        site = Site(scope.source, item.context_expr, scope)
        if isinstance(manager, Instance):
            value = run.calls.call(self._evaluate.attribute(manager, "__enter__", site), [], {}, site)
        if item.optional_vars:
            run.statements.assign(item.optional_vars, value, scope)
        body = partial(self.with_, node, scope, at + 1)
        if run.wary and self._may_swallow(manager, item.context_expr):
            flow = self._attempt(node, scope, body, lambda: None, [node])
        else:
            flow = body()
        if isinstance(manager, Instance):
            failure: list[Value] = [unknown("it is an exception", site) if run.wary else None] * 3
            run.calls.call(self._evaluate.attribute(manager, "__exit__", site), failure, {}, site)
        return flow
