"""An unchanging view of many files: unsaved text first, then the disk."""

from __future__ import annotations

import contextlib
import copy
import stat
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from kernelsight.model import cells, project_index
from kernelsight.model.notebook_file import DamagedNotebookError, NotebookFile
from kernelsight.model.recent import recent
from kernelsight.model.text import Edit, Source, apply_edits

PROJECT_MARKERS = ("kernelsight.toml", ".git", "pyproject.toml", "setup.py")


def decoded(path: Path, content: bytes) -> Source:
    # surrogateescape carries bytes that are not UTF-8 through an edit unchanged.
    text = content.decode("utf-8-sig", "surrogateescape")
    if path.suffix == cells.SUFFIX:
        with contextlib.suppress(DamagedNotebookError):  # its analysis says so
            text = NotebookFile(text).module
    return Source(path, text)


def notebook_file(path: Path) -> NotebookFile:
    """A notebook as it is on disk. Raises OSError and DamagedNotebookError."""
    return NotebookFile(path.read_bytes().decode("utf-8-sig", "surrogateescape"))


@lru_cache(maxsize=512)
def _load(path: Path, _stamp: tuple[int, int, int]) -> Source:
    return decoded(path, path.read_bytes())


def load(path: Path) -> Source:
    """A file as it is on disk. Raises OSError."""
    status = path.stat()
    return _load(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size))


@recent(64)
def _overlay_words(source: Source) -> bytes:
    return project_index.distinct_words(source.plain.encode())


def project_root(path: Path) -> Path | None:
    """The nearest folder above a file that is marked as a project's."""
    for folder in path.parents:
        if folder.name == "site-packages" or folder == Path.home():
            break
        if any((folder / marker).exists() for marker in PROJECT_MARKERS):
            return folder
    return None


def own_folders(path: Path) -> Iterator[Path]:
    """The folders above a file, up to one that many projects share."""
    for folder in path.parents:
        shared = folder.exists() and folder.stat().st_mode & stat.S_ISVTX
        if shared or folder == Path.home() or folder.name == "site-packages" or folder in (Path("/"), Path("/usr")):
            return
        yield folder


class Cancelled(BaseException):
    """The analysis of a snapshot is no longer wanted. No `except Exception` takes this for a crash."""


class Awaited(NamedTuple):
    """A search for files by their words, whose answer an analysis rests on."""

    folder: Path
    deep: bool
    suffix: str | tuple[str, ...]
    words: frozenset[str]

    def covers(self, path: Path) -> bool:
        inside = self.folder in path.parents if self.deep else self.folder == path.parent
        return inside and path.name.endswith(self.suffix)

    def answer(self, snapshot: Snapshot) -> list[Path]:
        files = snapshot.files(self.folder, deep=self.deep)
        return snapshot.holding((each for each in files if each.name.endswith(self.suffix)), self.words)


class Snapshot:
    """Each file is read once, so one analysis sees one version of it."""

    def __init__(self, overlays: Mapping[Path, Source] | None = None, absent: Iterable[Path] = ()) -> None:
        self.overlays = dict(overlays or {})
        self.absent = frozenset(absent)
        """Files that are on disk, but not in this view."""
        self.cancelled = threading.Event()
        """Once it is set, long work on this snapshot or on an edited copy raises `Cancelled`."""
        self._files: dict[Path, Source | None] = {}
        self._listings: dict[tuple[Path, bool], tuple[Path, ...]] = {}
        self._words: dict[Path, bytes] = {}
        self._asked: set[Path] = set()
        self.searched: list[tuple[Path, bool]] = []
        """Each folder that was listed so far, each time, and whether its subfolders were too."""
        self.awaited: set[Awaited] = set()

    def read(self, path: Path) -> Source | None:
        self._asked.add(path)
        if path not in self._files:
            self._files[path] = self.peek(path)
        return self._files[path]

    def peek(self, path: Path) -> Source | None:
        """A file's text for searching: the result does not come to depend on it."""
        if path in self.absent:
            return None
        try:
            return self._files.get(path) or self.overlays.get(path) or (load(path) if path.is_file() else None)
        except OSError:
            return None

    @property
    def consulted(self) -> frozenset[Path]:
        """Every path asked for so far, found or not: what a result depends on."""
        return frozenset(self._asked.copy())

    def files(self, folder: Path, *, deep: bool = True) -> tuple[Path, ...]:
        """The files under a folder, without hidden folders and environments."""
        self.searched.append((folder, deep))
        if (folder, deep) not in self._listings:
            found = project_index.files(folder, deep)
            under = (path for path in self.overlays if path.parent == folder or (deep and folder in path.parents))
            unsaved = [path for path in under if not path.exists()]
            if unsaved or self.absent:
                found = tuple(sorted({*found, *unsaved} - self.absent))
            self._listings[folder, deep] = found
        return self._listings[folder, deep]

    def named(self, folder: Path, name: str) -> Sequence[Path]:
        """The files under a folder that have a name."""
        return project_index.by_name(self.files(folder)).get(name, ())

    def holding(self, paths: Iterable[Path], words: Iterable[str]) -> list[Path]:
        """Those of some files that hold one of some whole words. It reads only files that have changed."""
        needles, found = project_index.needles(words), []
        for path in paths:
            if overlay := self.overlays.get(path):
                held = _overlay_words(overlay)
            elif (held := self._words.get(path, b"")) == b"":
                held = self._words[path] = project_index.words_of(path)
            if any(needle in held for needle in needles):
                found.append(path)
        return found

    def would_find(self, path: Path, later: Snapshot) -> bool:
        """Whether a search that was made in this snapshot finds a file as it is in a later one."""
        return any(each.covers(path) and later.holding([path], each.words) for each in self.awaited.copy())

    def misses_files(self) -> bool:
        """Whether a search that was made in this snapshot finds other files on disk by now."""
        now = Snapshot(self.overlays)
        return any(each.answer(self) != each.answer(now) for each in self.awaited.copy())

    def edited(self, edits: Iterable[Edit]) -> Snapshot:
        changed = apply_edits(edits)
        result = Snapshot(self.overlays | changed, self.absent)
        result.cancelled = self.cancelled
        result._files = self._files | changed
        result._listings, result._words = self._listings, self._words
        result._asked, result.searched = self._asked | changed.keys(), self.searched
        return result

    def cancellable(self) -> Snapshot:
        """This very snapshot, but for its `cancelled`."""
        result = copy.copy(self)
        result.cancelled = threading.Event()
        return result

    def branch(self) -> Snapshot:
        """The same versions of the same files, for an analysis that keeps its own account of what it reads."""
        result = Snapshot(self.overlays, self.absent)
        result._files, result._listings, result._words = self._files, self._listings, self._words
        return result
