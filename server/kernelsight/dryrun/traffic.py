"""Adds up what the accesses of global and shared memory cost, and notes which bytes they touch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kernelsight.dryrun import costs
from kernelsight.dryrun.costs import WARP
from kernelsight.dryrun.doubts import COMMON, SCALAR, SHAPE, Lanes, union, without
from kernelsight.dryrun.memory import Region
from kernelsight.dryrun.sample import Sample
from kernelsight.dryrun.sites import Site, Touch
from kernelsight.model.dry_run import Access, Action, Basis, Footprint

_ROW = 128
"""Moving a request by this many bytes changes neither its sectors nor its banks."""
MAX_TOUCHED = 400_000
"""Lanes' accesses of one array that are kept for its footprint."""


class _Priced(NamedTuple):
    """For each warp."""

    cost: Lanes
    least: Lanes
    worst: int
    """The number of the warp that wastes most."""


@dataclass
class _Sum:
    requests: float = 0
    cost: float = 0
    least: float = 0
    moved: float = 0
    doubt: int = 0
    waste: int = -1
    worst: tuple[int | None, ...] = ()


@dataclass
class _Touched:
    touches: list[Touch] = field(default_factory=list)
    lanes: int = 0


def _scrambled(values: Lanes) -> Lanes:
    values = values.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (values ^ values >> 29) * np.uint64(0xBF58476D1CE4E5B9)


def _together(a: Access, b: Access) -> Access:
    worse = b if b.excess > a.excess else a
    return worse._replace(
        requests=a.requests + b.requests, cost=a.cost + b.cost, least=a.least + b.least, moved=a.moved + b.moved
    )


class Traffic:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._sums: dict[tuple[Site, Region, int], _Sum] = {}
        self._prices: dict[tuple[int, int, bool, bool], _Priced] = {}
        self.touched: dict[tuple[Region, Action], _Touched] = {}
        """In global memory."""
        self._kept = 0
        self.aligned: set[tuple[Site, Region]] = set()
        """Those that were seen to be, where the array's own alignment is not known."""
        self.last_shared: tuple[int, Touch] | None = None
        """The latest access of shared memory, with its block."""

    def _keep(self, touch: Touch) -> None:
        touched = self.touched.setdefault((touch.region, touch.site.action), _Touched())
        touched.lanes += len(touch.lanes)
        if touched.lanes <= MAX_TOUCHED and self._kept <= 8 * MAX_TOUCHED:
            touched.touches.append(touch)
            self._kept += len(touch.lanes)
        else:
            touched.lanes += MAX_TOUCHED

    def note(self, touch: Touch, block: int, weights: Lanes) -> int:
        """Returns the steps that it took."""
        site, width, is_shared = touch.site, touch.site.width, touch.region.memory.space == "shared"
        if is_shared:
            self.last_shared = block, touch
        else:
            self._keep(touch)
        if site.merged:
            place, wide = site.merged
            shift = int(touch.offsets[0]) % wide if place is None else place
            if not np.bitwise_or.reduce(touch.offsets - shift) & wide - 1:
                if place:
                    return 0
                touch = touch._replace(offsets=touch.offsets - shift)
                weights, width = weights * (width / wide) if place is None else weights, wide
        total = self._sums.setdefault((site, touch.region, width), _Sum())
        total.doubt |= union(touch.doubt)
        start = int(touch.offsets.min()) // _ROW * _ROW
        if len(touch.lanes) == self._sample.size:
            rows = (touch.offsets - start).reshape(-1, WARP)
        else:
            rows = np.full(self._sample.size, -1)
            rows[touch.lanes] = touch.offsets - start
            rows = rows.reshape(-1, WARP)
        per_warp = weights[::WARP]
        total.moved += width * float(weights[touch.lanes].sum())
        if without(total.doubt, COMMON | SCALAR | SHAPE):
            total.requests += float(per_warp @ (rows.max(axis=1) >= 0))
            return 5
        is_load = site.action == "read"
        key, steps = (hash(rows.tobytes()), width, is_shared, is_load), 10
        if (priced := self._prices.get(key)) is None:
            cost, least = costs.wavefronts(rows, width, is_load) if is_shared else costs.sectors(rows, width)
            priced = self._prices[key] = _Priced(cost, least, int((2 * (cost - least) + (cost > 0)).argmax()))
            steps = 40
        total.requests += float(per_warp @ (priced.cost > 0))
        total.cost += float(per_warp @ priced.cost)
        total.least += float(per_warp @ priced.least)
        if (waste := int(priced.cost[priced.worst] - priced.least[priced.worst])) > total.waste:
            total.waste = waste
            total.worst = tuple(each + start if each >= 0 else None for each in rows[priced.worst].tolist())
        return steps

    def accesses(self) -> list[Access]:
        """The instructions of one mark are added up, but wasteful ones apart from the others."""
        found: dict[object, Access] = {}
        for (site, region, width), total in self._sums.items():
            access = Access(site.mark, region.memory, site.action, width, total.requests, 0, 0, total.moved, "data")
            if not without(total.doubt, COMMON | SCALAR | SHAPE):
                basis: Basis = "assumed" if total.doubt else "certain"
                access = access._replace(cost=total.cost, least=total.least, basis=basis, worst=total.worst)
            key = access[:4], access.basis, access.excess >= 1.9
            found[key] = _together(found[key], access) if key in found else access
        return list(found.values())

    def footprints(self) -> list[Footprint]:
        """They do not depend on the order of the accesses, on their repeats, or on how they are made into vectors."""
        found = []
        for (region, action), touched in self.touched.items():
            touches, argument = touched.touches, region.memory.argument
            if argument is None or touched.lanes > MAX_TOUCHED or any(union(e.doubt | e.control) for e in touches):
                continue
            grain = region.element_bytes or min(each.site.width for each in touches)
            cells = [
                ((each.offsets + shift) // grain << 13) + each.lanes
                for each in touches
                for shift in range(0, each.site.width, grain)
            ]
            ordered = np.sort(np.concatenate(cells))
            pairs = ordered[np.r_[True, ordered[1:] != ordered[:-1]]]
            digest = int(_scrambled(pairs).sum())
            found.append(Footprint(argument, action, grain if not region.element_bytes else 0, len(pairs), digest))
        return found
