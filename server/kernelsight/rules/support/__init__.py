"""What several rules need."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from kernelsight.frontends.api import RefusedError, Subject
from kernelsight.model.findings import Proposal
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Node


def quote(node: Node) -> str:
    """An expression for a message."""
    text = node.text[1:-1].strip() if node.grouped else node.text
    return f"`{text if len(text) <= 60 else text[:57] + '...'}`"


def own_span(subject: Subject, node: Node | None) -> Span:
    """A node's place, in whichever file. The kernel's name stands in for one that has none."""
    return (node.span if node else None) or subject.kernel.span


def is_in_file(subject: Subject, node: Node) -> bool:
    """Whether a node stands in the kernel's file. A finding that has several causes prefers such a one."""
    return in_file(subject, node.span) == node.span


def either(names: Sequence[str]) -> str:
    """`a`, `b` and `c`."""
    quoted = [f"`{name}`" for name in dict.fromkeys(names)]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), quoted[-1])))


def in_file(subject: Subject, *spans: Span | None) -> Span:
    """The first of some places that is in the kernel's file, and otherwise the kernel's name."""
    return next((span for span in spans if span and span.path == subject.kernel.span.path), subject.kernel.span)


def written(subject: Subject, pattern: str) -> Span | None:
    """The first match in the kernel's definition, or its first group if it has one."""
    for span in subject.kernel.extent:
        if found := re.compile(pattern).search(span.source.plain, span.start, span.end):
            return Span(span.source, *found.span(min(1, found.re.groups)))
    return None


def propose(title: str, edits: Callable[[], Sequence[Edit]], **more: Any) -> Proposal:
    """A proposal, which holds a refusal where the edits cannot be made."""
    try:
        made = tuple(edits())
    except RefusedError as refusal:
        return Proposal(title, (), refusal=str(refusal), **more)
    return Proposal(title, made, refusal="" if made else "there is nothing to change", **more)
