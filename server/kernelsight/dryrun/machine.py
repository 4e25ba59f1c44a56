"""Runs a program's blocks for groups of lanes, and lets doubt follow the branches that it decides."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from kernelsight.dryrun import instructions
from kernelsight.dryrun.doubts import (
    OPAQUE,
    SHAPE,
    UNDEFINED,
    Doubt,
    Lanes,
    StopError,
    chosen,
    excused,
    of_lanes,
    union,
    without,
)
from kernelsight.dryrun.loops import Loops
from kernelsight.dryrun.meetings import Meetings
from kernelsight.dryrun.program import Program
from kernelsight.dryrun.state import Execution, State, Step

OVERDRAFT = 1.4
"""Once the budget is spent, loops are left at once. At this many times the budget, the run stops."""


class Machine:
    def __init__(self, program: Program, execution: Execution, steps: dict[int, list[Step]]) -> None:
        """`steps` holds the blocks that were decoded, and can be shared by the executions of a program."""
        self.program, self.state, self._steps = program, State(program, execution), steps
        self.loops, self._meetings = Loops(self.state), Meetings(self.state)
        self.runs: defaultdict[int, float] = defaultdict(float)
        """How many threads of the launch run each block, how often."""
        self.branch_doubt = 0
        self._ready: dict[int, Lanes] = {0: self.state.alive}
        self._released: dict[int, Lanes] = {}
        self._existence = self.state.control
        self._open: dict[int, Doubt] = {}
        """By the block where their ways meet again: the doubt of the branches that each lane has taken."""
        self._unsettled: defaultdict[int, set[str]] = defaultdict(set)
        """The registers that those branches may have changed."""
        self._weighed: tuple[Lanes, Lanes, float] = (None, None, 0)

    def run(self) -> str:
        """Why it stopped before the end, as a clause. Empty if it did not."""
        try:
            with np.errstate(all="ignore"):
                self._run()
        except StopError as stop:
            return str(stop)
        finally:
            self.state.races.finish()
        return ""

    def _run(self) -> None:
        state = self.state
        while True:
            if not self._ready and not self._released:
                self._released = self._meetings.release()
                if not self._released:
                    return
            at = min(self._ready.keys() | self._released.keys())
            has_met = at in self._released
            state.activate((self._released if has_met else self._ready).pop(at))
            self.loops.enter(at)
            if at in self._open and not has_met:
                self._rejoin(at)
            if has_met or not self.program.blocks[at].meeting or not self._meetings.must_wait(at, state.mask):
                self._run_block(at)
            if state.spent > OVERDRAFT * state.execution.budget:
                raise StopError("it ran out of steps")

    def _run_block(self, at: int) -> None:
        state, block = self.state, self.program.blocks[at]
        if at not in self._steps:
            self._steps[at] = instructions.steps(self.program, at, state.execution.setup.widths)
        if self._weighed[0] is not state.mask or self._weighed[1] is not state.weights:
            self._weighed = state.mask, state.weights, float(state.weights[state.pick].sum())
        self.runs[at] += self._weighed[2]
        limit = OVERDRAFT * state.execution.budget
        for step in self._steps[at]:
            step(state)
            state.spent += 1
            if state.spent > limit:
                return
        state.spent += 4
        self._meetings.note_block_run()
        if at in self.program.loops:
            self.loops.end_trip()
        if block.selector:
            self._branch(at)
        elif block.targets or at == self.program.exit:
            self._send(block.targets[0] if block.targets else at, state.mask)
        elif union(of_lanes(state.control, state.pick)):
            self._send(self.program.exit, state.mask)
        else:
            raise StopError("a thread traps, or fails an assertion")

    def _send(self, target: int, mask: Lanes) -> None:
        if target == self.program.exit:
            self.state.alive = self.state.alive & ~mask
            self.state.alive_count = int(np.count_nonzero(self.state.alive))
        else:
            self._ready[target] = self._ready[target] | mask if target in self._ready else mask

    def _branch(self, at: int) -> None:
        state, block = self.state, self.program.blocks[at]
        choice, doubt = state.values[block.selector], state.doubts[block.selector]
        present = union(of_lanes(doubt, state.pick))
        if state.followed:
            state.followed.note_use(present)
        if present and len(viable := {each for each in block.targets if each in self.program.joins}) == 1:
            self._send(viable.pop(), state.mask)  # the real values are taken to pass the program's own checks
            return
        if (forced := self.loops.forced_exit(at, present)) is not None:
            staying = (choice != block.targets.index(forced)) & state.mask
            if staying.any():
                self.loops.left_early()
                self._doubt_branch(at, self._forced_doubt(present))
                self._send(forced, state.mask)
                return
        if present:
            self._doubt_branch(at, doubt)
        if choice.size == 1:
            self._send(block.targets[min(int(choice[0]), len(block.targets) - 1)], state.mask)
            return
        choice = choice if choice.dtype == bool else np.minimum(choice, len(block.targets) - 1)
        for number, target in enumerate(block.targets):
            mask = state.mask & (choice == bool(number) if choice.dtype == bool else choice == number)
            if count := np.count_nonzero(mask):
                self._send(target, state.mask if count == len(state.lanes) else mask)
        state.spent += 4

    def _forced_doubt(self, present: int) -> int:
        """Leaving early is what other data would do, unless the loop's length is known or threads are parted by it."""
        state = self.state
        together = len(state.lanes) == state.alive_count
        return present | (0 if without(present, SHAPE) and together else OPAQUE)

    def _doubt_branch(self, at: int, doubt: Doubt) -> None:
        state, (join, effects) = self.state, self.program.decided_by(at)
        present = union(of_lanes(doubt, state.pick))
        if len(state.lanes) < state.alive_count:
            doubt = chosen(state.mask, doubt, 0)
        self.branch_doubt |= present
        self._open[join] = self._open.get(join, 0) | doubt
        self._unsettled[join].update(effects.registers)
        state.control = state.control | doubt
        if effects.meets:
            state.meetings = state.meetings | doubt
        state.memory.blur(effects.stored, effects.updated, without(present, UNDEFINED))
        state.races.note_branch(present)
        state.spent += 6

    def _rejoin(self, at: int) -> None:
        """The lanes are here whichever way they came, but what differs between the ways is now in doubt."""
        state, doubt = self.state, self._open.pop(at)
        registers = self._unsettled[at]
        if len(state.lanes) < state.alive_count:
            if union(left := chosen(state.mask | ~state.alive, 0, doubt)):
                self._open[at] = left
            doubt = chosen(state.mask, doubt, 0)
        if at not in self._open:
            del self._unsettled[at]
        by_data = np.atleast_1d((doubt != 0) & (doubt & UNDEFINED == 0))
        for name in registers & state.values.keys():
            state.doubts[name] = excused(state.doubts[name], by_data) | doubt
        state.spent += 4 + len(registers)
        state.control = self._existence
        for each in self._open.values():
            state.control = state.control | each
