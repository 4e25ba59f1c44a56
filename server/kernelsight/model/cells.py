"""A notebook as one text: its cells in their order, each under a line that marks its start.

That text is the `Source` of an `.ipynb` file, so spans, edits and analyses need know nothing of cells. A cell that is
no code has its mark and no text, which keeps the numbers of the others. Line ends are `\\n`.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Literal, NamedTuple

SUFFIX = ".ipynb"
MARK = "\ufdd0"
"""A noncharacter, which Unicode keeps for such uses."""

Language = Literal["python", "cpp", "other"]
_RUN_AS_PYTHON = frozenset({"time", "timeit", "capture", "prun", "debug", "memit"})
_RUN_AS_CUDA = frozenset({"cuda", "cu", "cuda_group_save"})
WRITE_A_FILE = frozenset({"writefile", "file"})
_CPP_FILES = frozenset({".cu", ".cuh", ".h", ".hpp", ".hh", ".hxx", ".inl", ".cpp", ".cc", ".cxx"})
_CELL_MAGIC = re.compile(r"\s*%%(\S*)[ \t]*(.*)\n?")


class Magic(NamedTuple):
    """A line such as `%%writefile -a x.cu`, at the top of a cell."""

    name: str
    arguments: str
    start: int
    end: int

    @property
    def file(self) -> str:
        """The file that it writes, if any."""
        if self.name not in WRITE_A_FILE:
            return ""
        return re.sub(r"(?:^|\s)(?:-a|--append)(?=\s|$)", "", self.arguments).strip().strip("\"'")

    @property
    def language(self) -> Language:
        """Of what stands below it."""
        if self.name in _RUN_AS_PYTHON:
            return "python"
        return "cpp" if self.name in _RUN_AS_CUDA or PurePath(self.file).suffix in _CPP_FILES else "other"


class Cell(NamedTuple):
    number: int
    """From 1, among cells of every kind."""
    start: int
    end: int
    line: int
    """The line of the whole text that is its first."""
    magics: tuple[Magic, ...]
    """Each but the last runs the rest of the cell as a cell."""
    body: int
    """Where the text below its magics starts."""

    @property
    def language(self) -> Language:
        return self.magics[-1].language if self.magics else "python"


def joined(texts: Iterable[str]) -> str:
    """The one text of some cells. Each line keeps its length."""
    lines = (re.sub(r"\r\n?", "\n", text).replace(MARK, "\ufffd") for text in texts)
    return "".join(f"{MARK}\n{text}\n" for text in lines)


def split(text: str) -> tuple[Cell, ...]:
    """The cells of a text that `joined` made, also after edits. No cells, for any other text."""
    marks = [found.start() for found in re.finditer(f"{MARK}\n", text)] if text.startswith(MARK) else []
    cells, line = list[Cell](), 0
    for mark, following in zip(marks, [*marks[1:], len(text)], strict=False):
        start = body = mark + len(MARK) + 1
        end = max(start, following - text.endswith("\n", 0, following))
        magics: list[Magic] = []
        while (not magics or magics[-1].language == "python") and (found := _CELL_MAGIC.match(text, body, end)):
            magics.append(Magic(found[1], found[2].strip(), found.start(1) - 2, found.end(2)))
            body = found.end()
        cells.append(Cell(len(cells) + 1, start, end, line + 1, tuple(magics), body))
        line += text.count("\n", mark, following)
    return tuple(cells)


def at_line(cells: Sequence[Cell], line: int) -> Cell | None:
    """A mark counts to the cell above it, and the first mark to the first cell."""
    return cells[max(0, bisect_right(cells, line, key=lambda cell: cell.line) - 1)] if cells else None
