"""Results for the kernel that is being edited, ahead of the whole file's. They are labelled, and for editors only."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelsight.engine import analysis, checking
from kernelsight.engine.editing.carrying import carried_finding, carried_kernel, carried_proposal
from kernelsight.engine.editing.focus import Focus, reached
from kernelsight.engine.editing.versions import PreviousVersion
from kernelsight.engine.listings import disassembly_job
from kernelsight.engine.report import Report, Stage
from kernelsight.engine.trials import Attempt, Trials, overlap
from kernelsight.engine.verification import Verifier, nearest, spellings
from kernelsight.frontends.api import Alone, Build, Compiler, Context, Outcome, Subject
from kernelsight.frontends.registry import COMPILE_ALONE
from kernelsight.model.findings import Finding
from kernelsight.model.jobs import ToolError
from kernelsight.model.kernel import Kernel
from kernelsight.model.moves import Move
from kernelsight.model.results import FileResult
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span

MAX_BUILDS = 2
MAX_KERNELS = 4
"""An edit to a shared function may reach many. Those nearest the cursor are previewed."""
NOTE = "Preview: this kernel was compiled alone. The rest of its file can still change its counts."


class Preview(NamedTuple):
    subjects: Sequence[Subject]
    findings: Sequence[Finding] | None = None
    """None until the rules have run."""


def is_preview(kernel: Kernel) -> bool:
    return kernel.preview


def labelled(kernel: Kernel) -> Kernel:
    return replace(kernel, notes=(NOTE, *kernel.notes), preview=True)


def _edited(part: Focus, context: Context) -> list[Build]:
    snapshot = Snapshot(context.snapshot.overlays | {part.source.path: part.source})
    snapshot.cancelled = context.snapshot.cancelled
    return [
        build
        for build in analysis.plan(part.source, replace(context, snapshot=snapshot))
        if any(span.touches(part.edit) for kernel in build.kernels for span in kernel.extent)
    ]


async def of_focus(part: Focus, context: Context, compiler: Compiler) -> AsyncIterator[Preview]:
    """These are mostly the very jobs that the whole file gives, which then run only once."""
    builds = await asyncio.to_thread(_edited, part, context)
    outcomes = await analysis.together(analysis.compile_build(each, compiler) for each in builds[:MAX_BUILDS])
    kernels = (subject.kernel for outcome in outcomes for subject in outcome.subjects)
    yield Preview([Subject(labelled(each)) for each in kernels if each.binary])
    await analysis.together(analysis.disassemble(each, compiler) for each in outcomes)


async def of_part(part: Focus, before: PreviousVersion, context: Context, compiler: Compiler) -> list[Kernel]:
    return [subject.kernel async for each in of_focus(part, context, compiler) for subject in each.subjects]


async def warm_up(kernels: Sequence[Kernel], context: Context, compiler: Compiler) -> None:
    """Has a file's installed headers read, so that the first edit need not wait for that."""
    small = min(
        (each for each in kernels if each.recipe), key=lambda k: k.binary.instructions if k.binary else 0, default=None
    )
    with contextlib.suppress(ToolError):
        if small:
            await COMPILE_ALONE([small], context, compiler)


@dataclass(frozen=True)
class Continuation:
    """What the last checked version of a file suggests about the present one."""

    last: FileResult
    cursor: Span
    """In the present text."""
    signatures: Collection[str]
    """Those that the user has picked."""
    context: Context

    @property
    def source(self) -> Source:
        return self.cursor.source

    @property
    def _move(self) -> Move:
        return Move(self.last.source, self.source)

    def findings(self) -> list[Finding]:
        return [moved for each in self.last.findings if (moved := carried_finding(each, self._move))]

    def kernels(self) -> list[Kernel]:
        return [moved for each in self.last.kernels if each.binary and (moved := carried_kernel(each, self._move))]

    def chosen(self) -> list[Kernel]:
        """The instantiations to compile alone: for each kernel that was edited, the one that its lens shows."""
        if not any(each.recipe for each in self.last.kernels):
            return []
        kernels, shown = [each for each in self.kernels() if each.recipe], dict[Span, Kernel]()
        for kernel in sorted(reached(self._move, kernels), key=lambda each: each.signature not in self.signatures):
            shown.setdefault(kernel.span, kernel)
        near = sorted(shown.values(), key=self._distance)
        return [each for each in near if each.recipe == near[0].recipe][:MAX_KERNELS]

    def _distance(self, kernel: Kernel) -> int:
        inside = any(span.touches(self.cursor) for span in kernel.extent)
        return 0 if inside else abs(kernel.span.start - self.cursor.start)

    async def alone(
        self, chosen: Sequence[Kernel], compiler: Compiler, trials: Trials, pause: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[Preview]:
        """Counts, then findings, and once typing has paused, the fixes of the finding at the cursor."""
        try:
            alone = await COMPILE_ALONE(chosen, self.context, compiler)
        except ToolError:
            return  # the whole file's compile will say why
        if alone is None:
            return
        pairs, target = zip(chosen, alone.binaries, strict=True), self.context.target
        if chosen[0].target.capability == target.capability:
            target = replace(target, arch=chosen[0].target.arch)
        yield Preview([Subject(labelled(replace(each, binary=code, target=target))) for each, code in pairs])
        async with asyncio.TaskGroup() as group:  # the source is read while the disassembler starts
            group.create_task(_disassemble_ahead(alone, compiler))
            read = await asyncio.to_thread(_asked_for, alone)
        outcome = await analysis.disassemble(read, compiler)
        if not all(each.kernel.listing for each in outcome.subjects):
            return
        outcome, found = await checking.check_fully(outcome, self.context, compiler, trials)
        subjects = [replace(each, kernel=labelled(each.kernel)) for each in outcome.subjects]
        findings = checking.merged(found)
        yield Preview(subjects, findings)
        finding = nearest(findings, self.cursor)
        if finding is not None and _stays_in_kernel(finding, subjects):
            await pause()
            verified = await self._verifier(outcome.subjects, findings, trials).with_fixes(finding)
            yield Preview(subjects, [verified if each is finding else each for each in findings])

    def _verifier(self, subjects: Sequence[Subject], findings: Sequence[Finding], trials: Trials) -> Verifier:
        """The other instantiations are known from the last version, and so are their findings."""
        compiled = {(each.kernel.name, each.kernel.signature): each for each in subjects}
        every = {(each.name, each.signature): Subject(each) for each in self.kernels()} | compiled
        report = Report(self.source, Stage.CHECKED, tuple(every.values()), (*findings, *self.findings()))
        return Verifier(report, self.context, trials.compiler, trials)

    async def rehearse(self, names: set[str], trials: Trials) -> None:
        """Compiles the last version's proposals at the cursor, which these kernels' rules will mostly make again.

        So the disassembler need not run twice in a row: once to find the fault, and once to see it gone.
        """
        own = [each for each in self.last.findings if each.kernel in names]
        moved = [
            replace(now, proposals=each.proposals, fixes=each.fixes)
            for each in own
            if (now := carried_finding(each, self._move))
        ]
        if (finding := nearest(moved, self.cursor)) is None:
            return
        kernels, won = self.kernels(), {fix.edits for fix in finding.fixes}
        named = tuple(each for each in kernels if each.name == finding.kernel)
        judged = tuple(each for each in named if each.signature == finding.signature)[:1]
        async with asyncio.TaskGroup() as group:
            for rivals in spellings(finding.proposals) if judged else ():
                carried = {each.edits: carried_proposal(each, self._move) for each in rivals}
                edits = {old: new.edits for old, new in carried.items() if new and not overlap(new.edits)}
                for old in won & edits.keys():
                    group.create_task(trials.prove(Attempt(edits[old], named), kernels))
                if len(rivals) > 1:
                    group.create_task(trials.sizes([Attempt(each, judged) for each in edits.values()]))


async def _disassemble_ahead(alone: Alone, compiler: Compiler) -> None:
    with contextlib.suppress(ToolError):
        await compiler.run(disassembly_job(alone.binaries))


def _asked_for(alone: Alone) -> Outcome:
    subjects = [each for each in alone.read().subjects if each.kernel.binary in alone.binaries]
    return Outcome(subjects)


def _stays_in_kernel(finding: Finding, subjects: Sequence[Subject]) -> bool:
    """An edit to a device function may change kernels that have not been compiled yet."""
    programs = (each.program for each in subjects if each.kernel.name == finding.kernel and each.program)
    called = [each.definition.span for program in programs for each in program.reached() if each is not program]
    edits = (edit for proposal in finding.proposals for edit in proposal.edits)
    return not any(span and span.touches(edit.span) for edit in edits for span in called)
