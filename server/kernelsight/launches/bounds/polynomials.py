"""Integer polynomials in the quantities that a launch fixes. As a condition, one says that it is not negative."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

Extremes = tuple[int, int]
REMEMBERED = 2048
"""Each instantiation of a kernel, and each version of it, asks much the same questions."""


class Quantity(NamedTuple):
    """A number that is the same for all threads of a launch, as host code has it."""

    kind: Literal["value", "size", "shape", "grid", "block"]
    position: int = -1
    """Of the argument. The grid and the block have none."""
    axis: int = 0
    member: str = ""
    """Such as `.width`, for a field of a structure."""
    low: int = 0
    high: int = 2**63 - 1

    @property
    def extremes(self) -> Extremes:
        return self.low, self.high


Monomial = tuple[Quantity, ...]
Limits = Callable[[Quantity], Extremes]


def product_extremes(a: Extremes, b: Extremes) -> Extremes:
    ends = [x * y for x in a for y in b]
    return min(ends), max(ends)


@dataclass(frozen=True, order=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...] = ()
    """Sorted, and with no factor of zero."""

    @classmethod
    def sum(cls, terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        factors: dict[Monomial, int] = {}
        for monomial, factor in terms:
            factors[monomial] = factors.get(monomial, 0) + factor
        return cls(tuple(sorted(term for term in factors.items() if term[1])))

    @classmethod
    def of(cls, value: int | Quantity) -> Polynomial:
        return cls.sum([((), int(value)) if isinstance(value, int) else ((value,), 1)])

    def __add__(self, other: Polynomial) -> Polynomial:
        return self.sum(self.terms + other.terms)

    def __neg__(self) -> Polynomial:
        return Polynomial(tuple((monomial, -factor) for monomial, factor in self.terms))

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial) -> Polynomial:
        return self.sum((tuple(sorted(a + b)), x * y) for a, x in self.terms for b, y in other.terms)

    @property
    def offset(self) -> int:
        """Its constant term."""
        return self.terms[0][1] if self.terms and not self.terms[0][0] else 0

    @cached_property
    def quantities(self) -> frozenset[Quantity]:
        return frozenset(quantity for monomial, _ in self.terms for quantity in monomial)

    def part(self, sign: int) -> Polynomial:
        """The terms that are added (1) or subtracted (-1), without their sign and without the constant."""
        return Polynomial(tuple((each, abs(factor)) for each, factor in self.terms if each and factor * sign > 0))

    def within(self, limits: Limits) -> Extremes:
        """Its least and greatest value, where each quantity has these. Each term is taken on its own."""
        low = high = 0
        for monomial, factor in self.terms:
            ends = factor, factor
            for quantity in monomial:
                ends = product_extremes(ends, limits(quantity))
            low, high = low + ends[0], high + ends[1]
        return low, high

    @cached_property
    def extremes(self) -> Extremes:
        return self.within(lambda quantity: quantity.extremes)

    def holds(self, limits: Limits) -> bool:
        """Whether it cannot be negative. Counting each quantity from its least value shows `a * b - a` for `b >= 1`."""
        return _holds(self, tuple((quantity, limits(quantity)) for quantity in self.quantities))

    def _never_negative(self, limits: Limits) -> bool:
        if self.within(limits)[0] >= 0:
            return True
        if any(limits(quantity)[0] < 0 for quantity in self.quantities):
            return False
        shifted = Polynomial()
        for monomial, factor in self.terms:
            term = Polynomial.of(factor)
            for quantity in monomial:
                term *= Polynomial.of(quantity) + Polynomial.of(limits(quantity)[0])
            shifted += term
        return all(factor >= 0 for _, factor in shifted.terms)


@lru_cache(maxsize=REMEMBERED)
def _holds(condition: Polynomial, limits: tuple[tuple[Quantity, Extremes], ...]) -> bool:
    return condition._never_negative(dict(limits).__getitem__)


Conditions = frozenset[Polynomial]
ALWAYS: Conditions = frozenset()
ZERO = Polynomial()


def signs(quantities: Iterable[Quantity]) -> Conditions:
    """That none of them is negative."""
    return frozenset(Polynomial.of(each) for each in quantities if each.low < 0)


def _limits_under(given: Collection[Polynomial]) -> Limits:
    found: dict[Quantity, Extremes] = {}
    for condition in given:
        varying = [term for term in condition.terms if term[0]]
        if len(varying) == 1 and len(varying[0][0]) == 1:
            (quantity,), factor = varying[0]
            low, high = found.get(quantity, quantity.extremes)
            limit = condition.offset // abs(factor)
            found[quantity] = (max(low, -limit), high) if factor > 0 else (low, min(high, limit))
    return lambda quantity: found.get(quantity, quantity.extremes)


def follows(condition: Polynomial, given: Collection[Polynomial]) -> bool:
    return _follows(condition, frozenset(given))


@lru_cache(maxsize=REMEMBERED)
def _follows(condition: Polynomial, given: Conditions) -> bool:
    limits = _limits_under(given)
    return any((condition - each).holds(limits) for each in (ZERO, *given))


def fewest(conditions: Iterable[Polynomial]) -> list[Polynomial]:
    """Without those that follow from the rest."""
    kept = sorted(set(conditions))
    for condition in list(kept):
        if follows(condition, others := [each for each in kept if each != condition]):
            kept = others
    return kept
