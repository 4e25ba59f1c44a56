"""How many blocks of a kernel fit on one multiprocessor, as the driver works it out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelsight.model.machine import Resources

WARP = 32
MAX_BLOCK = 1024
DEFAULT_SHARED_LIMIT = 48 * 1024
"""What a block may use, static and dynamic together, unless the program opts in to more."""


class Hardware(NamedTuple):
    """One multiprocessor. The figures are those of the toolkit's cuda_occupancy.h and arch_traits.h."""

    threads: int
    blocks: int
    shared_kib: int
    barriers: int | None = None
    """None where barriers do not limit occupancy."""
    block_registers: int = 65536
    partitions: int = 4


HARDWARE = {
    (5, 0): Hardware(2048, 32, 64),
    (5, 2): Hardware(2048, 32, 96),
    (5, 3): Hardware(2048, 32, 64, block_registers=32768),
    (6, 0): Hardware(2048, 32, 64, partitions=2),
    (6, 1): Hardware(2048, 32, 96),
    (6, 2): Hardware(2048, 32, 64, block_registers=32768),
    (7, 0): Hardware(2048, 32, 96),
    (7, 2): Hardware(2048, 32, 96),
    (7, 5): Hardware(1024, 16, 64),
    (8, 0): Hardware(2048, 32, 164),
    (8, 6): Hardware(1536, 16, 100),
    (8, 7): Hardware(1536, 16, 164),
    (8, 8): Hardware(1536, 16, 100),
    (8, 9): Hardware(1536, 24, 100),
    (9, 0): Hardware(2048, 32, 228, 64),
    (10, 0): Hardware(2048, 32, 228, 64),
    (10, 1): Hardware(1536, 24, 228, 24),
    (10, 3): Hardware(2048, 32, 228, 32),
    (10, 7): Hardware(1024, 16, 228, 16),
    (11, 0): Hardware(1536, 24, 228, 24),
    (12, 0): Hardware(1536, 24, 100, 24),
    (12, 1): Hardware(1536, 24, 100, 24),
}


@dataclass(frozen=True)
class Occupancy:
    blocks: int
    warps: int
    most_warps: int
    limiters: tuple[str, ...]

    @property
    def percent(self) -> int:
        return round(100 * self.warps / self.most_warps)


def _round_up(amount: int, step: int) -> int:
    return -(-amount // step) * step


def _reserved_shared(capability: tuple[int, int]) -> int:
    return 1024 if capability >= (8, 0) else 0


def max_shared(capability: tuple[int, int]) -> int:
    """The most shared memory that a block can opt in to."""
    if capability < (7, 0):
        return DEFAULT_SHARED_LIMIT
    return HARDWARE[capability].shared_kib * 1024 - _reserved_shared(capability)


def _blocks_by_registers(hardware: Hardware, registers: int, warps: int) -> int:
    per_warp = _round_up(max(registers, 1) * WARP, 256)
    if per_warp * _round_up(warps, 4) > hardware.block_registers:
        return 0
    return 65536 // hardware.partitions // per_warp * hardware.partitions // warps


def max_threads(capability: tuple[int, int], resources: Resources) -> int:
    """The largest block that the kernel can be launched with."""
    hardware = HARDWARE[capability]
    fitting = max(w for w in range(1, MAX_BLOCK // WARP + 1) if _blocks_by_registers(hardware, resources.registers, w))
    return min(fitting * WARP, resources.max_threads or MAX_BLOCK)


def occupancy(capability: tuple[int, int], resources: Resources, threads: int, dynamic_shared: int = 0) -> Occupancy:
    """Assumes that the program has opted in to the dynamic shared memory that it asks for."""
    hardware = HARDWARE[capability]
    warps, most_warps = _round_up(threads, WARP) // WARP, hardware.threads // WARP
    limits = {
        "warp slots": most_warps // warps,
        "block slots": hardware.blocks,
        "registers": _blocks_by_registers(hardware, resources.registers, warps),
    }
    if threads > (resources.max_threads or MAX_BLOCK):
        limits["the largest block allowed"] = 0
    shared = resources.shared + dynamic_shared
    if allocated := _round_up(shared + _reserved_shared(capability), 128 if capability >= (8, 0) else 256):
        limits["shared memory"] = hardware.shared_kib * 1024 // allocated if shared <= max_shared(capability) else 0
    if hardware.barriers and resources.barriers:
        limits["barriers"] = hardware.barriers // resources.barriers
    blocks = min(limits.values())
    return Occupancy(blocks, blocks * warps, most_warps, tuple(name for name in limits if limits[name] == blocks))


def next_step(
    capability: tuple[int, int], resources: Resources, threads: int, dynamic_shared: int = 0
) -> tuple[int, Occupancy] | None:
    """The fewest registers to shed for one more block, and the occupancy then; None if none would help."""
    now = occupancy(capability, resources, threads, dynamic_shared)
    for registers in range(resources.registers - 1, 0, -1):
        then = occupancy(capability, replace(resources, registers=registers), threads, dynamic_shared)
        if then.blocks > now.blocks:
            return resources.registers - registers, then
    return None
