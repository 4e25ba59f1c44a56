"""What the files that were edited last held before, so that an analysis can tell which kernel is being worked on.

It decides the order of work and what is previewed, and never a final result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from kernelsight.model.kernel import Kernel
from kernelsight.model.recent import note_edit
from kernelsight.model.results import FileResult
from kernelsight.model.text import Source

MAX_FILES = 32


class Attention(NamedTuple):
    """What the user is looking at."""

    cursor: Callable[[], int | None] = lambda: None
    signatures: frozenset[str] = frozenset()
    """Those that were picked in lenses."""
    picked_in: Callable[[Path], frozenset[str]] = lambda _: frozenset()
    """The same for another file."""


class CompiledKernel(NamedTuple):
    """A kernel that has compiled."""

    name: str
    text: int
    symbol: str


class PreviousVersion(NamedTuple):
    source: Source
    """The version that was analysed last, however far."""
    kernels: tuple[CompiledKernel, ...]
    misleading: frozenset[str] = frozenset()
    """The kernels whose last preview had other counts than the true ones."""
    result: FileResult | None = None
    """Of the last version that compiled and was checked."""

    def edited(self, kernels: Iterable[Kernel]) -> list[Kernel]:
        """Those whose text has changed since they last compiled."""
        known = {(each.name, each.text) for each in self.kernels}
        return [each for each in kernels if (each.name, _text_of(each)) not in known]


def _text_of(kernel: Kernel) -> int:
    return hash(tuple(span.text for span in kernel.extent))


def _counts(kernels: Iterable[Kernel]) -> dict[tuple[str, str], tuple[int, int]]:
    return {(k.name, k.signature): (k.binary.resources.registers, k.binary.instructions) for k in kernels if k.binary}


def _misleading(known: frozenset[str], previews: Iterable[Kernel], kernels: Iterable[Kernel]) -> frozenset[str]:
    true = _counts(kernels)
    verdicts = [(key[0], counts == true[key]) for key, counts in _counts(previews).items() if key in true]
    return known - {name for name, _ in verdicts} | {name for name, right in verdicts if not right}


class PreviousVersions:
    def __init__(self) -> None:
        self._files: dict[Path, PreviousVersion] = {}

    def begin(self, source: Source) -> PreviousVersion:
        """What was known until this version came."""
        note_edit()
        before = self._files.pop(source.path, PreviousVersion(source, ()))
        self._files[source.path] = before._replace(source=source)
        if len(self._files) > MAX_FILES:
            del self._files[next(iter(self._files))]
        return before

    def note(self, path: Path, kernels: Iterable[Kernel], previews: Iterable[Kernel]) -> None:
        """A kernel that has no counts now stays as it was known."""
        present = list(kernels)
        known = [CompiledKernel(each.name, _text_of(each), each.binary.symbol) for each in present if each.binary]
        if known and (before := self._files.get(path)):
            waiting = {each.name for each in present} - {each.name for each in known}
            known += (each for each in before.kernels if each.name in waiting)
            misleading = _misleading(before.misleading, previews, present)
            self._files[path] = before._replace(kernels=tuple(known), misleading=misleading)

    def note_checked(self, result: FileResult) -> None:
        if (before := self._files.get(result.source.path)) and any(each.binary for each in result.kernels):
            self._files[result.source.path] = before._replace(result=result.without_code())
