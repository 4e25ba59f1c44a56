"""Paths, and the device source that host code reads from files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

from kernelsight.launches.python import strings
from kernelsight.launches.python.values import MISSING, Site, Symbol, Value, unknown
from kernelsight.model.mapped import MappedText
from kernelsight.model.snapshot import Snapshot, project_root

SOURCE_SUFFIXES = frozenset(".cu .cuh .cuda .h .hh .hpp .c .cc .cpp .inc .inl .in .tpl .tmpl .template".split())
"""Other files are data, which may be large, and may differ when the program runs."""


def _absolute(path: str | PurePath) -> Value:
    return os.path.normpath(path) if PurePath(path).is_absolute() else MISSING


FUNCTIONS: dict[str, Callable[..., Any]] = {
    f"os.path.{name}": getattr(os.path, name) for name in "join dirname basename split splitext normpath".split()
}
FUNCTIONS |= {"os.path.abspath": _absolute, "os.path.realpath": _absolute, "os.fspath": os.fspath}
FUNCTIONS |= {"pathlib.Path": PurePath, "pathlib.PurePath": PurePath}


def attribute(path: PurePath, name: str) -> Value:
    if name == "parents":
        return tuple(path.parents)
    return getattr(path, name) if name in ("parent", "name", "stem", "suffix") else MISSING


def method(path: PurePath, name: str, arguments: list[Value]) -> Value:
    if name in ("resolve", "absolute"):
        return PurePath(os.path.normpath(path)) if path.is_absolute() else MISSING
    if name == "open":
        return Symbol("call", parts=(Symbol("name", "builtins.open"), path, *arguments))
    return getattr(path, name)(*arguments) if name in ("joinpath", "with_name", "with_suffix", "as_posix") else MISSING


def candidates(name: str | PurePath, beside: Path) -> list[Path]:
    """Where a path may lead. The working directory is taken to be the module's folder, or else its project's."""
    folders = (beside.parent, project_root(beside) or beside.parent)
    return list(dict.fromkeys(Path(os.path.normpath(folder / name)) for folder in folders))


def read_text(name: str | PurePath, snapshot: Snapshot, site: Site) -> Value:
    """A file as Python's text mode gives it, mapped into that file."""
    if PurePath(name).suffix not in SOURCE_SUFFIXES or "\0" in str(name):
        return unknown(f"it would take the contents of `{PurePath(name).name}`", site)
    source = next(filter(None, map(snapshot.read, candidates(name, site.source.path))), None)
    if source is None:
        return unknown(f"the file `{PurePath(name).name}` was not found", site)
    return strings.replace(strings.replace(MappedText.of(source), "\r\n", "\n"), "\r", "\n")


def read_opened(file: Symbol, name: str, snapshot: Snapshot, site: Site) -> Value:
    """`open(path).read()` or `.readlines()`; MISSING for any other call."""
    path, mode = file.argument(0, "file"), file.argument(1, "mode", "r")
    if not isinstance(path, str | PurePath) or mode not in ("r", "rt") or file.effects:
        return MISSING
    file.effects.append(unknown("the file was read before", site))
    text = read_text(path, snapshot, site) if name in ("read", "readlines") else MISSING
    if name == "readlines" and isinstance(text, MappedText):
        return [text.cut(*line.span()) for line in re.finditer(r".*\n|.+", text)]
    return text
