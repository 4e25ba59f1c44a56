"""Finds rows that are stored on top of each other, as with a wrong pitch, by blocks that the sample does not have."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from kernelsight.dryrun.doubts import union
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
    raced = {each.memory for each in state.faults.found.values() if each.kind in ("race", "warp race")}
    stores = [
        touched.touches[0]
        for (region, action), touched in state.traffic.touched.items()
        if action == "write" and touched.touches and region.memory.space == "global" and region.memory not in raced
    ]
    guesses = dict.fromkeys(filter(None, (_colliding_blocks(each, state.sample, grid) for each in stores)))
    for blocks in [each for each in guesses if not set(each) <= set(state.sample.blocks)][:MAX_PROBES]:
        for fault in races_of(Sample(state.sample.block, blocks)):
            is_two_stores = fault.second and fault.first.action == fault.second.action == "write"
            if is_two_stores and fault.memory not in raced:
                raced.add(fault.memory)
                yield fault
