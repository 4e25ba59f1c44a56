"""What launches say of the quantities that bounds are written in."""

from __future__ import annotations

import re
from dataclasses import dataclass

from kernelsight.launches.bounds.intervals import extremes_of
from kernelsight.launches.bounds.polynomials import Extremes, Polynomial, Quantity
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.tree import Type


def _argument(launch: Launch, position: int) -> Argument:
    arguments = launch.arguments or ()
    return arguments[position] if 0 <= position < len(arguments) else Argument()


def _of_dtype(argument: Argument) -> Extremes | None:
    """A plain Python number has no limit."""
    found = None if argument.python else re.fullmatch(r"(u?)int(\d+)", argument.dtype or "")
    return extremes_of(Type("uint" if found[1] else "int", int(found[2]))) if found else None


def stated(launch: Launch, quantity: Quantity) -> Extremes | None:
    """The values that a launch gives a quantity, certain or not."""
    argument, axis, found = _argument(launch, quantity.position), quantity.axis, None
    if quantity.kind == "value":
        return None if quantity.member else argument.bounds
    if quantity.kind == "size":
        found = argument.size
    elif quantity.kind == "shape":
        found = argument.shape[axis] if argument.shape and -len(argument.shape) <= axis < len(argument.shape) else None
    elif extents := launch.grid if quantity.kind == "grid" else launch.block:
        found = (*extents, 1, 1)[axis]
    return None if found is None else (found, found)


def verdict(launch: Launch, condition: Polynomial) -> bool | None:
    """Whether a launch, as far as it is likely to be known, meets a condition."""
    low, high = condition.within(lambda quantity: stated(launch, quantity) or quantity.extremes)
    if low >= 0:
        return True
    return False if high < 0 or all(stated(launch, quantity) for quantity in condition.quantities) else None


def _hull(found: list[Extremes | None]) -> Extremes | None:
    known = [each for each in found if each]
    if not known or len(known) < len(found):
        return None
    return min(low for low, _ in known), max(high for _, high in known)


@dataclass(frozen=True)
class Certainties:
    """What holds for each of some launches. With no launch, nothing is known."""

    launches: tuple[Launch, ...] = ()
    unwritten: frozenset[int] = frozenset()
    """The positions of the arrays that nothing writes while the kernel runs."""

    def limits(self, quantity: Quantity) -> Extremes:
        def of(launch: Launch) -> Extremes | None:
            whole = quantity.kind == "value" and not quantity.member
            return stated(launch, quantity) or (_of_dtype(_argument(launch, quantity.position)) if whole else None)

        return _hull([of(each.proved) for each in self.launches]) or quantity.extremes

    def contents(self, position: int, read_as: Type | None) -> Extremes | None:
        """Of an array's elements. A pointer may read them as another type, and then nothing is known."""
        given = [_argument(launch.proved, position) for launch in self.launches]
        if read_as and any(each.dtype != str(read_as) for each in given):
            return None
        return _hull([(each.bounds if position in self.unwritten else None) or _of_dtype(each) for each in given])
