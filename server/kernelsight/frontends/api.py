"""What a front end gives the engine and the rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

from kernelsight.binary.sass import Locator
from kernelsight.model.findings import Proposal
from kernelsight.model.jobs import Job, Result
from kernelsight.model.kernel import Kernel, Launch, Problem
from kernelsight.model.machine import Target
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Edit, Source
from kernelsight.model.tree import Function, Node, Type, Variable


@dataclass(frozen=True)
class Context:
    snapshot: Snapshot
    settings: Settings
    target: Target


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


class Dialect(Protocol):
    """Spells edits in a kernel's language. Every method may raise RefusedError."""

    @property
    def language(self) -> Literal["python", "cpp"]: ...

    def arithmetic(self, op: str, a: Type, b: Type) -> Type:
        """The type that the compiler gives `a op b`."""

    def spell(self, kind: Type) -> str: ...

    def cast(self, casts: Sequence[tuple[Node, Type]]) -> list[Edit]:
        """Convert these expressions, which may stand inside each other."""

    def retype(self, variable: Variable, kind: Type) -> list[Edit]:
        """Change a declared type."""

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        """Pass a compile-time constant to the kernel instead, from every launch."""

    def narrow_floats(self, starters: Sequence[Node], like: Node | None) -> list[Edit]:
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

    @cached_property
    def program(self) -> Function | None:
        """None where its text could not be parsed, as behind a macro."""
        try:
            return self.lower()
        except RecursionError:
            return None

    def updated(self, **changes: Any) -> Subject:
        return replace(self, kernel=replace(self.kernel, **changes))


@dataclass(frozen=True)
class Outcome:
    subjects: Sequence[Subject] = ()
    problems: Sequence[Problem] = ()


class Build(Protocol):
    """Kernels that are compiled together."""

    @property
    def kernels(self) -> Sequence[Kernel]:
        """As far as they are known before the compile."""

    async def run(self, compiler: Compiler) -> Outcome:
        """Raises ToolError."""


@dataclass(frozen=True)
class Settled:
    """A build that needs no compile, as each of its kernels already has a reason."""

    kernels: Sequence[Kernel] = ()
    problems: Sequence[Problem] = field(default_factory=tuple)

    async def run(self, compiler: Compiler) -> Outcome:
        return Outcome([Subject(kernel) for kernel in self.kernels], self.problems)


Frontend = Callable[[Source, Context], Sequence[Build]]
"""Plans the builds of a file. It starts no process."""
