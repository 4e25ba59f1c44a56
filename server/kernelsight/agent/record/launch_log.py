"""A process's notes: one line of JSON for each launch that is unlike those before it, written at once."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..messages.record import IN_NOTEBOOK, ORDERS, Note, NotedKernel, NotedLaunch, Orders
from . import arguments, contents, ipython

MAX_SHAPES = 64
"""Launches of one kernel and one set of types after which only a larger one is noted."""


class Site(NamedTuple):
    """Where the project defines a kernel."""

    file: str
    scope: str
    line: int
    cell: str = ""
    """In a notebook, the name under which IPython compiled its cell."""


class Call(NamedTuple):
    arguments: Sequence[Any]
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    shared: int = 0
    keywords: tuple[tuple[str, Any], ...] = ()
    stream: Callable[[], int] = lambda: 0


@dataclass
class _Family:
    """The launches of one kernel with one set of types."""

    notes: dict[Hashable, Note]
    largest: int = -1


class LaunchLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._orders = Orders(project="", keep=0)
        self._families: dict[Hashable, _Family] = {}
        self._widened: dict[int, Note] = {}
        self._troubles: set[str] = set()
        with self.guarded("starting"):
            self._orders = json.loads((folder / ORDERS).read_bytes())
        self.relative = lru_cache(maxsize=None)(self._relative)
        atexit.register(self._flush)

    def _relative(self, file: str) -> str | None:
        """A file's path in the project. None for what is outside it, or installed inside it."""
        if ipython.is_cell(file):
            return IN_NOTEBOOK
        path, project = Path(file).resolve(), self._orders["project"]
        if not project or not path.is_relative_to(project) or not path.is_file():
            return None
        inner = path.relative_to(project)
        return None if {"site-packages", "dist-packages"} & set(inner.parts) else inner.as_posix()

    def site(self, file: str, scope: str, line: int) -> Site | None:
        relative = self.relative(file)
        return Site(relative, scope, line, file if relative == IN_NOTEBOOK else "") if relative else None

    @contextlib.contextmanager
    def guarded(self, doing: str) -> Iterator[None]:
        """A fault in the block is told to `kernelsight record`, and the program goes on."""
        try:
            yield
        except Exception as error:
            trouble = f"{doing} failed ({type(error).__name__}: {error})"
            if trouble not in self._troubles:
                self._troubles.add(trouble)
                self.write(Note(trouble=trouble))

    def write(self, note: Note) -> None:
        """The file is opened each time, so that a fork has its own and a killed process loses nothing."""
        with contextlib.suppress(OSError), (self._folder / f"{os.getpid()}.notes").open("ab", buffering=0) as file:
            file.write(json.dumps(note, default=repr).encode() + b"\n")

    def launch(self, kernel: Hashable, site: Site, call: Call, describe: Callable[[], dict[str, Any]]) -> Note | None:
        """The note on a launch that is about to start, for the caller to complete and write. None if it is not new."""
        seen = [arguments.look(each) for each in call.arguments]
        family = self._families.setdefault((kernel, *(each.kind for each in seen)), _Family({}))
        key = (call.grid, call.block, call.shared, call.keywords, *((each.shape, each.strides) for each in seen))
        if note := family.notes.get(key):
            self._widen(note, seen)
            return None
        size = max((each.size for each in seen), default=0)
        if len(family.notes) >= MAX_SHAPES and size <= family.largest:
            return None
        family.largest = max(family.largest, size)
        noted: Any = {"scope": site.scope, "line": site.line, "revision": self._revision(site.file), **describe()}
        note = family.notes[key] = Note(file=site.file, kernel=_with_launch(noted, call, seen))
        if site.cell:
            note["cell"] = ipython.noted(site.cell)
        if self._orders["keep"]:
            with self.guarded("keeping a launch's arrays"):
                note.update(contents.keep(seen, call.stream, self._orders["keep"], self._folder))
        return note

    def _revision(self, file: str) -> str:
        if file == IN_NOTEBOOK:
            return ""
        text = Path(self._orders["project"], file).read_bytes().replace(b"\r\n", b"\n")
        return hashlib.sha256(text).hexdigest()[:8]

    def _widen(self, note: Note, seen: Sequence[arguments.Seen]) -> None:
        """An integer that gains a bit or a sign is written at once; smaller steps wait for the program's end."""
        for noted, each in zip(note["kernel"]["launches"][0]["arguments"], seen, strict=True):
            if type(each.value) is not int:
                continue
            old = noted.get("range", [noted["value"]] * 2)
            new = [min(old[0], each.value), max(old[1], each.value)]
            if new != old:
                noted["range"] = new
                self._widened[id(note)] = note
                if [(n < 0, n.bit_length()) for n in new] != [(n < 0, n.bit_length()) for n in old]:
                    self._flush()

    def _flush(self) -> None:
        while self._widened:
            _, note = self._widened.popitem()
            again = Note(file=note["file"], kernel=note["kernel"])
            self.write(again | {"cell": note["cell"]} if "cell" in note else again)


def _with_launch(kernel: NotedKernel, call: Call, seen: Sequence[arguments.Seen]) -> NotedKernel:
    given: Any = {"grid": call.grid, "block": call.block, "shared": call.shared, "keywords": dict(call.keywords)}
    launch: NotedLaunch = {name: value for name, value in given.items() if value}  # type: ignore[assignment]
    launch["arguments"] = arguments.noted(seen)
    kernel["launches"] = [launch]
    return kernel


def extents(given: Any) -> tuple[int, ...]:
    """A grid or a block, without the ones at its end."""
    found = [int(each) for each in given] if isinstance(given, tuple | list) else [int(given)]
    while len(found) > 1 and found[-1] == 1:
        found.pop()
    return tuple(found)


@cache
def open_log(folder: Path) -> LaunchLog:
    return LaunchLog(folder)
