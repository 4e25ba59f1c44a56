"""The reads that race, so that another run can see whether anything is done with their values."""

from __future__ import annotations

import numpy as np

from kernelsight.dryrun.doubts import RACY, Doubt, Lanes, StopError, chosen, union
from kernelsight.dryrun.sites import Touch
from kernelsight.model.dry_run import Memory


def _keys(lanes: Lanes, offsets: Lanes) -> Lanes:
    """Each stands for a lane and the widest access that holds an offset."""
    return (offsets >> 4 << 13) + lanes


class RacyReads:
    def __init__(self) -> None:
        self._keys: dict[tuple[Memory, int], list[Lanes]] = {}

    def add(self, memory: Memory, marks: Lanes, lanes: Lanes, offsets: Lanes) -> None:
        for mark in np.unique(marks).tolist():
            self._keys.setdefault((memory, mark), []).append(_keys(lanes, offsets)[marks == mark])

    def doubt(self, touch: Touch) -> Doubt:
        if not (keys := self._keys.get((touch.region.memory, touch.site.mark))):
            return 0
        keys[:] = [np.concatenate(keys)]
        return chosen(np.isin(_keys(touch.lanes, touch.offsets), keys[0]), RACY, 0)

    def note_use(self, doubt: Doubt) -> None:
        """A value is stored, decides a branch, or goes where it cannot be followed. One racy use ends the run."""
        if union(doubt) & RACY:
            raise StopError("a value that races is used")
