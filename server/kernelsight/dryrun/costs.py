"""What a warp's access costs: sectors of global memory, or wavefronts of shared memory.

Each function takes the byte offsets of some warps, one warp a row, with -1 for a lane that is idle. It gives the cost
of each warp, and the least that so many different bytes could cost.
"""

from __future__ import annotations

import numpy as np

from kernelsight.dryrun.doubts import Lanes

WARP, SECTOR, BANKS = 32, 32, 32
_LANES = np.arange(WARP)


def _distinct(rows: Lanes) -> tuple[Lanes, Lanes]:
    """Each row in order, and which of its entries are the first of their value."""
    rows = np.sort(rows, axis=1)
    first = rows >= 0
    first[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    return rows, first


def sectors(offsets: Lanes, width: int) -> tuple[Lanes, Lanes]:
    needed = _distinct(offsets)[1].sum(axis=1) * width
    return _distinct(offsets // SECTOR)[1].sum(axis=1), -(-needed // SECTOR)


def _by_groups(offsets: Lanes, width: int, lanes: int) -> tuple[Lanes, Lanes]:
    """A group of lanes is served in as many wavefronts as it has different words in one bank."""
    unit = max(width, 4)
    banks = BANKS * 4 // unit
    words, first = _distinct(offsets.reshape(-1, lanes) // unit)
    bins = (np.arange(len(words))[:, None] * banks + words % banks)[first]
    ways = np.bincount(bins, minlength=len(words) * banks).reshape(len(offsets), -1, banks).max(axis=2)
    return ways.sum(axis=1), (ways > 0).sum(axis=1)


def wavefronts(offsets: Lanes, width: int, is_load: bool) -> tuple[Lanes, Lanes]:
    """Wide accesses go by half or quarter warps. A load in which lanes share addresses in pairs needs half as many."""
    lanes = WARP * 4 // max(width, 4)
    cost, least = _by_groups(offsets, width, lanes)
    if lanes == WARP or not is_load:
        return cost, least
    paired = np.zeros(len(offsets), bool)
    for partner in (offsets[:, _LANES ^ 1], offsets[:, _LANES ^ 2]):
        paired |= ((offsets == partner) | (offsets < 0) | (partner < 0)).all(axis=1)
    paired_cost, paired_least = _by_groups(offsets, width, 2 * lanes)
    return np.where(paired, paired_cost, cost), np.where(paired, paired_least, least)
