"""Follows positions from one version of a file to another."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

from kernelsight.model.text import Source, Span


def _common(a: str, b: str) -> int:
    """The length of the common start."""
    return bisect_left(range(1, min(len(a), len(b)) + 1), True, key=lambda length: a[:length] != b[:length])


@dataclass(frozen=True)
class Move:
    old: Source
    new: Source

    @cached_property
    def _kept(self) -> tuple[int, int]:
        """How many characters are unchanged at the start, and at the end."""
        old, new = self.old.text, self.new.text
        head = _common(old, new)
        return head, _common(old[head:][::-1], new[head:][::-1])

    def offset(self, offset: int) -> int | None:
        """None inside the text that changed."""
        head, tail = self._kept
        if offset >= len(self.old.text) - tail:
            return offset + len(self.new.text) - len(self.old.text)
        return offset if offset <= head else None

    def span(self, span: Span) -> Span | None:
        start, end = self.offset(span.start), self.offset(span.end)
        return None if start is None or end is None else Span(self.new, start, end)
