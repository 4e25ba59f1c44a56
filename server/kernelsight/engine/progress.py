"""Takes the builds of one version of a file through their stages, the edited ones first, and reports as it goes."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from kernelsight.engine import analysis, checking
from kernelsight.engine.editing import previews
from kernelsight.engine.editing.focus import focus
from kernelsight.engine.editing.versions import PreviousVersion
from kernelsight.engine.report import Report, Stage
from kernelsight.frontends.api import Build, Compiler, Context, Outcome, Subject
from kernelsight.model.findings import Finding
from kernelsight.model.jobs import Job, Result
from kernelsight.model.kernel import Kernel
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source

log = logging.getLogger(__name__)
GATHER_SECONDS = 0.25
"""How long news from the cache waits for more. Each report makes the editor ask for every lens again."""
HEAD_START_SECONDS = 0.005
"""For the job of an edited kernel to reach its compiler, before other work takes the interpreter."""
PREVIEW_SECONDS = 0.1
"""How long the reading of a large file waits for its preview, which would otherwise share the interpreter with it."""


@dataclass
class _Watched:
    """A compiler that notes whether the cache had every answer."""

    compiler: Compiler
    busy: asyncio.Event = field(default_factory=asyncio.Event)

    async def run(self, job: Job, started: Callable[[], object] | None = None) -> Result:
        def start() -> None:
            self.busy.set()
            if started:
                started()

        return await self.compiler.run(job, start)


@dataclass
class _Part:
    build: Build
    outcome: Outcome
    edited: Sequence[Kernel]
    findings: Sequence[Finding] = ()
    stage: Stage = Stage.PLANNED
    compiled: bool = False
    """Its compile has ended, well or not."""


def _place(kernel: Kernel) -> tuple[str, int]:
    """A preview may be of a text from which other kernels were blanked."""
    return kernel.name, kernel.span.start


class Progress:
    """Nothing of it runs or reports once its block is left."""

    def __init__(
        self, source: Source, snapshot: Snapshot, before: PreviousVersion, publish: Callable[[Report], None]
    ) -> None:
        self._source, self._snapshot, self._before, self._publish = source, snapshot, before, publish
        self._parts: list[_Part] | None = None
        self.previews: Sequence[Kernel] = ()
        """With those that are not shown, as their last one was wrong."""
        self._shown_early: Sequence[Kernel] = ()
        self._previewing: list[asyncio.Task[None]] = []
        self._published: Stage | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Progress:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stop_timer()
        self._stop_previews()
        await asyncio.gather(*self._previewing, return_exceptions=True)

    @property
    def settled(self) -> list[Kernel]:
        """The file's kernels, without any preview."""
        return [each.kernel for part in self._parts or () for each in part.outcome.subjects if each.listed]

    @property
    def _stage(self) -> Stage:
        return Stage.PLANNED if self._parts is None else min((part.stage for part in self._parts), default=Stage.DONE)

    def _subjects(self) -> list[Subject]:
        """A preview stands in for a kernel until that kernel's own compile has ended."""
        if self._parts is None:
            return list(map(Subject, self._shown_early))
        ended = [each for part in self._parts if part.compiled for each in part.outcome.subjects]
        waiting = [each for part in self._parts if not part.compiled for each in part.outcome.subjects]
        open_places = {_place(each.kernel) for each in waiting} - {_place(each.kernel) for each in ended}
        early = [Subject(each) for each in self._shown_early if _place(each) in open_places]
        taken = {_place(each.kernel) for each in early}
        return [*ended, *early, *(each for each in waiting if _place(each.kernel) not in taken)]

    def _report(self) -> Report:
        subjects = sorted(self._subjects(), key=lambda each: (each.kernel.span.start, each.kernel.signature))
        found = checking.merged(finding for part in self._parts or () for finding in part.findings)
        return Report(self._source, self._stage, tuple(subjects), found, self._snapshot.consulted)

    def _tell(self, urgent: bool = True) -> None:
        if urgent or self._stage != self._published:
            self._stop_timer()
            self._published = self._stage
            self._publish(self._report())
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(GATHER_SECONDS, self._tell)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _stop_previews(self) -> None:
        for task in self._previewing:
            task.cancel()

    async def _preview(self, make: Callable[[], Awaitable[list[Kernel]]], after: asyncio.Event | None = None) -> None:
        if after:
            await after.wait()
        try:
            self.previews = await make()
        except Exception:  # the real compile goes on
            log.exception("the preview of %s failed", self._source.path)
            return
        self._shown_early = [each for each in self.previews if each.name not in self._before.misleading]
        if self._shown_early:
            self._tell()

    async def hurry(self, context: Context, compiler: Compiler) -> None:
        """In a file of many kernels, start on the edited one before the whole is planned."""
        names = {each.name for each in self._before.kernels}
        if part := await asyncio.to_thread(focus, self._before.source, self._source, names):
            make = partial(previews.of_part, part, self._before, context, compiler)
            self._previewing.append(asyncio.create_task(self._preview(make)))
            await asyncio.wait(self._previewing, timeout=PREVIEW_SECONDS)
            await asyncio.sleep(HEAD_START_SECONDS)

    async def run(
        self, builds: Sequence[Build], context: Context, compiler: Compiler, spare: Compiler, until: Stage
    ) -> Report:
        """`spare` runs the experiments."""
        self._parts = [
            _Part(build, Outcome(list(map(Subject, kernels))), self._before.edited(kernels))
            for build, kernels in ((each, each.kernels) for each in builds)
        ]
        self._tell()
        async with asyncio.TaskGroup() as group:
            for part in sorted(self._parts, key=lambda each: not each.edited):
                group.create_task(self._advance(part, context, _Watched(compiler), spare, until))
                await asyncio.sleep(HEAD_START_SECONDS if self._before.kernels and part.edited else 0)
        if self._timer:
            self._tell()
        return self._report()

    async def _compile(self, part: _Part, watched: _Watched) -> None:
        if self._before.kernels and not self._previewing:  # it starts only if the real compile has to
            make = partial(previews.by_nvrtc, part.build, part.edited, self._before, watched.compiler)
            self._previewing.append(asyncio.create_task(self._preview(make, watched.busy)))
        part.outcome, part.compiled = await analysis.compile_build(part.build, watched), True
        if all(each.compiled for each in self._parts or ()):
            self._stop_previews()

    async def _advance(self, part: _Part, context: Context, watched: _Watched, spare: Compiler, until: Stage) -> None:
        await self._compile(part, watched)
        settings, awaited = context.settings, watched.busy.is_set() or bool(self._before.kernels and part.edited)
        if any(subject.kernel.binary for subject in part.outcome.subjects):
            part.findings, part.stage = checking.shown((), part.outcome, settings), Stage.COMPILED
            self._tell(awaited)
        if until == Stage.COMPILED and part.stage == until:
            return
        part.outcome = await analysis.disassemble(part.outcome, watched)
        # Threads share the interpreter: builds from the cache take turns, so as not to crowd out the edited one.
        async with contextlib.nullcontext() if awaited else self._turn:
            found, experiments = await asyncio.to_thread(checking.run_rules, part.outcome, settings)
        part.findings, part.stage = checking.shown(found, part.outcome, settings), Stage.CHECKED
        self._tell(awaited)
        if concluded := await checking.run_experiments(experiments, context, spare):
            part.findings = checking.shown(found + concluded, part.outcome, settings)
            self._tell()
