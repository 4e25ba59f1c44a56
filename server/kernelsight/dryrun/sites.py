"""A memory instruction, and what one execution of it touches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from kernelsight.dryrun.doubts import Doubt, Lanes
from kernelsight.dryrun.memory import Region
from kernelsight.model.dry_run import Action


@dataclass(frozen=True, eq=False)
class Site:
    mark: int
    action: Action
    width: int
    """Of the whole vector."""
    strong: bool = False
    """It is atomic or volatile. Two such accesses never race."""
    merged: tuple[int | None, int] | None = None
    """How ptxas joins it with others, as in `merging.Merged`."""
    adds: bool = False
    """It is an atomic that counts."""


class Touch(NamedTuple):
    """Some lanes in one array. The other arrays here have an entry for each of those lanes."""

    site: Site
    region: Region
    lanes: Lanes
    offsets: Lanes
    doubt: Doubt
    """Of the addresses."""
    control: Doubt
