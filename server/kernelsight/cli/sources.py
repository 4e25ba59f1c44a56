"""Which files a command's paths stand for."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelsight.engine.configuration import settings_for
from kernelsight.frontends.api import Context
from kernelsight.frontends.cuda_cpp.includes import gather
from kernelsight.frontends.cuda_cpp.options import options_for
from kernelsight.frontends.registry import SUFFIXES
from kernelsight.model.machine import Target
from kernelsight.model.snapshot import Snapshot, load
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.text import masked
from kernelsight.toolchain.gpu import DEFAULT_ARCH


class UsageError(Exception):
    pass


def _holds_kernels(path: Path, snapshot: Snapshot) -> bool:
    source = snapshot.peek(path)
    return source is not None and "__global__" in masked(source.plain)


def _headers(source: Source, snapshot: Snapshot, overrides: Mapping[str, Any]) -> list[Path]:
    """The project's headers that hold kernels of a `.cu` file."""
    context = Context(snapshot, settings_for(source.path, snapshot, overrides), Target(DEFAULT_ARCH, "default"))
    unit = gather(source, options_for(source, source, context).flags, snapshot)
    holders = [path for path in unit.texts if path != source.path and path.suffix in SUFFIXES]
    return [path for path in holders if _holds_kernels(path, snapshot) and path in unit.reached]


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
    for path in [each for each in found if each.suffix == ".cu"]:
        found += _headers(snapshot.read(path) or load(path), snapshot, overrides or {})
    return [snapshot.read(path) or load(path) for path in dict.fromkeys(found)]
