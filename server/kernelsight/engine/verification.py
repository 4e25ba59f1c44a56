"""Compiles proposals. Only one that mends its finding and breaks nothing becomes a fix."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelsight.engine import analysis, checking
from kernelsight.engine.report import Report
from kernelsight.engine.verdicts import verdict_for
from kernelsight.frontends.api import Compiler, Context, Subject
from kernelsight.model.findings import TOOL_ERROR, Finding, Fix, Proposal
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Edit, OverlappingEditsError, Span, follow
from kernelsight.rules.support.unrolling import fates

WORTHWHILE = 0.95
"""A later spelling of a fix makes more edits, so it must bring the instructions down to this share to be chosen."""


def _covers(old: Span, new: Span, edits: Sequence[Edit]) -> bool:
    start, end = follow(old, edits)
    return old.path == new.path and new.start <= end and start <= new.end


def _is_same(old: Finding, new: Finding, edits: Sequence[Edit]) -> bool:
    """A finding is known across edits by its rule, its kernel and its range."""
    return (old.rule, old.kernel) == (new.rule, new.kernel) and _covers(old.span, new.span, edits)


def _size(kernel: Kernel) -> float:
    return kernel.binary.instructions if kernel.binary else float("inf")


def _unrolling(before: Subject, after: Subject) -> str:
    """The first loop that is unrolled differently."""
    old, new = (fates(each.kernel, each.program) if each.program else {} for each in (before, after))
    for (loop, was), now in zip(old.items(), new.values(), strict=True) if len(old) == len(new) else ():
        if loop.span and was.label != now.label:
            return f"loop on line {loop.span.line + 1}: {was.label} -> {now.label}"
    return ""


def _title(proposal: Proposal, before: Subject, after: Subject) -> str:
    old, new = before.kernel.binary, after.kernel.binary
    assert new
    instructions, registers = f"{new.instructions:,}", str(new.resources.registers)
    if old:
        instructions, registers = f"{old.instructions:,} -> {instructions}", f"{old.resources.registers} -> {registers}"
    notes = (
        f"{instructions} instructions, {registers} registers",
        _unrolling(before, after),
        proposal.assumes,
        "with assumed types" if before.kernel.signature_source == "assumed" else "",
        "can change results" if proposal.changes_results else "",
    )
    return f"{proposal.title} ({'; '.join(filter(None, notes))})"


@dataclass(frozen=True)
class Verifier:
    report: Report
    context: Context
    compiler: Compiler

    def _touched(self, edits: Sequence[Edit]) -> set[str]:
        """The kernels whose code some edits change. The others, if compiled apart, need no second look."""
        return {
            subject.kernel.name
            for subject in self.report.subjects
            if (program := subject.program)
            for function in program.reached()
            if (span := function.definition.span) and any(span.touches(edit.span) for edit in edits)
        }

    def _breaks(self, kernels: Sequence[Kernel], skipped: set[str], name: str) -> bool:
        """Whether a kernel has lost its counts, or the one that is being mended has none."""
        lost = Counter(kernel.name for kernel in kernels if not kernel.listing)
        lost -= Counter(each.name for each in self.report.kernels if not each.binary and each.name != name)
        return bool(lost or {each.name for each in self.report.kernels} - {each.name for each in kernels} - skipped)

    async def verify(self, proposal: Proposal, name: str, finding: Finding | None) -> Fix | str:
        """The fix of the kernel `name`, or why there is none."""
        try:
            context = replace(self.context, snapshot=self.context.snapshot.edited(proposal.edits))
        except OverlappingEditsError:
            return "its edits overlap"
        touched = {name} | await asyncio.to_thread(self._touched, proposal.edits)
        outcomes, skipped = await analysis.compile_some(self.report.source.path, touched, context, self.compiler)
        outcomes = await analysis.together(analysis.disassemble(outcome, self.compiler) for outcome in outcomes)
        subjects = [subject for outcome in outcomes for subject in outcome.subjects if subject.listed]
        after = [subject for subject in subjects if subject.kernel.name == name]
        if not after or self._breaks([subject.kernel for subject in subjects], skipped, name):
            return next((each.kernel.reason for each in after if each.kernel.reason), "a kernel would not compile")
        for new in [each for outcome in outcomes for each in await checking.check(outcome, context, self.compiler)]:
            known = [old for old in self.report.findings if _is_same(old, new, proposal.edits)]
            if new.rule == TOOL_ERROR or finding in known or (new.serious and not known):
                return f"it would leave the finding {new.rule}: {new.message}"
        # Of several instantiations, the title speaks of the largest.
        old = max(
            (each for each in self.report.subjects if each.kernel.name == name), key=lambda each: _size(each.kernel)
        )
        same = [each for each in after if each.kernel.signature == old.kernel.signature]
        fixed = max(same or after, key=lambda each: _size(each.kernel))
        if proposal.must_shrink and _size(fixed.kernel) >= _size(old.kernel):
            return "it would save no instruction"
        title = await asyncio.to_thread(_title, proposal, old, fixed)
        fix = Fix(
            title,
            proposal.edits,
            old.kernel,
            fixed.kernel,
            proposal.changes_results,
            proposal.title,
            safe=proposal.safe,
        )
        verdict = verdict_for(fix)
        return replace(fix, title=f"{title[:-1]}; {verdict.text})", measured=True) if verdict else fix

    async def best(self, proposals: Sequence[Proposal], name: str, finding: Finding | None) -> tuple[list[Fix], str]:
        """The fixes, with one for each contest, and why the last of the others is none."""
        distinct = list({each.edits: each for each in reversed(proposals) if each.edits}.values())[::-1]
        results = await analysis.together(self.verify(proposal, name, finding) for proposal in distinct)
        best: dict[object, Fix] = {}
        for proposal, fix in zip(distinct, results, strict=True):
            key = proposal.contest or proposal
            if isinstance(fix, Fix) and (key not in best or _size(fix.after) < WORTHWHILE * _size(best[key].after)):
                best[key] = fix
        return list(best.values()), next((each for each in reversed(results) if isinstance(each, str)), "")

    async def with_fixes(self, finding: Finding) -> Finding:
        fixes, _ = await self.best(finding.proposals, finding.kernel, finding)
        slower = tuple(
            fix for fix in fixes if (verdict := verdict_for(fix)) and verdict.slower and finding.severity != "error"
        )
        return replace(finding, fixes=tuple(fix for fix in fixes if fix not in slower), slower=slower)
