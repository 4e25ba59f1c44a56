"""Carries kernels and findings of an earlier version of a file over to the present text, until it has its own."""

from __future__ import annotations

from dataclasses import replace

from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.kernel import Kernel, Launch
from kernelsight.model.moves import Move
from kernelsight.model.text import Edit, Span


def _span(span: Span, move: Move) -> Span | None:
    return move.span(span) if span.path == move.old.path else span


def carried_kernel(kernel: Kernel, move: Move) -> Kernel | None:
    """None if its name or its ends were edited. Of its launches, only the sizes stay."""
    name, extent = _span(kernel.span, move), [_span(each, move) for each in kernel.extent]
    if name is None or name.text != kernel.span.text or None in extent:
        return None
    launches = tuple(Launch(None, None, each.grid, each.block, each.shared) for each in kernel.launches)
    kernel = replace(kernel, dry_runs=(), no_dry_run="")
    return replace(kernel, span=name, extent=tuple(filter(None, extent)), launches=launches, loops=(), mix=None)


def carried_finding(finding: Finding, move: Move) -> Finding | None:
    """Without its fixes, which were verified on another text."""
    if (span := _span(finding.span, move)) is None:
        return None
    related = tuple(each._replace(span=moved) for each in finding.related if (moved := _span(each.span, move)))
    return replace(finding, span=span, related=related, explains=(), proposals=(), fixes=(), slower=())


def carried_proposal(proposal: Proposal, move: Move) -> Proposal | None:
    spans = [_span(edit.span, move) for edit in proposal.edits]
    edits = tuple(Edit(span, edit.text) for span, edit in zip(spans, proposal.edits, strict=True) if span)
    return None if None in spans else replace(proposal, edits=edits)
