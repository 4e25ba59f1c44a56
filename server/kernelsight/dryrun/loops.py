"""Shortens loops: it jumps from the first trips of a long one to its last, and leaves one of unknown length early."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np

from kernelsight.binary.ptx.syntax import Instruction
from kernelsight.dryrun.costs import WARP
from kernelsight.dryrun.doubts import OPAQUE, SHAPE, Lanes, chosen, without
from kernelsight.dryrun.inductions import Inductions, inductions
from kernelsight.dryrun.operands import kinds_of, source
from kernelsight.dryrun.program import Loop
from kernelsight.dryrun.state import State
from kernelsight.model.dry_run import Omission

LAST_TRIPS = 2
UNKNOWN_TRIPS = 4
"""Of a loop whose end depends on what is invented."""
WORTH_A_JUMP, WORTH_A_JUMP_AGAIN = 3_000, 500
"""Steps. A shorter loop is run whole, which keeps all its values known. The second is for one that is run again."""
LONGEST = 30_000
"""Steps, of a loop that cannot be jumped through."""
_NEVER = 1 << 40


@dataclass
class _Visit:
    loop: Loop
    began: int
    trips: int = 0
    last: dict[str, Lanes] | None = None
    """The stepping registers at the end of the trip before."""
    last_gaps: list[Lanes] | None = None
    factor: Lanes = None
    """The present trip counts for so many."""


class Loops:
    def __init__(self, state: State) -> None:
        self._state, self._visits = state, list[_Visit]()
        self._enclosing: tuple[Loop, ...] = ()
        self._inductions = cache(partial(inductions, state.program))
        self.whole = True
        """No trip was left out."""
        self.shortens = True

    def enter(self, block: int) -> None:
        loops = self._state.program.enclosing[block]
        if loops != self._enclosing:
            kept = [visit for visit, loop in zip(self._visits, loops, strict=False) if visit.loop is loop]
            weighed = any(each.factor is not None for each in self._visits[len(kept) :])
            self._visits, self._enclosing = kept + [_Visit(e, self._state.spent) for e in loops[len(kept) :]], loops
            if weighed:
                self._weigh()

    def _weigh(self) -> None:
        self._state.weights = self._state.sample.weights
        for visit in (each for each in self._visits if each.factor is not None):
            self._state.weights = self._state.weights * visit.factor

    def _omit(self, loop: Loop, kind: Literal["middle trips", "later trips"]) -> None:
        self.whole = False
        mark = self._state.program.blocks[loop.exits[-1]].mark
        self._state.omissions[Omission(mark, kind)] = None

    def forced_exit(self, block: int, doubt: int) -> int | None:
        """Where all lanes are to go from a branch, if it leads out of a loop that has run for long enough."""
        state, visit = self._state, self._visits[-1] if self._visits else None
        if not self.shortens or not visit or not visit.trips or block not in visit.loop.exits:
            return None
        program, loop = state.program, visit.loop
        target = next(each for each in program.successors[block] if each not in loop and each in program.joins)
        # A way out that ends the thread is taken only if no other is.
        late = 2 if target == program.exit and len(loop.exits) > 1 else 0
        unknown = without(doubt, SHAPE) and visit.trips + 1 >= UNKNOWN_TRIPS + late
        too_long = state.spent - visit.began > LONGEST and visit.trips > 8
        return target if unknown or too_long or state.spent > state.execution.budget else None

    def left_early(self) -> None:
        self._omit(self._visits[-1].loop, "later trips")

    def end_trip(self) -> None:
        state, visit = self._state, self._visits[-1]
        visit.trips += 1
        if visit.factor is not None:
            visit.factor = None
            self._weigh()
        # Lanes that were not in step at first may be later, so each power of two has a try.
        is_try, before_try = visit.trips.bit_count() == 1, (visit.trips + 1).bit_count() == 1
        if not self.shortens or not (is_try or before_try) or not (found := self._inductions(visit.loop)):
            return
        gaps = list(map(self._gap, found.tests))
        if is_try and visit.last is not None and visit.last_gaps:
            self._jump(visit, found, self._trips_left(gaps, visit.last_gaps), visit.last)
        visit.last, visit.last_gaps = {name: state.values[name] for name in found.stepping}, gaps

    def _gap(self, test: Instruction) -> Lanes:
        kind = kinds_of(test)[0]
        first, second = (source(each, kind).value(self._state).astype(np.int64) for each in test.operands[1:])
        gap = first - second
        return gap.astype(np.int32).astype(np.int64) if kind.endswith("32") else gap

    def _trips_left(self, gaps: list[Lanes], before: list[Lanes]) -> Lanes:
        """Until the first of the tests changes its answer."""
        left = np.full(self._state.sample.size, _NEVER)
        for gap, last in zip(gaps, before, strict=True):
            slope = gap - last
            closing = (slope != 0) & ((gap == 0) | ((gap < 0) != (slope < 0)))
            left = np.where(np.sign(gap) == np.sign(last), left, 0)
            left = np.minimum(left, np.where(closing, np.abs(gap) // np.maximum(np.abs(slope), 1), _NEVER))
        return left

    def _jump(self, visit: _Visit, found: Inductions, left: Lanes, last: dict[str, Lanes]) -> None:
        """Threads that meet in the loop jump alike, and so do those of a warp."""
        state, loop = self._state, visit.loop
        effects = state.program.effects(loop.header, loop.latch, loop.header)
        group = state.sample.stride if effects.meets else WARP
        left = np.where(state.mask, left, _NEVER).reshape(-1, group).min(axis=1).repeat(group)
        jumped = np.where(state.mask & (left < _NEVER), np.maximum(left - LAST_TRIPS, 0), 0)
        trips = int(jumped.max())
        worth = WORTH_A_JUMP_AGAIN if any(each.trips for each in self._visits[:-1]) else WORTH_A_JUMP
        if trips < 2 or trips * (state.spent - visit.began) // visit.trips < worth:
            return
        for name in found.stepping:
            value = state.values[name]
            state.values[name] = value + (value - last[name]) * jumped.astype(value.dtype)
        for name in found.others:
            state.doubts[name] = state.doubts[name] | chosen(jumped > 0, OPAQUE, 0)
        state.memory.blur(effects.stored, effects.updated, OPAQUE)
        if effects.meets:
            state.spent += state.races.blocks_meet()
        visit.factor = np.where(state.mask, jumped + 1.0, 1.0).reshape(-1, WARP).max(axis=1).repeat(WARP)
        self._weigh()
        self._omit(loop, "middle trips")
