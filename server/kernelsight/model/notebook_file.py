"""An `.ipynb` file: reads its cells, and finds where each of their characters is spelt in its JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from kernelsight.model import cells

_SPACE = re.compile(r"[ \t\r\n]*")
_CHARACTER = re.compile(r"(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.DOTALL)
_DECODER = json.JSONDecoder()
_Path = tuple[str | int, ...]


class DamagedNotebookError(ValueError):
    """The message is a clause."""

    def __init__(self, why: str, offset: int = 0) -> None:
        super().__init__(why)
        self.offset = offset


class Replacement(NamedTuple):
    """Of a part of the file's text."""

    start: int
    end: int
    text: str


class _Letter(NamedTuple):
    """One character of a cell. A line end is one, however it is written."""

    text: str
    spelling: str
    start: int = -1
    """In the file, if it is there yet."""
    gap: str = ""
    """What stands between it and the next: the end of one string of a list, and the start of another."""


def _language(notebook: dict[str, Any]) -> str:
    for table, key in (("kernelspec", "language"), ("language_info", "name")):
        match notebook.get("metadata"):
            case dict(metadata) if isinstance(metadata.get(table), dict) and metadata[table].get(key):
                return str(metadata[table][key]).lower()
    return "python"


def _listed_cells(notebook: object) -> Iterator[tuple[_Path, object, str]]:
    """Each cell, with the way to it and the key of its code."""
    match notebook:
        case {"cells": list(listed)}:
            yield from ((("cells", at), cell, "source") for at, cell in enumerate(listed))
        case {"worksheets": [{"cells": list(listed)}]}:  # nbformat 3
            yield from ((("worksheets", 0, "cells", at), cell, "input") for at, cell in enumerate(listed))
        case _:
            raise DamagedNotebookError("it has no list of `cells`")


def _joined_source(source: object, number: int) -> str:
    parts: list[Any] = source if isinstance(source, list) else [source]
    if not all(isinstance(each, str) for each in parts):
        raise DamagedNotebookError(f"the source of cell {number} is neither text nor a list of lines")
    return "".join(parts)


class NotebookFile:
    def __init__(self, text: str) -> None:
        """An empty file has no cells, as in VS Code. Raises DamagedNotebookError."""
        self.text = text
        try:
            notebook = json.loads(text) if text.strip() else {"cells": []}
        except json.JSONDecodeError as error:
            why = "it has a merge conflict" if text.startswith("<<<<<<<", error.pos) else ""
            raise DamagedNotebookError(why or f"it is not valid JSON ({error})", error.pos) from None
        except (RecursionError, ValueError) as error:
            raise DamagedNotebookError(f"its JSON cannot be read ({error})") from None
        self._paths: list[_Path] = []
        self.sources: list[str] = []
        """Of every cell. Those that are no Python code are empty."""
        for number, (path, cell, key) in enumerate(_listed_cells(notebook), 1):
            if not isinstance(cell, dict) or not isinstance(cell.get("cell_type"), str):
                raise DamagedNotebookError(f"cell {number} has no `cell_type`")
            is_code = cell["cell_type"] == "code" and "python" in _language(notebook)
            self.sources.append(_joined_source(cell.get(key), number) if is_code else "")
            self._paths.append((*path, key))
        self._members: dict[int, dict[str | int, tuple[int, int]]] = {}

    @cached_property
    def module(self) -> str:
        """Its cells as one text."""
        return cells.joined(self.sources)

    def _skip(self, at: int) -> int:
        return at + len(found[0]) if (found := _SPACE.match(self.text, at)) else at

    def _members_at(self, start: int) -> dict[str | int, tuple[int, int]]:
        """Where each value of the object or list that opens here starts and ends."""
        if start not in self._members:
            found = self._members[start] = {}
            at = self._skip(start + 1)
            while self.text[at] not in "]}":
                key: str | int = len(found)
                if self.text[start] == "{":
                    key, at = _DECODER.raw_decode(self.text, at)
                    at = self._skip(self._skip(at) + 1)
                found[key] = at, _DECODER.raw_decode(self.text, at)[1]
                at = self._skip(found[key][1])
                at = self._skip(at + 1) if self.text[at] == "," else at
        return self._members[start]

    def _bounds(self, path: _Path) -> tuple[int, int]:
        found = self._skip(0), len(self.text)
        for key in path:
            found = self._members_at(found[0])[key]
        return found

    def _strings(self, number: int) -> list[tuple[int, int]]:
        whole = self._bounds(self._paths[number - 1])
        return list(self._members_at(whole[0]).values()) if self.text[whole[0]] == "[" else [whole]

    def _letters(self, number: int) -> list[_Letter]:
        letters: list[_Letter] = []
        for start, end in self._strings(number):
            for found in _CHARACTER.finditer(self.text, start + 1, end - 1):
                text = json.loads(f'"{found[0]}"') if found[0][0] == "\\" else found[0]
                letter = _Letter(text, found[0], found.start())
                if letters and text == "\n" and letters[-1].text == "\r":
                    first = letters.pop()
                    letter = _Letter(text, self.text[first.start : found.end()], first.start)
                elif letters and (done := letters[-1].start + len(letters[-1].spelling)) < letter.start:
                    letters[-1] = letters[-1]._replace(gap=self.text[done : letter.start])
                letters.append(letter)
        return letters

    def offset(self, number: int, position: int) -> int:
        """Where a character of a cell, or the cell's end, stands in the file."""
        if not self.sources[number - 1]:
            return self._bounds(self._paths[number - 1][:-1])[0]
        letters = self._letters(number)
        return letters[position].start if position < len(letters) else letters[-1].start + len(letters[-1].spelling)

    def _line_gap(self, number: int, letters: Sequence[_Letter]) -> str:
        """What follows a new line of a cell: nothing, unless its source is a list with a string for each line."""
        start, _ = self._bounds(self._paths[number - 1])
        gaps = [each.gap for each in letters[:-1] if each.text == "\n"]
        if self.text[start] != "[" or not all(gaps):
            return ""
        return min(gaps, key=len, default=f'",{self.text[start + 1 : self._skip(start + 1)]}"')

    def _respelt(self, number: int, old: str, new: str) -> Replacement:
        letters = self._letters(number)
        line_end = next((each for each in letters if each.text == "\n" and '"' not in each.spelling), None)
        result: list[_Letter] = []
        for kept, added in _differences(old, new):
            result += letters[kept]
            for text in added:
                ascii_only = self.text.isascii() or "\ud800" <= text <= "\udfff"
                spelling = json.dumps(text, ensure_ascii=ascii_only)[1:-1]
                result.append(_Letter(text, line_end.spelling if line_end and text == "\n" else spelling))
        line_gap = self._line_gap(number, letters)
        parts = [each.spelling + (each.gap or (line_gap if each.text == "\n" else "")) for each in result[:-1]]
        text = "".join([*parts, *(each.spelling for each in result[-1:])])
        return Replacement(letters[0].start, letters[-1].start + len(letters[-1].spelling), text)

    def replacements(self, module: str) -> list[Replacement]:
        """What gives the file the cells of an edited `module`: one for each that differs. Raises ValueError."""
        found = []
        for before, after in zip(cells.split(self.module), cells.split(module), strict=True):
            old, new = self.module[before.start : before.end], module[after.start : after.end]
            if old != new and not old:
                raise ValueError(f"cell {before.number} has no code to edit")
            if old != new:
                found.append(self._respelt(before.number, old, new))
        return found

    def with_module(self, module: str) -> str:
        """The file's text with edited cells. All else stays as it is spelt. Raises ValueError."""
        text = self.text
        for start, end, new in reversed(self.replacements(module)):
            text = text[:start] + new + text[end:]
        return text


def _differences(old: str, new: str) -> Iterator[tuple[slice, str]]:
    """`new` as stretches of `old`, each followed by text that is added."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", each) for each in (old, new))
    starts = [0, *accumulate(map(len, before))]
    for tag, first, last, new_first, new_last in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        start, end, text = starts[first], starts[last], "".join(after[new_first:new_last])
        if tag == "equal":
            yield slice(start, end), ""
            continue
        for kind, a, b, c, d in SequenceMatcher(None, old[start:end], text).get_opcodes():
            yield (slice(start + a, start + b), "") if kind == "equal" else (slice(0), text[c:d])
