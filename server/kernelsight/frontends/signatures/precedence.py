"""Which source of argument types counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from kernelsight.model.kernel import SignatureSource

T = TypeVar("T")

PRECEDENCE: tuple[SignatureSource, ...] = ("pinned", "declared", "recorded", "launch")


def most_trusted(found: Mapping[SignatureSource, Sequence[T]]) -> tuple[SignatureSource, list[T]]:
    """The signatures of the first source that has any. With none, the types are to be assumed."""
    return next(((source, list(found[source])) for source in PRECEDENCE if found.get(source)), ("assumed", []))
