"""Places in a notebook, as reports give them: by cell and line, and for code hosts also within the file's JSON."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from kernelsight.model.notebook_file import DamagedNotebookError, NotebookFile
from kernelsight.model.snapshot import notebook_file
from kernelsight.model.text import Edit, ShownLine, Source, Span, apply_edits


def line_keys(line: ShownLine) -> dict[str, int]:
    return {"cell": line.cell, "line": line.number} if line.cell else {"line": line.number}


def with_cell(span: Span, message: str) -> str:
    line = span.shown_line
    return f"Cell {line.cell}, line {line.number}: {message}" if line.cell else message


@lru_cache(maxsize=4)
def _stored(source: Source) -> tuple[NotebookFile, Source] | None:
    """A notebook's file and its text. None if the file no longer has these cells."""
    try:
        file = notebook_file(source.path)
    except (OSError, DamagedNotebookError):
        return None
    return (file, Source(source.path, file.text)) if file.module == source.text else None


def in_file(span: Span) -> Span:
    """Where the file on disk spells a span."""
    if not (cell := span.cell):
        return span
    if not (stored := _stored(span.source)):
        return Span(Source(span.path, ""), 0, 0)
    file, text = stored
    return Span(text, *(file.offset(cell.number, max(0, each - cell.start)) for each in (span.start, span.end)))


def file_edits(edits: Iterable[Edit]) -> list[Edit]:
    """The same edits, of the files on disk."""
    given = list(edits)
    found = [each for each in given if not each.span.cell]
    for source in dict.fromkeys(each.span.source for each in given if each.span.cell):
        if stored := _stored(source):
            edited = apply_edits(each for each in given if each.span.source == source)[source.path]
            found += (Edit(Span(stored[1], start, end), new) for start, end, new in stored[0].replacements(edited.text))
    return found
