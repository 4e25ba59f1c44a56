"""Which files a command's paths stand for."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from kernelsight.engine.configuration import settings_for
from kernelsight.frontends.api import Context
from kernelsight.frontends.registry import COMPANIONS, SUFFIXES
from kernelsight.model.machine import Target
from kernelsight.model.project_index import subfolders
from kernelsight.model.snapshot import Snapshot, load
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.text import masked
from kernelsight.toolchain import git
from kernelsight.toolchain.gpu import DEFAULT_ARCH

log = logging.getLogger(__name__)


class UsageError(Exception):
    pass


def _holds_kernels(path: Path, snapshot: Snapshot) -> bool:
    source = snapshot.peek(path)
    return source is not None and "__global__" in masked(source.plain)


def _companions(source: Source, snapshot: Snapshot, overrides: Mapping[str, Any]) -> list[Path]:
    context = Context(snapshot, settings_for(source.path, snapshot, overrides), Target(DEFAULT_ARCH, "default"))
    try:
        return [path for find in COMPANIONS for path in find(source, context)]
    except Exception:  # the file's own analysis reads the same includes, and reports the failure
        log.exception("the headers of %s could not be listed", source.path)
        return []


def is_searched_for(path: Path, snapshot: Snapshot) -> bool:
    """Whether the search of a folder takes a file."""
    return path.suffix in (".py", ".ipynb", ".cu", ".cuh") or (
        path.suffix in SUFFIXES and _holds_kernels(path, snapshot)
    )


class Exclusions:
    """What is left out under one path of the command line: by the setting `exclude`, or as git ignores it.

    Neither holds under a folder that was named in spite of it.
    """

    def __init__(self, named: Path, snapshot: Snapshot, overrides: Mapping[str, Any]) -> None:
        self._settings = cache(lambda folder: settings_for(folder / "_", snapshot, overrides))
        self._named, self._ignored = named, set[Path]()
        self._in_spite = self.by_setting(named)
        if named.is_dir() and git.root_of(named.resolve()):
            try:
                self._ignored = git.ignored(named)
            except git.GitError as error:
                log.warning("what git ignores under %s is not skipped: %s", named, error)

    def by_setting(self, path: Path) -> bool:
        """The settings of any folder above count, as a vendored project may bring a file of its own."""
        return any(self._settings(folder).excludes(path, path.is_dir()) for folder in path.parents)

    def is_reached(self, path: Path) -> bool:
        """Whether a search would have come to a file that may be gone by now."""
        folders = [each for each in path.parents if self._named in each.parents]
        return path not in self and all(subfolders(str(each.parent), [each.name]) for each in folders)

    def __contains__(self, path: Path) -> bool:
        return path in self._ignored or (not self._in_spite and self.by_setting(path))


def _search(folder: Path, left_out: Exclusions, snapshot: Snapshot) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in subfolders(parent, folders) if Path(parent, name) not in left_out]
        files = (Path(parent, name) for name in names if name.endswith(SUFFIXES))
        found += (each for each in files if each.is_file() and each not in left_out and is_searched_for(each, snapshot))
    return sorted(found, key=lambda path: path.parts)


def find_sources(
    paths: Sequence[Path], snapshot: Snapshot, overrides: Mapping[str, Any] | None = None, force_exclude: bool = False
) -> list[Source]:
    """`overrides` are the command line's settings. With `force_exclude`, `exclude` holds for the paths named too."""
    found: list[Path] = []
    for given in paths:
        path = Path(os.path.normpath(given.absolute()))
        left_out = Exclusions(path, snapshot, overrides or {})
        if force_exclude and left_out.by_setting(path):
            continue
        if not path.is_dir() and path.exists() and path.suffix not in SUFFIXES:
            raise UsageError(f"{given} is no file that can hold a kernel ({', '.join(SUFFIXES)})")
        found += (own := _search(path, left_out, snapshot) if path.is_dir() else [path])
        for each in own:
            headers = _companions(snapshot.read(each) or load(each), snapshot, overrides or {})
            found += (header for header in headers if header not in left_out)
    return [snapshot.read(path) or load(path) for path in dict.fromkeys(found)]
