"""Holds threads at barriers and warp-wide instructions until the others have come, and notes those that never do."""

from __future__ import annotations

import numpy as np

from kernelsight.dryrun import warps
from kernelsight.dryrun.costs import WARP
from kernelsight.dryrun.doubts import DATA, SHAPE, Doubt, Lanes, basis_of, of_lanes, spread, union, without
from kernelsight.dryrun.state import State
from kernelsight.model.dry_run import Event, Fault, FaultKind


class Meetings:
    def __init__(self, state: State) -> None:
        self._state, self._blocks = state, state.program.blocks
        self._at_barriers: dict[int, Lanes] = {}
        self._in_warps: dict[int, Lanes] = {}
        self._strays: list[tuple[int, int, Lanes]] = []
        """The block, the mark and the lanes of each access of shared memory since some began to wait at a barrier."""

    def _mark(self, block: int) -> int:
        return self._blocks[block].instructions[0].mark

    def _event(self, block: int, lane: int) -> Event:
        return self._state.sample.event(self._mark(block), lane)

    def _report(self, kind: FaultKind, first: Event, second: Event | None, doubt: int, amount: int = 0) -> None:
        """A branch on data that differ from thread to thread parts them for nearly any data. Others need not."""
        if not without(doubt, DATA | SHAPE):
            self._state.faults.add(Fault(kind, basis_of(doubt), first, second, amount=amount))

    def _doubt(self, *lanes: int, more: Doubt = 0) -> int:
        return union(of_lanes(self._state.meetings | more, list(lanes)))

    def _missed(self, block: int, mask: Lanes) -> tuple[Lanes, Doubt]:
        """For each lane at a warp-wide instruction: the bits of those that it names, and that are elsewhere."""
        state, members = self._state, warps.member_mask(self._blocks[block].instructions[0])
        return np.where(mask, members.value(state) & warps.ballot(state.alive & ~mask), 0), members.doubt(state)

    def must_wait(self, block: int, mask: Lanes) -> bool:
        state = self._state
        if self._blocks[block].meeting == "block":
            self._at_barriers[block] = self._at_barriers[block] | mask if block in self._at_barriers else mask
            state.traffic.last_shared = None
            return True
        if block in self._in_warps:
            mask = self._in_warps.pop(block) | mask
            state.activate(mask)
        if len(state.lanes) < state.alive_count and self._missed(block, mask)[0].any():
            self._in_warps[block] = mask
            return True
        self._meet_in_warps(block, mask)
        return False

    def _meet_in_warps(self, block: int, mask: Lanes) -> None:
        state, instruction = self._state, self._blocks[block].instructions[0]
        state.races.warps_meet()
        members = warps.member_mask(instruction)
        if (named := members.value(state)).size == 1 and named[0] == 0xFFFFFFFF:
            return
        unnamed = mask & (named & state.values["%lanemask_eq"] == 0)
        unnamed &= spread(members.doubt(state) | state.meetings | state.control, len(mask)) == 0
        if unnamed.any():
            lane = int(unnamed.argmax())
            self._report("lane not named", self._event(block, lane), None, 0, int(state.sample.full(named)[lane]))

    def note_block_run(self) -> None:
        if self._at_barriers and (last := self._state.traffic.last_shared):
            self._strays.append((last[0], last[1].site.mark, last[1].lanes))
            self._state.traffic.last_shared = None

    def _release_warps(self) -> dict[int, Lanes]:
        """Lanes may meet at different instructions of one kind, as in both arms of an `if`."""
        block = min(self._in_warps)
        mask = self._in_warps.pop(block)
        missed, unsure = self._missed(block, mask)
        later = {at: each for at, each in self._in_warps.items() if self._state.program.always_reaches(block, at)}
        exchanges = self._blocks[block].instructions[0].opcode != "bar"
        for at, others in (self._at_barriers | (later if exchanges else {})).items():
            if (bits := missed & warps.ballot(others)).any():
                lane = int((bits != 0).argmax())
                other = lane // WARP * WARP + (int(bits[lane]) & -int(bits[lane])).bit_length() - 1
                doubt = self._doubt(lane, other) | union(of_lanes(unsure, [lane]))
                if not doubt:
                    self._report("lane elsewhere", self._event(block, lane), self._event(at, other), doubt)
        self._meet_in_warps(block, mask)
        return {block: mask}

    def _with_company(self, mask: Lanes, others: Lanes) -> tuple[int, int] | None:
        """A lane of each, from one block of threads."""
        sample = self._state.sample
        first, second = sample.by_block(mask), sample.by_block(others)
        if not (both := first.any(axis=1) & second.any(axis=1)).any():
            return None
        slot = int(both.argmax())
        return slot * sample.stride + int(first[slot].argmax()), slot * sample.stride + int(second[slot].argmax())

    def _check_barrier(self, block: int, mask: Lanes) -> None:
        """A thread that has ended counts as having arrived. One that ran past the barrier first is a fault."""
        state = self._state
        for at, others in self._at_barriers.items():
            if at > block and (pair := self._with_company(mask, others)):
                first, second = self._event(block, pair[0]), self._event(at, pair[1])
                self._report("barriers differ", first, second, self._doubt(*pair))
                state.races.abandon()
        for at, mark, lanes in self._strays:
            ended = np.zeros(len(mask), bool)
            ended[lanes] = ~state.alive[lanes]
            if (pair := self._with_company(mask, ended)) and state.program.reaches(block, at):
                stray = state.sample.event(mark, pair[1])
                self._report("barrier skipped", self._event(block, pair[0]), stray, self._doubt(*pair))
                state.races.abandon()
        pair = self._with_company(mask, state.sample.exists & ~state.alive)
        if pair and not self._doubt(*pair):
            self._report("barrier after exit", self._event(block, pair[0]), self._event(block, pair[1]), 0)

    def release(self) -> dict[int, Lanes]:
        """Once no thread can run: those that go on, by their blocks. None do if all have ended."""
        state = self._state
        if self._in_warps:
            return self._release_warps()
        whole = all(warps.is_whole_barrier(self._blocks[at].instructions[0]) for at in self._at_barriers)
        if not whole:
            state.races.abandon()
        elif len(self._at_barriers) > 1 or state.alive_count < state.sample.threads:
            for block, mask in sorted(self._at_barriers.items()):
                self._check_barrier(block, mask)
        released, self._at_barriers, self._strays = self._at_barriers, {}, []
        state.spent += state.races.blocks_meet()
        return released
