"""PTX's integer and logical instructions, as functions of arrays that already have the instruction's type."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kernelsight.binary.ptx.syntax import type_bits
from kernelsight.dryrun.doubts import Lanes

UNSIGNED = {1: np.dtype(bool), **{bits: np.dtype(f"u{bits // 8}") for bits in (8, 16, 32, 64)}}


class Formula(NamedTuple):
    compute: Callable[..., Lanes]
    kinds: Sequence[str]
    """The type of each source."""
    doubt: int = 0
    """That of the result, even where the sources have none."""


def dtype(kind: str) -> Any:
    """Floats of fewer than 32 bits are held as their bits."""
    bits = type_bits(kind)
    if kind in ("f32", "f64"):
        return np.dtype(f"f{bits // 8}")
    return np.dtype(f"i{bits // 8}") if kind[0] == "s" else UNSIGNED[bits]


def _bits(a: Lanes) -> int:
    return int(a.dtype.itemsize) * 8


def _unsigned(a: Lanes) -> Lanes:
    return a.view(UNSIGNED[_bits(a)])


def _wide_product(a: Lanes, b: Lanes) -> Lanes:
    wide = f"{a.dtype.kind}{a.dtype.itemsize * 2}"
    return a.astype(wide) * b.astype(wide)


def _high_product(a: Lanes, b: Lanes) -> Lanes:
    if _bits(a) < 64:
        return (_wide_product(a, b) >> _bits(a)).astype(a.dtype)
    x, y, low = _unsigned(a), _unsigned(b), 0xFFFFFFFF
    first = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32)
    second = (x & low) * (y >> 32) + (first & low)
    high = (x >> 32) * (y >> 32) + (first >> 32) + (second >> 32)
    return (high - y * (a < 0) - x * (b < 0)).view(a.dtype)


def _quotient(a: Lanes, b: Lanes) -> Lanes:
    """It rounds towards zero."""
    return a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b


def _shift_left(a: Lanes, count: Lanes) -> Lanes:
    """NumPy, like PTX, shifts everything out where the count passes the width."""
    return a << np.minimum(count, 64).astype(a.dtype)


def _shift_right(a: Lanes, count: Lanes) -> Lanes:
    return a >> np.minimum(count, 64).astype(a.dtype)


def _joined(low: Lanes, high: Lanes) -> Lanes:
    return high.astype(np.uint64) << 32 | low


def _funnel(modifiers: Sequence[str], low: Lanes, high: Lanes, count: Lanes) -> Lanes:
    count = np.minimum(count, 32) if "clamp" in modifiers else count & 31
    return (_joined(low, high) >> (32 - count if "l" in modifiers else count)).astype(np.uint32)


def _length(a: Lanes) -> Lanes:
    """The number of bits up to the highest that is set."""
    a = _unsigned(a)
    for step in (1, 2, 4, 8, 16, 32):
        a = a | a >> step
    return np.bitwise_count(a).astype(np.uint32)


def _highest_bit(modifiers: Sequence[str], a: Lanes) -> Lanes:
    length = _length(np.where(a < 0, ~a, a))
    return np.where(length == 0, np.uint32(0xFFFFFFFF), _bits(a) - length if "shiftamt" in modifiers else length - 1)


def _reversed(a: Lanes) -> Lanes:
    return np.packbits(np.unpackbits(a.byteswap().view(np.uint8)), bitorder="little").view(a.dtype)


def _ones(like: Lanes, count: Lanes) -> Lanes:
    return _shift_left(np.ones(1, like.dtype), count) - 1


def _extracted(a: Lanes, start: Lanes, length: Lanes) -> Lanes:
    field, length = _shift_right(a, start & 255), np.minimum(length & 255, _bits(a))
    return np.where(length == 0, 0, _shift_right(_shift_left(field, _bits(a) - length), _bits(a) - length))


def _inserted(a: Lanes, b: Lanes, start: Lanes, length: Lanes) -> Lanes:
    mask = _shift_left(_ones(a, length & 255), start & 255)
    return b & ~mask | _shift_left(a, start & 255) & mask


def _permuted(a: Lanes, b: Lanes, selectors: Lanes) -> Lanes:
    both, result = _joined(a, b), np.zeros(1, np.uint64)
    for at in range(4):
        selector = selectors >> 4 * at
        byte = both >> (selector & 7) * 8 & 255
        result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * at
    return result.astype(np.uint32)


def _looked_up(a: Lanes, b: Lanes, c: Lanes, table: Lanes) -> Lanes:
    result = np.zeros(1, np.uint32)
    for row in (row for row in range(8) if int(table[0]) >> row & 1):
        result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def _dot(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    for at in range(4):
        c = c + _unsigned(a << 24 - 8 * at >> 24) * _unsigned(b << 24 - 8 * at >> 24)
    return c


def _product24(a: Lanes, b: Lanes) -> Lanes:
    return (a << 8 >> 8) * (b << 8 >> 8)


_PLAIN: dict[str, tuple[Callable[..., Lanes], str]] = {
    # `=` is a source of the instruction's type, and `u` one of 32 bits.
    "add": (operator.add, "=="),
    "sub": (operator.sub, "=="),
    "div": (_quotient, "=="),
    "rem": (np.fmod, "=="),
    "min": (np.minimum, "=="),
    "max": (np.maximum, "=="),
    "abs": (np.abs, "="),
    "neg": (np.negative, "="),
    "and": (operator.and_, "=="),
    "or": (operator.or_, "=="),
    "xor": (operator.xor, "=="),
    "not": (operator.invert, "="),
    "cnot": (lambda a: (a == 0).astype(a.dtype), "="),
    "shl": (_shift_left, "=u"),
    "shr": (_shift_right, "=u"),
    "popc": (lambda a: np.bitwise_count(a).astype(np.uint32), "="),
    "clz": (lambda a: _bits(a) - _length(a), "="),
    "brev": (_reversed, "="),
    "bfe": (_extracted, "=uu"),
    "bfi": (_inserted, "==uu"),
    "prmt": (_permuted, "uuu"),
    "lop3": (_looked_up, "uuuu"),
    "sad": (lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, "==="),
}
_PRODUCTS = {
    ("mul", "lo"): operator.mul,
    ("mul", "hi"): _high_product,
    ("mul", "wide"): _wide_product,
    ("mul24", "lo"): _product24,
}


def formula(opcode: str, modifiers: Sequence[str], kinds: Sequence[str]) -> Formula | None:
    """`modifiers` are those that are no types."""
    kind = kinds[0]
    if opcode == "dp4a":
        return Formula(_dot, (*kinds, "u32"))
    if opcode == "shf":
        return Formula(partial(_funnel, modifiers), ("u32",) * 3)
    if opcode == "bfind":
        return Formula(partial(_highest_bit, modifiers), (kind,))
    if opcode in _PLAIN and not modifiers:
        compute, given = _PLAIN[opcode]
        return Formula(compute, [kind if each == "=" else "u32" for each in given])
    if len(modifiers) != 1 or not (product := _PRODUCTS.get((opcode.replace("mad", "mul"), modifiers[0]))):
        return None
    if opcode.startswith("mul"):
        return Formula(product, (kind, kind))
    added = f"{kind[0]}{type_bits(kind) * 2}" if "wide" in modifiers else kind
    return Formula(lambda a, b, c: product(a, b) + c, (kind, kind, added))
