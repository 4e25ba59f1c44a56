"""Finished results of whole files, kept until anything that one rests on has changed."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kernelsight.engine import verdicts
from kernelsight.engine.analysis import together
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.engine import Engine
from kernelsight.engine.jobs import store
from kernelsight.engine.jobs.compiler import JobCompiler, Ledger
from kernelsight.engine.report import Stage
from kernelsight.engine.targets import combined
from kernelsight.frontends.api import Context
from kernelsight.frontends.registry import CONFIGURATIONS, SUFFIXES
from kernelsight.model.jobs import AgentJob, DisassemblyJob, Job, NvccJob, ToolError
from kernelsight.model.machine import Target
from kernelsight.model.project_index import stamp
from kernelsight.model.results import FileResult
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source
from kernelsight.toolchain import interpreters
from kernelsight.toolchain.gpu import DEFAULT_ARCH
from kernelsight.toolchain.identity import identity

log = logging.getLogger(__name__)


class _Grounds(NamedTuple):
    """What a result rests on, beyond its file and its settings."""

    read: list[Path]
    """By us, whether they were there or not."""
    included: list[Path]
    """By compilers."""
    searched: list[tuple[Path, bool]]
    agents: list[tuple[str, str]]
    nvcc: bool
    unfinished: list[NvccJob]
    """Compiles that stopped at a missing header, which may have been installed since."""
    has_kernels: bool


class FinishedResults:
    """For one run over files that do not change meanwhile. One that does is not kept."""

    def __init__(self, engine: Engine, snapshot: Snapshot) -> None:
        self._engine, self._snapshot, self._began = engine, snapshot, time.time_ns()
        self._folders: dict[tuple[Path, bool], str | None] = {}
        self._tools: dict[object, asyncio.Task[str]] = {}

    def _stamps(self, paths: Iterable[Path]) -> str | None:
        """None if a file has changed during this run."""
        stamps = [(str(path), stamp(path)) for path in paths]
        return None if any(found and found[1] >= self._began for _, found in stamps) else store.key(stamps)

    def _folder(self, folder: Path, deep: bool) -> str | None:
        if (folder, deep) not in self._folders:
            files = self._snapshot.files(folder, deep=deep)
            self._folders[folder, deep] = self._stamps(each for each in files if each.name.endswith(SUFFIXES))
        return self._folders[folder, deep]

    async def _tool(self, job: Job) -> str:
        if job not in self._tools:
            self._tools[job] = asyncio.create_task(identity(job))
        return await asyncio.shield(self._tools[job])

    async def _state(self, grounds: _Grounds, settings: Settings, logs: Iterable[str]) -> str | None:
        """Raises ToolError."""
        files = [self._stamps(grounds.included), *(self._folder(*each) for each in grounds.searched)]
        if None in files:
            return None
        jobs: list[Job] = [AgentJob(library, "", python) for library, python in grounds.agents]
        jobs += [NvccJob(Path(), (), (), "")] * grounds.nvcc + [DisassemblyJob(b"")] * grounds.has_kernels
        local = grounds.has_kernels and not settings.arch
        return store.key(
            files,
            list(map(self._snapshot.read, grounds.read)),
            await asyncio.gather(*map(self._tool, jobs)),
            [await interpreters.choose(settings.python, library) for library, _ in grounds.agents],
            [re.findall("fatal error: .*", each) for each in logs],
            await self._engine.local_target() if local else None,
        )

    def _key(self, source: Source, settings: Settings, until: Stage) -> str:
        context = Context(self._snapshot, settings, Target(DEFAULT_ARCH, "default"))
        found = [configuration(source, context) for configuration in CONFIGURATIONS]
        environment = [os.environ.get(name) for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX")]
        return store.key(source, settings, int(until), self._engine.only, found, environment, verdicts.last_change())

    async def _recalled(self, key: str, settings: Settings) -> FileResult | None:
        if log.isEnabledFor(logging.INFO) or (kept := store.get(key)) is None:  # the log is written by the analysis
            return None
        grounds, compiler = _Grounds(*kept[0]), JobCompiler(self._engine.runner, settings)
        try:
            logs = [(await compiler.run(job)).log for job in grounds.unfinished]
            result: FileResult = kept[2]
            return result if await self._state(grounds, settings, logs) == kept[1] else None
        except ToolError:
            return None

    async def of(self, source: Source, until: Stage = Stage.DONE) -> FileResult:
        """For every target of its settings, without its machine code. Raises SettingsError."""
        engines = self._engine.for_targets(source.path, self._snapshot)
        results = await together(self._of(engine, source, until) for engine in engines.values())
        return combined(dict(zip(engines, results, strict=True)))

    async def _of(self, engine: Engine, source: Source, until: Stage) -> FileResult:
        snapshot, ledger = self._snapshot.branch(), Ledger()
        settings = settings_for(source.path, snapshot, engine.overrides)
        try:
            key = self._key(source, settings, until)
        except Exception:  # the analysis reads the same includes, and reports the failure
            key = ""
        if key and (known := await self._recalled(key, settings)):
            return known
        result = (await engine.analyse(source, snapshot, until=until, ledger=ledger)).result.without_code()
        if not key or result.failed or ledger.failed:
            return result
        grounds = _Grounds(
            sorted(snapshot.consulted),
            sorted(ledger.files),
            sorted(set(snapshot.searched)),
            sorted(ledger.agents),
            ledger.nvcc,
            list(ledger.fleeting),
            bool(result.kernels),
        )
        with contextlib.suppress(ToolError):
            if state := await self._state(grounds, settings, [each.log for each in ledger.fleeting.values()]):
                store.put(key, (tuple(grounds), state, result))
        return result
