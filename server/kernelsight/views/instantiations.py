"""The instantiations of one kernel, taken together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from kernelsight.binary.figures import figures_of
from kernelsight.model.kernel import Kernel


def grouped(kernels: Iterable[Kernel]) -> list[list[Kernel]]:
    """One group for each definition and target, and one for each reason that some have no counts."""
    groups: dict[object, list[Kernel]] = {}
    for kernel in kernels:
        why = None if kernel.binary else kernel.reason
        groups.setdefault((kernel.span, kernel.name, kernel.target.arch, why), []).append(kernel)
    return list(groups.values())


def worst(group: Sequence[Kernel]) -> Kernel:
    """By spills, then occupancy, registers and instructions."""

    def badness(kernel: Kernel) -> tuple[int, ...]:
        own = figures_of(kernel)
        return (own.spill_bytes, -(own.occupancy or 0), own.registers, own.instructions) if own else ()

    return max(group, key=badness)


def spread(group: Sequence[Kernel], figure: str) -> str:
    """One number, or the least and the greatest. Empty if none is known."""
    amounts = {getattr(each, figure) for each in map(figures_of, group) if each} - {None}
    ends = dict.fromkeys([min(amounts), max(amounts)] if amounts else [])
    return " to ".join(f"{each:,}" for each in ends)
