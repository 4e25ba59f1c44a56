"""Words the reason why a kernel of a Python file has no counts: the cause, its place, and the way out."""

from __future__ import annotations

from kernelsight.model.text import Span

RECORD = "`kernelsight record -- python PROGRAM`"
PIN_SIGNATURE = f"pin its types with `# kernelsight: signature (...)`, or run {RECORD}"


def place_of(span: Span) -> str:
    return f"{span.path.name}, line {span.shown_line}"


def pin_value(name: str, recordable: bool = True) -> str:
    return f"give it with `# kernelsight: assume {name} = ...`" + (f", or run {RECORD}" if recordable else "")


def reason(cause: str, place: Span | None, way_out: str) -> str:
    return f"{cause} ({place_of(place)}); {way_out}" if place else f"{cause}; {way_out}"
