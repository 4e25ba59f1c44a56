"""Finds the script that builds a file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from kernelsight.frontends.cuda_cpp import flags, project
from kernelsight.frontends.cuda_cpp.builds import cmake, make, python
from kernelsight.frontends.cuda_cpp.builds.command import UNKNOWN, Command
from kernelsight.model.snapshot import Snapshot

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
# Such a standard changes no device code, and today's CUB and Thrust refuse it.
_OLD_STANDARD = re.compile(r"--?std=c\+\+(?:03|11|14)")


def _commands(path: Path, snapshot: Snapshot) -> Iterator[Command | None]:
    """The nearest first."""
    root = project.find_root(path) or path.parent
    folders = path.parents[: len(path.relative_to(root).parts)]
    beside = sorted(path.parent.glob("*.py"))
    for loader in filter(None, map(snapshot.peek, snapshot.holding(beside, ["extra_cuda_cflags"]))):
        if path.name in loader.text:
            yield python.command_for(path, snapshot.read(loader.path) or loader)
    for at, folder in enumerate(folders):
        if script := snapshot.read(folder / "setup.py"):
            yield python.command_for(path, script)
        if snapshot.read(folder / "CMakeLists.txt"):
            lists = [snapshot.read(each / "CMakeLists.txt") for each in reversed(folders[at:])]
            yield cmake.command_for(path, list(filter(None, lists)))
        if script := next(filter(None, (snapshot.read(folder / name) for name in _MAKEFILES)), None):
            yield make.command_for(path, script, snapshot)


def _is_usable(flag: str, folder: Path) -> bool:
    """The headers of the toolkit that a script names need not be those of the nvcc that we run."""
    if UNKNOWN in flag or _OLD_STANDARD.fullmatch(flag):
        return False
    searched = re.fullmatch(r"(?:-I|-isystem=)(.*)", flag)
    return not searched or not os.path.lexists(folder / searched[1] / "cuda_runtime.h")


def command_for(path: Path, snapshot: Snapshot) -> Command | None:
    command = next(filter(None, _commands(path, snapshot)), None)
    if command is None:
        return None
    return command._replace(
        words=[each for each in flags.one_word_each(command.words) if _is_usable(each, command.folder)]
    )
