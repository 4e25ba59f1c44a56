"""Finds races with blocks that the sample does not have: rows that overlap, and one sum that all blocks add to."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from kernelsight.dryrun.doubts import union
from kernelsight.dryrun.faults import RACES, identity
from kernelsight.dryrun.machine import Machine
from kernelsight.dryrun.sample import Sample
from kernelsight.dryrun.sites import Touch
from kernelsight.model.dry_run import Fault, Index

MAX_PROBES = 2


def _steps(touch: Touch, sample: Sample) -> tuple[int, int] | None:
    """How far a store moves from the grid's first thread to the next in x, and to the next in y."""
    x, y, z = (
        (sample.block_index[axis] * sample.block[axis] + sample.thread_index[axis])[touch.lanes] for axis in range(3)
    )
    found = [touch.offsets[(x == a) & (y == b) & (z == 0)] for a, b in ((0, 0), (1, 0), (0, 1))]
    if not all(map(len, found)):
        return None
    origin, right, below = (int(each[0]) for each in found)
    return right - origin, below - origin


def _colliding_blocks(touch: Touch, sample: Sample, grid: Index) -> tuple[Index, Index] | None:
    """The block of the second row's first thread, and the one in which the first row would get that far."""
    if union(touch.doubt | touch.control) or not (steps := _steps(touch, sample)) or min(steps) <= 0:
        return None
    (wide, high, _), (along, down) = sample.block, steps
    if down > along and down // along < grid[0] * wide:
        return (0, 1 // high, 0), (down // along // wide, 0, 0)
    if along > down and along // down < grid[1] * high:
        return (1 // wide, 0, 0), (0, along // down // high, 0)
    return None


def overlapping_rows(real: Machine, grid: Index, races_of: Callable[[Sample], list[Fault]]) -> Iterator[Fault]:
    """A guess at two blocks that store to one element counts only once they have been run, and do."""
    state = real.state
    raced = {each.memory for each in state.faults.found.values() if each.kind in RACES}
    stores = [
        touched.touches[0]
        for (region, action), touched in state.traffic.touched.items()
        if action == "write" and touched.touches and region.memory.space == "global" and region.memory not in raced
    ]
    guesses = dict.fromkeys(filter(None, (_colliding_blocks(each, state.sample, grid) for each in stores)))
    for blocks in [each for each in guesses if not set(each) <= set(state.sample.blocks)][:MAX_PROBES]:
        for fault in races_of(Sample(state.sample.block, blocks)):
            is_two_stores = fault.second and fault.first.action == fault.second.action == "write"
            if (is_two_stores or fault.update) and fault.memory not in raced:
                raced.add(fault.memory)
                yield fault


def shared_sums(real: Machine, races_of: Callable[[Sample], list[Fault]]) -> list[Fault]:
    """Of a grid that is not known. A kernel that reads `blockIdx.x` is taken to be meant for a second block."""
    state, touched = real.state, real.state.traffic.touched
    has_sum = any(
        action == "write" and (region, "read") in touched and not np.ptp(touch.offsets)
        for (region, action), each in touched.items()
        for touch in each.touches
    )
    if not has_sum or "%ctaid.x" not in real.program.named:
        return []
    return [
        each._replace(basis="assumed")
        for each in races_of(Sample(state.sample.block, [(0, 0, 0), (1, 0, 0)]))
        if each.update and each.second and identity(each) not in state.faults.found
        if each.first.block != each.second.block and each.first.thread == each.second.thread
    ]
