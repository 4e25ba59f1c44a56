"""A kernel's headline figures, and the block that its occupancy is given for."""

from __future__ import annotations

from typing import NamedTuple

from kernelsight.binary import occupancy
from kernelsight.model.budgets import Figures
from kernelsight.model.kernel import Kernel

ASSUMED_BLOCK = 256


class Block(NamedTuple):
    threads: int
    shared: int
    origin: str
    threads_known: bool = True
    shared_known: bool = True
    """False where dynamic shared memory of an unknown size is left out."""


def block_of(kernel: Kernel) -> Block:
    """The block that occupancy is given for."""
    for launch in kernel.launches:
        if launch.threads:
            origin = f"as launched on line {launch.span.shown_line}" if launch.span else "as recorded"
            origin += f" of {launch.span.path.name}" if launch.span and launch.span.path != kernel.span.path else ""
            return Block(launch.threads, launch.shared or 0, origin, shared_known=launch.shared is not None)
    if kernel.launches:
        shared = kernel.launches[0].shared
    else:
        shared = None if kernel.binary and kernel.binary.dynamic_shared else 0
    bound = kernel.binary.resources.max_threads if kernel.binary else None
    threads, origin = (bound, "from its launch bounds") if bound else (ASSUMED_BLOCK, "assumed")
    return Block(threads, shared or 0, origin, threads_known=False, shared_known=shared is not None)


def occupancy_of(kernel: Kernel) -> occupancy.Occupancy | None:
    if kernel.binary is None or kernel.target.capability not in occupancy.HARDWARE:
        return None
    return occupancy.occupancy(kernel.target.capability, kernel.binary.resources, *block_of(kernel)[:2])


def figures_of(kernel: Kernel) -> Figures | None:
    if kernel.binary is None:
        return None
    own, found = kernel.binary.resources, occupancy_of(kernel)
    percent = found.percent if found else None
    return Figures(own.registers, kernel.binary.instructions, own.spill_stores, own.stack, own.shared, percent)


def assumptions(block: Block) -> str:
    """What follows an occupancy that rests on something unknown."""
    assumed = []
    if not block.threads_known:
        assumed.append(f"{block.threads} threads per block")
    if not block.shared_known:
        assumed.append("no dynamic shared memory")
    return f" assuming {' and '.join(assumed)}" if assumed else ""
