"""Gathers the user's headers that a file includes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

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


Finder = Callable[[str, bool, Path], Source | None]
"""From a header's name, whether it is in quotes, and the file that includes it, to the user's header."""


class Include(NamedTuple):
    includer: Path
    found: re.Match[str]
    header: Path


def walk_includes(
    main: Path,
    text: MappedText,
    find: Finder,
    as_on_disk: Callable[[str], bool] = lambda _name: False,
    text_of: Callable[[Source], MappedText] = _stripped,
) -> tuple[dict[Path, MappedText], list[Include]]:
    """The texts that a text leads to, and each `#include` that leads to one of them.

    A header loses its comments, unless the compiler will read one of that name from disk.
    """
    texts, taken, pending = {main: text}, [], [main]
    for includer in pending:
        for found in _includes_of(str(texts[includer])):
            if (header := find(found[2], found[1] == '"', includer)) is None:
                continue
            if (
                header.path not in texts
                and len(texts) <= MAX_HEADERS
                and sum(map(len, texts.values())) < MAX_CHARACTERS
            ):
                texts[header.path] = MappedText.of(header) if as_on_disk(found[2]) else text_of(header)
                pending.append(header.path)
            if header.path in texts:
                taken.append(Include(includer, found, header.path))
    return texts, taken


def first_includes(texts: Mapping[Path, MappedText], taken: Sequence[Include]) -> dict[Path, Span]:
    """For each header, the `#include` that it was first reached by."""
    order, first = {path: at for at, path in enumerate(texts)}, dict[Path, Span]()
    for includer, found, header in taken:
        if order[header] > order[includer] and (span := texts[includer].locate(found.start(1), found.end())):
            first.setdefault(header, span)
    return first


@recent(512)
def _includes_of(text: str) -> list[re.Match[str]]:
    return list(includes(masked(text, strings=False)))


class Search:
    """Finds headers as the compiler would with some flags and this environment, and else anywhere in the project."""

    def __init__(self, main: Path, flags: Sequence[str], snapshot: Snapshot) -> None:
        self.main, self.snapshot = main, snapshot
        self.folders = list(map(Path, _values(flags, "-I")))
        self.inherited, inherited_system = project.environment_folders()
        self.system = list(map(Path, _values(flags, "-isystem="))) + inherited_system
        self.discovered: dict[Path, None] = {}

    def find(self, name: str, quoted: bool, includer: Path) -> Source | None:
        # nvcc names the toolkit's folders in flags, which come before the environment.
        inherited = [] if self.inherited and project.in_toolkit(name) else self.inherited
        for folder in [includer.parent] * quoted + self.folders + inherited + self.system:
            path = Path(os.path.normpath(folder / name))
            if (folder in self.system or project.is_library(path, self.main)) and path not in self.snapshot.overlays:
                if os.path.lexists(path):
                    return None
            elif header := self.snapshot.read(path):
                return header
        if found := project.discover(name, quoted, self.main, self.snapshot, self.discovered):
            self.discovered[found.parents[len(Path(name).parts) - 1]] = None
        return self.snapshot.read(found) if found else None


def _renamed(text: MappedText, taken: Iterable[Include]) -> MappedText:
    """The text with each header named by its path from there."""
    parts: list[str] = []
    done = 0
    for includer, found, header in taken:
        name = f'"{os.path.relpath(header, includer.parent)}"'
        if name != text[found.start(1) : found.end()] and re.fullmatch(r'"[^"\r\n]*"', name):
            span = text.locate(found.start(1), found.end())
            parts += [
                text.cut(done, found.start(1)),
                MappedText(name, [Piece(0, len(name), span, "hole")] if span else []),
            ]
            done = found.end()
    return MappedText.concat([*parts, text.cut(done)]) if parts else text


def unit_of(
    path: Path,
    text: MappedText,
    flags: Sequence[str],
    search: Search,
    find: Finder,
    text_of: Callable[[Source], MappedText] = _stripped,
) -> Unit:
    """A folder that the flags lack is searched after all others, so that it hides no installed header."""
    forced = [f'#include "{name}"\n' for name in _values(flags, "-include=")]
    texts, taken = walk_includes(path, MappedText.concat([*forced, text]) if forced else text, find, text_of=text_of)
    renamed = {own: _renamed(text, (each for each in taken if each.includer == own)) for own, text in texts.items()}
    kept = [flag for flag in flags if not flag.startswith("-include=")]
    kept += (f"-idirafter={folder}" for folder in search.discovered)
    return Unit(path, renamed, tuple(kept), first_includes(texts, taken))


def gather(source: Source, flags: Sequence[str], snapshot: Snapshot, arch: str = "") -> Unit:
    search = Search(source.path, flags, snapshot)
    return replace(unit_of(source.path, _stripped(source), flags, search, search.find), arch=arch)
