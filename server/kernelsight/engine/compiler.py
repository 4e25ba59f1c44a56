"""Runs jobs: a few at a time, and each only once."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass

from kernelsight.engine.cache import Cache
from kernelsight.model.jobs import AgentJob, Job, NvccJob, Result, ToolError
from kernelsight.model.settings import Settings
from kernelsight.toolchain import nvcc
from kernelsight.toolchain.agents import AgentPool
from kernelsight.toolchain.process import Limits

CORES = len(os.sched_getaffinity(0))


class Runner:
    """Owns the child processes and the results. One serves every file."""

    def __init__(self) -> None:
        self.agents = AgentPool()
        self._slots = asyncio.Semaphore(CORES)
        self._spare = asyncio.Semaphore(max(1, CORES - 1))
        self._cache = Cache()

    async def run(self, job: Job, limits: Limits, background: bool, started: Callable[[], object] | None) -> Result:
        key = await self._cache.key(job)
        if result := self._cache.get(key):
            return result
        async with contextlib.AsyncExitStack() as held:
            # A probe does not queue: the compile that holds the slot may be waiting for its verdict.
            if not (isinstance(job, NvccJob) and job.stage == "probe"):
                for semaphore in (self._spare, self._slots) if background else (self._slots,):
                    await held.enter_async_context(semaphore)
            if result := self._cache.get(key):
                return result
            try:
                if isinstance(job, AgentJob):
                    await self.agents.get(job.library, limits, job.python).ready()
                if started:
                    started()
                result = await self._execute(job, limits)
            except OSError as error:
                raise ToolError(f"a compiler could not be run: {error}") from error
        # A failed compile does not say which missing file it would have needed.
        if result.cubin or not isinstance(job, NvccJob) or job.stage == "probe":
            self._cache.put(key, result)
        return result

    async def _execute(self, job: Job, limits: Limits) -> Result:
        if isinstance(job, AgentJob):
            return await self.agents.run(job, limits)
        return await (
            nvcc.compile_with_nvcc(job, limits) if isinstance(job, NvccJob) else nvcc.disassemble(job, limits)
        )


@dataclass(frozen=True)
class JobCompiler:
    """What a front end is given to run its jobs with."""

    runner: Runner
    settings: Settings
    background: bool = False
    """Leave a core to the compiles that someone is waiting for."""

    async def run(self, job: Job, started: Callable[[], object] | None = None) -> Result:
        return await self.runner.run(job, Limits(self.settings.timeout, self.settings.memory), self.background, started)
