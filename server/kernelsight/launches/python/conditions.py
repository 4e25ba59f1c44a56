"""The run-time conditions that the code being read stands under, and what they guard a launch against."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import prod
from typing import get_args

from kernelsight.launches.python.shapes import as_int
from kernelsight.launches.python.values import Symbol, Value, clock, members, reachable
from kernelsight.model.kernel import Guard

ALL_GUARDS: frozenset[Guard] = frozenset(get_args(Guard))
_LIMITS = re.compile(
    r"max_?(?:threads|block|grid|shared|dynamic)|capab|attributes$|properties|(?:device|func)getattribute|shared_?mem"
    r"|smem|^major$|^cc$",
    re.IGNORECASE,
)
_TYPES = re.compile(r"(?:dtype|isinstance|hasattr|\.type|isscalar|flags|contiguous|strides)$")


def _operands(value: Value) -> list[Value]:
    """How an array was made says nothing of a test of it."""
    if not isinstance(value, Symbol):
        return list(value[:8]) if isinstance(value, tuple | list) else members(value)
    return [] if value.data and value.data.shape else [*value.parts, *value.sources, *value.tests]


def _numbers(value: Value) -> set[int]:
    """The integers in some sizes, and the product of each tuple of them."""
    found = set()
    for each in islice(reachable(value, _operands), 200):
        listed = [as_int(part) for part in each[:3]] if isinstance(each, tuple | list) else [as_int(each)]
        found.add(prod(filter(None, listed)))
    return found - {1}


@dataclass(eq=False)
class Condition:
    test: Value = None
    guards: frozenset[Guard] = frozenset()
    """Those that do not come from the test."""
    interrupts: bool = False
    """The code may be left at any point, for a handler."""
    time: int = field(default_factory=lambda: next(clock))

    @cached_property
    def _symbols(self) -> list[Symbol]:
        return [each for each in islice(reachable(self.test, _operands), 200) if isinstance(each, Symbol)]

    @cached_property
    def tests_limits(self) -> bool:
        return any(each.op != "unknown" and _LIMITS.search(each.name) for each in self._symbols)

    @cached_property
    def tests_types(self) -> bool:
        """A test of a value whose type is not known protects no argument whose type is."""
        typed = any(
            (each.data and not each.data.python)
            or each.callee == "numpy.dtype"
            or (each.callee == "builtins.isinstance" and not isinstance(each.argument(0, ""), Symbol))
            for each in self._symbols
        )
        return typed and any(each.op != "unknown" and _TYPES.search(each.name) for each in self._symbols)

    @cached_property
    def numbers(self) -> set[int]:
        return _numbers(self.test)


class Conditions:
    def __init__(self) -> None:
        self.around: list[Condition] = []
        """Those of the branches being read, and of a `break` or `continue` that this round may have taken."""
        self.exits: list[Condition] = []
        """Those under which the calls being read may have returned."""
        self.checks: list[Condition] = []
        """Tests of the device's limits that stop the program."""

    def __bool__(self) -> bool:
        return bool(self.around or self.exits)

    @property
    def latest_tests(self) -> tuple[Value, ...]:
        return tuple(each.test for each in (*self.around[-2:], *self.exits[-2:]))

    def postdate(self, time: int) -> bool:
        """Whether something made at a time can be seen on a path that does not come here."""
        latest = (*self.around[-1:], *self.exits[-1:])
        return any(each.time > time for each in latest) or any(each.interrupts for each in self.around)

    def check(self, test: Value) -> None:
        if not self.checks and (condition := Condition(test)).tests_limits:
            self.checks.append(condition)

    def guards(self, launch: Symbol) -> frozenset[Guard]:
        found: set[Guard] = {"limits"} if self.checks else set()
        sizes = _numbers((launch.parts[0].parts[1:], launch.parts[1:], tuple(launch.keywords.values()))) if self else ()
        for each in (*self.around, *self.exits[-32:]):
            found |= each.guards
            if each.tests_limits or not each.numbers.isdisjoint(sizes):
                found.add("limits")
            if each.tests_types:
                found.add("types")
        return frozenset(found)
