"""Arithmetic on what is proved of integers: limits that are polynomials, each with the conditions that it rests on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from kernelsight.launches.bounds.polynomials import (
    ALWAYS,
    ZERO,
    Conditions,
    Extremes,
    Polynomial,
    product_extremes,
    signs,
)
from kernelsight.model.tree import Type

MAX_BOUNDS = 4
MAX_TERMS = 8
UNLIMITED = 2**130
"""Beyond any product of two machine integers."""
_ONE = Polynomial.of(1)


class Bound(NamedTuple):
    """A value is at most `limit`, if the conditions hold."""

    limit: Polynomial
    given: Conditions = ALWAYS
    loose: bool = False
    """The value may be far smaller, as a quotient is than its dividend."""

    def under(self, conditions: Conditions) -> Bound:
        return self._replace(given=self.given | conditions)


Bounds = tuple[Bound, ...]


def burden(polynomials: Iterable[Polynomial]) -> int:
    """How hard some conditions are to read. Arguments are easier than the grid, and small numbers than huge ones."""
    return sum(
        len(monomial) + 8 * any(each.position < 0 for each in monomial) + 8 * (abs(factor) > 2**33)
        for polynomial in polynomials
        for monomial, factor in polynomial.terms
    )


def _best(bounds: Iterable[Bound]) -> Bounds:
    """The simplest few that say something of their own, and the lowest of those that rest on nothing."""
    usable = {
        each
        for each in bounds
        if len(each.limit.terms) <= MAX_TERMS
        and all(len(monomial) <= 6 and (not monomial or abs(factor) < 2**30) for monomial, factor in each.limit.terms)
    }
    ranked = sorted(usable, key=lambda each: (burden((each.limit, *each.given)), each.limit, sorted(each.given)))
    kept = sorted((each for each in ranked if not each.given), key=lambda each: each.limit.extremes[1])[:1]
    for bound in ranked:
        if len(kept) > MAX_BOUNDS:
            break
        if not any(each.given <= bound.given and (bound.limit - each.limit).extremes[0] >= 0 for each in kept):
            kept.append(bound)
    return tuple(kept)


@dataclass(frozen=True)
class Interval:
    above: Bounds = ()
    below: Bounds = ()
    """The bounds of its negation."""
    exact: Bound | None = None
    """What it equals, if all threads agree."""
    quotient: tuple[Polynomial, Bounds] | None = None
    """Of `a // b`: `b`, and the bounds of `a`, which hold for `a // b * b` too."""

    @classmethod
    def of(cls, value: Polynomial) -> Interval:
        return cls((Bound(value),), (Bound(-value),), Bound(value))

    @classmethod
    def between(cls, low: int, high: int) -> Interval:
        if low == high:
            return cls.of(Polynomial.of(low))
        return cls((Bound(Polynomial.of(high)),), (Bound(Polynomial.of(-low)),))

    def __neg__(self) -> Interval:
        return Interval(self.below, self.above, self.exact and self.exact._replace(limit=-self.exact.limit))

    @property
    def extremes(self) -> Extremes:
        """Whatever the launch."""
        low, high = (
            min((each.limit.extremes[1] for each in side if not each.given), default=UNLIMITED)
            for side in (self.below, self.above)
        )
        return -low, high

    def at_most(self, limit: int) -> list[Conditions]:
        """The sets of conditions under any of which it is, the simplest first."""
        found = []
        for bound in self.above:
            room = Polynomial.of(limit) - bound.limit
            if room.extremes[1] >= 0:
                found.append(bound.given if room.extremes[0] >= 0 else bound.given | {room})
        return sorted(found, key=burden)

    def at_least(self, limit: int) -> list[Conditions]:
        return (-self).at_most(-limit)

    def also(self, above: Iterable[Bound] = (), below: Iterable[Bound] = ()) -> Interval:
        return replace(self, above=_best((*self.above, *above)), below=_best((*self.below, *below)))

    def clipped(self, low: int, high: int) -> Interval:
        """With the knowledge that it lies between two numbers."""
        return self.also([Bound(Polynomial.of(high))], [Bound(Polynomial.of(-low))])


def extremes_of(kind: Type) -> Extremes:
    return -kind.largest - 1 if kind.kind == "int" else 0, kind.largest


def _under(bounds: Iterable[Bound], ways: list[Conditions]) -> list[Bound]:
    return [each.under(way) for each in bounds for way in ways[:2]]


def unwrapped(value: Interval, kind: Type) -> Interval:
    """What still holds after a conversion. A value that wraps round at one end breaks only the bounds at the other."""
    low, high = extremes_of(kind)
    if low <= value.extremes[0] and value.extremes[1] <= high:
        return value
    not_below, not_above = value.at_least(low), value.at_most(high)
    exact = value.exact.under(not_below[0] | not_above[0]) if value.exact and not_below and not_above else None
    return Interval(_best(_under(value.above, not_below)), _best(_under(value.below, not_above)), exact)


@lru_cache(maxsize=4096)
def converted(value: Interval, kind: Type) -> Interval:
    if value.exact and not value.exact.given and not value.exact.limit.quantities:
        low, high = extremes_of(kind)
        return Interval.of(Polynomial.of((value.exact.limit.offset - low) % (high - low + 1) + low))
    kept = unwrapped(value, kind)
    return kept if kept is value else kept.clipped(*extremes_of(kind))


def _plus(a: Bound, b: Bound) -> Bound:
    return Bound(a.limit + b.limit, a.given | b.given, a.loose or b.loose)


def _times(a: Bound, b: Bound) -> Bound:
    return Bound(a.limit * b.limit, a.given | b.given, a.loose or b.loose)


@lru_cache(maxsize=4096)
def add(a: Interval, b: Interval) -> Interval:
    return Interval(
        _best(_plus(x, y) for x in a.above for y in b.above),
        _best(_plus(x, y) for x in a.below for y in b.below),
        _plus(a.exact, b.exact) if a.exact and b.exact else None,
    )


def _both_natural(a: Interval, b: Interval) -> list[Conditions]:
    """The ways in which neither is negative."""
    return sorted((x | y for x in a.at_least(0)[:2] for y in b.at_least(0)[:2]), key=burden)


def _products(a: Interval, b: Interval) -> Iterator[Bound]:
    """The upper bounds of a product of natural numbers, but for those that would be far too high."""
    for first, second in ((a, b), (b, a)):
        if first.quotient and second.exact and second.exact.limit == first.quotient[0]:
            yield from (each.under(second.exact.given) for each in first.quotient[1])
    for x in a.above:
        for y in b.above:
            if not (x.loose and y.limit.quantities) and not (y.loose and x.limit.quantities):
                yield _times(x, y)


@lru_cache(maxsize=4096)
def multiply(a: Interval, b: Interval) -> Interval:
    for value, factor in ((a, b.exact), (b, a.exact)):
        if factor and not factor.limit.quantities:
            if factor.limit.offset < 0:
                value, factor = -value, factor._replace(limit=-factor.limit)
            sides = [_best(_times(each, factor) for each in side) for side in (value.above, value.below)]
            scaled = Interval(sides[0], sides[1], value.exact and _times(value.exact, factor))
            return scaled.clipped(*product_extremes(a.extremes, b.extremes))
    natural = _both_natural(a, b)
    exact = _times(a.exact, b.exact) if a.exact and b.exact else None
    above, below = _under(_products(a, b), natural), _under([Bound(ZERO)], natural)
    if exact:
        above, below = [exact, *above], [exact._replace(limit=-exact.limit), *below]
    return Interval(exact=exact).also(above, below).clipped(*product_extremes(a.extremes, b.extremes))


def _no_larger(a: Interval, divisor: Interval) -> Interval:
    """A quotient, or C's remainder, of a dividend of either sign: it is no further from zero than that."""
    natural = divisor.at_least(0)
    sides = []
    for value in (a, -a):
        limits = (max(value.extremes[1], 0), 0, 2**31 - 1)
        fitting = [Bound(Polynomial.of(limit), way) for limit in limits for way in value.at_most(limit)[:1]]
        sides.append(_best(_under(fitting, natural)))
    return Interval(sides[0], sides[1])


@lru_cache(maxsize=4096)
def divide(a: Interval, b: Interval) -> Interval:
    """By a divisor that is not zero, rounding either way."""
    natural, (low, high), (least, most) = _both_natural(a, b), a.extremes, b.extremes
    if low >= 0 and least >= 0 and low // max(most, 1) == high // max(least, 1):
        return Interval.of(Polynomial.of(high // max(least, 1)))
    dividend = _best(_under(a.above, natural))
    loose = least != most and not a.exact
    found = _no_larger(a, b).also(each._replace(loose=each.loose or loose) for each in dividend)
    if low >= 0 and least >= 0:
        found = found.clipped(low // max(most, 1), high // max(least, 1))
    if b.exact:
        return replace(found, quotient=(b.exact.limit, tuple(each.under(b.exact.given) for each in dividend)))
    return found


@lru_cache(maxsize=4096)
def remainder(a: Interval, b: Interval, floored: bool) -> Interval:
    """Python's, which is `floored`, has the sign of the divisor, and C's that of the dividend."""
    natural = b.at_least(0)
    above = _under((each._replace(limit=each.limit - _ONE) for each in b.above), natural)
    dividend = _under((each._replace(loose=True) for each in a.above), _both_natural(a, b))
    if floored:
        return Interval(_best((*above, *dividend)), _best(_under([Bound(ZERO)], natural)))
    return _no_larger(a, b).also((*above, *dividend), above)


def mask(a: Interval, b: Interval) -> Interval:
    """`a & b` lies between zero and either operand that is not negative."""
    found = Interval()
    for each in (a, b):
        found = found.also(_under(each.above, each.at_least(0)), _under([Bound(ZERO)], each.at_least(0)))
    return found


def _exceeds(a: Polynomial, b: Polynomial) -> Conditions | None:
    """The signs that make `a >= b`, if any do."""
    gap = a - b
    if gap.extremes[0] >= 0:
        return ALWAYS
    return signs(gap.quantities) if all(factor > 0 for _, factor in gap.terms) else None


def _covering(a: Bounds, b: Bounds) -> Iterator[Bound]:
    for x in a:
        for y in b:
            excess = Polynomial(tuple(term for term in (y.limit - x.limit).terms if term[1] > 0))
            for limit in (x.limit, y.limit, x.limit + excess):
                first, second = _exceeds(limit, x.limit), _exceeds(limit, y.limit)
                if first is not None and second is not None:
                    yield Bound(limit, x.given | y.given | first | second, x.loose or y.loose)
                    break


@lru_cache(maxsize=4096)
def either(a: Interval, b: Interval) -> Interval:
    if a == b:
        return a
    exact = a.exact.under(b.exact.given) if a.exact and b.exact and a.exact.limit == b.exact.limit else None
    return Interval(_best(_covering(a.above, b.above)), _best(_covering(a.below, b.below)), exact)


def smaller(a: Interval, b: Interval) -> Interval:
    return Interval(_best((*a.above, *b.above)), either(a, b).below)


def _lasting(before: Bounds, after: Bounds) -> Iterator[Bound]:
    for bound in before:
        ways = [each.given | way for each in after if (way := _exceeds(bound.limit, each.limit)) is not None]
        if ways:
            yield bound.under(min(ways, key=lambda way: burden(way - bound.given)))


def lasting(before: Interval, after: Interval) -> Interval:
    """The bounds that a trip of a loop has kept."""
    return Interval(tuple(_lasting(before.above, after.above)), tuple(_lasting(before.below, after.below)))
