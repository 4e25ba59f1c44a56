"""Makes a fix of a proposal that was proved, with a title that says what it does to the kernel."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kernelsight.engine.verdicts import verdict_for
from kernelsight.frontends.api import Subject
from kernelsight.model.dry_run import Access
from kernelsight.model.findings import Finding, Fix, Proposal
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Edit
from kernelsight.rules.support.access_costs import amount
from kernelsight.rules.support.unrolling import fates


class Proof(NamedTuple):
    """It holds no line of the unedited text, so it stays true when the kernel moves."""

    spelling: int
    after: Kernel
    loops: tuple[str, ...]
    """What becomes of each loop after the edits."""


def loop_fates(subject: Subject) -> tuple[str, ...]:
    return tuple(each.label for each in fates(subject.kernel, subject.program).values()) if subject.program else ()


def _unrolling(before: Subject, after: tuple[str, ...]) -> str:
    """The first loop that is unrolled differently."""
    old = fates(before.kernel, before.program) if before.program else {}
    for (loop, was), now in zip(old.items(), after, strict=True) if len(old) == len(after) else ():
        if loop.span and was.label != now:
            return f"loop on line {loop.span.shown_line}: {was.label} -> {now}"
    return ""


def _access_gain(before: Access, after: Kernel) -> str:
    """What a slow access cost, and what the worst one of its array costs in the second dry run."""
    accesses = after.dry_runs[0][1].accesses if after.dry_runs else ()
    array = before.memory._replace(size=None)  # padding changes it
    own = (each for each in accesses if each.cost and each.memory._replace(size=None) == array)
    if (worst := max(own, key=lambda each: each.excess, default=None)) is None:
        return ""
    if array.space == "global":
        return f"{amount(before.cost / before.requests)} -> {amount(worst.cost / worst.requests)} sectors per request"
    ways = amount(worst.excess)
    return f"{amount(before.excess)}-way conflict -> {'none' if ways == '1' else f'{ways}-way'}"


def edited_files(edits: Iterable[Edit], *here: Path) -> str:
    """Such as `edits a.cuh, b.cu`. Empty if the edits, and the places that they are offered `here`, share one file."""
    paths = sorted({edit.span.path for edit in edits})
    return f"edits {', '.join(path.name for path in paths)}" if paths and len({*paths, *here}) > 1 else ""


def fix_of(
    proposal: Proposal, before: Subject, proof: Proof, one_of_several: bool = False, finding: Finding | None = None
) -> Fix:
    """What rests on assumed types or values must be asked for."""
    old, new, assumed = before.kernel.binary, proof.after.binary, before.kernel.rests_on
    assert new
    instructions, registers = f"{new.instructions:,}", str(new.resources.registers)
    if old:
        instructions, registers = f"{old.instructions:,} -> {instructions}", f"{old.resources.registers} -> {registers}"
    fix = Fix(
        title="",
        edits=proposal.edits,
        before=before.kernel,
        after=proof.after,
        changes_results=proposal.changes_results,
        action=proposal.title,
        safe=proposal.safe and not assumed,
    )
    verdict = verdict_for(fix)
    notes = (
        _access_gain(proposal.speeds_up, proof.after) if proposal.speeds_up else "",
        f"{instructions} instructions, {registers} registers"
        + (f" in {before.kernel.label}" if one_of_several else ""),
        edited_files(proposal.edits, before.kernel.span.path, (finding or before.kernel).span.path),
        _unrolling(before, proof.loops),
        proposal.assumes,
        f"with {assumed}" if assumed else "",
        "can change results" if proposal.changes_results else "",
        verdict.text if verdict else "",
    )
    return replace(fix, title=f"{proposal.title} ({'; '.join(filter(None, notes))})", measured=verdict is not None)
