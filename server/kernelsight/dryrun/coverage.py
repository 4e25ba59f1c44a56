"""Whether blocks beyond the edge of the grid would pass the kernel's own tests, and reach data that no block does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from kernelsight.dryrun.doubts import Lanes, spread
from kernelsight.dryrun.machine import Machine
from kernelsight.dryrun.sample import Sample
from kernelsight.dryrun.sites import Touch
from kernelsight.model.dry_run import Event, Fault, Index

Probe = Callable[[Sample], Machine]
_RUNGS = 32


def _certain(machine: Machine) -> Iterator[tuple[Touch, Lanes]]:
    for touched in machine.state.traffic.touched.values():
        for touch in touched.touches:
            if (certain := spread(touch.doubt | touch.control, len(touch.lanes)) == 0).any():
                yield touch, certain


def _moved(block: Index, axis: int, to: int) -> Index:
    x, y, z = (to if each == axis else block[each] for each in range(3))
    return x, y, z


def _left_undone(real: Machine, beyond: Machine) -> Iterator[Touch]:
    """The accesses of the blocks beyond, to elements that the sample's real blocks leave alone.

    Reads count only where nothing is written but one sum.
    """
    done: dict[object, list[Lanes]] = {}
    for (region, action), touched in real.state.traffic.touched.items():
        done[region.memory, action] = [each.offsets for each in touched.touches]
    first: dict[object, Touch] = {}
    for touch, certain in _certain(beyond):
        key = touch.region.memory, touch.site.action
        first.setdefault(key, touch._replace(lanes=touch.lanes[certain], offsets=touch.offsets[certain]))
    fresh = {
        key: each
        for key, each in first.items()
        if done.get(key) and not np.isin(each.offsets, np.concatenate(done[key])).any()
    }
    writes = [key for key, each in first.items() if each.site.action == "write" and np.ptp(each.offsets)]
    return (each for key, each in fresh.items() if key in writes or not writes)


def _extent_needed(probe: Probe, block: Index, event: Event, touch: Touch, axis: int) -> int | None:
    """The first block on an axis at which one thread no longer makes an access. None if that is not seen."""

    def first_idle(places: Sequence[int]) -> int | None:
        sample = Sample(block, [_moved(event.block, axis, each) for each in places], only=event.thread)
        machine, busy = probe(sample), np.zeros(len(places), bool)
        for found, certain in _certain(machine):
            if found.site is touch.site:
                busy[sample.slot[found.lanes[certain]]] = True
        idle = int(busy.argmin())
        overruns = {each.first.block for each in machine.state.faults.found.values() if each.kind == "outside"}
        return None if busy.all() or overruns or machine.state.alive_count else idle

    low = event.block[axis]
    places = sorted({min(low + (1 << power), (1 << 30) // block[axis]) for power in range(31)})
    while (idle := first_idle(places)) is not None:
        low, high = places[idle - 1] if idle else low, places[idle]
        if high - low <= 1:
            return high
        places = sorted({*range(low + 1, high, -(-(high - low) // _RUNGS)), high})
    return None


def uncovered(real: Machine, grid: Index, probe: Probe) -> Iterator[Fault]:
    """A kernel that reads the grid's extent on an axis is taken to make up for it there."""
    named, block = real.program.named, real.state.sample.block
    for axis, name in enumerate("xyz"):
        if f"%ctaid.{name}" not in named or f"%nctaid.{name}" in named:
            continue
        sample = Sample(block, [_moved((0, 0, 0), axis, grid[axis])])
        beyond = probe(sample)
        if any(each.kind == "outside" for each in beyond.state.faults.found.values()):
            continue
        for touch in list(_left_undone(real, beyond))[:1]:
            site = touch.site
            event = sample.event(site.mark, touch.lanes[0], site.action, touch.offsets[0], site.width)
            if needed := _extent_needed(probe, block, event, touch, axis):
                yield Fault("uncovered", "certain", event, None, touch.region.memory, needed, axis)
