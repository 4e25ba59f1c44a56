"""Which files a command's paths stand for."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from kernelsight.frontends.registry import SUFFIXES
from kernelsight.model.snapshot import Snapshot, load
from kernelsight.model.text import Source


class UsageError(Exception):
    pass


def find_sources(paths: Sequence[Path], snapshot: Snapshot) -> list[Source]:
    found: list[Path] = []
    for given in paths:
        path = Path(os.path.normpath(given.absolute()))
        if path.is_dir():
            found += (file for file in snapshot.files(path) if file.suffix in SUFFIXES and file.is_file())
        elif path.exists() and path.suffix not in SUFFIXES:
            raise UsageError(f"{given} is no file that can hold a kernel ({', '.join(SUFFIXES)})")
        else:
            found.append(path)
    return [snapshot.read(path) or load(path) for path in dict.fromkeys(found)]
