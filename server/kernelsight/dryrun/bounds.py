"""Finds the array that each lane's address is in, and the lanes that pass its ends or are off their alignment."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kernelsight.dryrun.doubts import OPAQUE, ORDER, UNDEFINED, Doubt, Lanes, basis_of, of_lanes, spread
from kernelsight.dryrun.sites import Site, Touch
from kernelsight.dryrun.state import State
from kernelsight.model.dry_run import Fault, FaultKind


def _some(touch: Touch, which: Lanes) -> Touch:
    doubt, control = of_lanes(touch.doubt, which), of_lanes(touch.control, which)
    return Touch(touch.site, touch.region, touch.lanes[which], touch.offsets[which], doubt, control)


def _certain(touch: Touch) -> Lanes:
    return spread(touch.doubt | touch.control, len(touch.lanes)) == 0


def _report(state: State, kind: FaultKind, touch: Touch, which: Lanes, doubt: int = 0) -> None:
    """The witness is the lane that is nearest to the array."""
    if not which.any() or touch.region.memory.space == "param":
        return
    site, offsets, lanes = touch.site, touch.offsets[which], touch.lanes[which]
    at = np.abs(offsets).argmin() if kind == "outside" else 0
    event = state.sample.event(site.mark, lanes[at], site.action, offsets[at], site.width)
    state.faults.add(Fault(kind, basis_of(doubt), event, None, touch.region.memory, int(offsets.max()) + site.width))


def _within(state: State, touch: Touch) -> Touch:
    """An array of unknown size may be a part of a larger one, so nothing is outside it."""
    region = touch.region
    outside = (touch.offsets < 0) | (touch.offsets > region.room - touch.site.width)
    if region.memory.size is not None:
        _report(state, "outside", touch, outside & _certain(touch))
    if region.memory.dynamic and region.memory.size == 0:  # whatever the index
        control = spread(touch.control, len(touch.lanes))
        _report(state, "outside", touch, control & (OPAQUE | ORDER | UNDEFINED) == 0, int(control.min()))
    return _some(touch, ~outside)


def _aligned(state: State, touch: Touch) -> Touch:
    """Where it is not known how the array starts, lanes are wrong only if they disagree with others."""
    width, certain = touch.site.width, _certain(touch)
    rest = touch.offsets & width - 1
    known = width if (touch.site, touch.region) in state.traffic.aligned else min(width, touch.region.alignment)
    _report(state, "misaligned", touch, certain & (rest & (width if (certain & (rest == 0)).any() else known) - 1 != 0))
    return _some(touch, rest == 0) if touch.region.keeps else touch


def touches(state: State, site: Site, address: Lanes, doubt: Doubt) -> Iterator[Touch]:
    """Lanes whose addresses are in no array, or outside theirs, are left out."""
    addresses = state.running(address)
    low, high = int(addresses.min()), int(addresses.max())
    doubt, control = of_lanes(doubt, state.pick), of_lanes(state.control, state.pick)
    region = state.memory.at(low)
    if region and region is state.memory.at(high):
        found = [Touch(site, region, state.lanes, addresses - region.base, doubt, control)]
    else:
        wholes = (
            (Touch(site, e, state.lanes, addresses - e.base, doubt, control), w)
            for e, w in state.memory.split(addresses)
        )
        found = [_some(*each) for each in wholes]
    for touch in found:
        region = touch.region
        bounded = region.keeps or region.memory.size is not None
        if bounded and (low < region.base or high + site.width > region.base + region.room):
            touch = _within(state, touch)
        if len(touch.lanes) and site.width > 1 and np.bitwise_or.reduce(touch.offsets) & site.width - 1:
            touch = _aligned(state, touch)
        elif region.alignment < site.width and len(touch.lanes) and _certain(touch).any():
            state.traffic.aligned.add((site, region))
        if len(touch.lanes):
            yield touch
