"""A whole dry run: the sample of the launch, a second opinion on what rests on inventions, and the grid's edges."""

from __future__ import annotations

from math import prod

from kernelsight.binary.ptx.syntax import PtxError
from kernelsight.dryrun import coverage, overlaps, work
from kernelsight.dryrun.doubts import StopError, basis_of
from kernelsight.dryrun.faults import RACES, identity
from kernelsight.dryrun.inventions import SMALL, USUAL, Inventions
from kernelsight.dryrun.machine import OVERDRAFT, Machine
from kernelsight.dryrun.program import Program
from kernelsight.dryrun.racy_reads import RacyReads
from kernelsight.dryrun.sample import Sample, chosen_blocks
from kernelsight.dryrun.state import Execution, Step
from kernelsight.model.dry_run import DryRun, Fault, Index, Setup

BUDGET, SECOND_BUDGET, PROBE_BUDGET = 70_000, 30_000, 4_000
TOTAL_BUDGET, PREPARATION = 150_000, 8
"""Steps: for all the runs of one launch together, and what reading one instruction counts for."""


class _Runs:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.program = setup, Program(setup.ptx, setup.symbol)
        self._steps: dict[int, list[Step]] = {}
        self._spent = PREPARATION * self.program.size
        self._last: Machine | None = None

    def _axes(self, register: str) -> int:
        return max((at + 1 for at, axis in enumerate("xyz") if f"%{register}.{axis}" in self.program.named), default=0)

    def shape(self, inventions: Inventions) -> tuple[Index, Index]:
        axes = max(self._axes("tid"), int("%laneid" in self.program.named))
        # Cooperative groups read all three axes, whatever the block.
        block = self.setup.block or ((1, 1, 1) if not axes else inventions.plane if axes == 2 else inventions.line)
        x, y, z = (inventions.integer // 16 if axis < self._axes("ctaid") else 1 for axis in range(3))
        return self.setup.grid or (x, y, z), block

    def machine(self, inventions: Inventions, budget: int, sample: Sample | None = None) -> Machine:
        """Of a grid that is not known, only the first block is sure to be there."""
        grid, block = self.shape(inventions)
        if sample is None:
            sample = Sample(block, *chosen_blocks(grid if self.setup.grid else (1, 1, 1), block))
        self._spent += self._last.state.spent if self._last else 0
        budget = min(budget, int((TOTAL_BUDGET - self._spent) / OVERDRAFT))
        self._last = Machine(self.program, Execution(self.setup, grid, sample, inventions, budget), self._steps)
        return self._last

    def probe(self, sample: Sample) -> Machine:
        machine = self.machine(USUAL, PROBE_BUDGET, sample)
        machine.state.races.enabled = False
        machine.run()
        return machine

    def probe_for_races(self, sample: Sample) -> list[Fault]:
        machine = self.machine(USUAL, SECOND_BUDGET, sample)
        machine.run()
        return [each for each in machine.state.faults.found.values() if each.kind in RACES]

    def without_idle_reads(self, faults: list[Fault], reads: RacyReads) -> list[Fault]:
        """A read may race and do no harm, as that of a clamped index whose value is then left unused."""
        racing = [e for e in faults if e.kind in RACES and e.second and "read" in (e.first.action, e.second.action)]
        if not racing or any(each.update for each in racing):
            return faults
        machine = self.machine(USUAL, SECOND_BUDGET)
        machine.state.followed, machine.state.races.enabled = reads, False
        return faults if machine.run() else [each for each in faults if each not in racing]

    def confirmed(self, faults: list[Fault]) -> list[Fault]:
        def stands(fault: Fault) -> bool:
            return fault.basis == "certain" or (fault.update and (fault.one_cell or self.setup.block is not None))

        if self.setup.block is None:  # a kernel that has nothing in shared memory may be meant for one thread
            faults = [e for e in faults if e.update or e.kind not in RACES or (e.memory and e.memory.space == "shared")]
        if all(map(stands, faults)):
            return faults
        second = self.machine(SMALL, SECOND_BUDGET)
        second.run()
        return [each for each in faults if stands(each) or identity(each) in second.state.faults.found]


def _run(setup: Setup) -> DryRun:
    runs = _Runs(setup)
    machine = runs.machine(USUAL, BUDGET)
    stopped, state, (grid, block) = machine.run(), machine.state, runs.shape(USUAL)
    faults = runs.confirmed(list(state.faults.found.values()))
    faults = runs.without_idle_reads(faults, state.races.reads)
    if setup.grid and setup.block and not stopped:
        faults += coverage.uncovered(machine, grid, runs.probe)
        faults += overlaps.overlapping_rows(machine, grid, runs.probe_for_races)
    elif not setup.grid and not stopped:
        faults += overlaps.shared_sums(machine, runs.probe_for_races)
    counts, operations = work.executed(runs.program, machine.runs)
    threads = prod(block) * prod(setup.grid or (1,))
    return DryRun(
        grid,
        block,
        len(state.sample.blocks),
        stopped,
        tuple(faults),
        tuple(state.traffic.accesses()),
        {kind: count / threads for kind, count in counts.items()},
        operations,
        basis_of(machine.branch_doubt) if setup.grid and setup.block else "assumed",
        tuple(state.omissions),
        tuple(state.traffic.footprints()) if machine.loops.whole and not stopped else (),
    )


def dry_run(setup: Setup) -> DryRun:
    try:
        return _run(setup)
    except (StopError, PtxError) as error:
        why = str(error) if isinstance(error, StopError) else f"its PTX could not be read: {error}"
        return DryRun(setup.grid or (1, 1, 1), setup.block or (1, 1, 1), stopped=why)
