"""What is in a project's folders and files, read once and again only where it has changed."""

from __future__ import annotations

import codecs
import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kernelsight.model import cells
from kernelsight.model.notebook_file import DamagedNotebookError, NotebookFile

SKIPPED_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__", "CMakeFiles"})
MAX_PROJECT_FILES = 20_000
MAX_LISTINGS = 256
MAX_INDEXES = 8
SETTLED_NANOSECONDS = 50_000_000
"""File times are coarse: what changed more recently than this could change again without a new time."""

Stamp = tuple[int, int, int]
_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else ord(" ") for byte in range(256))


def stamp(path: Path | str) -> Stamp | None:
    """It differs once a file, or a folder's list of names, has changed. None if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116, as this runs for every file of a project
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def _is_settled(found: Stamp | None) -> bool:
    return found is None or abs(time.time_ns() - found[1]) > SETTLED_NANOSECONDS


class _Listing(NamedTuple):
    files: tuple[Path, ...]
    folders: dict[str, Stamp | None]


_listings: dict[tuple[Path, bool], _Listing] = {}
_names: dict[int, tuple[tuple[Path, ...], dict[str, list[Path]]]] = {}
_words: dict[Path, tuple[Stamp, bytes]] = {}


def subfolders(parent: str, names: Iterable[str]) -> list[str]:
    """In order, without hidden folders and environments."""
    return sorted(
        name
        for name in names
        if name[0] != "." and name not in SKIPPED_FOLDERS and not Path(parent, name, "pyvenv.cfg").exists()
    )


def _walk(folder: Path, deep: bool) -> _Listing:
    found, stamps = list[Path](), {str(folder): stamp(folder)}
    for parent, folders, names in os.walk(folder):
        found += (Path(parent, name) for name in names)
        if not deep or len(found) > MAX_PROJECT_FILES:
            break
        folders[:] = subfolders(parent, folders)
        stamps |= {f"{parent}/{name}": stamp(f"{parent}/{name}") for name in folders}
    return _Listing(tuple(sorted(found, key=lambda path: path.parts)), stamps)


def files(folder: Path, deep: bool) -> tuple[Path, ...]:
    """The files under a folder, without hidden folders and environments."""
    known = _listings.get((folder, deep))
    if known and all(stamp(each) == then for each, then in known.folders.items()):
        return known.files
    listing = _walk(folder, deep)
    if len(_listings) > MAX_LISTINGS:
        _listings.clear()
    if all(map(_is_settled, listing.folders.values())):
        _listings[folder, deep] = listing
    return listing.files


def by_name(listing: tuple[Path, ...]) -> dict[str, list[Path]]:
    """A folder that has not changed gives the very same listing, which would take long to hash."""
    if (known := _names.get(id(listing))) is None:
        known = listing, {}
        for path in listing:
            known[1].setdefault(path.name, []).append(path)
        if len(_names) > MAX_INDEXES:
            _names.clear()
        _names[id(listing)] = known
    return known[1]


def distinct_words(content: bytes) -> bytes:
    """Each word of a text once, between spaces. That is about a tenth of its size, and quick to search."""
    return b" %s " % b" ".join(set(content.removeprefix(codecs.BOM_UTF8).translate(_SEPARATORS).split()))


def _searched(path: Path) -> bytes:
    """Of a notebook, its code and not its outputs."""
    content = path.read_bytes()
    if path.suffix == cells.SUFFIX:
        with contextlib.suppress(DamagedNotebookError):
            return NotebookFile(content.decode("utf-8-sig", "replace")).module.encode(errors="replace")
    return content


def words_of(path: Path) -> bytes:
    """The distinct words of a file as it is on disk. One that cannot be read has none."""
    now = stamp(path)
    if (known := _words.get(path)) and known[0] == now:
        return known[1]
    found = b""
    with contextlib.suppress(OSError):
        found = distinct_words(_searched(path)) if path.is_file() else b""
    if len(_words) > 2 * MAX_PROJECT_FILES:
        _words.clear()
    if now and _is_settled(now):
        _words[path] = now, found
    return found


def needles(texts: Iterable[str]) -> list[bytes]:
    """For each text, what the distinct words of a file that holds it must contain: its longest word."""
    words = (distinct_words(text.encode(errors="replace")).split() for text in texts)
    return [b" %s " % max(each, key=len) if each else b" " for each in words]
