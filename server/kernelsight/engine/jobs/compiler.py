"""Runs jobs: a few at a time, and each only once."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from kernelsight.engine.jobs.cache import Cache
from kernelsight.model.jobs import AgentJob, CutJob, DisassemblyJob, DryRunJob, Job, NvccJob, Result, ToolError
from kernelsight.model.settings import Settings
from kernelsight.toolchain import capacity, dry_runs, nvcc
from kernelsight.toolchain.agents import AgentPool
from kernelsight.toolchain.process import Limits

log = logging.getLogger(__name__)
EDITOR_WORKERS = 3
"""An editor shares the machine with everything else that its user runs."""

# nvcc lists the files that it read once it has preprocessed them, which is before any of these errors.
_AFTER_PREPROCESSING = re.compile(r"^\d+ errors? detected in the compilation of |^ptxas (?:error|fatal) ", re.MULTILINE)


def _is_lasting(job: Job, result: Result) -> bool:
    """A compile that failed for want of a header does not say where that file would have been."""
    if isinstance(job, CutJob):
        return bool(result.details)
    if result.cubin or not isinstance(job, NvccJob) or job.stage == "probe":
        return True
    return _AFTER_PREPROCESSING.search(result.log) is not None


def _subject_of(job: Job) -> object:
    if isinstance(job, AgentJob):
        return job.library
    if isinstance(job, DisassemblyJob):
        return f"{len(job.cubin):,} bytes"
    if isinstance(job, DryRunJob):
        return job.setup.symbol
    return job.main if isinstance(job, NvccJob) else job.whole.main


class _Flight:
    """One run of a job, for however many wait for it. It is killed when the last of them has left."""

    def __init__(self, work: Callable[[Callable[[], None]], Coroutine[Any, Any, Result]]) -> None:
        self.waiting = 0
        self._started = False
        self._listeners: list[Callable[[], object]] = []
        self.task = asyncio.create_task(work(self._start))

    def _start(self) -> None:
        self._started = True
        for listener in self._listeners:
            listener()

    async def result(self, started: Callable[[], object] | None) -> Result:
        if started and self._started:
            started()
        elif started:
            self._listeners.append(started)
        self.waiting += 1
        try:
            await asyncio.wait([self.task])
            return self.task.result()
        finally:
            self.waiting -= 1
            if not self.waiting and not self.task.done():
                self.task.cancel()
                await asyncio.wait([self.task])


class Runner:
    """Owns the child processes and the results. One serves every file."""

    def __init__(self, interactive: bool = False) -> None:
        self.agents = AgentPool()
        self.workers = min(capacity.workers(), EDITOR_WORKERS) if interactive else capacity.workers()
        self._slots = asyncio.Semaphore(self.workers)
        self._spare = asyncio.Semaphore(max(1, self.workers - 1))
        self._cache = Cache()
        self._flights: dict[tuple[str, Limits], _Flight] = {}

    async def run(self, job: Job, limits: Limits, background: bool, started: Callable[[], object] | None) -> Result:
        key = await self._cache.key(job)
        if result := self._cache.get(key):
            return result
        flight = self._flights.get((key, limits))
        if flight is None or not flight.waiting or flight.task.done():
            flight = self._flights[key, limits] = _Flight(partial(self._queue, job, key, limits, background))
        try:
            return await flight.result(started)
        finally:
            if not flight.waiting and self._flights.get((key, limits)) is flight:
                del self._flights[key, limits]

    async def _queue(self, job: Job, key: str, limits: Limits, background: bool, started: Callable[[], None]) -> Result:
        async with contextlib.AsyncExitStack() as held:
            # A probe does not queue: the compile that holds the slot may be waiting for its verdict.
            if not (isinstance(job, NvccJob) and job.stage == "probe"):
                for semaphore in (self._spare, self._slots) if background else (self._slots,):
                    await held.enter_async_context(semaphore)
            try:
                if isinstance(job, AgentJob):
                    await self.agents.get(job.library, limits, job.python).ready()
                if isinstance(job, DryRunJob):
                    await dry_runs.worker(self.agents, limits).ready()
                started()
                began = time.time()
                result = await self._execute(job, limits)
            except OSError as error:
                raise ToolError(f"a compiler could not be run: {error}") from error
        log.debug("%s of %s took %.2f s", type(job).__name__, _subject_of(job), time.time() - began)
        if _is_lasting(job, result):
            await asyncio.to_thread(self._cache.put, key, result, began)
        return result

    async def _execute(self, job: Job, limits: Limits) -> Result:
        if isinstance(job, AgentJob):
            return await self.agents.run(job, limits)
        if isinstance(job, DryRunJob):
            return await dry_runs.run(job, self.agents, limits)
        if isinstance(job, CutJob):
            from kernelsight.toolchain.cut.compiling import compile_cut  # its patterns are slow to compile

            return await compile_cut(job, limits)
        return await (
            nvcc.compile_with_nvcc(job, limits) if isinstance(job, NvccJob) else nvcc.disassemble(job, limits)
        )


@dataclass
class Ledger:
    """What the results of some jobs rest on, beyond the jobs themselves."""

    agents: set[tuple[str, str]] = field(default_factory=set)
    """Each library that was used, with its interpreter."""
    nvcc: bool = False
    files: set[Path] = field(default_factory=set)
    fleeting: dict[NvccJob, Result] = field(default_factory=dict)
    """Jobs that only another run can tell to have the same result."""
    failed: bool = False

    def note(self, job: Job, result: Result) -> None:
        if isinstance(job, AgentJob):
            self.agents.add((job.library, job.python))
        self.nvcc |= isinstance(job, NvccJob)
        self.files.update(result.dependencies)
        if isinstance(job, NvccJob) and not _is_lasting(job, result):
            self.fleeting[job] = result


@dataclass(frozen=True)
class JobCompiler:
    """What a front end is given to run its jobs with."""

    runner: Runner
    settings: Settings
    background: bool = False
    """Leave a core to the compiles that someone is waiting for."""
    ledger: Ledger | None = None

    async def run(self, job: Job, started: Callable[[], object] | None = None) -> Result:
        limits = Limits(self.settings.timeout, self.settings.memory)
        try:
            result = await self.runner.run(job, limits, self.background, started)
        except ToolError:
            if self.ledger:
                self.ledger.failed = True
            raise
        if self.ledger:
            self.ledger.note(job, result)
        return result
