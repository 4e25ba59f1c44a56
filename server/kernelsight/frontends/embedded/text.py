"""A string as a unit to compile, with the headers that it includes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from kernelsight.frontends.cuda_cpp.includes import first_includes, walk_includes
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.mapped import MappedText, Piece
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span
from kernelsight.syntax.cpp.text import without_comments

FILE = Path("/kernelsight/kernel.cu")
"""The name that compilers know the string by."""


def standing_for(text: str, span: Span) -> MappedText:
    """Text that was not written as it stands: all of it leads to one place, and none of it can be edited."""
    return MappedText(text, [Piece(0, len(text) + 1, span, "escape")]).cut(0, len(text))


def unit_of(text: MappedText, options: Sequence[str], snapshot: Snapshot) -> Unit:
    """A source with the user's headers that it includes, through the folders that its options name."""
    folders = [Path(each[2:]) for each in options if each.startswith("-I/")]

    def find(name: str, quoted: bool, includer: Path) -> Source | None:
        beside = [includer.parent] if name.startswith("/") or (quoted and includer != FILE) else []
        return next(filter(None, (snapshot.read(Path(os.path.normpath(f / name))) for f in beside + folders)), None)

    texts, taken = walk_includes(FILE, without_comments(text), find, as_on_disk=os.path.isabs)
    included_at = first_includes(texts, taken)
    for includer, _, header in taken:  # a header of a header leads back to the string's own `#include`
        if header in included_at and included_at[header].path == includer and includer in included_at:
            included_at[header] = included_at[includer]
    return Unit(FILE, texts, tuple(options), included_at)
