"""Patterns that choose kernels and files."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec


def names_kernel(patterns: Iterable[str], name: str) -> bool:
    """With `*` and `?` as in a shell. A name's namespace may be left out."""
    return any(fnmatchcase(each, pattern) for pattern in patterns for each in (name, name.rpartition("::")[2]))


@lru_cache(maxsize=256)
def compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    """Raises ValueError."""
    return GitIgnoreSpec.from_lines(each[1:] if each.startswith("./") else each for each in patterns)


def names_path(patterns: tuple[str, ...], folder: Path | None, path: Path, is_folder: bool = False) -> bool:
    """As a `.gitignore` in `folder` would."""
    if not patterns or folder is None or folder not in path.parents:
        return False
    return compiled(patterns).match_file(f"{path.relative_to(folder)}/" if is_folder else path.relative_to(folder))
