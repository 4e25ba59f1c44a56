"""Compiles proposals. Only one that mends its finding and breaks nothing becomes a fix."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelsight.engine import analysis
from kernelsight.engine.report import Report
from kernelsight.frontends.api import Compiler, Context
from kernelsight.model.findings import Finding, Fix, Proposal
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Edit, OverlappingEditsError, follow

WORTHWHILE = 0.95
"""A later spelling of a fix makes more edits, so it must bring the instructions down to this share to be chosen."""


def _is_same(old: Finding, new: Finding, edits: Sequence[Edit]) -> bool:
    """A finding is known across edits by its rule, its kernel and its range."""
    start, end = follow(old.span, edits)
    return (old.rule, old.kernel, old.span.path) == (new.rule, new.kernel, new.span.path) and (
        new.span.start <= end and start <= new.span.end
    )


def _size(kernel: Kernel) -> float:
    return kernel.binary.instructions if kernel.binary else float("inf")


def _title(proposal: Proposal, before: Kernel, after: Kernel) -> str:
    assert after.binary
    instructions, registers = f"{after.binary.instructions:,}", str(after.binary.resources.registers)
    if before.binary:
        instructions = f"{before.binary.instructions:,} -> {instructions}"
        registers = f"{before.binary.resources.registers} -> {registers}"
    notes = filter(None, (f"{instructions} instructions, {registers} registers", proposal.assumes))
    return f"{proposal.title} ({'; '.join(notes)})"


@dataclass(frozen=True)
class Verifier:
    report: Report
    context: Context
    compiler: Compiler

    async def _analyse(self, edits: Sequence[Edit], name: str) -> tuple[list[Kernel], list[Finding], set[str]] | None:
        """The kernels and findings after some edits, and the names of the kernels that were left out.

        Edits inside one kernel and its launches cannot change a kernel that is compiled apart from it.
        """
        try:
            context = replace(self.context, snapshot=self.context.snapshot.edited(edits))
        except OverlappingEditsError:
            return None
        source = context.snapshot.read(self.report.source.path)
        assert source
        builds = await asyncio.to_thread(analysis.plan, source, context)
        touched = {name} | {
            subject.kernel.name
            for subject in self.report.subjects
            if (program := subject.program)
            for function in program.reached()
            if (span := function.definition.span) and any(span.touches(edit.span) for edit in edits)
        }
        chosen = [each for each in builds if not each.kernels or any(kernel.name in touched for kernel in each.kernels)]
        outcomes = await analysis.together(analysis.compile_build(build, self.compiler) for build in chosen)
        outcomes = await analysis.together(analysis.disassemble(outcome, self.compiler) for outcome in outcomes)
        findings = [finding for outcome in outcomes for finding in await asyncio.to_thread(analysis.run_rules, outcome)]
        skipped = {kernel.name for build in builds if build not in chosen for kernel in build.kernels}
        return [subject.kernel for outcome in outcomes for subject in outcome.subjects], findings, skipped

    async def verify(self, finding: Finding, proposal: Proposal) -> Fix | None:
        if (analysed := await self._analyse(proposal.edits, finding.kernel)) is None:
            return None
        kernels, findings, skipped = analysed
        lost = Counter(kernel.name for kernel in kernels if not kernel.listing)
        lost -= Counter(k.name for k in self.report.kernels if not k.binary and k.name != finding.kernel)
        gone = {kernel.name for kernel in self.report.kernels} - {kernel.name for kernel in kernels} - skipped
        before = [kernel for kernel in self.report.kernels if not finding.kernel or kernel.name == finding.kernel]
        after = [kernel for kernel in kernels if kernel.binary and kernel.name in {each.name for each in before}]
        if lost or gone or not after:
            return None
        for new in findings:
            known = [old for old in self.report.findings if _is_same(old, new, proposal.edits)]
            if finding in known or (new.serious and not known):
                return None
        # Of several instantiations, the title speaks of the largest.
        old = max(before, key=_size)
        new_kernel = next((each for each in after if each.signature == old.signature), max(after, key=_size))
        return Fix(_title(proposal, old, new_kernel), proposal.edits, old, new_kernel)

    async def with_fixes(self, finding: Finding) -> Finding:
        proposals = list({each.edits: each for each in finding.proposals}.values())
        results = await analysis.together(self.verify(finding, proposal) for proposal in proposals)
        best: dict[object, Fix] = {}
        for proposal, fix in zip(proposals, results, strict=True):
            key = proposal.contest or proposal
            if fix and proposal.contest and _size(fix.after) >= _size(fix.before):
                continue
            if fix and (key not in best or _size(fix.after) < WORTHWHILE * _size(best[key].after)):
                best[key] = fix
        return replace(finding, fixes=tuple(best.values()))
