"""A file's flags in `compile_commands.json`. The database is the workspace's, so its flags are sifted."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from kernelsight.frontends.cuda_cpp import flags, project
from kernelsight.frontends.cuda_cpp.builds import clang
from kernelsight.frontends.cuda_cpp.builds.command import Command
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source

NAME = "compile_commands.json"
_BUILD_FOLDERS = ("build*", "cmake-build*", "out", "_build", "build/*", "out/build/*")
_AS_CUDA = re.compile(r"\s(?:-x[ =]?|--x[ =]|--language[ =])cu(?:da)?\b")


class DatabaseError(Exception):
    """The message is a sentence."""


def _candidates(path: Path) -> Iterator[Path]:
    root = project.find_root(path) or path.parent
    for folder in path.parents[: len(path.relative_to(root).parts)]:
        yield from (folder / NAME, folder / "build" / NAME)
        yield from (found for pattern in _BUILD_FOLDERS for found in sorted(folder.glob(f"{pattern}/{NAME}")))


@lru_cache(maxsize=4)
def _entries(database: Source) -> dict[Path, tuple[Path, Any]]:
    """By CUDA file: the folder of its command, and the command."""
    found: dict[Path, tuple[Path, Any]] = {}
    for entry in json.loads(database.plain.lstrip("\f")):
        folder, command = database.path.parent / entry["directory"], entry.get("arguments") or entry["command"]
        if entry["file"].endswith(".cu") or _AS_CUDA.search(command if isinstance(command, str) else " ".join(command)):
            found.setdefault(Path(os.path.normpath(folder / entry["file"])), (folder, command))
    return found


def _with_response_files(
    given: Sequence[str], folder: Path, snapshot: Snapshot, by_clang: bool, depth: int = 0
) -> Iterator[str]:
    for flag in flags.one_word_each(clang.for_nvcc(given) if by_clang else given):
        if not flag.startswith(("--options-file=", "@")):
            yield flag
            continue
        for name in flag.removeprefix("--options-file=").removeprefix("@").split(","):
            file = snapshot.read(Path(os.path.normpath(folder / name)))
            if file is None or depth > 4:
                raise ValueError(f"its response file {name} cannot be read")
            yield from _with_response_files(shlex.split(file.plain.lstrip("\f")), folder, snapshot, by_clang, depth + 1)


def command_for(path: Path, snapshot: Snapshot) -> Command | None:
    """A file that is not listed takes the flags of the nearest that is. Raises DatabaseError."""
    for database in filter(None, map(snapshot.read, _candidates(path))):
        try:
            entries = _entries(database)
            if not entries:
                continue
            real = path.resolve()
            nearest = min(entries, key=lambda each: project.nearness(each, real))
            folder, command = entries.get(path) or entries.get(real) or entries[nearest]
            words = shlex.split(command) if isinstance(command, str) else command
            by_clang = any(Path(word).name.startswith("clang") for word in words[:2])  # a launcher may come first
            given = _with_response_files(words[1:], folder, snapshot, by_clang)
            return Command(list(given), folder, database.path, by_clang)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            why = error if isinstance(error, ValueError) else "it is no list of commands"
            raise DatabaseError(f"The flags in {database.path} are not used: {why}.") from None
    return None


def flags_for(path: Path, snapshot: Snapshot) -> list[str]:
    """Raises DatabaseError."""
    command = command_for(path, snapshot)
    return flags.sift(command.words, command.folder)[0] if command else []
