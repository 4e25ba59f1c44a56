"""Files, ranges in them, and edits. Offsets count code points; lines and columns start at 0."""

from __future__ import annotations

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from kernelsight.model.cells import SUFFIX, Cell, at_line, split

LINE_END = re.compile(r"\r\n|\n|\r")


class Place(NamedTuple):
    """One line of one file."""

    path: Path
    line: int


class ShownLine(NamedTuple):
    """A line as its reader counts it: from 1, and in a notebook within its cell."""

    number: int
    cell: int | None = None

    def __str__(self) -> str:
        """As it reads after "line"."""
        return f"{self.number} of cell {self.cell}" if self.cell else str(self.number)

    def after(self, file: str) -> str:
        """`blur.py:7`, or `blur.ipynb:cell 3:7`."""
        return f"{file}:cell {self.cell}:{self.number}" if self.cell else f"{file}:{self.number}"


class Lines:
    """Converts between offsets and the coordinates that editors and parsers use."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.starts = [0, *(end.end() for end in LINE_END.finditer(text))]
        self._byte_ends: dict[int, list[int]] = {}
        """For each line asked about: where its characters end in UTF-8, or nothing if it is ASCII."""

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self.starts, offset) - 1
        return line, offset - self.starts[line]

    def bounds(self, line: int) -> tuple[int, int]:
        """Where a line starts and ends, without its line end. A line past the last is empty."""
        if line >= len(self.starts):
            return len(self._text), len(self._text)
        start = self.starts[line]
        if line + 1 == len(self.starts) or line == -1:
            return start, len(self._text)
        following = self.starts[line + 1]
        return start, following - (2 if self._text.endswith("\r\n", start, following) else 1)

    def offset_of_byte(self, line: int, column: int) -> int:
        """The offset of a column that is counted in UTF-8 bytes."""
        start, end = self.bounds(line)
        if self._text.isascii():
            return min(start + column, end)
        if line not in self._byte_ends:
            text = self._text[start:end]
            sizes = () if text.isascii() else (len(each.encode(errors="replace")) for each in text)
            self._byte_ends[line] = list(accumulate(sizes))
        ends = self._byte_ends[line]
        return start + bisect_right(ends, column) if ends else min(start + column, end)


@dataclass(frozen=True)
class Source:
    """One version of one file."""

    path: Path
    text: str = field(repr=False)

    def __reduce__(self) -> tuple[object, ...]:
        return Source, (self.path, self.text)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.text.encode(errors="surrogatepass")).digest()

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text)

    @cached_property
    def plain(self) -> str:
        """The text for parsers and compilers: of equal length, with no BOM and no undecoded byte."""
        text = self.text.encode(errors="replace").decode()
        return "\f" + text[1:] if text.startswith("\ufeff") else text

    @cached_property
    def newline(self) -> str:
        first = LINE_END.search(self.text)
        return first.group() if first else "\n"

    @property
    def is_notebook(self) -> bool:
        """Its text is then that of its cells, as `model.cells` joins them, or else the JSON of a damaged file."""
        return self.path.suffix == SUFFIX

    @property
    def holds_python(self) -> bool:
        return self.is_notebook or self.path.suffix == ".py"

    @cached_property
    def cells(self) -> tuple[Cell, ...]:
        return split(self.text) if self.is_notebook else ()

    def shown_line(self, line: int) -> ShownLine:
        cell = at_line(self.cells, line)
        return ShownLine(max(line - cell.line, 0) + 1, cell.number) if cell else ShownLine(line + 1)

    def split_lines(self) -> list[str]:
        """With their line ends."""
        return [self.text[start:end] for start, end in pairwise([*self.lines.starts, len(self.text)])]

    def line_span(self, line: int) -> Span:
        return Span(self, *self.lines.bounds(line))


@dataclass(frozen=True)
class Span:
    source: Source
    start: int
    end: int

    def __reduce__(self) -> tuple[object, ...]:
        return Span, (self.source, self.start, self.end)

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def text(self) -> str:
        return self.source.plain[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.lines.position(self.start)[0]

    @property
    def shown_line(self) -> ShownLine:
        return self.source.shown_line(self.line)

    def shown_line_at(self, place: Place) -> ShownLine:
        """Of a place in this span's file, or in one that is no notebook."""
        return self.source.shown_line(place.line) if place.path == self.path else ShownLine(place.line + 1)

    @property
    def cell(self) -> Cell | None:
        return at_line(self.source.cells, self.line)

    @property
    def is_python(self) -> bool:
        """Whether it stands in a Python file or cell, if only within a string."""
        return cell.language == "python" if (cell := self.cell) else self.path.suffix == ".py"

    @property
    def place(self) -> Place:
        return Place(self.path, self.line)

    @cached_property
    def places(self) -> frozenset[Place]:
        last = self.source.lines.position(max(self.start, self.end - 1))[0]
        return frozenset(Place(self.path, line) for line in range(self.line, last + 1))

    @property
    def indent(self) -> str:
        """The white space that the span's first line starts with."""
        line = self.source.line_span(self.line).text.lstrip("\f")
        return line[: len(line) - len(line.lstrip(" \t"))]

    def contains(self, other: Span) -> bool:
        return self.path == other.path and self.start <= other.start and other.end <= self.end

    def touches(self, other: Span) -> bool:
        return self.path == other.path and self.start <= other.end and other.start <= self.end

    def replace(self, text: str) -> Edit:
        """An edit of this span, with the file's own line ends."""
        return Edit(self, text.replace("\n", self.source.newline))

    def prepend(self, text: str) -> Edit:
        return Span(self.source, self.start, self.start).replace(text)

    def append(self, text: str) -> Edit:
        return Span(self.source, self.end, self.end).replace(text)


@dataclass(frozen=True)
class Edit:
    span: Span
    text: str


class OverlappingEditsError(ValueError):
    pass


def ordered(edits: Iterable[Edit]) -> list[Edit]:
    """Edits in file order. Insertions at one offset keep the order in which they were given."""
    result = sorted(edits, key=lambda edit: (edit.span.path, edit.span.start, edit.span.end))
    for first, second in pairwise(result):
        if first.span.path == second.span.path and second.span.start < first.span.end:
            raise OverlappingEditsError(f"two edits overlap on line {second.span.line + 1} of {second.span.path}")
    return result


def apply_edits(edits: Iterable[Edit]) -> dict[Path, Source]:
    """The new version of every file that the edits touch."""
    by_file: dict[Source, list[Edit]] = {}
    for edit in ordered(edits):
        by_file.setdefault(edit.span.source, []).append(edit)
    result = {}
    for source, changes in by_file.items():
        parts, done = [], 0
        for edit in changes:
            parts += [source.text[done : edit.span.start], edit.text]
            done = edit.span.end
        result[source.path] = Source(source.path, "".join(parts) + source.text[done:])
    return result


def follow(span: Span, edits: Iterable[Edit]) -> tuple[int, int]:
    """Where a span's text stands after the edits. It grows to hold what is inserted at its ends."""
    start, end = span.start, span.end
    for edit in edits:
        if edit.span.path != span.path:
            continue
        growth = len(edit.text) - (edit.span.end - edit.span.start)
        if edit.span.start < span.start:
            start += growth if edit.span.end <= span.start else edit.span.start - span.start
        if edit.span.start <= span.end:
            end += growth + max(0, edit.span.end - span.end)
    return start, end
