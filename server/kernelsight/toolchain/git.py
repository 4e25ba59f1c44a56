"""What the command line asks of git. Nothing here writes to a repository, not even to its index."""

from __future__ import annotations

import io
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

MAX_FILE_BYTES = 8 << 20
"""A larger file is data. Its version in the working tree stands for that of any revision."""
_SUBMODULE = b"160000"


class GitError(Exception):
    pass


class Differences(NamedTuple):
    """How a commit differs from the working tree."""

    contents: dict[Path, bytes]
    """Of its files that may have changed since, or are gone."""
    added: list[Path]
    submodules: list[Path]
    """Those that differ, but lack the commit to compare with."""


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    if not shutil.which("git"):
        raise GitError("git is not installed")
    # A repository's settings could otherwise name a program to be started as its monitor.
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    # A hook is given the paths of the repository and its index, relative to a folder that this may not be.
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    done = subprocess.run(command, cwd=folder, env=env, input=given, capture_output=True, check=False)
    if done.returncode:
        raise GitError(" ".join(os.fsdecode(done.stderr).split()).removeprefix("fatal: "))
    return done.stdout


def _fields(output: bytes) -> list[bytes]:
    return output.split(b"\0")[:-1]


def root_of(path: Path) -> Path | None:
    """The top of the working tree that holds a file or a folder."""
    return next((folder for folder in (path, *path.parents) if os.path.lexists(folder / ".git")), None)


def ignored(folder: Path) -> set[Path]:
    """The files and folders under a folder that git ignores. Raises GitError."""
    listed = _git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {folder / os.fsdecode(name) for name in _fields(listed)}


def commit_of(root: Path, revision: str) -> str | None:
    """`main...` is the commit at which HEAD left main. Raises GitError."""
    branch = revision.removesuffix("...").removesuffix("...HEAD")
    try:
        found = _git(root, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{branch}^{{commit}}").decode()
        return (found if branch == revision else _git(root, "merge-base", found.strip(), "HEAD").decode()).strip()
    except GitError as error:
        if str(error):  # both say nothing where there merely is no such commit
            raise
        return None


def _contents(root: Path, objects: Sequence[bytes]) -> dict[bytes, bytes]:
    sizes = _git(root, "cat-file", "--batch-check=%(objectsize)", given=b"".join(each + b"\n" for each in objects))
    if b"missing" in sizes:
        raise GitError("the repository lacks some of that commit's files")
    small = [each for each, size in zip(objects, sizes.split(), strict=True) if int(size) <= MAX_FILE_BYTES]
    stream = io.BytesIO(_git(root, "cat-file", "--batch=%(objectsize)", given=b"".join(each + b"\n" for each in small)))
    return {each: stream.read(int(stream.readline()) + 1)[:-1] for each in small}


def differences(root: Path, commit: str) -> Differences:
    """Raises GitError."""
    fields = _fields(_git(root, "diff-index", "-z", "--no-renames", "--no-abbrev", commit, "--"))
    objects, added, submodules = dict[Path, bytes](), list[Path](), dict[Path, str]()
    for entry, name in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_object, _, status = entry.removeprefix(b":").split()
        path = root / os.fsdecode(name)
        if _SUBMODULE in (old_mode, new_mode):
            submodules[path] = old_object.decode()
        elif status == b"A":
            added.append(path)
        elif old_mode.startswith(b"100"):  # no link
            objects[path] = old_object
    untracked = (root / os.fsdecode(name) for name in _fields(_git(root, "ls-files", "-zo", "--exclude-standard")))
    added += (path for path in untracked if path not in objects)
    contents = _contents(root, list(objects.values()))
    found = Differences({path: contents[each] for path, each in objects.items() if each in contents}, added, [])
    for folder, old in submodules.items():
        if root_of(folder) == folder and commit_of(folder, old):
            inner = differences(folder, old)
            found.contents.update(inner.contents)
            found.added.extend(inner.added)
            found.submodules.extend(inner.submodules)
        else:
            found.submodules.append(folder)
    return found


def links(root: Path) -> list[Path]:
    """The symbolic links that a repository tracks. Raises GitError."""
    entries = (each.partition(b"\t") for each in _fields(_git(root, "ls-files", "-z", "--stage")))
    return [root / os.fsdecode(name) for head, _, name in entries if head.startswith(b"120000")]
