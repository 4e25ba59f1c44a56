"""Inlay hints: the instructions of each line, surprising device types, slow accesses, and what each loop became."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelsight.engine.editing.history import ShownKernel
from kernelsight.rules.support.witnesses import shown_run
from kernelsight.views import dry_runs, summary
from kernelsight.views.device_types import surprising_types
from kernelsight.views.loops import loop_outcomes
from kernelsight.views.markdown import code, count, sentence


class Hint(NamedTuple):
    offset: int
    label: str
    tooltip: str
    """Markdown."""
    is_type: bool = False


class _Fact(NamedTuple):
    """What one kernel has to say at one offset of the present text."""

    offset: int | None
    value: str
    detail: str


def _line_end(shown: ShownKernel, line: int) -> int | None:
    moved = shown.move.line(line)
    return None if moved is None else shown.move.new.lines.bounds(moved)[1]


def _instructions(shown: ShownKernel) -> Iterator[_Fact]:
    for place, found in shown.kernel.listing.by_place.items() if shown.kernel.listing else ():
        if place.path == shown.move.old.path:
            detail = f"{count(len(found), 'instruction')}: {summary.instruction_mix(found, zeros=False)}"
            yield _Fact(_line_end(shown, place.line), str(len(found)), detail)


def _types(shown: ShownKernel) -> Iterator[_Fact]:
    for span, kind in surprising_types(shown.subject):
        moved = shown.move.span(span) if span.path == shown.move.old.path else None
        if moved and moved.text == span.text:
            yield _Fact(moved.end, kind, f"`{span.text}` is `{kind}` on the device.")


def _loops(shown: ShownKernel) -> Iterator[_Fact]:
    for outcome in loop_outcomes(shown.subject):
        if outcome.span.path == shown.move.old.path:
            yield _Fact(_line_end(shown, outcome.span.line), outcome.label, outcome.text)


def _accesses(shown: ShownKernel) -> Iterator[_Fact]:
    if not (witness := shown_run(shown.subject)):
        return
    for access in dry_runs.poor_accesses(witness):
        if place := next((each for each in witness.run.places[access.mark] if each.path == shown.move.old.path), None):
            yield _Fact(_line_end(shown, place.line), dry_runs.label(access), dry_runs.access_sentence(witness, access))


def _count_label(values: list[str]) -> str:
    """A line of a device function can cost each kernel something else."""
    least, most = min(map(int, values)), max(map(int, values))
    return f"{least} instr" if least == most else f"{least}-{most} instr"


_KINDS: dict[str, tuple[Callable[[ShownKernel], Iterator[_Fact]], Callable[[list[str]], str]]] = {
    "types": (_types, lambda kinds: f": {' | '.join(kinds)}"),
    "loops": (_loops, " | ".join),
    "accesses": (_accesses, " | ".join),
    "instructions": (_instructions, _count_label),
}


def _tooltip(shown: ShownKernel, fact: _Fact) -> str:
    notes = filter(None, (shown.kernel.rests_on, "stale" if shown.stale else ""))
    return f"{code(shown.title)}{''.join(f' ({note})' for note in notes)}: {sentence(fact.detail)}"


def _of_kind(kind: str, kernels: Sequence[ShownKernel]) -> Iterator[Hint]:
    facts, label = _KINDS[kind]
    by_offset: dict[int, list[tuple[ShownKernel, _Fact]]] = {}
    for shown in kernels:
        for fact in facts(shown):
            if fact.offset is not None:
                by_offset.setdefault(fact.offset, []).append((shown, fact))
    for offset, found in by_offset.items():
        text = label(list(dict.fromkeys(fact.value for _, fact in found)))
        if any(shown.stale for shown, _ in found):
            text += "?" if kind == "types" else " (stale)"  # a longer mark inside a line would make the code jump
        yield Hint(offset, text, "\n\n".join(_tooltip(*each) for each in found), kind == "types")


def hints(kernels: Sequence[ShownKernel], switches: Mapping[str, bool]) -> list[Hint]:
    listed = [shown for shown in kernels if shown.kernel.listing]
    found = (hint for kind in _KINDS if switches.get(kind, True) for hint in _of_kind(kind, listed))
    return sorted(found, key=lambda hint: hint.offset)
