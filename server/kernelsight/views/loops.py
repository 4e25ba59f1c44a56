"""What each loop became, in words."""

from __future__ import annotations

from typing import NamedTuple

from kernelsight.frontends.api import Subject
from kernelsight.model.text import Span
from kernelsight.model.tree import Node
from kernelsight.rules.support.unrolling import Fate, fates, header_places
from kernelsight.syntax import flow


class LoopOutcome(NamedTuple):
    span: Span
    """The loop's header."""
    label: str
    text: str
    """Sentences, with code in backticks."""


def _text(loop: Node, fate: Fate, cpp: bool) -> str:
    counter = flow.loop_counter(loop)
    if fate.kind == "removed":
        return "This loop is removed: no loop is left of it in the machine code."
    if fate.kind != "fully unrolled":
        return f"This loop is {fate.label}." + (
            f" Its counter `{counter.name}` is a run-time value." if counter else ""
        )
    text = f"This loop is fully unrolled: {fate.factor} trips." if fate.factor else "This loop is fully unrolled."
    if counter and flow.trip_count(loop):
        text += f" Its counter `{counter.name}` is folded to constants"
        text += (
            ", but is still no constant expression: it cannot index a host table or be a template argument."
            if cpp
            else "."
        )
    return text


def loop_outcomes(subject: Subject) -> list[LoopOutcome]:
    """In source order, those of device functions after the kernel's own."""
    program = subject.program if subject.kernel.listing else None
    cpp = subject.dialect is not None and subject.dialect.language == "cpp"
    found = []
    for loop, fate in (fates(subject.kernel, program) if program else {}).items():
        assert loop.span
        last = (
            loop.span.line if loop.op == "do" else max(p.line for p in header_places(loop) if p.path == loop.span.path)
        )
        end = min(loop.span.source.line_span(last).end, loop.span.end)
        found.append(LoopOutcome(Span(loop.span.source, loop.span.start, end), fate.label, _text(loop, fate, cpp)))
    return found
