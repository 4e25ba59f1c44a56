"""What a build says of one file."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

UNKNOWN = "\0"
"""Stands, within a word, for a value that only running the build would give."""


class Command(NamedTuple):
    words: list[str]
    """nvcc's arguments. They are not yet sifted."""
    folder: Path
    """What their paths are relative to."""
    origin: Path
    by_clang: bool = False


def shell_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # an open quote, which a part that is not known may close
        return text.split()


def common(commands: Iterable[list[str]]) -> list[str]:
    """The flags that several commands all have."""
    first, *others = commands
    return [flag for flag in first if all(flag in each for each in others)]
