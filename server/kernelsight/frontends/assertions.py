"""Writes conditions on a launch's quantities: as Python, as C++, or for a title."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from kernelsight.launches.bounds.polynomials import Polynomial, Quantity

Style = Literal["python", "cpp", "title"]
LINE_WIDTH = 90


class Term(NamedTuple):
    """How some code names a quantity."""

    text: str
    """It can stand as a factor."""
    machine_integer: bool = False
    """In Python: arithmetic on it may overflow."""
    signed: bool = False
    """In C++: it can be compared with a negative number."""


def _power(exponent: int, style: Style) -> str:
    if style == "cpp":
        return f"(1LL << {exponent})" if exponent < 63 else f"0x1p{exponent}"
    return f"2**{exponent}" if style == "python" else f"2^{exponent}"


def _side(side: Polynomial, name: Callable[[Quantity], Term], style: Style, exact: bool = False) -> str:
    """C++ computes in `double`, which cannot overflow, and Python in its own integers."""
    computes = exact or len(side.terms) > 1 or any(len(each) > 1 or factor != 1 for each, factor in side.terms if each)
    text = ""
    for monomial, factor in sorted(side.terms, key=lambda term: (not term[0], term[1] < 0)):
        terms = list(map(name, monomial))
        factors = [
            f"int({each.text})" if style == "python" and computes and each.machine_integer else each.text
            for each in terms
        ]
        if not computes and factors and re.fullmatch(r"\([\w .+*/-]+\)", factors[0]):
            factors[0] = factors[0][1:-1]  # a comparison binds less tightly than these
        if style == "cpp" and computes and factors and (not text or len(factors) > 1 or abs(factor) != 1):
            factors[0] = f"{factors[0]}.0" if re.fullmatch(r"[1-9]\d*", factors[0]) else f"(double){factors[0]}"
        product = " * ".join(factors + [str(abs(factor))] * (abs(factor) != 1 or not factors))
        text += f" {'-' if factor < 0 else '+'} {product}" if text else f"{'-' * (factor < 0)}{product}"
    return text or "0"


def _comparison(condition: Polynomial, name: Callable[[Quantity], Term], style: Style) -> tuple[str, str, str]:
    """What stands before its subject, the subject, and what stands after it."""
    offset = condition.offset
    exponent = offset.bit_length() - (offset.bit_length() > 1 and offset < 3 << offset.bit_length() - 2)
    if offset >= 2**23 and condition.part(-1).terms:
        subject = Polynomial.of(2**exponent - 1) - condition
        return "", _side(subject, name, style), f" < {_power(exponent, style)}"
    if offset >= 2**23:
        subject = condition - Polynomial.of(2**exponent)
        unsigned = style == "cpp" and not all(name(each).signed for each in subject.quantities)
        return f"-{_power(exponent, style)} <= ", _side(subject, name, style, exact=unsigned), ""
    less = condition.part(-1) + Polynomial.of(max(-offset, 0))
    return f"{_side(less, name, style)} <= ", _side(condition + less, name, style), ""


def comparisons(conditions: Iterable[Polynomial], name: Callable[[Quantity], Term], style: Style) -> list[str]:
    """The two limits of one value stand together."""
    ordered = sorted(conditions, key=lambda each: (len(each.quantities), sorted(each.quantities), each.offset))
    found: list[tuple[str, str, str]] = []
    for before, subject, after in (_comparison(each, name, style) for each in ordered):
        if found and found[-1][1:] == (subject, "") and not before:
            before = found.pop()[0] + (f"{subject} && " if style == "cpp" else "")
        found.append((before, subject, after))
    return list(dict.fromkeys("".join(each) for each in found))


def in_lines(parts: Iterable[str], conjunction: str) -> list[str]:
    """Joined, as many to a line as fit."""
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(conjunction) + len(part) <= LINE_WIDTH:
            lines[-1] += conjunction + part
        else:
            lines.append(part)
    return lines
