"""Follows a kernel in the order in which it runs, with an interval for each integer.

What is not modelled has its type's whole range. Only two things are taken for granted, as the compilers take them:
no divisor is zero, and no sum overflows a signed 64-bit integer.
"""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import reduce

from kernelsight.launches.bounds import intervals
from kernelsight.launches.bounds.idioms import divisor_of_remainder
from kernelsight.launches.bounds.intervals import Bound, Interval, add, converted, either, extremes_of
from kernelsight.launches.bounds.known import Certainties
from kernelsight.launches.bounds.operations import operate
from kernelsight.launches.bounds.polynomials import ZERO, Polynomial, Quantity
from kernelsight.model.tree import COMPARISONS, INT64, Function, Node, Type, Variable
from kernelsight.syntax import flow
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.macros import Expanded

log = logging.getLogger(__name__)
MAX_STEPS = 100_000
MAX_ROUNDS = 5
_SHARED = frozenset({"&", "static", "volatile", "__shared__", "extern"})
_MOST = {"grid": (2**31 - 1, 65535, 65535), "block": (1024, 1024, 64)}
_MINUS_ONE = Interval.between(-1, -1)


@dataclass(frozen=True)
class _Passed:
    """An array or a structure as the launch passed it, or a part of one."""

    position: int
    member: str = ""


Held = Interval | _Passed | tuple["Held", ...] | None
State = dict[Variable | Polynomial, Held]
"""What each variable holds, and what tests have shown of values that all threads agree on. It is never changed."""


class _TooHardError(Exception):
    pass


def _either(a: Held, b: Held) -> Held:
    if isinstance(a, Interval) and isinstance(b, Interval):
        return either(a, b)
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(map(_either, a, b))
    return a if a == b else None


def _merge(states: Iterable[State | None]) -> State | None:
    """None stands for a place that is not reached."""
    reached = [each for each in states if each is not None]
    if not reached:
        return None
    return reduce(
        lambda a, b: {key: a[key] if a[key] is b[key] else _either(a[key], b[key]) for key in a if key in b}, reached
    )


def _written(root: Node) -> set[Variable]:
    stores = (node for node in root.walk() if node.kind == "assign" or node.op == "NamedExpr")
    return {variable for node in stores if (variable := node.children[0].variable)}


def _divides(part: Polynomial, whole: Polynomial) -> bool:
    """Whether both are products of quantities, and one has only factors of the other."""
    if not all(len(each.terms) == 1 and each.terms[0][0] and each.terms[0][1] == 1 for each in (part, whole)):
        return False
    return not Counter(part.terms[0][0]) - Counter(whole.terms[0][0])


@dataclass
class _Exits:
    """The states in which a function, or the body of a loop, is left."""

    results: list[Held] = field(default_factory=list)
    broken: list[State | None] = field(default_factory=list)
    continued: list[State | None] = field(default_factory=list)


class Analysis:
    def __init__(self, program: Function, python: bool, known: Certainties, varying: Collection[Node] = ()) -> None:
        """`varying` are the constants that other kernels, made from the same text, may have other values for."""
        self._python, self._known, self._varying = python, known, varying
        self._state: State | None = {}
        self._exits, self._calling, self._steps = _Exits(), [program], 0
        self._seen: list[tuple[Node, Held, State]] = []
        self._hidden = {each for node in program.nodes() if self._runs_later(node) for each in _written(node)}
        self._visits: dict[Node, list[tuple[Held, State]]] = {}
        try:
            self._enter(program, [self._passed(at, each) for at, each in enumerate(program.parameters)])
        except (_TooHardError, RecursionError):
            log.info("%s: nothing is proved of its integers, as it is too large or has a `goto`", program.name)
            return
        for node, held, state in self._seen:
            self._visits.setdefault(node, []).append((held, state))

    def values(self, node: Node, variable: Variable | None = None) -> list[Interval]:
        """Those of an expression, or of a variable before a statement: one for each call that leads there."""
        found = [state.get(variable) if variable else held for held, state in self._visits.get(node, ())]
        return list(dict.fromkeys(each if isinstance(each, Interval) else Interval() for each in found or [None]))

    @staticmethod
    def _runs_later(node: Node) -> bool:
        return node.kind == "other" and node.op in ("lambda_expression", "Lambda", "FunctionDef")

    def _quantity(self, quantity: Quantity) -> Interval:
        low, high = self._known.limits(quantity)
        return Interval.of(Polynomial.of(low if low == high else quantity._replace(low=low, high=high)))

    def _scalar(self, position: int, member: str, kind: Type) -> Interval:
        """A launch may convert the host's value. numba may also compile the kernel again, for a wider type."""
        value = self._quantity(Quantity("value", position, 0, member, -(2**63), max(kind.largest, INT64.largest)))
        return intervals.unwrapped(value, kind) if self._python else converted(value, kind)

    def _passed(self, position: int, parameter: Variable) -> Held:
        if parameter.type.integer:
            return self._scalar(position, "", parameter.type)
        if parameter.type.kind == "array" or flow.is_only_read(parameter):
            return _Passed(position)
        return None

    def _enter(self, function: Function, arguments: list[Held]) -> Held:
        outer, exits = self._state or {}, self._exits
        facts: State = {key: held for key, held in outer.items() if isinstance(key, Polynomial)}
        self._state, self._exits = facts | dict(zip(function.parameters, arguments, strict=True)), _Exits()
        self._visit(function.body)
        results, self._state, self._exits = self._exits.results, outer, exits
        return reduce(_either, results) if results else None

    def _visit(self, node: Node) -> Held:
        if (before := self._state) is None:
            return None
        self._steps += 1
        if self._steps > MAX_STEPS or node.op == "goto_statement":
            raise _TooHardError
        handler: Callable[[Node], Held] = self._macro if isinstance(node, Expanded) else getattr(self, f"_{node.kind}")
        held = handler(node)
        if node.type.kind == "float" and node.kind != "block":
            held = None
        elif isinstance(held, Interval):
            held = self._tested(held)
        elif node.type.integer and node.kind != "block":
            held = self._any(node.type)
        elif node.type.kind == "bool":
            held = Interval.between(0, 1)
        self._seen.append((node, held, before))
        return held

    def _any(self, kind: Type) -> Interval:
        return Interval() if self._python else Interval.between(*extremes_of(kind))

    def _tested(self, value: Interval) -> Interval:
        """With what tests have shown of it. A factor of a product that is positive is no larger than the product."""
        if not value.exact or not value.exact.limit.quantities:
            return value
        own = value.exact
        for other, shown in (self._state or {}).items():
            if isinstance(other, Polynomial) and isinstance(shown, Interval):
                if other == own.limit:
                    value = value.also(
                        *([each.under(own.given) for each in side] for side in (shown.above, shown.below))
                    )
                elif _divides(own.limit, other):
                    value = value.also(Bound(other, own.given | way) for way in shown.at_least(1)[:1])
        return value

    def _set(self, key: Variable | Polynomial, held: Held) -> None:
        if self._state is not None:
            self._state = self._state | {key: held}

    def _forget(self, variables: Collection[Variable]) -> None:
        if self._state is not None and variables:
            self._state = {key: held for key, held in self._state.items() if key not in variables}

    # What is not modelled

    def _other(self, node: Node) -> Held:
        """Its parts may run in any order, any number of times."""
        self._forget(_written(node))
        state = self._state
        for child in node.children:
            self._state = {} if self._runs_later(node) else state
            exits, self._exits = self._exits, _Exits() if self._runs_later(node) else self._exits
            self._visit(child)
            self._exits = exits
        self._state = state
        return None

    _launch = _other

    def _macro(self, node: Node) -> Held:
        assert isinstance(node, Expanded)
        self._other(node)
        if node.expansion is None or node.bare:
            return None
        state, held = self._state, self._visit(node.expansion)
        self._state = state
        return held

    # Expressions

    def _number(self, node: Node) -> Held:
        constant = isinstance(node.value, int) and node not in self._varying
        return Interval.of(Polynomial.of(int(node.value or 0))) if constant else None

    def _name(self, node: Node) -> Held:
        variable = node.variable
        if variable is None or variable.escapes or variable in self._hidden or node in self._varying:
            return None
        if variable.role in ("local", "parameter"):
            return None if variable.qualifiers & _SHARED else (self._state or {}).get(variable)
        return None if any(each in self._varying for each in flow.origins(node)) else self._number(node)

    def _builtin(self, node: Node) -> Held:
        name, _, axis = node.op.partition(".")
        if not axis:
            return Interval.between(32, 32) if name.lower() == "warpsize" else Interval.between(0, 31)
        if axis not in ("x", "y", "z") or node.type.kind == "tuple":
            return None
        at = "xyz".index(axis)
        grid = self._quantity(Quantity("grid", axis=at, low=1, high=_MOST["grid"][at]))
        block = self._quantity(Quantity("block", axis=at, low=1, high=_MOST["block"][at]))
        count = {"threadIdx": block, "blockDim": block, "blockIdx": grid, "gridDim": grid}.get(name)
        count = count or intervals.multiply(grid, block)
        if name in ("blockDim", "gridDim", "gridsize"):
            return count
        return Interval(add(count, _MINUS_ONE).above, (Bound(ZERO),))

    def _list(self, node: Node) -> Held:
        parts = tuple(map(self._visit, node.children))
        return parts if self._python else None

    def _member(self, node: Node) -> Held:
        owner = self._visit(node.children[0])
        if not isinstance(owner, _Passed):
            return None
        if node.children[0].type.kind == "array":
            if not self._python or owner.member or node.op not in ("size", "shape"):
                return None
            return (
                self._quantity(Quantity("size", owner.position))
                if node.op == "size"
                else replace(owner, member="shape")
            )
        if self._python:
            return None
        member = f"{owner.member}.{node.op}"
        return self._scalar(owner.position, member, node.type) if node.type.integer else replace(owner, member=member)

    def _index(self, node: Node) -> Held:
        base, *_ = map(self._visit, node.children)
        at = node.children[-1].value if len(node.children) == 2 and node.children[-1] not in self._varying else None
        if isinstance(base, tuple):
            return base[at] if isinstance(at, int) and -len(base) <= at < len(base) else None
        if isinstance(base, _Passed) and base.member == "shape":
            return self._quantity(Quantity("shape", base.position, at)) if isinstance(at, int) else None
        if isinstance(base, _Passed) and not base.member and node.type.integer:
            contents = self._known.contents(base.position, None if self._python else node.type)
            return converted(Interval.between(*contents), node.type) if contents else None
        return None

    def _as(self, held: Held, kind: Type) -> Held:
        """After C++ has converted it to a declared type."""
        if self._python or (kind.kind == "other" and not isinstance(held, Interval)):
            return held
        return converted(held, kind) if kind.integer and isinstance(held, Interval) else None

    def _cast(self, node: Node) -> Held:
        held = self._visit(node.children[0])
        if not node.type.integer:
            return None
        if self._python and node.detail and node.detail.text == "int":  # it keeps an integer's own type
            return held if isinstance(held, Interval) else None
        return converted(held if isinstance(held, Interval) else Interval(), node.type)

    def _unary(self, node: Node) -> Held:
        held = self._visit(node.children[0])
        if node.op not in ("+", "-") or not isinstance(held, Interval):
            return None
        return operate(node.op, [Interval.of(ZERO), held], node.type, self._python)

    def _binary(self, node: Node) -> Held:
        if node.op in ("&&", "||"):
            self._state = _merge(self._branch(node))
            operands = self._python and any(each.type.kind != "bool" for each in node.children)
            return Interval() if operands else None  # Python's `or` gives one of them
        a, b = map(self._visit, node.children)
        if divisor := divisor_of_remainder(node):
            return operate("%", [a, self._visit(divisor)], node.type, self._python)
        return operate(node.op, [a, b], node.type, self._python)

    def _select(self, node: Node) -> Held:
        results, states = [], []
        for state, part in zip(self._branch(node.children[0]), node.children[1:], strict=True):
            self._state = state
            results.append(self._as(self._visit(part), node.type))
            states.append(self._state)
        self._state = _merge(states)
        return _either(*results)

    _if = _select

    def _call(self, node: Node) -> Held:
        given, callee = list(map(self._visit, node.children)), node.callee
        if callee and callee in self._calling:
            raise _TooHardError
        if callee and self._state is not None:
            passed = dict(zip(node.children, given, strict=True))
            received = [
                self._as(next((passed[source] for source in each.sources if source in passed), None), each.type)
                for each in callee.parameters
            ]
            self._calling.append(callee)
            result = self._enter(callee, received)
            self._calling.pop()
            return self._as(result, node.type)
        if node.op == "len" and given and isinstance(given[0], _Passed) and not given[0].member:
            return self._quantity(Quantity("shape", given[0].position))
        if node.op == "divmod" and (element := node.type.element):
            return tuple(operate(op, given, element, self._python) for op in ("//", "%"))
        return operate(node.op, given, node.type, self._python)

    def _stored(self, node: Node) -> Held:
        """The value that an assignment gives its target."""
        target, value = node.children
        if node.op == "=":
            held = self._visit(value)
            if target.kind != "name":
                self._visit(target)
            return self._as(held, target.type)
        kind = node.type if self._python else types.arithmetic(node.op[:-1], target.type, value.type)
        return self._as(operate(node.op[:-1], list(map(self._visit, node.children)), kind, self._python), target.type)

    def _assign(self, node: Node) -> Held:
        held = self._stored(node)
        if variable := node.children[0].variable:
            self._set(variable, held)
        read = node.parent and node.parent.kind not in ("block", "loop") and node.parent.op != "comma_expression"
        return None if read and node.children[1].implied else held  # `i++` is worth another value than it stores

    # Tests

    def _branch(self, test: Node) -> tuple[State | None, State | None]:
        """The states where a test holds, and where it fails."""
        if isinstance(test, Expanded) or test.op not in ("!", "&&", "||", *COMPARISONS) or test.kind == "other":
            self._visit(test)
            return self._state, self._state
        if test.op == "!":
            return self._branch(test.children[0])[::-1]
        if test.op in ("&&", "||"):
            holds, fails = self._branch(test.children[0])
            self._state = holds if test.op == "&&" else fails
            then_holds, then_fails = self._branch(test.children[1])
            if test.op == "&&":
                return then_holds, _merge((fails, then_fails))
            return _merge((holds, then_holds)), then_fails
        a, b = map(self._visit, test.children)
        state, outcomes = self._state, []
        for op in (test.op, flow.NEGATED[test.op]):
            self._state = state
            if isinstance(a, Interval) and isinstance(b, Interval):
                self._learn(test.children[0], a, op, test.children[1], b)
                self._learn(test.children[1], b, flow.MIRRORED[op], test.children[0], a)
            outcomes.append(self._state)
        return outcomes[0], outcomes[1]

    def _learn(self, node: Node, value: Interval, op: str, other: Node, limit: Interval) -> None:
        """From `node op other`. C++ may compare as unsigned, which makes a negative value seem large."""
        common = types.arithmetic("+", node.type, other.type)
        faithful = self._python or common.kind == "int" or node.type.kind == "uint" or value.extremes[0] >= 0
        if not self._python:
            if not common.integer:
                return
            limit = converted(limit, common)
        above = (add(limit, _MINUS_ONE) if op == "<" else limit).above if op in ("<", "<=", "==") else ()
        below = (add(limit, -_MINUS_ONE) if op == ">" else limit).below if op in (">", ">=", "==") and faithful else ()
        if op == "!=" and limit.extremes[0] == limit.extremes[1] == value.extremes[0]:
            below = add(limit, -_MINUS_ONE).below
        if value.exact and value.exact.limit.quantities:
            shown = (self._state or {}).get(value.exact.limit)
            sides = ([each.under(value.exact.given) for each in side] for side in (above, below))
            self._set(value.exact.limit, (shown if isinstance(shown, Interval) else Interval()).also(*sides))
        elif node.kind == "name" and node.variable and not value.exact:
            self._set(node.variable, value.also(above, below))

    # Statements

    def _block(self, node: Node) -> Held:
        parts = node.children
        together = self._python and len(parts) > 1 and all((p.start, p.end) == (node.start, node.end) for p in parts)
        if not together or (parts[0].kind == "assign" and parts[0].children[0].implied):
            for part in parts:
                self._visit(part)
        elif all(part.kind == "assign" for part in parts):  # `a, b = b, a`
            for part, held in [(part, self._stored(part)) for part in parts]:
                if variable := part.children[0].variable:
                    self._set(variable, held)
        else:
            self._other(node)
        return None

    def _jump(self, node: Node) -> Held:
        results = list(map(self._visit, node.children))
        if node.op == "return":
            self._exits.results += results
        else:
            (self._exits.broken if node.op == "break" else self._exits.continued).append(self._state)
        self._state = None
        return None

    def _counter(self, loop: Node) -> Interval | None:
        """The values of Python's `range`, whose arguments are read once."""
        first, stop, step = (self._visit(part.children[1]) for part in loop.children[:3])
        if not (isinstance(first, Interval) and isinstance(stop, Interval) and isinstance(step, Interval)):
            return None
        if step.extremes[1] < 0:
            return Interval(first.above, add(stop, -_MINUS_ONE).below)
        ways = step.at_least(0)[:1]
        sides = add(stop, _MINUS_ONE).above, first.below
        return Interval().also(*([each.under(way) for each in side for way in ways] for side in sides))

    def _trip(self, loop: Node, counter: Held) -> State | None:
        """Runs a loop's parts once, and returns the state in which it is left."""
        start, test, step, body = loop.children
        outer, self._exits = self._exits, _Exits(self._exits.results)
        left = None
        if self._python and loop.op == "for":
            left = self._state
            self._forget(_written(start))
            if start.implied and (variable := flow.loop_counter(loop)):
                self._set(variable, counter)
        elif loop.op != "do":
            self._state, left = self._branch(test)
        self._visit(body)
        self._state = _merge((self._state, *self._exits.continued))
        if loop.op == "do":
            self._state, left = self._branch(test)
        elif not self._python:
            self._visit(step)
        left, self._exits = _merge((left, *self._exits.broken)), outer
        return left

    def _loop(self, node: Node) -> Held:
        start, written = node.children[0], _written(node)
        if self._python and node.span and re.search(rf"^{node.span.indent}else\b", node.span.text, re.MULTILINE):
            return self._other(node)
        counter = (
            self._counter(node) if self._python and start.kind == "assign" and start.implied else self._visit(start)
        )
        guess, mark = self._first_guess(node, written), len(self._seen)
        self._forget(written)
        unchanged = self._state or {}
        for attempt in range(MAX_ROUNDS + 1):
            guess = guess if attempt < MAX_ROUNDS else {}
            del self._seen[mark:]
            self._state = unchanged | {each: self._typed(value, each.type) for each, value in guess.items()}
            left = self._trip(node, counter)
            if self._state is None:
                break
            ends = {each: held if isinstance(held := self._state.get(each), Interval) else Interval() for each in guess}
            if (kept := {each: intervals.lasting(value, ends[each]) for each, value in guess.items()}) == guess:
                break
            guess = kept
        self._state = left
        return None

    def _typed(self, value: Interval, kind: Type) -> Interval:
        return value.clipped(*extremes_of(kind)) if kind.integer and not self._python else value

    def _first_guess(self, loop: Node, written: Collection[Variable]) -> dict[Variable, Interval]:
        """What may hold at the start of every trip: what holds before the first, and that a value stays natural."""
        rising = {node.children[0].variable for node in loop.walk() if node.kind == "assign" and node.op == "+="}
        return {
            each: Interval(
                () if each in rising else held.above, (*held.below, *(Bound(ZERO, way) for way in held.at_least(0)[:1]))
            )
            for each in written
            if isinstance(held := (self._state or {}).get(each), Interval)
        }
