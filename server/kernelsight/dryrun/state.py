"""The registers and memory of a sample's threads, and which of those threads are running."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernelsight.dryrun.costs import WARP
from kernelsight.dryrun.doubts import OPAQUE, SCALAR, SHAPE, Doubt, Lanes, chosen
from kernelsight.dryrun.faults import Faults
from kernelsight.dryrun.integers import UNSIGNED
from kernelsight.dryrun.inventions import Inventions
from kernelsight.dryrun.memory import AddressSpace
from kernelsight.dryrun.parameters import Parameters
from kernelsight.dryrun.program import Program
from kernelsight.dryrun.races import RaceLog
from kernelsight.dryrun.racy_reads import RacyReads
from kernelsight.dryrun.sample import Sample
from kernelsight.dryrun.traffic import Traffic
from kernelsight.model.dry_run import Index, Memory, Omission, Setup

ALL = slice(None)


class Execution(NamedTuple):
    """One execution of a program."""

    setup: Setup
    grid: Index
    sample: Sample
    inventions: Inventions
    budget: int
    """In steps, each of which is about one arithmetic instruction."""


class _Values(dict[str, Lanes]):
    def __missing__(self, _name: str) -> Lanes:
        return np.zeros(1, np.uint64)


class _Doubts(dict[str, Doubt]):
    def __missing__(self, _name: str) -> Doubt:
        return OPAQUE


class State:
    def __init__(self, program: Program, execution: Execution) -> None:
        setup, sample = execution.setup, execution.sample
        self.program, self.execution, self.sample = program, execution, sample
        self.values, self.doubts = _Values(), _Doubts()
        """By register. No array of them is ever changed in place."""
        self.memory = AddressSpace(sample)
        self.parameters = Parameters(program, setup, self.memory, execution.inventions)
        self.faults = Faults(sample)
        self.races = RaceLog(sample, self.faults)
        self.traffic = Traffic(sample)
        self.omissions: dict[Omission, None] = {}
        self.followed: RacyReads | None = None
        """Those of an earlier run, if this one is to see whether they are used."""
        self.spent = 0
        self.alive = sample.exists
        self.alive_count = sample.threads
        self.mask: Lanes = None
        self.lanes: Lanes = None
        """The numbers of those in `mask`."""
        self.pick: Lanes = ALL
        """The same, as the fastest index."""
        self.weights: Lanes = sample.weights
        """How many executions in the whole launch one of each lane stands for."""
        self.control: Doubt = 0 if setup.block else np.where(sample.lanes % sample.stride, SHAPE, 0).astype(np.uint32)
        """Whether each lane would be where it is."""
        self.meetings: Doubt = 0 if setup.block else SHAPE
        """Whether each lane would have come to the same barriers and shuffles."""
        self._lasting = program.lasting
        self._set_special_registers()
        self._place_variables()

    def _set(self, name: str, value: Lanes, doubt: int = 0, bits: int = 32) -> None:
        self.values[name], self.doubts[name] = np.atleast_1d(value).astype(UNSIGNED[bits]), doubt

    def _set_special_registers(self) -> None:
        setup, sample = self.execution.setup, self.sample
        for axis, name in enumerate("xyz"):
            self._set(f"%tid.{name}", sample.thread_index[axis] if sample.block[axis] > 1 else 0)
            self._set(f"%ctaid.{name}", sample.block_index[axis] if sample.block_index[axis].any() else 0)
            self._set(f"%ntid.{name}", sample.block[axis], 0 if setup.block else SHAPE)
            self._set(f"%nctaid.{name}", self.execution.grid[axis], 0 if setup.grid else SCALAR)
        lane = sample.lanes % WARP
        own = 1 << lane
        masks = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "gt": ~(2 * own - 1), "ge": ~(own - 1)}
        for name, mask in masks.items():
            self._set(f"%lanemask_{name}", mask)
        self._set("%laneid", lane)
        self._set("WARP_SZ", WARP)
        self._set("%dynamic_smem_size", setup.shared or 0, SCALAR if setup.shared is None else 0)

    def _place_variables(self) -> None:
        """All dynamic arrays start at one address."""
        dynamic = None
        variables = self.program.variables | {each.name: each for each in self.program.parameters}
        for name in sorted(self.program.named & variables.keys()):
            variable = variables[name]
            if variable.space == "shared" and not variable.size:
                memory = Memory("shared", variable.name, size=self.execution.setup.shared, dynamic=True)
                region = dynamic = dynamic or self.memory.add(memory, variable.alignment)
            else:
                memory = Memory(variable.space, variable.name, size=variable.size)  # type: ignore[arg-type]
                region = self.memory.add(memory, variable.alignment)
            self.memory.named[name] = region
            self._set(name, region.base, bits=64)

    def activate(self, mask: Lanes) -> None:
        if mask is not self.mask:
            self.mask, self.lanes = mask, np.flatnonzero(mask)
            self.pick = ALL if len(self.lanes) == self.sample.size else self.lanes

    def write(self, name: str, value: Lanes, doubt: Doubt) -> None:
        """For the running lanes. A narrow value is extended as its own type says."""
        if (bits := self.program.registers.get(name)) not in UNSIGNED:
            return  # the sink `_`, or a register of 128 bits, which then stays unknown
        kind = UNSIGNED[bits]
        if value.dtype != kind:
            value = value.view(kind) if value.itemsize == kind.itemsize else value.astype(kind)
        if len(self.lanes) < self.alive_count and name in self._lasting and name in self.values:
            value = np.where(self.mask, value, self.values[name])
            doubt = chosen(self.mask, doubt, self.doubts[name])
        self.values[name], self.doubts[name] = value, doubt

    def running(self, value: Lanes) -> Lanes:
        """An entry for each running lane."""
        return value.repeat(len(self.lanes)) if value.size == 1 else value[self.pick]


Step = Callable[[State], None]
"""One instruction, for the running lanes."""
