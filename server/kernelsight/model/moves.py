"""Follows positions from one version of a file to another."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from kernelsight.model.text import Source, Span

MAX_COMPARED = 4_000_000
"""Pairs of lines. A larger change is taken as one region, since the comparison can take quadratic time."""


class _Change(NamedTuple):
    """A run of lines or characters, and the run that replaced it."""

    start: int
    end: int
    new_start: int
    new_end: int


def common_start(a: str | list[str], b: str | list[str]) -> int:
    """The length of the common start."""
    return bisect_left(range(1, min(len(a), len(b)) + 1), True, key=lambda length: a[:length] != b[:length])


def _trimmed(old: str | list[str], new: str | list[str], change: _Change) -> _Change:
    """Without what the two runs share at their starts and ends."""
    a, b = old[change.start : change.end], new[change.new_start : change.new_end]
    head = common_start(a, b)
    tail = common_start(a[head:][::-1], b[head:][::-1])
    return _Change(change.start + head, change.end - tail, change.new_start + head, change.new_end - tail)


def _bounds(source: Source) -> list[int]:
    return [*source.lines.starts, len(source.text)]


@lru_cache(maxsize=32)
def _changed_lines(old: Source, new: Source) -> list[_Change]:
    """Lines are paired by their words, so that indenting a block or changing its line ends does not lose it."""
    a, b = ([each.text[start:end].strip() for start, end in pairwise(_bounds(each))] for each in (old, new))
    start, end, new_start, new_end = whole = _trimmed(a, b, _Change(0, len(a), 0, len(b)))
    if (end - start) * (new_end - new_start) > MAX_COMPARED:
        return [whole]
    steps = SequenceMatcher(None, a[start:end], b[new_start:new_end]).get_opcodes()
    return [_Change(start + i, start + j, new_start + k, new_start + m) for tag, i, j, k, m in steps if tag != "equal"]


@lru_cache(maxsize=32)
def _changed_text(old: Source, new: Source) -> list[_Change]:
    a, b = _bounds(old), _bounds(new)
    runs: list[_Change] = []
    line = new_line = 0
    for change in (*_changed_lines(old, new), _Change(len(a) - 1, len(a) - 1, len(b) - 1, len(b) - 1)):
        uneven = change.end - change.start != change.new_end - change.new_start
        paired = (change.start if uneven else change.end) - line
        runs += (_Change(a[line + n], a[line + n + 1], b[new_line + n], b[new_line + n + 1]) for n in range(paired))
        runs += [_Change(a[change.start], a[change.end], b[change.new_start], b[change.new_end])] if uneven else []
        line, new_line = change.end, change.new_end
    return [
        _trimmed(old.text, new.text, run)
        for run in runs
        if old.text[run.start : run.end] != new.text[run.new_start : run.new_end]
    ]


def _last_from(changes: list[_Change], position: int) -> _Change:
    """The last change that starts at or before a position."""
    found = bisect_right(changes, position, key=lambda change: change.start)
    return changes[found - 1] if found else _Change(0, 0, 0, 0)


@dataclass(frozen=True)
class Move:
    old: Source
    new: Source

    def offset(self, offset: int) -> int | None:
        """None inside text that changed."""
        change = _last_from(_changed_text(self.old, self.new), offset)
        if offset >= change.end:
            return offset - change.end + change.new_end
        return change.new_start if offset == change.start else None

    def line(self, line: int) -> int | None:
        """A line that was edited keeps its place. None for one that was deleted."""
        change = _last_from(_changed_lines(self.old, self.new), line)
        if line >= change.end:
            return line - change.end + change.new_end
        moved = line - change.start + change.new_start
        return moved if moved < change.new_end else None

    def span(self, span: Span) -> Span | None:
        start, end = self.offset(span.start), self.offset(span.end)
        return None if start is None or end is None else Span(self.new, start, end)

    @property
    def changes(self) -> list[Span]:
        """What is new in the new text. Where text was only deleted, the span is empty."""
        return [Span(self.new, each.new_start, each.new_end) for each in _changed_text(self.old, self.new)]
