"""What atomics return and leave, as if the lanes took their turns in order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelsight.dryrun.doubts import Lanes

UPDATES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "exch": lambda _old, new: new,
    "cas": lambda old, expected, new: new if old == expected else old,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}


def _sums(cells: Lanes, old: Lanes, added: Lanes) -> tuple[Lanes, Lanes]:
    order = np.argsort(cells, kind="stable")
    cells, added = cells[order], added[order]
    first = np.maximum.accumulate(np.where(np.r_[True, cells[1:] != cells[:-1]], np.arange(len(cells)), 0))
    earlier = np.cumsum(added, dtype=added.dtype) - added
    before, after = np.empty_like(old), np.empty_like(old)
    before[order] = old[order] + earlier - earlier[first]
    after[order] = before[order] + added
    return before, after


def in_turn(name: str, cells: Lanes, old: Lanes, operands: list[Lanes]) -> tuple[Lanes, Lanes]:
    """Each lane's cell before and after its turn. `old` is the cell before any."""
    if name == "add":
        return _sums(cells, old, operands[0])
    update, now = UPDATES[name], dict[int, Any]()
    before, after = [], []
    for cell, value, *given in zip(cells.tolist(), old.tolist(), *(each.tolist() for each in operands), strict=True):
        before.append(now.get(cell, value))
        now[cell] = update(before[-1], *given)
        after.append(now[cell])
    return np.array(before, old.dtype), np.array(after, old.dtype)
