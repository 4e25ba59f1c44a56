"""What a compiler made of one kernel."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from kernelsight.model.text import Place

Category = Literal["memory", "FP32", "FP64", "FP16", "tensor", "integer", "control", "other"]


def family(arch: str) -> str:
    """`sm_90` of `sm_90a`: the architecture without the suffix that asks for its own instructions."""
    return arch.rstrip("af")


@dataclass(frozen=True)
class Target:
    arch: str
    origin: Literal["gpu", "setting", "default"]
    device: str = ""

    @property
    def capability(self) -> tuple[int, int]:
        return divmod(int(self.arch.removeprefix("sm_").rstrip("af")), 10)

    def describe(self) -> str:
        why = {"gpu": self.device, "setting": "from the arch setting", "default": "the default, as no GPU was found"}
        return f"{self.arch} ({why[self.origin]})"


@dataclass(frozen=True)
class Resources:
    """Sizes are bytes: a thread's for spills and stack, a block's for shared, the module's for constant."""

    registers: int
    spill_stores: int = 0
    spill_loads: int = 0
    stack: int = 0
    shared: int = 0
    constant: int = 0
    barriers: int = 0
    max_threads: int | None = None
    """From launch bounds."""


@dataclass(frozen=True)
class Binary:
    symbol: str
    resources: Resources
    instructions: int
    cubin: bytes = field(repr=False)
    ptx: str = field(default="", repr=False)
    dynamic_shared: bool = field(default=False, kw_only=True)
    """It uses shared memory whose size each launch gives."""
    digest: str = field(default="", repr=False, compare=False)
    """Of its instructions and the names that they refer to, whatever else is in the cubin."""
    functions: tuple[int, ...] = field(default=(), repr=False, compare=False)
    """It and the functions that it calls in sections of their own, by their numbers in the symbol table."""


class Instruction(NamedTuple):
    address: int
    opcode: str
    """With its modifiers, such as `IMAD.WIDE.U32`."""
    text: str
    category: Category
    places: tuple[Place, ...]
    """The user's lines that it belongs to: the innermost first, then those that it was inlined into."""
    function: str = ""
    """The helper or called function that holds it; empty in the kernel's own body."""
    callee: str = ""
    jump: int | None = None
    """The address that it branches to."""
    spill: bool = False

    @property
    def mnemonic(self) -> str:
        return self.opcode.partition(".")[0]


@dataclass(frozen=True)
class Listing:
    """A kernel's SASS, with the helpers that it calls and without NOPs."""

    instructions: tuple[Instruction, ...]

    @cached_property
    def by_place(self) -> dict[Place, list[Instruction]]:
        found: dict[Place, list[Instruction]] = {}
        for instruction in self.instructions:
            for place in dict.fromkeys(instruction.places):
                found.setdefault(place, []).append(instruction)
        return found

    def at(self, places: Collection[Place]) -> list[Instruction]:
        return list(dict.fromkeys(each for place in sorted(places) for each in self.by_place.get(place, ())))


class LoopRemark(NamedTuple):
    """What the optimiser said of the loop at a line."""

    place: Place
    kind: Literal["unrolled", "partly unrolled", "run-time bound", "too large"]
    amount: int = 0
    """The trips, the factor, nothing, or the estimated size, by kind."""
