"""Gathers the user's headers that a file includes."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from kernelsight.frontends.cuda_cpp import project
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.mapped import MappedText, Piece
from kernelsight.model.recent import recent
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span
from kernelsight.syntax.cpp.text import includes, masked, without_comments

MAX_HEADERS = 400
MAX_CHARACTERS = 3_000_000
"""Headers beyond these limits are left for the compiler to read from disk."""


@recent(512)
def _stripped(source: Source) -> MappedText:
    return without_comments(MappedText.of(source))


def _values(flags: Sequence[str], prefix: str) -> list[str]:
    return [flag.removeprefix(prefix) for flag in flags if flag.startswith(prefix)]


class _Gatherer:
    def __init__(self, source: Source, flags: Sequence[str], snapshot: Snapshot) -> None:
        self.main, self.snapshot = source.path, snapshot
        self.folders = list(map(Path, _values(flags, "-I")))
        self.system = list(map(Path, _values(flags, "-isystem=")))
        self.discovered: dict[Path, None] = {}
        forced = [f'#include "{name}"\n' for name in _values(flags, "-include=")]
        self.texts = {source.path: MappedText.concat([*forced, _stripped(source)])}
        self.included_at: dict[Path, Span] = {}

    def _find(self, name: str, quoted: bool, includer: Path) -> Source | None:
        for folder in [includer.parent] * quoted + self.folders + self.system:
            path = Path(os.path.normpath(folder / name))
            if (folder in self.system or project.is_library(path, self.main)) and path not in self.snapshot.overlays:
                if os.path.lexists(path):
                    return None
            elif header := self.snapshot.read(path):
                return header
        if found := project.discover(name, quoted, self.main, self.snapshot, self.discovered):
            self.discovered[found.parents[len(Path(name).parts) - 1]] = None
        return self.snapshot.read(found) if found else None

    def _take(self, header: Source, at: Span | None) -> bool:
        room = len(self.texts) <= MAX_HEADERS and sum(map(len, self.texts.values())) < MAX_CHARACTERS
        if header.path not in self.texts and room:
            self.texts[header.path] = _stripped(header)
            self.included_at.update({header.path: at} if at else {})
        return header.path in self.texts

    def follow(self, includer: Path) -> None:
        """Take the headers that a text includes, and name each by its path from there."""
        text, done = self.texts[includer], 0
        parts: list[str] = []
        for found in includes(masked(text, strings=False)):
            header, span = self._find(found[2], found[1] == '"', includer), text.locate(found.start(1), found.end())
            if header and self._take(header, span):
                name = f'"{os.path.relpath(header.path, includer.parent)}"'
                if name != text[found.start(1) : found.end()] and re.fullmatch(r'"[^"\r\n]*"', name):
                    pieces = [Piece(0, len(name), span, "hole")] if span else []
                    parts += [text.cut(done, found.start(1)), MappedText(name, pieces)]
                    done = found.end()
        self.texts[includer] = MappedText.concat([*parts, text.cut(done)]) if parts else text


def gather(source: Source, flags: Sequence[str], snapshot: Snapshot, arch: str = "") -> Unit:
    """A folder that the flags lack is searched after all others, so that it hides no installed header."""
    gatherer, done = _Gatherer(source, flags, snapshot), 0
    while done < len(gatherer.texts):
        gatherer.follow(list(gatherer.texts)[done])
        done += 1
    kept = [flag for flag in flags if not flag.startswith("-include=")]
    kept += (f"-idirafter={folder}" for folder in gatherer.discovered)
    return Unit(source.path, gatherer.texts, tuple(kept), gatherer.included_at, arch)
