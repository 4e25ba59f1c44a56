"""The threads that are run: a few blocks of the grid, side by side as the lanes of one vector."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from kernelsight.dryrun.costs import WARP
from kernelsight.dryrun.doubts import Lanes
from kernelsight.model.dry_run import Action, Event, Index

MAX_LANES, MAX_BLOCKS, MIN_BLOCKS = 2048, 8, 3


def chosen_blocks(grid: Index, block: Index) -> tuple[list[Index], list[float]]:
    """The first and the last, their neighbours and the corners, and how many blocks of the grid each stands for."""
    x, y, z = (extent - 1 for extent in grid)
    middle = (x // 2, y // 2, z // 2)
    wanted = [(0, 0, 0), (x, y, z), middle, (1, 0, 0), (x, 0, 0), (0, y, 0), (0, 1, 0), (0, 0, z), (x - 1, y, z)]
    wanted += [(0, 0, 1), (2, 0, 0)]
    inside = [each for each in dict.fromkeys(wanted) if all(0 <= a < b for a, b in zip(each, grid, strict=True))]
    blocks = sorted(inside[: max(MIN_BLOCKS, min(MAX_BLOCKS, MAX_LANES // prod(block)))], key=lambda each: each[::-1])
    return blocks, [prod(grid) - len(blocks) + 1.0 if each == middle else 1.0 for each in blocks]


class Sample:
    """Each block takes a whole number of warps, so some lanes may be no threads."""

    def __init__(
        self, block: Index, blocks: Sequence[Index], weights: Sequence[float] = (), only: Index | None = None
    ) -> None:
        """With `only`, each block has just that thread."""
        self.block, self.blocks = block, blocks
        threads = 1 if only else prod(block)
        self.stride = -(-threads // WARP) * WARP
        self.size = self.stride * len(blocks)
        self.lanes = np.arange(self.size)
        self.slot, rank = np.divmod(self.lanes, self.stride)
        self.exists = rank < threads
        self.threads = threads * len(blocks)
        self.weights = np.array(weights or [1.0] * len(blocks))[self.slot]
        places = (rank % block[0], rank // block[0] % block[1], rank // (block[0] * block[1]))
        self.thread_index = [(np.full(self.size, only[a]) if only else places[a]).astype(np.uint32) for a in range(3)]
        self.block_index = [np.array([each[axis] for each in blocks], np.uint32)[self.slot] for axis in range(3)]

    def event(self, mark: int, lane: int, action: Action = "read", offset: int = 0, width: int = 0) -> Event:
        x, y, z = (int(each[lane]) for each in self.thread_index)
        return Event(mark, self.blocks[int(lane) // self.stride], (x, y, z), action, int(offset), width)

    def full(self, value: Lanes) -> Lanes:
        return value if value.size == self.size else value.repeat(self.size)

    def by_warp(self, value: Lanes) -> Lanes:
        return self.full(value).reshape(-1, WARP)

    def by_block(self, value: Lanes) -> Lanes:
        return self.full(value).reshape(-1, self.stride)
