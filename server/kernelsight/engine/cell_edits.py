"""What an edit may not do to a notebook, though the code would still compile."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from kernelsight.model.text import Edit, Source, apply_edits
from kernelsight.syntax.python.module import as_python

_IN_MAGIC = re.compile(r"\s*(?:[\w.,\s]+=\s*)?%\w")


def _outline(source: Source) -> list[list[str]]:
    return [[magic.name for magic in cell.magics] for cell in source.cells]


def _splits_a_magic(edit: Edit) -> bool:
    """The statement of `%timeit` ends with its line."""
    line = edit.span.source.line_span(edit.span.line)
    before = edit.span.source.plain[line.start : edit.span.start]
    return "\n" in edit.text and edit.span.is_python and edit.span.end < line.end and bool(_IN_MAGIC.match(before))


def objection(edits: Sequence[Edit], checked: Path) -> str:
    """As a clause; empty if there is none. An editor can change a notebook only while that is open."""
    own = [each for each in edits if each.span.source.is_notebook]
    if other := next((each.span.path for each in own if each.span.path != checked), None):
        return f"it would edit {other.name}, and a notebook is edited only for its own kernels"
    if any(map(_splits_a_magic, own)):
        return "it would break the line of a magic in two"
    edited = apply_edits(own)
    for old in {each.span.source for each in own}:
        if _outline(edited[old.path]) != _outline(old):
            return "it would join cells, or move a cell's magic from its top"
        if len(as_python(edited[old.path]).mistakes) > len(as_python(old).mistakes):
            return "it would leave a cell with a syntax error"
    return ""
