"""What a front end gives the engine and the rules."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from kernelsight.binary.sass import Locator
from kernelsight.launches.bounds.polynomials import Polynomial, Quantity
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.jobs import Job, Result
from kernelsight.model.kernel import Kernel, Launch, Problem
from kernelsight.model.machine import Binary, Target
from kernelsight.model.mapped import MappedText
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Edit, Source, Span
from kernelsight.model.tree import Function, Node, Type, Variable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    snapshot: Snapshot
    settings: Settings
    target: Target
    other_files: bool = True
    """Whether other files' kernels are wanted too. Only hovers and hints, on device functions, show them."""
    calling_into: Path | None = None
    """If set, a front end may leave out the kernels that call no function of this file."""


class Compiler(Protocol):
    async def run(self, job: Job, started: Callable[[], object] | None = None) -> Result:
        """Calls `started` when the job has left the queue. Raises ToolError."""


class RefusedError(Exception):
    """An edit cannot be made safely. The message says why, as a clause."""


def required(edits: Iterable[Edit | None]) -> list[Edit]:
    given = list(edits)
    if None in given:
        raise RefusedError("part of the code is generated or formatted, and cannot be edited")
    return [edit for edit in given if edit]


class Packing(NamedTuple):
    """How a library makes bytes of a launch's arguments."""

    host_array: str = "which CuPy refuses. Copy it to the GPU with `cupy.asarray`."
    """What follows the statement that an argument is a NumPy array."""
    host_structures: bool = False
    """A NumPy array of any size is passed by value, and so is wrong only for a pointer."""
    python_number: str = ""
    """What follows the statement that an argument is a Python number, if that is refused."""
    padded: bool = False
    """The arguments share one buffer, in which zeros may follow an integer that is too narrow."""


class RawArguments(Protocol):
    """A launch copies each argument's bytes, and checks nothing."""

    @property
    def packing(self) -> Packing: ...

    def convert_argument(self, launch: Launch, index: int, dtype: str | None, written_to: bool) -> list[Edit]:
        """Give an argument a dtype, or with None make it contiguous; one that is written to, where it is made."""


class ArrayTypes(Protocol):
    """An array gets its element type where host code makes it."""

    def retype_array(self, parameter: Variable, origins: Collection[Span], kind: Type, /) -> list[Edit]: ...


class Lookup(NamedTuple):
    """A name that host code asks a compiled module for."""

    name: MappedText
    call: Span | None
    certain: bool = True
    """False if it only may be asked for."""


class ModuleNames(NamedTuple):
    asked: Sequence[Lookup]
    defined: Sequence[str]
    """The kernels of the source."""
    listed: Sequence[object] | None
    """The names that the module is told to keep, mangled or not. None if they are not known."""
    template: bool
    """Whether this kernel is one."""


class NamedLookup(Protocol):
    """Host code asks for a kernel by its name in the compiled module."""

    def module_names(self) -> ModuleNames: ...

    def unmangle(self) -> list[Edit]:
        """Make the kernel known by its plain name."""


class NoHostHeaders(Protocol):
    """The compiler cannot read the host's headers."""

    def drop_includes(self, pattern: str) -> list[Edit | None]:
        """Remove each `#include` whose name, with its brackets or quotes, matches."""


class DeviceTables(Protocol):
    """Constant data is the host's unless it is declared for the device."""

    def device_table(self, table: Variable, use: Node, function: Function) -> list[Edit]: ...


class ForcedInlining(Protocol):
    """The library copies a function into its callers on request, before the compiler sees it."""

    def forced_inline(self, function: Function) -> Span | None:
        """The value that asks for it."""


class Rewrite(NamedTuple):
    """Edits, and how far they are known to keep the results."""

    edits: tuple[Edit, ...]
    assumes: str = ""
    """A condition that is not proved, and that the edits assert before each launch."""
    changes_results: bool = False


class BakedValue(NamedTuple):
    """A value of host code that becomes a constant of the kernel."""

    name: str
    how: Literal["formatted", "captured"]
    span: Span | None
    uses: Sequence[Node]
    values: Collection[object]
    """What it is in each kernel that host code makes. None stands for a value that is not known."""
    meant: bool
    """The kernels are memoised, or are a table of specialisations."""
    in_function: bool
    """Callers that are not in view may give it more values."""
    rewrite: Callable[[], Rewrite]
    """Pass it at run time instead. Raises RefusedError."""
    together: Sequence[str] = ()
    """The names of all that the rewrite passes, where one value cannot go without the others."""


class BakedValues(Protocol):
    """Host code makes a kernel anew for each value."""

    def baked_values(self, program: Function) -> Iterable[BakedValue]: ...


class Redefinition(NamedTuple):
    """A function defines a kernel, and the library compiles each definition on its own."""

    function: str
    times: int
    """How often one program is seen to do so."""
    in_loop: bool
    """It is called, and launches the kernel, in a loop whose length is not known."""
    has_unseen_callers: bool
    """It launches the kernel itself, and nothing in view calls it."""
    hoist: Callable[[], Sequence[Edit]]
    """Define the kernel once instead. Raises RefusedError."""


class Redefinitions(Protocol):
    def redefinition(self, program: Function) -> Redefinition | None: ...


TYPICAL = 64
"""It stands for a size or an input of which nothing is known."""


class LaunchPlace(Protocol):
    """One launch in the text of host code."""

    @property
    def span(self) -> Span: ...

    @property
    def launches(self) -> Sequence[Launch]:
        """The runs of it that are in view, of any signature. What other callers could change is not `proved`."""

    @property
    def shared(self) -> bool:
        """Whether it launches other kernels too."""

    def numbers(self, position: int) -> Collection[float]:
        """The floats that it is seen to pass as an argument."""

    def examples(self, position: int) -> Collection[int]:
        """Integers that its text suggests for an argument in an ordinary run, such as a negative one for `-shift`."""

    def can_name(self, quantity: Quantity) -> bool: ...

    def asserting(self, conditions: Sequence[Polynomial], why: str) -> list[Edit]:
        """Check some conditions before it. Raises RefusedError."""

    def sole_origin(self, position: int) -> Span:
        """What makes an array that nothing but this parameter of the kernel sees. Raises RefusedError."""


class KernelUses(NamedTuple):
    places: Sequence[LaunchPlace]
    unfollowed: str = ""
    """A clause that names a use of the kernel which is no such place."""


class Callers(Protocol):
    """The project's code that runs a kernel's text."""

    @property
    def uses(self) -> KernelUses: ...

    def calls_elsewhere(self, helper: Function) -> bool:
        """Whether a device function has uses besides `helper.calls`."""

    def varying(self, program: Function) -> Collection[Node]:
        """The constants that may differ between the kernels that are made from this text."""

    def comment(self, program: Function, lines: Sequence[str]) -> list[Edit]:
        """A comment above the kernel."""


PYTHON_INT = Type("int", 64, name="int")
"""For a cast that does nothing on a GPU, and gives a Python int in numba's simulator."""


class Naming(NamedTuple):
    """A variable is converted once, before a statement, under a new name or in Python under its own."""

    name: str
    kind: Type
    uses: Sequence[Node]
    before: Node


class ThreadEdits(Protocol):
    """Spells the mends of what a dry run finds. Every method may raise RefusedError."""

    def barrier(self, statement: Node, after: bool) -> list[Edit]: ...

    def atomic(self, assignment: Node, amount: Node, subtracts: bool) -> list[Edit]:
        """Make an addition to an element atomic."""

    def extent(self, array: Variable, axis: int) -> str:
        """The length of an axis of an array that was passed, where arrays know their own."""

    def guard(self, statement: Node, limits: Sequence[tuple[str, str]], leave: bool) -> list[Edit]:
        """Run a statement only where each index is below its limit; with `leave`, end the other threads before it."""

    def pad(self, array: Variable) -> list[Edit]:
        """Give the rows of an array in shared memory one more element."""

    def give_shared(self, launch: Launch, size: str) -> list[Edit]: ...

    def regrid(self, launch: Launch, change: Callable[[list[str]], list[str]], block: Sequence[int] = ()) -> list[Edit]:
        """Rewrite the texts of a grid's extents, and perhaps the block."""

    def threads(self, launch: Launch, axis: int) -> str:
        """The block's extent: by its name, where the launch has one for it."""

    def blocks_for(self, count: str, threads: str) -> str:
        """The quotient, rounded up. Neither needs parentheses."""


@dataclass(frozen=True)
class Capabilities:
    """What only some ways of writing a kernel have. A rule asks for one of these, never for a front end."""

    raw_arguments: RawArguments | None = None
    array_types: ArrayTypes | None = None
    named_lookup: NamedLookup | None = None
    no_host_headers: NoHostHeaders | None = None
    device_tables: DeviceTables | None = None
    forced_inlining: ForcedInlining | None = None
    baked_values: BakedValues | None = None
    callers: Callers | None = None
    redefinitions: Redefinitions | None = None
    thread_edits: ThreadEdits | None = None


class Dialect(Protocol):
    """Spells edits in a kernel's language. Every method may raise RefusedError."""

    @property
    def language(self) -> Literal["python", "cpp"]: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def arithmetic(self, op: str, a: Type, b: Type) -> Type:
        """The type that the compiler gives `a op b`."""

    def spell(self, kind: Type) -> str: ...

    def cast(self, casts: Sequence[tuple[Node, Type]], named: Sequence[Naming] = ()) -> list[Edit]:
        """Convert these expressions, which may stand inside each other. Of two casts of one, the first is the outer.

        The target of `a /= b` is converted as it is read, and the result is converted back.
        """

    def retype(self, variable: Variable, kind: Type) -> list[Edit]:
        """Change a declared type."""

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        """Pass a compile-time constant to the kernel instead, from every launch."""

    def narrow_floats(self, starters: Sequence[Node], like: Node | None, named: Sequence[Naming] = ()) -> list[Edit]:
        """Make these values float32, or of the type that the expression `like` is declared with."""

    def keep_alive(self, variable: Variable, after: Node, real: bool) -> list[Edit]:
        """Add, after a statement, one that makes a variable observable, or else the thread's index in its place."""

    def reshape(self, launch: Launch, block: tuple[int, ...], axis: int) -> list[Edit]:
        """Give a launch a block that differs on one axis, and the grid that keeps the same threads."""

    def opt_in(self, launch: Launch) -> list[Edit]:
        """Allow a launch the dynamic shared memory that it asks for."""


@dataclass(frozen=True)
class Subject:
    """A compiled kernel, with what a rule needs to read and to edit its source."""

    kernel: Kernel
    dialect: Dialect | None = None
    lower: Callable[[], Function | None] = lambda: None
    locate: Locator = lambda _file, _line: None
    problems: tuple[Problem, ...] = ()
    """The errors of the compile that it was part of."""
    pins: tuple[Proposal, ...] = ()
    """Edits that write down its types or an instantiation. They add only a comment, and so are not verified."""
    listed: bool = True
    """False for another file's kernel, which is here only to show what this file's device functions cost."""
    budget: Mapping[str, int] = field(default_factory=dict)
    """The limits that the settings give it."""

    @cached_property
    def program(self) -> Function | None:
        """None where its text could not be parsed, as behind a macro."""
        try:
            return self.lower()
        except RecursionError:
            log.info("%s: nested too deeply to be read, so only its machine code is checked", self.kernel.name)
            return None

    @property
    def can(self) -> Capabilities:
        return self.dialect.capabilities if self.dialect else Capabilities()

    def updated(self, **changes: Any) -> Subject:
        return replace(self, kernel=replace(self.kernel, **changes))


@dataclass(frozen=True)
class Outcome:
    subjects: Sequence[Subject] = ()
    problems: Sequence[Problem] = ()
    crashes: Sequence[Finding] = ()
    """A `tool-error` for each exception of our own, and for a failure that no kernel can show."""


class Build(Protocol):
    """Kernels that are compiled together."""

    @property
    def kernels(self) -> Sequence[Kernel]:
        """As far as they are known before the compile."""

    async def run(self, compiler: Compiler) -> Outcome:
        """Raises ToolError."""


class Alone(NamedTuple):
    """Some instantiations, compiled without the rest of their file."""

    binaries: Sequence[Binary]
    """One for each that was asked for."""
    read: Callable[[], Outcome]
    """Every kernel of the file that the compile gave. It takes far longer than the counts."""


class AloneCompiler(Protocol):
    async def __call__(
        self, kernels: Sequence[Kernel], context: Context, compiler: Compiler, edits: Sequence[Edit] = ()
    ) -> Alone | None:
        """The kernels share a file and a recipe, and may be of an earlier version of it than the context's.

        Whatever `edits` could break is compiled too; the context may or may not have them applied.
        None says only that the whole file must be compiled. Raises ToolError.
        """


@dataclass(frozen=True)
class NoCompile:
    """A build that needs no compile, as each of its kernels already has a reason."""

    kernels: Sequence[Kernel] = ()
    problems: Sequence[Problem] = field(default_factory=tuple)
    crashes: Sequence[Finding] = ()

    async def run(self, compiler: Compiler) -> Outcome:
        return Outcome([Subject(kernel) for kernel in self.kernels], self.problems, self.crashes)


Frontend = Callable[[Source, Context], Sequence[Build]]
"""Plans the builds of a file. It starts no process."""

Companions = Callable[[Source, Context], Iterable[Path]]
"""The other files that hold kernels of a file, and so are checked along with it."""

Users = Callable[[Source, Context, Collection[str]], Iterable[Source]]
"""The other files whose kernels may call a file's device functions, given the names of its own kernels."""

Configuration = Callable[[Source, Context], object]
"""What a file's plan rests on, beyond the texts of files: flags that were found, and tools that are missing."""
