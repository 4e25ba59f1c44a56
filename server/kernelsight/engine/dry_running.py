"""Gives kernels the dry runs of their launches. Each is a job for the worker process, and so is done only once."""

from __future__ import annotations

import asyncio
import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from kernelsight.binary.occupancy import MAX_BLOCK
from kernelsight.binary.ptx.excerpt import Excerpt, excerpt
from kernelsight.engine import analysis
from kernelsight.engine.jobs import store
from kernelsight.frontends.api import Compiler, Outcome, Subject
from kernelsight.frontends.layouts import layout
from kernelsight.model.dry_run import Action, DryRun, Index, Setup, SharedWidth
from kernelsight.model.findings import TOOL_ERROR, Finding
from kernelsight.model.jobs import DryRunJob, ToolError
from kernelsight.model.kernel import Kernel, Launch
from kernelsight.model.machine import Listing
from kernelsight.rules.support import blocks

MAX_INSTANTIATIONS = 4
"""Of one kernel in one build: those whose launches are known best."""
MAX_LAUNCHES = 3
"""Different ones, of one instantiation."""
UNKNOWN_LAUNCH = Launch(None, shared=None)
_SHARED: dict[str, Action] = {"LDS": "read", "STS": "write"}
_WIDTHS = {"128": 16, "64": 8, "U16": 2, "S16": 2, "U8": 1, "S8": 1}


def _index(extents: tuple[int, ...] | None) -> Index | None:
    x, y, z, *_ = (*(extents or ()), 1, 1, 1)
    return (x, y, z) if extents else None


def _knowledge(launch: Launch) -> int:
    sized = sum(each.size is not None and (not each.is_scalar or bool(each.bounds)) for each in launch.arguments or ())
    return 200 * bool(launch.block) + 100 * bool(launch.grid) + sized


def _can_start(launch: Launch) -> bool:
    """One that cannot is for `launch-limit`."""
    grid, block = launch.grid or (), launch.block or ()
    return prod(block) <= MAX_BLOCK and max(len(grid), len(block)) <= 3 and all(each < 1 << 31 for each in grid)


def _launches(kernel: Kernel) -> list[Launch]:
    return sorted(filter(_can_start, kernel.launches or [UNKNOWN_LAUNCH]), key=lambda each: -_knowledge(each))


def _shared_widths(listing: Listing, code: Excerpt) -> Iterator[SharedWidth]:
    for mark, places in enumerate(code.places):
        for instruction in listing.by_place.get(places[0], ()) if places else ():
            if action := _SHARED.get(instruction.mnemonic):
                width = next((_WIDTHS[each] for each in instruction.opcode.split(".") if each in _WIDTHS), 4)
                yield SharedWidth(mark, action, width)


class _Subject:
    def __init__(self, subject: Subject) -> None:
        self.kernel = kernel = subject.kernel
        assert kernel.binary and kernel.listing
        self._symbol, self._dynamic = kernel.binary.symbol, kernel.binary.dynamic_shared
        self._code = excerpt(kernel.binary.ptx, self._symbol, subject.locate)
        self._program = subject.program
        self._widths = tuple(sorted(set(_shared_widths(kernel.listing, self._code))))

    def _setup(self, launch: Launch) -> Setup:
        fields = tuple(launch.fields or layout(self.kernel, launch))
        grid, block, shared = _index(launch.grid), _index(launch.block), launch.shared if self._dynamic else 0
        return Setup(self._code.text, self._symbol, fields, grid, block, shared, self._widths)

    async def _run(self, launch: Launch, compiler: Compiler) -> DryRun:
        """Where only the number of threads is known, those threads are run too, if the block cannot matter."""
        run, tasks = await self._as_given(launch, compiler), launch.tasks or 0
        if tasks < 1 or not self._program or blocks.dependence(self.kernel, self._program):
            return run
        threads = run.block[0]
        covering = await self._as_given(replace(launch, grid=(-(-tasks // threads),), block=(threads,)), compiler)
        overruns = (
            each._replace(basis="assumed")
            for each in covering.faults
            if each.kind == "outside" and each.first.block[0] * threads + each.first.thread[0] < tasks
        )
        return replace(run, faults=(*run.faults, *overruns))

    async def _as_given(self, launch: Launch, compiler: Compiler) -> DryRun:
        result = await compiler.run(DryRunJob(self._setup(launch)))
        run: DryRun = store.plain_data(base64.b64decode(result.details["run"]))
        return replace(run, places=self._code.places)

    async def runs(self, compiler: Compiler) -> dict[Launch, DryRun]:
        """What is only likely of a launch gives its figures. A fault must then be found without that, too."""
        found, setups = dict[Launch, DryRun](), set[Setup]()
        for launch in _launches(self.kernel):
            if len(setups) < MAX_LAUNCHES or self._setup(launch) in setups:
                setups.add(self._setup(launch))
                found[launch] = await self._run(launch, compiler)
                if found[launch].faults and launch.proved is not launch:
                    found[launch.proved] = await self._run(launch.proved, compiler)
        return found


def _chosen(subjects: Sequence[Subject]) -> set[int]:
    def rank(at: int) -> tuple[int, str]:
        return -max(map(_knowledge, _launches(subjects[at].kernel))), subjects[at].kernel.signature

    ready = [at for at, each in enumerate(subjects) if each.listed and each.kernel.listing and _launches(each.kernel)]
    ready = [at for at in ready if not subjects[at].kernel.no_dry_run]
    taken, chosen = Counter[object](), set()
    for at in sorted(ready, key=rank):
        taken[subjects[at].kernel.span] += 1
        chosen |= {at} if taken[subjects[at].kernel.span] <= MAX_INSTANTIATIONS else set()
    return chosen


async def with_dry_runs(outcome: Outcome, compiler: Compiler) -> tuple[Outcome, list[Finding]]:
    """The subjects have their listings. The findings say which of them the worker failed on."""
    chosen, failures = _chosen(outcome.subjects), []

    async def of_subject(at: int, subject: Subject) -> Subject:
        kernel = subject.kernel
        if at not in chosen:
            many = f"only {MAX_INSTANTIATIONS} instantiations of a kernel are"
            why = kernel.no_dry_run or (many if _launches(kernel) else "its launch cannot start")
            return subject.updated(no_dry_run=why) if subject.listed and kernel.listing else subject
        try:
            runs = await (await asyncio.to_thread(_Subject, subject)).runs(compiler)
        except ToolError as error:
            message = f"`{kernel.name}` was not fully checked: {error}."
            failures.append(Finding(TOOL_ERROR, "warning", kernel.span, message, kernel=kernel.name))
            return subject.updated(no_dry_run=str(error))
        return subject.updated(dry_runs=tuple(runs.items()))

    subjects = await analysis.together(of_subject(*each) for each in enumerate(outcome.subjects))
    return replace(outcome, subjects=subjects), failures


def moved_accesses(before: Kernel, after: Kernel) -> int | None:
    """An argument whose elements an edit gives to other threads, in a launch whose accesses of it are all known."""
    for (old_launch, old), (new_launch, new) in zip(before.dry_runs, after.dry_runs, strict=False):
        if not old_launch.grid or not old_launch.block or (old.grid, old.block) != (new.grid, new.block):
            continue
        if len(old_launch.arguments or ()) > len(new_launch.arguments or ()):
            continue
        now = {each.kind: each.digest for each in new.footprints}
        for was in old.footprints:
            if now.get(was.kind, was.digest) != was.digest:
                return was.argument
    return None
