"""Takes the builds of one version of a file through their stages, the edited ones first, and reports as it goes."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kernelsight.engine import analysis, checking
from kernelsight.engine.editing import previews
from kernelsight.engine.editing.focus import changed, focus
from kernelsight.engine.editing.previews import Continuation, Preview
from kernelsight.engine.editing.versions import Attention, PreviousVersion
from kernelsight.engine.fingerprints import Fingerprints
from kernelsight.engine.report import Report, Stage
from kernelsight.engine.trials import Trials
from kernelsight.frontends.api import Build, Compiler, Context, Outcome, Subject
from kernelsight.model.findings import Finding
from kernelsight.model.jobs import Job, Result
from kernelsight.model.kernel import Kernel
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span

log = logging.getLogger(__name__)
GATHER_SECONDS = 0.25
"""How long news from the cache waits for more. Each report makes the editor ask for every lens again."""
PAUSE_SECONDS = 0.15
"""With no edit for this long, typing has paused, and the work that one more key would waste begins."""
DRY_RUN_SECONDS = 0.1
"""How long the counts for lines, and the other rules' findings, wait to be shown together with a dry run's."""
PREVIEW_SECONDS = 2.0
"""The longest that the whole file waits for a preview, which has no guard against a loop that explodes."""


@dataclass
class _Watched:
    """A compiler that notes whether the cache had every answer."""

    compiler: Compiler
    compiled: bool = False
    under_way: asyncio.Event = field(default_factory=asyncio.Event)
    """Its first job has reached a compiler or has its answer, or there will be none."""

    async def run(self, job: Job, started: Callable[[], object] | None = None) -> Result:
        def start() -> None:
            self.compiled = True
            self.under_way.set()
            if started:
                started()

        try:
            return await self.compiler.run(job, start)
        finally:
            self.under_way.set()

    def ended(self, _task: object) -> None:
        self.under_way.set()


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
        self,
        source: Source,
        snapshot: Snapshot,
        before: PreviousVersion,
        publish: Callable[[Report], None],
        attention: Attention | None = None,
    ) -> None:
        self._source, self._snapshot, self._before, self._publish = source, snapshot, before, publish
        self._attention = attention or Attention()
        self._parts: list[_Part] | None = None
        self.previews: Sequence[Kernel] = ()
        """With those that are not shown, as their last one was wrong."""
        self._early = Preview(())
        self._continuation: Continuation | None = None
        self._alone = False
        """The edited kernels are being compiled apart from their build."""
        self._counted, self._found = asyncio.Event(), asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._published: object = None
        self._timer: asyncio.TimerHandle | None = None
        self._turn = asyncio.Lock()
        self._began = asyncio.get_running_loop().time()

    async def __aenter__(self) -> Progress:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stop_timer()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def pause(self) -> None:
        """Returns once typing has paused: a newer edit cancels whoever waits here."""
        if self._before.kernels:
            await asyncio.sleep(self._began + PAUSE_SECONDS - asyncio.get_running_loop().time())

    def cursor(self) -> Span | None:
        """As the editor last showed it, or else at the end of the edit."""
        at = self._attention.cursor()
        if at is None and self._before.source != self._source:
            at = changed(self._before.source, self._source).end
        return None if at is None else Span(self._source, at, at)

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
            return list(self._early.subjects)
        ended = [each for part in self._parts if part.compiled for each in part.outcome.subjects]
        waiting = [each for part in self._parts if not part.compiled for each in part.outcome.subjects]
        open_places = {_place(each.kernel) for each in waiting} - {_place(each.kernel) for each in ended}
        early = [each for each in self._early.subjects if _place(each.kernel) in open_places]
        taken = {_place(each.kernel) for each in early}
        return [*ended, *early, *(each for each in waiting if _place(each.kernel) not in taken)]

    def _provisional(self) -> list[Finding] | None:
        """Once the edited kernels are checked, what stands in for the findings that are still to come."""
        parts = self._parts or ()
        if self._continuation is None or self._stage >= Stage.CHECKED:
            return None
        if self._early.findings is not None:
            fresh = [each.kernel for each in self._early.subjects]
        elif any(part.edited for part in parts) and all(part.stage >= Stage.CHECKED for part in parts if part.edited):
            fresh = [each.kernel for part in parts if part.stage >= Stage.CHECKED for each in part.outcome.subjects]
        else:
            return None
        known, extents = {(each.name, each.signature) for each in fresh}, [span for k in fresh for span in k.extent]
        names = set[str]() if self._alone else {each.name for each in fresh}
        return [*(self._early.findings or ())] + [
            each
            for each in self._continuation.findings()
            if (each.kernel, each.signature) not in known and each.kernel not in names
            if each.kernel or not any(span.touches(each.span) for span in extents)
        ]

    def _with_early_fixes(self, finding: Finding) -> Finding:
        """They stay on offer while they are verified again, against the whole file."""
        same = (each for each in self._early.findings or () if replace(each, fixes=(), slower=()) == finding)
        return next(same, finding)

    def _report(self) -> Report:
        subjects = sorted(self._subjects(), key=lambda each: (each.kernel.span.start, each.kernel.signature))
        provisional = self._provisional()
        own = (self._with_early_fixes(finding) for part in self._parts or () for finding in part.findings)
        found = checking.merged([*own, *(provisional or ())], self._attention.signatures)
        consulted = self._snapshot.consulted
        return Report(self._source, self._stage, tuple(subjects), found, consulted, provisional is not None)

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

    def _ahead(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work that only saves time: the whole file's analysis does it again, and reports what goes wrong."""

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                log.error("the preview of %s failed", self._source.path, exc_info=error)

        self._tasks.append(task := asyncio.create_task(work))
        task.add_done_callback(ended)
        return task

    async def _show(self, stream: AsyncIterator[Preview]) -> None:
        try:
            async for preview in stream:
                self.previews = [each.kernel for each in preview.subjects]
                if self._before.misleading.intersection(each.name for each in self.previews):
                    return
                if self._stage < Stage.CHECKED:
                    self._early = preview
                    self._tell()
                (self._counted if preview.findings is None else self._found).set()
        finally:
            self._counted.set()
            self._found.set()

    async def _rehearse(self, names: set[str], trials: Trials) -> None:
        await self.pause()
        if self._continuation:
            await self._continuation.rehearse(names, trials)

    async def hurry(self, context: Context, compiler: Compiler, spare: Compiler | None = None) -> None:
        """Start on the edited kernels before the whole file is planned, which would take the interpreter from them."""
        if last := self._before.result:
            cursor = self.cursor() or Span(self._source, 0, 0)
            self._continuation = continuation = Continuation(last, cursor, self._attention.signatures, context)
            if chosen := await asyncio.to_thread(continuation.chosen):
                self._alone, trials = True, Trials(self._source.path, context, spare or compiler, early=True)
                self._ahead(self._show(continuation.alone(chosen, compiler, trials, self.pause)))
                await _at_most(PREVIEW_SECONDS, self._counted)
                if self._early.subjects:
                    self._ahead(self._rehearse({each.name for each in chosen}, trials))
                return
        names = {each.name for each in self._before.kernels}
        python = self._source.holds_python
        if python and (part := await asyncio.to_thread(focus, self._before.source, self._source, names)):
            self._ahead(self._show(previews.of_focus(part, context, compiler)))
            await _at_most(PREVIEW_SECONDS, self._counted)

    async def leave_room(self, cores: int) -> None:
        """While kernels are compiled alone, the whole file waits for a pause, and on few cores for their findings."""
        if self._alone and self._early.subjects:
            await self.pause()
            if cores < 3:
                await _at_most(PREVIEW_SECONDS, self._found)

    async def run(
        self,
        builds: Sequence[Build],
        context: Context,
        compiler: Compiler,
        spare: Compiler,
        until: Stage,
        trials: Trials | None = None,
    ) -> Report:
        """`spare` runs the experiments."""

        def prepare() -> tuple[list[_Part], Fingerprints]:
            planned = [(each, each.kernels) for each in builds]
            parts = [_Part(build, Outcome(list(map(Subject, own))), self._before.edited(own)) for build, own in planned]
            return parts, Fingerprints(self._source, [kernel for _, own in planned for kernel in own], context)

        self._parts, fingerprints = await asyncio.to_thread(prepare)
        self._tell()
        trials = trials or Trials(self._source.path, context, spare)
        clean = checking.CleanKernels(fingerprints, context.snapshot)
        async with asyncio.TaskGroup() as group:
            for part in sorted(self._parts, key=lambda each: not each.edited):
                watched = _Watched(compiler)
                task = group.create_task(self._advance(part, clean, watched, trials, until))
                if self._before.kernels and part.edited:  # its job reaches the compiler before other work begins
                    task.add_done_callback(watched.ended)
                    await _at_most(PREVIEW_SECONDS, watched.under_way)
        if self._timer:
            self._tell()
        return self._report()

    async def _advance(
        self, part: _Part, clean: checking.CleanKernels, watched: _Watched, trials: Trials, until: Stage
    ) -> None:
        context = trials.context
        part.outcome, part.compiled = await analysis.compile_build(part.build, watched), True
        edited = bool(self._before.kernels and part.edited)
        settings, awaited = context.settings, watched.compiled or edited
        if any(subject.kernel.binary for subject in part.outcome.subjects):
            part.findings, part.stage = checking.shown((), part.outcome, settings), Stage.COMPILED
            self._tell(awaited)
            if edited and not self._alone:
                self._ahead(self._rehearse({each.name for each in part.edited}, trials))
        if until == Stage.COMPILED and part.stage == until:
            return
        async with asyncio.TaskGroup() as group:
            # Threads share the interpreter: builds from the cache take turns, so as not to crowd out the edited one.
            async with contextlib.nullcontext() if awaited or not self._before.kernels else self._turn:
                part.outcome = await analysis.disassemble(part.outcome, watched)
                dry = group.create_task(checking.run_dry(part.outcome, settings, watched))
                found, experiments = await asyncio.to_thread(
                    checking.run_rules, part.outcome, settings, clean, context.snapshot
                )
                await asyncio.wait([dry], timeout=DRY_RUN_SECONDS)
            if not dry.done():
                part.findings, part.stage = checking.shown(found, part.outcome, settings), Stage.CHECKED
                self._tell(awaited)
        part.outcome, found = dry.result()[0], found + dry.result()[1]
        part.findings, part.stage = checking.shown(found, part.outcome, settings), Stage.CHECKED
        if not experiments or self._early.findings is None:  # or a finding that was previewed would flicker
            self._tell(awaited)
        if experiments:
            concluded = await checking.run_experiments(experiments, context, trials.compiler, trials)
            part.findings = checking.shown(found + concluded, part.outcome, settings)
            self._tell()


async def _at_most(seconds: float, event: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
