"""What several rules need."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelsight.frontends.api import RefusedError, Subject
from kernelsight.model.findings import Proposal
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Node


def quote(node: Node) -> str:
    """An expression for a message."""
    text = node.text[1:-1].strip() if node.grouped else node.text
    return f"`{text if len(text) <= 60 else text[:57] + '...'}`"


def own_span(subject: Subject, node: Node | None) -> Span:
    """A node's place if that is in the kernel's file, and otherwise the kernel's name."""
    span = node.span if node else None
    return span if span and span.path == subject.kernel.span.path else subject.kernel.span


def propose(
    title: str, edits: Callable[[], Sequence[Edit]], assumes: str = "", contest: str = ""
) -> tuple[Proposal, ...]:
    """A proposal, or none where the edits cannot be made."""
    try:
        made = tuple(edits())
    except RefusedError:
        return ()
    return (Proposal(title, made, assumes, contest),) if made else ()
