"""The one entry point for the language server and the command line."""

from __future__ import annotations

import asyncio
import copy
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelsight.engine import analysis, checking, helper_files
from kernelsight.engine.configuration import settings_for, valid_settings
from kernelsight.engine.editing import previews
from kernelsight.engine.editing.versions import Attention, PreviousVersion, PreviousVersions
from kernelsight.engine.jobs.compiler import JobCompiler, Ledger, Runner
from kernelsight.engine.progress import Progress
from kernelsight.engine.report import Report, Stage
from kernelsight.engine.trials import Trials
from kernelsight.engine.verification import Verifier, nearest
from kernelsight.frontends.api import Build, Context
from kernelsight.model.crashes import crashed
from kernelsight.model.findings import TOOL_ERROR, Fix
from kernelsight.model.machine import Target
from kernelsight.model.patterns import names_kernel
from kernelsight.model.settings import Settings, SettingsError
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span
from kernelsight.rules.on_demand import Offer, offers
from kernelsight.toolchain import newer_python
from kernelsight.toolchain.gpu import DEFAULT_ARCH, detect_target

log = logging.getLogger(__name__)


class Engine:
    """Must be made and closed inside one event loop."""

    def __init__(self, overrides: Mapping[str, Any] | None = None, interactive: bool = False) -> None:
        """An interactive engine verifies fixes at low priority, and previews the kernel that is being edited."""
        self._interactive = interactive
        self.other_files = True
        """See `Context`."""
        self.calling_into: Path | None = None
        """See `Context`."""
        self.lenient = interactive
        """Whether it goes on without a setting that is not valid."""
        self.only: tuple[str, ...] = ()
        """Patterns for the names of the kernels to report on. With none, all are."""
        self.overrides = dict(overrides or {})
        """The settings of the editor or the command line."""
        self.runner = Runner(interactive)
        self._earlier = PreviousVersions()
        self._reading: dict[Path, asyncio.Future[list[Build]]] = {}
        self._detected: asyncio.Task[Target] | None = None

    async def close(self) -> None:
        await self.runner.agents.close()

    def targeting(self, arch: str) -> Engine:
        """One for another architecture. It shares this one's compilers, and is closed with it."""
        other = copy.copy(self)
        other.overrides = self.overrides | {"arch": arch}
        return other

    def for_targets(self, path: Path, snapshot: Snapshot) -> dict[str, Engine]:
        """One for each architecture of a file's settings, or else this one under no name. Raises SettingsError."""
        targets = settings_for(path, snapshot, self.overrides).targets
        return {arch: self.targeting(arch) for arch in targets} or {"": self}

    async def local_target(self) -> Target:
        self._detected = self._detected or asyncio.create_task(detect_target())
        return await asyncio.shield(self._detected)

    def settings_for(self, path: Path, snapshot: Snapshot) -> Settings:
        """Raises SettingsError, unless it is lenient."""
        if self.lenient:
            return valid_settings(path, snapshot, self.overrides)[0]
        return settings_for(path, snapshot, self.overrides)

    async def _context(self, source: Source, snapshot: Snapshot) -> Context:
        settings = self.settings_for(source.path, snapshot)
        newer_python.follow(settings.python)
        target = Target(settings.arch, "setting") if settings.arch else Target(DEFAULT_ARCH, "default")
        if not settings.arch and self._detected:
            target = await asyncio.shield(self._detected)
        return Context(snapshot, settings, target, self.other_files, self.calling_into)

    async def _read(self, source: Source, context: Context) -> list[Build]:
        """A thread cannot be cancelled. So that fast typing piles none up, a file has one at a time."""
        while running := self._reading.get(source.path):
            await asyncio.wait([running])
        reading = asyncio.get_running_loop().run_in_executor(None, analysis.plan, source, context)
        self._reading[source.path] = reading

        def ended(_: object) -> None:
            del self._reading[source.path]
            reading.exception()  # whoever asked may have left

        reading.add_done_callback(ended)
        return await asyncio.shield(reading)

    async def _plan(self, source: Source, snapshot: Snapshot) -> tuple[Context, list[Build]]:
        """The GPU is looked for only once there is a kernel, so that other files start no process."""
        context = await self._context(source, snapshot)
        builds = await self._read(source, context)
        if builds and not context.settings.arch and await self.local_target() != context.target:
            return await self._plan(source, snapshot)
        if self.only:
            builds = await asyncio.to_thread(_holding, builds, self.only)
        return context, builds

    async def files_read(self, source: Source, snapshot: Snapshot) -> frozenset[Path]:
        """What a file's kernels rest on, found without compiling. Raises SettingsError."""
        snapshot = snapshot.branch()
        snapshot.read(source.path)
        _, builds = await self._plan(source, snapshot)
        await asyncio.to_thread(lambda: [build.kernels for build in builds])
        return snapshot.consulted

    async def analyse(
        self,
        source: Source,
        snapshot: Snapshot,
        publish: Callable[[Report], None] = lambda _: None,
        until: Stage = Stage.DONE,
        attention: Attention | None = None,
        ledger: Ledger | None = None,
    ) -> Report:
        """Calls `publish` as results arrive. Cancelling kills its compiles. Raises SettingsError."""
        snapshot = snapshot.cancellable()
        try:
            if self.other_files and until == Stage.DONE:
                return await self._with_users(source, snapshot, publish, attention or Attention(), ledger)
            return await self._analyse(source, snapshot, publish, until, attention, ledger)
        except SettingsError:
            raise
        except asyncio.CancelledError:
            snapshot.cancelled.set()  # for its threads
            raise
        except Exception as error:
            crash = crashed("its analysis", source.line_span(0), error)
            publish(report := Report(source, Stage.DONE, findings=(crash,), dependencies=snapshot.consulted))
            return report

    async def _with_users(
        self,
        source: Source,
        snapshot: Snapshot,
        publish: Callable[[Report], None],
        attention: Attention,
        ledger: Ledger | None,
    ) -> Report:
        """A file's own analysis, and then what other files' kernels say of its device functions."""

        def early(report: Report) -> None:
            """A file with no kernel counts as checked only once its users are, lest its findings flicker."""
            if report.stage < Stage.DONE:
                publish(report if report.kernels else replace(report, stage=min(report.stage, Stage.COMPILED)))

        own = await self._analyse(source, snapshot, early, Stage.DONE, attention, ledger)
        users = await asyncio.to_thread(helper_files.users_of, own, await self._context(source, snapshot))
        if not users:
            publish(own := replace(own, stage=Stage.DONE))
            return own
        own = replace(own, dependencies=snapshot.consulted)
        publish(replace(own, stage=Stage.CHECKED if own.kernels else Stage.COMPILED))
        other = copy.copy(self)
        other.other_files, other.calling_into = False, source.path
        picks = [attention.picked_in(each.path) for each in users]
        verifiers = await analysis.together(
            other._verifier(user, snapshot.branch(), Attention(signatures=picked), self._interactive)
            for user, picked in zip(users, picks, strict=True)
        )

        def gathered(reports: Sequence[Report], stage: Stage) -> Report:
            settings = self.settings_for(source.path, snapshot)
            shares = [helper_files.share_of(each, own, settings) for each in reports]
            return helper_files.joined(own, shares, stage, attention.signatures.union(*picks))

        publish(await asyncio.to_thread(gathered, [each.report for each in verifiers], Stage.CHECKED))
        verified = await analysis.together(_verified(each, None, publish, source.path) for each in verifiers)
        publish(done := await asyncio.to_thread(gathered, verified, Stage.DONE))
        return done

    def _compilers(self, context: Context, ledger: Ledger | None = None) -> tuple[JobCompiler, JobCompiler]:
        """One for what someone is waiting for, and one for the rest."""
        compiler = JobCompiler(self.runner, context.settings, ledger=ledger)
        return compiler, replace(compiler, background=self._interactive)

    async def _analyse(
        self,
        source: Source,
        snapshot: Snapshot,
        publish: Callable[[Report], None],
        until: Stage,
        attention: Attention | None,
        ledger: Ledger | None,
    ) -> Report:
        typing = self._interactive and until == Stage.DONE
        before = self._earlier.begin(source) if typing else PreviousVersion(source, ())
        async with Progress(source, snapshot, before, publish, attention) as progress:
            if before.kernels:
                context = await self._context(source, snapshot)
                await progress.hurry(context, *self._compilers(context))
                await progress.leave_room(self.runner.workers)
            context, builds = await self._plan(source, snapshot)
            compiler, spare = self._compilers(context, ledger)
            trials = Trials(source.path, context, spare)
            try:
                checked = await progress.run(builds, context, compiler, spare, until, trials)
            finally:
                self._earlier.note(source.path, progress.settled if typing else (), progress.previews)
            checked = _narrowed(checked, self.only) if self.only else checked
            if not self.other_files:  # nobody may look at the file that has the error
                rejected = checking.rejections(checked.subjects, checked.findings, context.settings)
                checked = replace(checked, findings=checking.merged([*checked.findings, *rejected]))
            _explain_silence(checked, builds)
            if until < Stage.DONE or not builds:
                return checked
            if typing:
                self._earlier.note_checked(checked.result)
            if any(each.proposals for each in checked.findings):
                await progress.pause()
            verifier = Verifier(checked, context, spare, trials)
            async with asyncio.TaskGroup() as group:
                if typing and not before.result:
                    group.create_task(previews.warm_up(checked.kernels, context, spare))
                done = await _verified(verifier, progress.cursor(), publish)
        if typing:
            self._earlier.note_checked(done.result)
        publish(done)
        return done

    async def _verifier(
        self, source: Source, snapshot: Snapshot, attention: Attention | None = None, background: bool = False
    ) -> Verifier:
        report = await self.analyse(source, snapshot, until=Stage.CHECKED, attention=attention)
        context = await self._context(source, snapshot)
        return Verifier(report, context, JobCompiler(self.runner, context.settings, background))

    async def first_fix(self, source: Source, snapshot: Snapshot, rules: Collection[str] | None) -> Fix | None:
        """The preferred fix of the first finding that has one: of these rules, or else of any that keeps results."""
        verifier = await self._verifier(source, snapshot)
        for finding in verifier.report.findings:
            may_keep_results = any(each.safe and not each.changes_results for each in finding.proposals)
            wanted = may_keep_results if rules is None else finding.rule in rules
            fixes = (await verifier.with_fixes(finding)).fixes if wanted else ()
            if fixes and (rules is not None or fixes[0].in_fix_all):
                return fixes[0]
        return None

    async def on_demand(self, source: Source, snapshot: Snapshot, offset: int) -> list[Offer]:
        """The edits that can be asked for at an offset."""
        return await asyncio.to_thread(offers_at, await self.analyse(source, snapshot, until=Stage.CHECKED), offset)

    async def verify_offer(self, source: Source, snapshot: Snapshot, offer: Offer) -> Fix | str:
        """The fix, or why there is none."""
        fixes, why = await (await self._verifier(source, snapshot)).best(offer.proposals, offer.kernel, None)
        return fixes[0] if fixes else offer.refusal or why


def _holding(builds: Sequence[Build], patterns: Sequence[str]) -> list[Build]:
    """A build that knows no kernel beforehand may still make one, as a macro does."""
    return [each for each in builds if not each.kernels or any(names_kernel(patterns, k.name) for k in each.kernels)]


def _narrowed(report: Report, patterns: Sequence[str]) -> Report:
    """To some kernels. What is found of no kernel, such as a compile error, may be why they have no counts."""
    subjects = tuple(each for each in report.subjects if names_kernel(patterns, each.kernel.name))
    names = {each.kernel.name for each in subjects} | ({""} if subjects else set())
    findings = (each for each in report.findings if each.kernel in names or each.rule == TOOL_ERROR)
    return replace(report, subjects=subjects, findings=tuple(findings))


def _explain_silence(report: Report, builds: Sequence[Build]) -> None:
    if not builds:
        log.info("%s: no front end found a kernel in it", report.source.path)
    for kernel in (each for each in report.kernels if each.reason):
        place = kernel.span.shown_line.after(str(report.source.path))
        log.info("%s: %s has no counts: %s", place, kernel.name, kernel.reason)


async def _verified(
    verifier: Verifier, cursor: Span | None, publish: Callable[[Report], None], only_in: Path | None = None
) -> Report:
    """The finding at the cursor gets its fixes first. With `only_in`, those of other files get none."""
    report = verifier.report
    findings, waiting = list(report.findings), [each for each in report.findings if each.proposals]
    waiting = [each for each in waiting if only_in in (None, each.span.path)]
    first = nearest(waiting, cursor) if len(waiting) > 1 else None
    for group in filter(None, ([first] if first else [], [each for each in waiting if each is not first])):
        verified = dict(zip(map(id, group), await verifier.with_all_fixes(group), strict=True))
        findings = [verified.get(id(each), each) for each in findings]
        if group[0] is first:
            publish(replace(report, findings=tuple(findings)))
    unchecked = {each.kernel for each in findings if each.rule == TOOL_ERROR}
    findings += (each for each in verifier.crashes if each.kernel not in unchecked)
    return replace(report, stage=Stage.DONE, findings=checking.merged(findings))


def offers_at(report: Report, offset: int) -> list[Offer]:
    """One of each kind for each kernel. It compiles nothing."""
    point = Span(report.source, offset, offset)
    subjects = {subject.kernel.key: subject for subject in reversed(report.subjects) if subject.listed}
    return [offer for subject in reversed(subjects.values()) for offer in offers(subject, point)]
