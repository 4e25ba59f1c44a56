"""What a dry run is given, and the facts that it gives back. A mark stands for some lines of the user's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kernelsight.model.text import Place

Index = tuple[int, int, int]
Space = Literal["global", "shared", "local", "const", "param"]
Action = Literal["read", "write", "atomic"]
Basis = Literal["certain", "data", "assumed"]
"""Whether a fact holds for every run of the launch, was seen with made-up data, or with an assumed launch."""


class Field(NamedTuple):
    """A number or a pointer in one of a kernel's parameters."""

    kind: Literal["integer", "float", "pointer"]
    argument: int
    """The argument of the launch that it belongs to."""
    offset: int = 0
    value: int | None = None
    """An integer's value, or the bytes behind a pointer."""
    assumed: bool = False
    """The value only stands for one that is not known."""
    element: str = ""
    """The dtype behind a pointer."""
    element_bytes: int = 0


class SharedWidth(NamedTuple):
    """The machine code of a mark has an access of shared memory that is this many bytes wide."""

    mark: int
    action: Action
    width: int


class Setup(NamedTuple):
    """None is unknown throughout."""

    ptx: str
    symbol: str
    parameters: tuple[tuple[Field, ...], ...] = ()
    """For each parameter of the PTX. With another number of them, all are unknown."""
    grid: Index | None = None
    block: Index | None = None
    shared: int | None = None
    widths: tuple[SharedWidth, ...] = ()


class Memory(NamedTuple):
    """An array that was passed, or a variable of the PTX."""

    space: Space
    symbol: str = ""
    argument: int | None = None
    size: int | None = None
    dynamic: bool = False
    """It is the shared memory whose size the launch gives."""


class Event(NamedTuple):
    """One thread at one instruction. The last three fields are those of an access."""

    mark: int
    block: Index
    thread: Index
    action: Action = "read"
    offset: int = 0
    width: int = 0


FaultKind = Literal[
    "outside", "misaligned", "race", "warp race", "unset", "uncovered",
    "barrier skipped", "barriers differ", "barrier after exit",
    "lane absent", "lane idle", "lane elsewhere", "lane not named",
]  # fmt: skip


class Fault(NamedTuple):
    kind: FaultKind
    basis: Basis
    first: Event
    second: Event | None = None
    """The other access of a race, the thread that is missed, or the store that an undefined value reaches."""
    memory: Memory | None = None
    amount: int = 0
    """The greatest end of the accesses outside, the lane that is absent, or the blocks that would cover the data."""
    axis: int = 0
    """On which the grid is too small."""
    update: bool = False
    """Each thread of a race reads the cell, and then writes it."""
    one_cell: bool = False
    """All the threads that the data let through update the same cell, so the size of the block does not matter."""
    before_atomic: bool = False
    """The thread that reads the cell goes on to update it atomically, as after a test of whether that is needed."""


class Access(NamedTuple):
    """The accesses of one kind, of one array, at one mark. The sums are estimates for the whole launch."""

    mark: int
    memory: Memory
    action: Action
    width: int
    requests: float
    """How often a warp makes it."""
    cost: float
    """32-byte sectors of global memory, or wavefronts of shared memory. 0 where the addresses depend on data."""
    least: float
    """What the same bytes would cost at best."""
    moved: float
    """The bytes that threads ask for."""
    basis: Basis
    worst: tuple[int | None, ...] = ()
    """The offset of each lane in the costliest request that was seen."""

    @property
    def excess(self) -> float:
        return self.cost / self.least if self.least else 1.0


class Footprint(NamedTuple):
    """Which threads of the sample touch which elements of an array that was passed."""

    argument: int
    action: Action
    grain: int
    """The bytes that stand for an element whose size is not known, and otherwise 0."""
    pairs: int
    """Of a thread and an element."""
    digest: int

    @property
    def kind(self) -> object:
        """Two of one kind must be equal. The compiler drops loads that are not needed, so their number may change."""
        return self.argument, self.action, self.grain, self.pairs if self.action == "read" else 0


class Omission(NamedTuple):
    mark: int
    kind: Literal["middle trips", "later trips", "instruction"]
    """Of a loop whose length is known, of one whose length is not, or the result of an instruction."""
    name: str = ""
    """Of the instruction."""


@dataclass(frozen=True)
class DryRun:
    grid: Index
    block: Index
    """These two are assumed where the launch does not give them."""
    blocks: int = 0
    """How many were run."""
    stopped: str = ""
    """Why the sample was not run to its end, as a clause."""
    faults: tuple[Fault, ...] = ()
    accesses: tuple[Access, ...] = ()
    executed: Mapping[str, float] = field(default_factory=dict)
    """PTX instructions per thread, by the kind of work."""
    flops: float = 0
    """Of the whole launch, without those of tensor instructions."""
    basis: Basis = "certain"
    """Of the counts: whether a branch was decided by made-up data, or by an assumed value."""
    omissions: tuple[Omission, ...] = ()
    footprints: tuple[Footprint, ...] = ()
    """Of the arrays whose accesses are all certain. There are none if a trip of a loop was left out."""
    places: tuple[tuple[Place, ...], ...] = ()
    """For each mark, the innermost first."""
