"""Which source lines a kernel's instructions were gained or lost on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsight.model.kernel import Kernel
from kernelsight.model.moves import Move
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Place, Source

MAX_LINES = 3


class LineChange(NamedTuple):
    place: Place
    removed: bool
    """The line is gone, and its place is that in the earlier version."""
    text: str
    before: int
    after: int


def instructions_by_line(kernel: Kernel) -> Counter[Place]:
    """Each counts once, for the innermost line of the user's."""
    return (
        Counter(each.places[0] for each in kernel.listing.instructions if each.places) if kernel.listing else Counter()
    )


def _text(source: Source | None, line: int) -> str:
    return source.line_span(line).text.strip() if source else ""


def _followed(old: Source, new: Source, line: int, own: Mapping[str, Sequence[Place]]) -> int | None:
    """`own` are the kernel's lines by their text. A comparison of files may pair a line with another kernel's."""
    if old == new:
        return line
    same = [each.line for each in own.get(_text(old, line), ()) if each.path == new.path]
    moved = Move(old, new).line(line)
    return same[0] if len(same) == 1 and moved not in same else moved


def most_changed(
    before: Mapping[Place, int], after: Mapping[Place, int], then: Snapshot, now: Snapshot, moved: Mapping[Path, Path]
) -> list[LineChange]:
    """`moved` leads from the kernel's earlier file to its own. Changes far smaller than the greatest are left out."""
    carried, changes = Counter[Place](), []
    own: dict[str, list[Place]] = {}
    for place in after:
        own.setdefault(_text(now.peek(place.path), place.line), []).append(place)
    for place, amount in before.items():
        old, new = then.peek(place.path), now.peek(moved.get(place.path, place.path))
        if old and new and (line := _followed(old, new, place.line, own)) is not None:
            carried[Place(new.path, line)] += amount
        else:
            changes.append(LineChange(place, True, _text(old, place.line), amount, 0))
    for place in {*carried, *after}:
        text = _text(now.peek(place.path), place.line)
        changes.append(LineChange(place, False, text, carried[place], after.get(place, 0)))
    changes.sort(key=lambda each: (-abs(each.after - each.before), each.place))
    sizes = [abs(each.after - each.before) for each in changes[:MAX_LINES]]
    return [each for each, size in zip(changes, sizes, strict=False) if size and size * 10 >= sizes[0]]
