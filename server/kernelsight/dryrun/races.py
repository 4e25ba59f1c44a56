"""Logs the accesses of shared and global memory with the barriers between them, for `conflicts.py` to search."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kernelsight.dryrun.conflicts import Record, search
from kernelsight.dryrun.doubts import ORDER, Doubt, Lanes, of_lanes
from kernelsight.dryrun.faults import Faults
from kernelsight.dryrun.memory import Region
from kernelsight.dryrun.racy_reads import RacyReads
from kernelsight.dryrun.sample import Sample
from kernelsight.dryrun.sites import Site, Touch

MAX_LOGGED = 500_000
"""Lanes' accesses: of global memory in a run, and of shared memory between two barriers."""
MAX_REPEATS = 12
"""Of one instruction in a log, and of searches among the same instructions."""
_LANES_A_STEP = 40


class _Log:
    def __init__(self) -> None:
        self.records: dict[Region, list[Record]] = {}
        self._repeats = Counter[Site]()
        self._sizes = Counter[str]()

    def add(self, record: Record) -> None:
        touch = record.touch
        self._repeats[touch.site] += 1
        if self._repeats[touch.site] <= MAX_REPEATS and self._sizes[touch.site.action] < MAX_LOGGED // 2:
            self._sizes[touch.site.action] += len(touch.lanes) * max(1, touch.site.width // 4)
            self.records.setdefault(touch.region, []).append(record)


class RaceLog:
    """All the sample's blocks pass their barriers together, so one count of barriers serves for all."""

    def __init__(self, sample: Sample, faults: Faults) -> None:
        self._sample, self._faults = sample, faults
        self._shared, self._global = _Log(), _Log()
        self._searched = Counter[frozenset[Site]]()
        self._barriers = self._meetings = 0
        self._signalled: set[str] = set()
        self.enabled = True
        self.reads = RacyReads()

    def note(self, touch: Touch, meetings: Doubt, values: Sequence[Lanes] = (), doubt: Doubt = 0) -> None:
        space = touch.region.memory.space
        if not self.enabled or space in self._signalled:
            return
        digest = None
        for value in values:
            digest = value.astype(np.uint64) if digest is None else digest * np.uint64(1_000_003) + value
        touch = touch._replace(control=touch.control | of_lanes(meetings, touch.lanes))
        log = self._shared if space == "shared" else self._global
        log.add(Record(touch, self._barriers, self._meetings, digest, doubt))

    def note_branch(self, doubt: int) -> None:
        """A thread that acts on what an atomic or a volatile load gave it may have waited for another thread."""
        if doubt & ORDER:
            self._signalled = {"shared", "global"}

    def warps_meet(self) -> None:
        """Any meeting of any lanes is taken to order all the accesses within each warp."""
        self._meetings += 1

    def _search(self, log: _Log) -> int:
        searched = 0
        for records in log.records.values():
            sites = frozenset(each.touch.site for each in records)
            if any(site.action != "read" for site in sites) and self._searched[sites] < MAX_REPEATS:
                self._searched[sites] += 1
                searched += sum(len(each.touch.lanes) for each in records) + 3000
                for fault in search(records, self._sample, self.reads):
                    self._faults.add(fault)
        return searched // _LANES_A_STEP

    def blocks_meet(self) -> int:
        """Returns the steps that the search took."""
        log, self._shared = self._shared, _Log()
        self._barriers += 1
        self._meetings += 1
        self._signalled.discard("shared")
        return self._search(log)

    def abandon(self) -> None:
        """The threads of a block disagree about a barrier, so nothing is known of their order since the last."""
        self._shared, self.enabled = _Log(), False
        for records in self._global.records.values():
            records[:] = [each for each in records if each.barriers < self._barriers]

    def finish(self) -> None:
        self.blocks_meet()
        self._search(self._global)
