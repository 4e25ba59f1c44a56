"""Finds the notebook and the cell that a recorded kernel was defined in, from the code that IPython ran."""

from __future__ import annotations

import ast
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kernelsight.agent.messages.record import IN_NOTEBOOK, NotedCell, NotedKernel
from kernelsight.model import cells
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import earlier_namesakes, parse, qualified_name

_PARAMETERS = "# Parameters\n"
"""How papermill starts the cell that it adds, which only its output has."""


class _Match(NamedTuple):
    """The better is the greater."""

    likeness: float
    """The share of the cell's lines that the code has."""
    inputs: int
    """How many of the cells that have run are its notebook's."""
    has_run: bool


def _lines(text: str) -> set[str]:
    """Without those that IPython made of magics."""
    return {line.strip() for line in text.splitlines() if line.strip() and "get_ipython()" not in line}


def _likeness(source: Source, cell: cells.Cell, kernel: NotedKernel, noted: NotedCell) -> float:
    text = source.text[cell.body : cell.end]
    if code := _lines(noted["code"]):
        own = {line for line in _lines(text) if line[0] not in "%!"}
        return len(code & own) / len(code | own) if code <= _lines(text) else 0
    is_timed = any(each.name in ("time", "timeit") for each in cell.magics)
    return float(is_timed and kernel["name"].rpartition(".")[2].partition("<")[0] in text)


def _matches(source: Source, kernel: NotedKernel, noted: NotedCell) -> Iterator[tuple[_Match, cells.Cell]]:
    """The last cell first."""
    left = Counter(each.strip() for each in noted["inputs"] if not each.startswith(_PARAMETERS))
    run = set()
    for cell in source.cells:
        if left[text := source.text[cell.start : cell.end].strip()] and text:
            left[text] -= 1
            run.add(cell)
    for cell in reversed(source.cells):
        if cell.language == "python" and (likeness := _likeness(source, cell, kernel, noted)):
            yield _Match(likeness, len(run), cell in run), cell


def _placed(kernel: NotedKernel, source: Source, cell: cells.Cell) -> NotedKernel:
    """IPython counts a cell's lines from its first one of code."""
    body = source.text[cell.body : cell.end]
    first = source.lines.position(cell.end - len(body.lstrip()))[0]
    placed: NotedKernel = {**kernel, "line": first + kernel["line"], "revision": source.digest.hex()[:8]}
    functions = (each for each in ast.walk(parse(source)) if isinstance(each, ast.FunctionDef))
    named = (each for each in functions if qualified_name(source, each) == kernel["name"])
    own = min((each for each in named if each.lineno >= placed["line"]), key=lambda each: each.lineno, default=None)
    if own and kernel["kind"] in ("numba", "jit") and (count := earlier_namesakes(source, own)):
        placed["earlier_namesakes"] = count
    return placed


class Notebooks:
    """Of a project, each as it is when it is first read. Those that a command names come first."""

    def __init__(self, project: Path, command: Sequence[str]) -> None:
        self._project, self._snapshot = project, Snapshot()
        named = (Path(each).resolve() for each in command if each.endswith(cells.SUFFIX))
        self._named = self._read([each for each in named if each.is_relative_to(project)])

    def _read(self, paths: Sequence[Path]) -> list[Source]:
        return list(filter(None, map(self._snapshot.read, paths)))

    @cached_property
    def _others(self) -> list[Source]:
        """An executed copy mostly has a longer name than its original."""
        paths = (each for each in self._snapshot.files(self._project) if each.suffix == cells.SUFFIX)
        return self._read(sorted(paths, key=lambda path: len(str(path))))

    def place(self, kernel: NotedKernel, noted: NotedCell) -> tuple[str, NotedKernel] | None:
        """The notebook's path in the project, and the kernel with its place in that."""
        found = [(*each, source) for source in self._named for each in _matches(source, kernel, noted)]
        found = found or [(*each, source) for source in self._others for each in _matches(source, kernel, noted)]
        if not found:
            return None
        _, cell, source = max(found, key=lambda each: each[0])
        file = source.path.relative_to(self._project).as_posix()
        text = json.dumps(_placed(kernel, source, cell))
        return file, json.loads(text.replace(json.dumps(IN_NOTEBOOK), json.dumps(file)))
