"""Why a value, or the fact that a thread gets somewhere, may be otherwise in a real run.

Every lane of every register has a definite value. Its doubt is a set of these bits, which follows it through
arithmetic, memory and branches. A doubt that is the same in all lanes is an `int`, and otherwise an array.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from kernelsight.model.dry_run import Basis

Lanes: TypeAlias = Any
"""An array with an entry for each lane, or with one entry that stands for all."""
Doubt: TypeAlias = Any

DATA = 1
"""Made-up contents of an array, or a float that the GPU may round otherwise."""
COMMON = 2
"""A made-up integer that neighbouring threads all load, and that may well be a size."""
SCALAR = 4
"""An argument or a grid that is assumed."""
SHAPE = 8
"""A block that is assumed."""
OPAQUE = 16
"""Not worked out at all: an instruction that is not modelled, or trips of a loop that were left out."""
ORDER = 32
"""It depends on the order in which threads run, as the result of an atomic does."""
UNSET = 64
"""Only in memory: nothing was written there."""
RACY = 128
"""Only in the run that asks whether it is used: a value that was read while another thread wrote it."""
SURE_ORIGINS, ORIGINS = [1 << bit for bit in range(8, 16)], [1 << bit for bit in range(16, 32)]
"""Each stands for one place where an undefined value was read. The sure ones are undefined whatever the data."""
UNDEFINED = sum(SURE_ORIGINS + ORIGINS)
_EXCUSABLE = sum(ORIGINS)
LOADED = DATA | COMMON


class StopError(Exception):
    """The run cannot go on. The message says why, as a clause."""


def union(doubt: Doubt) -> int:
    return doubt if isinstance(doubt, int) else int(np.bitwise_or.reduce(doubt))


def of_lanes(doubt: Doubt, lanes: Lanes) -> Doubt:
    return doubt if isinstance(doubt, int) else doubt[lanes]


def spread(doubt: Doubt, count: int) -> Lanes:
    return np.full(count, doubt, np.uint32) if isinstance(doubt, int) else doubt


def collapsed(doubt: Lanes) -> Doubt:
    first = int(doubt[0])
    return first if (doubt == first).all() else doubt


def chosen(condition: Lanes, a: Doubt, b: Doubt) -> Doubt:
    if isinstance(a, int) and isinstance(b, int) and a == b:
        return a
    if condition.size == 1:
        return a if condition[0] else b
    return np.where(condition, np.uint32(a), np.uint32(b))


def without(doubt: Doubt, bits: int) -> Doubt:
    return doubt & (0xFFFFFFFF ^ bits)


def basis_of(doubt: int) -> Basis:
    if doubt & (SCALAR | SHAPE):
        return "assumed"
    return "data" if doubt else "certain"


def excused(doubt: Doubt, where: Lanes) -> Doubt:
    """In some lanes an undefined value is used only for particular data. It stays unknown there, but is no fault."""
    if not union(doubt) & _EXCUSABLE:
        return doubt
    return chosen(where & (doubt & _EXCUSABLE != 0), without(doubt, _EXCUSABLE) | OPAQUE, doubt)
