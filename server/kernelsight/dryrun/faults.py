"""Collects the faults of a run, and follows undefined values to where they do harm."""

from __future__ import annotations

import numpy as np

from kernelsight.dryrun.doubts import (
    OPAQUE,
    ORDER,
    ORIGINS,
    SURE_ORIGINS,
    UNDEFINED,
    Doubt,
    Lanes,
    basis_of,
    spread,
    union,
    without,
)
from kernelsight.dryrun.sample import Sample
from kernelsight.model.dry_run import Fault

RACES = ("race", "warp race")
_RANKS = {"certain": 0, "data": 1, "assumed": 2}


def identity(fault: Fault) -> object:
    """What a fault has in common with itself in another run."""
    paired = fault.second and fault.kind in RACES
    marks = frozenset(each.mark for each in (fault.first, fault.second) if each) if paired else fault.first.mark
    return fault.kind.removeprefix("warp "), fault.memory, marks


class Faults:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.found: dict[object, Fault] = {}
        self._origins: dict[object, tuple[int, Fault, bool]] = {}
        self._free = {True: list(SURE_ORIGINS), False: list(ORIGINS)}

    def add(self, fault: Fault) -> None:
        """Of the same fault, the most certain and then the first is kept."""
        known = self.found.setdefault(identity(fault), fault)
        if _RANKS[fault.basis] < _RANKS[known.basis] or (known.kind, fault.kind) == ("warp race", "race"):
            self.found[identity(fault)] = fault
        elif fault.kind == "outside" and fault.amount > known.amount:
            self.found[identity(fault)] = known._replace(amount=fault.amount)

    def origin(self, fault: Fault, always: bool = False) -> int:
        """The doubt of an undefined value. `always` says that it is undefined whatever the data."""
        if identity(fault) not in self._origins:
            if not (free := self._free[always]):
                return OPAQUE
            self._origins[identity(fault)] = free.pop(0), fault, always
        return self._origins[identity(fault)][0]

    def note_output(self, mark: int, lanes: Lanes, stored: Doubt, control: Doubt) -> None:
        """Some lanes write global memory. An undefined value is a fault only once it gets here."""
        if not self._origins or not (present := union(stored | control) & UNDEFINED):
            return
        stored, control = spread(stored | control, len(lanes)), spread(without(control, UNDEFINED), len(lanes))
        for bit, fault, always in self._origins.values():
            reported = control & (OPAQUE | ORDER) == 0 if always else control == 0
            if bit & present and len(hits := np.flatnonzero((stored & bit != 0) & reported)):
                basis = max(fault.basis, basis_of(int(control[hits[0]])), key=_RANKS.__getitem__)
                self.add(fault._replace(basis=basis, second=self._sample.event(mark, lanes[hits[0]], "write")))
