"""The operators and library functions of both languages, on intervals."""

from __future__ import annotations

from collections.abc import Sequence

from kernelsight.launches.bounds import intervals
from kernelsight.launches.bounds.intervals import Interval, converted
from kernelsight.model.tree import INT64, Type


def _unlimited(op: str, a: Interval, b: Interval, python: bool) -> Interval | None:
    """The result, were the machine's integers without end."""
    if op in ("+", "-"):
        return intervals.add(a, b if op == "+" else -b)
    if op in ("<<", ">>"):
        count, most = b.extremes
        if count != most or not 0 <= count < 64:
            return None
        op, b = "*" if op == "<<" else "//", Interval.between(1 << count, 1 << count)
    if op == "*":
        return intervals.multiply(a, b)
    if op == "//" or (op == "/" and not python):
        return intervals.divide(a, b)
    if op == "%":
        return intervals.remainder(a, b, python)
    if op == "&":
        return intervals.mask(a, b)
    if op == "min":
        return intervals.smaller(a, b)
    return -intervals.smaller(-a, -b) if op == "max" else None


def _is_signed(value: Interval, kind: Type) -> bool:
    """Whether numba takes it into a signed operation as it is, which it does not with a large uint64."""
    return kind.kind == "int" and not kind.largest < value.extremes[1] < intervals.UNLIMITED


def operate(op: str, operands: Sequence[object], kind: Type, python: bool) -> Interval | None:
    """The result of an operation that has the type `kind`. None if it is not known to be an integer."""
    given = [each for each in operands if isinstance(each, Interval)]
    if not kind.integer or len(given) != len(operands):
        return None
    if op == "abs" and len(given) == 1:
        return converted(intervals.either(given[0], -given[0]).clipped(0, intervals.UNLIMITED), kind)
    if len(given) != 2:
        return None
    # The low bits of a sum or a product do not depend on how its operands are converted.
    if op not in ("+", "-", "*", "<<"):
        given = [each if python and _is_signed(each, kind) else converted(each, kind) for each in given]
    if (result := _unlimited(op, given[0], given[1], python)) is None:
        return None
    if op in ("*", "<<") or (op in ("+", "-") and kind != INT64):
        return converted(result, kind)
    return result.clipped(*intervals.extremes_of(kind))
