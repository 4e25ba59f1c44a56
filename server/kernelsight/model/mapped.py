"""Text that remembers where each of its characters was written.

What a compiler is given is rarely a file as it stands: it is a Python string with escapes, several of
them joined, or a file without its comments. The map leads errors, line tables and edits back.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

from kernelsight.model.text import Edit, Lines, Source, Span


class Quoting(NamedTuple):
    """What text must go through to be written into a Python string literal."""

    quote: str = ""
    raw: bool = False
    doubled: str = ""
    """Characters that formatting reads specially, such as the braces of an f-string."""

    def escape(self, text: str) -> str | None:
        for character in self.doubled:
            text = text.replace(character, character * 2)
        if not self.quote:
            return text
        one_line = len(self.quote) == 1
        if self.raw:
            return None if self.quote in text or (one_line and "\n" in text) else text
        text = text.replace("\\", "\\\\")
        if one_line or text.endswith(self.quote[0]) or self.quote in text:
            text = text.replace(self.quote[0], "\\" + self.quote[0])
        return text.replace("\n", "\\n") if one_line else text

    def edit(self, span: Span, text: str) -> Edit | None:
        """The edit that writes text at a span in the literal; None if, with its neighbours, it would end it."""
        if (escaped := self.escape(text)) is None:
            return None
        if self.quote:
            before = span.source.text[max(0, span.start - 64) : span.start]
            after = span.source.text[span.end : span.end + 2]
            seams = [(before, escaped + after), (before + escaped, after)]
            if any(self._fuses(*seam) for seam in seams):
                return None
        return span.replace(escaped)

    def _fuses(self, before: str, after: str) -> bool:
        """Whether two texts would make an escape or a closing quote where they meet."""
        mark = self.quote[0]
        if (len(before) - len(before.rstrip("\\"))) % 2:
            return not self.raw or after.startswith((mark, "\\"))
        return len(self.quote) == 3 and before.endswith(mark) and after.startswith(mark)


class Piece(NamedTuple):
    """`text[start:end]` was written at `span`: letter for letter, as an escape, or as a formatted value."""

    start: int
    end: int
    span: Span
    kind: Literal["exact", "escape", "hole"] = "exact"
    quoting: Quoting = Quoting()

    def cut(self, start: int, end: int) -> Span:
        if self.kind != "exact":
            return self.span
        shift = self.span.start - self.start
        return Span(self.span.source, max(start, self.start) + shift, min(end, self.end) + shift)


class MappedText(str):
    """A string with a source map. It equals and hashes as the plain string does."""

    pieces: tuple[Piece, ...]

    def __new__(cls, text: str = "", pieces: Iterable[Piece] = ()) -> MappedText:
        self = super().__new__(cls, text)
        self.pieces = tuple(pieces)
        return self

    @classmethod
    def of(cls, source: Source) -> MappedText:
        return cls(source.plain, [Piece(0, len(source.text), Span(source, 0, len(source.text)))])

    @classmethod
    def concat(cls, parts: Iterable[str]) -> MappedText:
        texts: list[str] = []
        pieces: list[Piece] = []
        length = 0
        for part in parts:
            if isinstance(part, MappedText):
                pieces += (Piece(p.start + length, p.end + length, p.span, p.kind, p.quoting) for p in part.pieces)
            texts.append(part)
            length += len(part)
        return cls("".join(texts), pieces)

    @cached_property
    def lines(self) -> Lines:
        return Lines(self)

    @cached_property
    def _ends(self) -> list[int]:
        return [piece.end for piece in self.pieces]

    def between(self, start: int, end: int) -> Iterator[Piece]:
        """The pieces that hold a part of `self[start:end]`."""
        for index in range(bisect_right(self._ends, start), len(self.pieces)):
            if self.pieces[index].start >= end:
                return
            yield self.pieces[index]

    def cut(self, start: int, end: int | None = None) -> MappedText:
        end = len(self) if end is None else end
        pieces = (
            Piece(max(p.start, start) - start, min(p.end, end) - start, p.cut(start, end), p.kind, p.quoting)
            for p in self.between(start, end)
            if start < end
        )
        return MappedText(self[start:end], pieces)

    def doubling(self, characters: str) -> MappedText:
        """The same text, about to be used as a template in which these characters are special."""
        return MappedText(
            self, (p._replace(quoting=p.quoting._replace(doubled=p.quoting.doubled + characters)) for p in self.pieces)
        )

    def locate(self, start: int, end: int) -> Span | None:
        """Where `self[start:end]` was written; of text from scattered places, the first stretch."""
        found: Span | None = None
        for piece in self.between(start, max(end, start + 1)):
            span = piece.cut(start, end)
            if found is None:
                found = span
            elif span.source == found.source and span.start >= found.start:
                found = Span(found.source, found.start, max(found.end, span.end))
            else:
                break
        return found

    def locate_line(self, line: int) -> Span | None:
        """Where a line was written, without the white space around it."""
        start, end = self.lines.bounds(line)
        text = self[start:end]
        start += len(text) - len(text.lstrip())
        return self.locate(start, start + len(text.strip()))

    def extent(self, start: int, end: int) -> tuple[Span, ...]:
        """Every stretch of a file that `self[start:end]` was written in."""
        spans: list[Span] = []
        for piece in self.between(start, end):
            span = piece.cut(start, end)
            last = spans[-1] if spans else None
            # Comments that were cut out belong to the stretch; host code between two strings does not.
            if last and last.source == span.source and last.end <= span.start:
                gap = Span(span.source, last.end, span.start).text
                if not piece.quoting.quote or piece.quoting.quote not in gap:
                    spans[-1] = Span(span.source, last.start, span.end)
                    continue
            spans.append(span)
        return tuple(spans)

    def edit(self, start: int, end: int, text: str) -> Edit | None:
        """The edit of a file that replaces `self[start:end]`, or None where no one edit can."""
        if start == end:
            return self._insert(start, text)
        pieces = list(self.between(start, end))
        spans = [piece.cut(start, end) for piece in pieces]
        covered = sum(min(piece.end, end) - max(piece.start, start) for piece in pieces)
        split = any(piece.kind != "exact" and (piece.start < start or piece.end > end) for piece in pieces)
        apart = any(a.source != b.source or a.end != b.start for a, b in pairwise(spans))
        if covered != end - start or split or apart:
            return None
        return pieces[0].quoting.edit(Span(spans[0].source, spans[0].start, spans[-1].end), text)

    def _insert(self, offset: int, text: str) -> Edit | None:
        beside = sorted(self.between(max(0, offset - 1), offset + 1), key=lambda piece: piece.kind == "hole")
        # Text that opens something joins what follows it; text that closes something joins what went before.
        if offset < len(self) and not self[offset].isspace():
            beside.sort(key=lambda piece: (piece.kind == "hole", piece.end == offset))
        for piece in beside:
            if piece.kind != "exact" and offset not in (piece.start, piece.end):
                continue
            whole = piece.cut(offset, offset)
            at = whole.start if offset == piece.start else whole.end
            if edit := piece.quoting.edit(Span(whole.source, at, at), text):
                return edit
        return None
