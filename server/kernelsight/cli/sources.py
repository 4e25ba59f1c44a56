"""Which files a command's paths stand for."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelsight.engine.configuration import settings_for
from kernelsight.frontends.api import Context
from kernelsight.frontends.registry import COMPANIONS, SUFFIXES
from kernelsight.model.machine import Target
from kernelsight.model.snapshot import Snapshot, load
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.text import masked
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


def find_sources(paths: Sequence[Path], snapshot: Snapshot, overrides: Mapping[str, Any] | None = None) -> list[Source]:
    """`overrides` are the command line's settings, whose flags may lead to more headers."""
    found: list[Path] = []
    for given in paths:
        path = Path(os.path.normpath(given.absolute()))
        if path.is_dir():
            files = (file for file in snapshot.files(path) if file.suffix in SUFFIXES and file.is_file())
            found += (file for file in files if file.suffix in (".py", ".cu", ".cuh") or _holds_kernels(file, snapshot))
        elif path.exists() and path.suffix not in SUFFIXES:
            raise UsageError(f"{given} is no file that can hold a kernel ({', '.join(SUFFIXES)})")
        else:
            found.append(path)
    for path in tuple(found):
        found += _companions(snapshot.read(path) or load(path), snapshot, overrides or {})
    return [snapshot.read(path) or load(path) for path in dict.fromkeys(found)]
