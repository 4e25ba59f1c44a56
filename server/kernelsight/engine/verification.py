"""Compiles proposals. Only one that mends its finding and breaks nothing becomes a fix."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from kernelsight.engine import analysis, checking
from kernelsight.engine.dry_running import moved_accesses
from kernelsight.engine.fingerprints import Fingerprints
from kernelsight.engine.jobs import store
from kernelsight.engine.report import Report
from kernelsight.engine.titles import Proof, fix_of, loop_fates
from kernelsight.engine.trials import Attempt, Trial, Trials, batches, best_first, joined, likeness, overlap
from kernelsight.engine.verdicts import verdict_for
from kernelsight.frontends.api import Compiler, Context, Subject
from kernelsight.model.crashes import crashed
from kernelsight.model.findings import TOOL_ERROR, Finding, Fix, Proposal
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Edit, Span, follow
from kernelsight.rules.registry import OF_DRY_RUNS, OF_WRONG_RESULTS

log = logging.getLogger(__name__)


def _is_same(old: Finding, new: Finding, edits: Sequence[Edit]) -> bool:
    """A finding is known across edits by its rule, its kernel and its range."""
    start, end = follow(old.span, edits)
    covers = old.span.path == new.span.path and new.span.start <= end and start <= new.span.end
    return covers and (old.rule, old.kernel_key) == (new.rule, new.kernel_key)


def _may_have_moved(old: Finding, new: Finding, edits: Sequence[Edit]) -> bool:
    """The edits rewrote its cause, as when a double literal becomes a double parameter."""
    return (old.rule, old.kernel_key) == (new.rule, new.kernel_key) and any(
        old.span.touches(edit.span) for edit in edits
    )


def spellings(proposals: Sequence[Proposal]) -> list[list[Proposal]]:
    """Those that have edits, in groups of which only one is offered."""
    groups: dict[object, list[Proposal]] = {}
    for proposal in reversed({each.edits: each for each in reversed(proposals) if each.edits}.values()):
        groups.setdefault(proposal.contest or proposal, []).append(proposal)
    return list(groups.values())


class Rejection(NamedTuple):
    why: str
    lasting: bool = True
    """False if a tool failed, so that another try may end otherwise."""


@dataclass(eq=False)
class _Contest:
    """The spellings of one fix, on their way to a verdict."""

    proposals: Sequence[Proposal]
    finding: Finding | None
    subject: Subject
    """The instantiation that chooses among them, and that the title speaks of."""
    reached: Sequence[Attempt]
    """Each spelling, with every instantiation whose code it changes."""
    key: str
    left: list[int] = field(default_factory=list)
    """The spellings that are still to be proved, the best first."""
    proof: Proof | None = None
    rejection: Rejection = field(default_factory=lambda: Rejection("a kernel would not compile"))

    def reject(self, rejection: Rejection) -> None:
        kernel, title = self.subject.kernel, self.proposals[self.left.pop(0)].title
        log.info("%s: %s: `%s` is not offered: %s", kernel.span.path, kernel.name, title, rejection.why)
        self.rejection = rejection._replace(lasting=rejection.lasting and self.rejection.lasting)


def _dry_run_objection(contest: _Contest, proposal: Proposal, after: Kernel) -> str:
    """A dry run's finding is gone only if the second run gets as far. An edit that keeps results keeps addresses."""
    before = contest.subject
    if contest.finding and contest.finding.rule in OF_DRY_RUNS:
        ended = [sum(not run.stopped for _, run in kernel.dry_runs[:1]) for kernel in (before.kernel, after)]
        if not after.dry_runs or ended[1] < ended[0]:
            return "a dry run could not show that it mends the finding"
    if (
        proposal.changes_results
        or proposal.moves_work
        or (contest.finding and contest.finding.rule in OF_WRONG_RESULTS)
    ):
        return ""
    if (argument := moved_accesses(before.kernel, after)) is None:
        return ""
    parameters = before.program.parameters if before.program else []
    name = f"`{parameters[argument].name}`" if argument < len(parameters) else "an array"
    return f"in a dry run, threads would touch other elements of {name}"


@dataclass(frozen=True)
class Verifier:
    report: Report
    context: Context
    compiler: Compiler
    given_trials: Trials | None = None
    """Trials of this very text, which may already have compiled some proposals."""
    crashes: list[Finding] = field(default_factory=list)
    """A `tool-error` for each exception of our own so far."""

    @cached_property
    def _trials(self) -> Trials:
        return self.given_trials or Trials(self.report.source.path, self.context, self.compiler)

    @cached_property
    def _fingerprints(self) -> Fingerprints:
        return Fingerprints(self.report.source, self.report.kernels, self.context)

    def _touched(self, name: str, edits: Sequence[Edit]) -> set[str]:
        """The kernels whose code some edits change."""
        own = [span for kernel in self.report.kernels if kernel.key == name for span in kernel.extent]
        outside = [edit.span for edit in edits if not any(span.contains(edit.span) for span in own)]
        return {name} | {
            subject.kernel.key
            for subject in (self.report.subjects if outside else ())
            if subject.listed and (program := subject.program)
            for function in program.reached()
            if (span := function.definition.span) and any(map(span.touches, outside))
        }

    def _key(
        self, proposals: Sequence[Proposal], finding: Finding | None, kernel: Kernel, reached: Sequence[Attempt]
    ) -> str:
        kernels = [each for each in self.report.kernels if any(each.key in attempt.names for attempt in reached)]
        own, names = [span for each in kernels for span in each.extent], {each.key for each in kernels}
        spans = [edit.span for each in proposals for edit in each.edits]
        places = [(span.source.line_span(span.line), span.source.lines.position(span.start)[1]) for span in spans]
        # Text that is taken away outside these kernels may be needed by any other.
        needed = [span.source for span in spans if span.text and not any(each.contains(span) for each in own)]
        known = [(each.rule, each.span) for each in self.report.findings if each.kernel_key in names]
        mended = finding and (finding.rule, finding.span)
        return self._fingerprints.of(
            kernels, kernel.signature, proposals, places, needed, known, mended, self._trials.early
        )

    def _contests(self, proposals: Sequence[Proposal], name: str, finding: Finding | None) -> list[_Contest]:
        named = [each for each in self.report.subjects if each.listed and each.kernel.key == name]
        signature = finding.signature if finding else None
        subject = min(
            named, key=lambda each: (each.kernel.signature != signature, not each.kernel.binary), default=None
        )
        contests = []
        for group in spellings(proposals) if subject else ():
            assert subject
            reached = []
            for proposal in group:
                names = self._touched(name, proposal.edits) - {name}
                others = (each for each in self.report.kernels if each.key in names and each.binary)
                reached.append(Attempt(proposal.edits, (*(each.kernel for each in named), *others)))
            contests.append(
                _Contest(group, finding, subject, reached, self._key(group, finding, subject.kernel, reached))
            )
        return contests

    async def _rank(self, contests: Sequence[_Contest]) -> None:
        """Compares spellings by their counts alone, on one instantiation."""
        rivals = [
            (contest, at)
            for contest in contests
            for at, proposal in enumerate(contest.proposals)
            if len(contest.proposals) > 1 and not overlap(proposal.edits)
        ]
        attempts = [Attempt(contest.proposals[at].edits, (contest.subject.kernel,)) for contest, at in rivals]
        sizes = dict(zip(rivals, await self._trials.sizes(attempts), strict=True))
        for contest in contests:
            if len(contest.proposals) > 1:
                contest.left = best_first([sizes.get((contest, at)) for at in range(len(contest.proposals))])
                contest.rejection = contest.rejection._replace(lasting=bool(contest.left))
            elif overlap(contest.proposals[0].edits):
                contest.rejection = Rejection("its edits overlap")
            else:
                contest.left = [0]

    def _judge(
        self, contest: _Contest, trial: Trial, found: Sequence[Finding], edits: Sequence[Edit]
    ) -> Proof | Rejection:
        at, old = contest.left[0], contest.subject.kernel
        for new in (each for each in found if each.kernel_key in ("", *contest.reached[at].names)):
            known = [each for each in self.report.findings if _is_same(each, new, edits)]
            moved = any(_may_have_moved(each, new, edits) for each in self.report.findings if each != contest.finding)
            if new.rule == TOOL_ERROR or contest.finding in known or (new.serious and not known and not moved):
                return Rejection(f"it would leave the finding {new.rule}: {new.message}", new.rule != TOOL_ERROR)
        named = (each for outcome in trial.outcomes for each in outcome.subjects if each.kernel.key == old.key)
        fixed = max(named, key=lambda each: (bool(each.kernel.binary), likeness(old, each.kernel)), default=None)
        if fixed is None or fixed.kernel.binary is None:
            return Rejection("a kernel would not compile")
        if why := _dry_run_objection(contest, contest.proposals[at], fixed.kernel):
            return Rejection(why)
        if (
            contest.proposals[at].must_shrink
            and old.binary
            and fixed.kernel.binary.instructions >= old.binary.instructions
        ):
            return Rejection("it would save no instruction")
        return Proof(at, fixed.kernel, loop_fates(fixed))

    async def _prove(self, contests: Sequence[_Contest]) -> None:
        """Tries the best spelling that each has left, all in one compile."""
        attempt = joined(each.reached[each.left[0]] for each in contests)
        trial, context = await self._trials.prove(attempt, self.report.kernels), self._trials.edited(attempt.edits)
        checked = [
            await checking.check_fully(each, context, self.compiler) for each in trial.outcomes if not trial.fault
        ]
        trial = trial._replace(outcomes=[outcome for outcome, _ in checked] or trial.outcomes)
        found = [each for _, findings in checked for each in findings]
        if len(contests) > 1 and (trial.fault or any(each.serious and not each.kernel for each in found)):
            await analysis.together(self._prove([each]) for each in contests)
            return
        failures = (*(each for outcome in trial.outcomes for each in outcome.crashes), *found)
        for failure in (each for each in failures if each.rule == TOOL_ERROR):
            place = next(
                (each.span for each in attempt.kernels if each.name == failure.kernel), attempt.kernels[0].span
            )
            self.crashes.append(replace(failure, span=place, message=f"No fix could be verified. {failure.message}"))
        for contest in contests:
            if trial.fault:
                contest.reject(Rejection(trial.fault, not trial.tool_failed and not self.crashes))
            elif isinstance(end := await asyncio.to_thread(self._judge, contest, trial, found, attempt.edits), Proof):
                contest.proof, contest.left = end, []
            else:
                contest.reject(end)

    def _recall(self, contests: Sequence[_Contest]) -> list[_Contest]:
        """Returns those whose verdict is not known."""
        unknown = []
        for contest in contests:
            if (kept := store.get(contest.key)) is None:
                unknown.append(contest)
            elif isinstance(kept, str):
                contest.left = [0]
                contest.reject(Rejection(kept))
            else:
                contest.proof = Proof(*kept)
        return unknown

    def _remember(self, contests: Sequence[_Contest]) -> None:
        for contest in (each for each in contests if each.rejection.lasting):
            store.put(contest.key, tuple(contest.proof) if contest.proof else contest.rejection.why)

    def _has_siblings(self, subject: Subject) -> bool:
        return sum(each.span == subject.kernel.span for each in self.report.kernels) > 1

    async def _decide(self, contests: Sequence[_Contest]) -> list[Fix | str]:
        unknown = await asyncio.to_thread(self._recall, contests)
        await self._rank(unknown)
        while waiting := [each for each in unknown if each.left]:
            groups = batches([each.reached[each.left[0]] for each in waiting])
            await analysis.together(self._prove([waiting[at] for at in group]) for group in groups)

        def conclude() -> list[Fix | str]:
            self._remember(unknown)
            return [
                fix_of(
                    each.proposals[each.proof.spelling],
                    each.subject,
                    each.proof,
                    self._has_siblings(each.subject),
                    each.finding,
                )
                if each.proof
                else each.rejection.why
                for each in contests
            ]

        return await asyncio.to_thread(conclude)

    async def best(self, proposals: Sequence[Proposal], name: str, finding: Finding | None) -> tuple[list[Fix], str]:
        """The fixes of the kernel `name`, with one for each contest, and why the last of the others is none."""
        results = await self._decide(await asyncio.to_thread(self._contests, proposals, name, finding))
        why = next((each for each in reversed(results) if isinstance(each, str)), "")
        return [each for each in results if isinstance(each, Fix)], why

    async def verify(self, proposal: Proposal, name: str, finding: Finding | None) -> Fix | str:
        """The fix of the kernel `name`, or why there is none."""
        fixes, why = await self.best([proposal], name, finding)
        return fixes[0] if fixes else why or proposal.refusal

    async def with_all_fixes(self, findings: Sequence[Finding]) -> list[Finding]:
        """Fixes of different kernels share their compiles."""

        def gather() -> list[_Contest]:
            return [contest for each in findings for contest in self._contests(each.proposals, each.kernel_key, each)]

        try:
            contests = await asyncio.to_thread(gather)
            results = await self._decide(contests)
        except Exception as error:
            self.crashes.append(crashed("verifying fixes", findings[0].span, error))
            return list(findings)
        pairs = [(contest.finding, fix) for contest, fix in zip(contests, results, strict=True) if isinstance(fix, Fix)]
        return [_with(finding, [fix for owner, fix in pairs if owner is finding]) for finding in findings]

    async def with_fixes(self, finding: Finding) -> Finding:
        return (await self.with_all_fixes([finding]))[0]


def _with(finding: Finding, fixes: Sequence[Fix]) -> Finding:
    timed = (fix for fix in fixes if fix.measured and finding.severity != "error")
    slower = tuple(fix for fix in timed if (verdict := verdict_for(fix)) and verdict.slower)
    return replace(finding, fixes=tuple(fix for fix in fixes if fix not in slower), slower=slower)


def nearest(findings: Sequence[Finding], cursor: Span | None) -> Finding | None:
    """Of those that may get a fix, the one that is fewest lines from the cursor."""

    def distance(finding: Finding) -> int:
        assert cursor
        spans = (finding.span, *(each.span for each in finding.related))
        return min((abs(span.line - cursor.line) for span in spans if span.path == cursor.path), default=1 << 30)

    fixable = (each for each in findings if cursor and any(proposal.edits for proposal in each.proposals))
    return min(fixable, key=distance, default=None)
