"""Kernels, their launches, and the errors that compilers gave for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Literal, NamedTuple

from kernelsight.model.dry_run import DryRun, Field
from kernelsight.model.jobs import ToolError, ToolMissingError
from kernelsight.model.machine import Binary, Category, Listing, LoopRemark, Target
from kernelsight.model.text import Span

SignatureSource = Literal["pinned", "declared", "recorded", "launch", "assumed"]
ValueSource = Literal["known", "likely", "assumed"]
"""Of the host values that are compiled into a kernel, the least sure: read from the source or a recording, a default
or a comment's, or made up."""
Passing = Literal["converted", "bytes", "numba", "generated", "unknown"]
"""How a launch's arguments reach a kernel: converted as in C++, copied as they are, as numba types them, or through
code that CuPy generates for their types."""
ArrayLibrary = Literal["numpy", "cupy", "numba", "torch", "pycuda", "unknown"]
Guard = Literal["caught", "limits", "types"]
"""What protects a launch: a handler that goes on after its failure, a test of its sizes or of the device's limits, or
a test of its arguments' types."""


class Related(NamedTuple):
    span: Span
    message: str


class SameFault(Related):
    """Another place that a finding stands for."""


class MemoryLimit(NamedTuple):
    """The cause of an error: static data does not fit."""

    space: Literal["shared", "constant"]
    size: int
    limit: int


class HostOnly(NamedTuple):
    """The cause of an error: device code uses a variable, or a constexpr function, that only the host has."""

    kind: Literal["variable", "function"]
    name: str


@dataclass(frozen=True)
class Problem:
    """An error of a compiler, at the user's text."""

    span: Span
    message: str
    related: tuple[Related, ...] = ()
    cause: MemoryLimit | HostOnly | None = None
    elsewhere: tuple[str, int] | None = None
    """The file's name and the line (from 1), where `span` only leads to the error."""
    detail: str = ""
    """For such an error, the message without its place."""
    lasting: bool = False
    """It is known to stay with any argument types, and any numbers in place of those that were assumed."""


class CompilerWarning(NamedTuple):
    tool: Literal["nvcc", "ptxas"]
    """NVRTC has nvcc's front end, and its numbers."""
    number: int
    """Zero if it has none."""
    message: str
    span: Span | None = None
    about: str = ""
    """Where it has no place: the instruction or attribute that it names."""
    costs_speed: bool = False


class Truncation(NamedTuple):
    """A number was too large for a type that it passed through."""

    value: int
    kind: str
    span: Span | None


class Failure(NamedTuple):
    """Why a kernel was not checked, where its code is not known to be at fault."""

    message: str
    tool_missing: bool = False

    @classmethod
    def of(cls, error: ToolError) -> Failure:
        return cls(str(error), isinstance(error, ToolMissingError))


@dataclass(frozen=True)
class Argument:
    """What host code says of one argument of a launch. None is unknown throughout."""

    span: Span | None = None
    dtype: str | None = None
    """By NumPy's name."""
    shape: tuple[int | None, ...] | None = None
    """Empty for a scalar, and for an array of no dimensions."""
    layout: str | None = None
    """`C`, `F`, or `A` for neither."""
    bounds: tuple[int, int] | None = None
    """The least and greatest value of an integer, or of an integer array's elements."""
    python: bool = False
    """A plain Python number, which has no width of its own."""
    origin: Span | None = None
    """The expression that gave an array its dtype."""
    certain: bool = True
    """False if some of what is said here is only likely. `Launch.proved` holds the rest."""
    library: ArrayLibrary | None = None
    """Whose array it is. It is set for every array of no dimensions, and never for a scalar."""
    host_memory: str = field(default="", kw_only=True)
    """For a C++ pointer into ordinary host memory: what that is, as a noun."""
    truncation: Truncation | None = field(default=None, kw_only=True)
    view: bool = field(default=False, compare=False)
    """It may be a part of a larger array."""

    @property
    def is_scalar(self) -> bool:
        return self.shape == () and self.library is None

    @property
    def size(self) -> int | None:
        known = [extent for extent in self.shape or () if extent is not None]
        return prod(known) if self.shape is not None and len(known) == len(self.shape) else None


@dataclass(frozen=True)
class Launch:
    span: Span | None
    arguments: tuple[Argument, ...] | None = None
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    shared: int | None = 0
    """Bytes of dynamic shared memory."""
    grid_span: Span | None = None
    block_span: Span | None = None
    shared_span: Span | None = None
    certain: bool = field(default=True, kw_only=True)
    """False if it only may happen: under a condition that is not known, or where its failure is caught."""
    guards: frozenset[Guard] = field(default=frozenset(), kw_only=True)
    opted_in: bool = field(default=False, kw_only=True)
    """Whether any host code may allow its kernel more than the default of dynamic shared memory."""
    tasks: int | None = field(default=None, kw_only=True)
    """The least number of threads, where the library chooses the grid and the block, as numba's `forall` does."""
    empty: Literal["grid", "block"] | None = field(default=None, kw_only=True)
    """Which has an extent of 0, and so is not given."""
    proof: Launch | None = field(default=None, kw_only=True, repr=False)
    """Where some of its sizes or arguments are only likely: the same launch with those unknown."""
    rests_on: str = field(default="", kw_only=True)
    """A clause that says when the likely facts hold. Empty if code that could not be followed decides that."""
    fields: tuple[tuple[Field, ...], ...] = field(default=(), kw_only=True, repr=False)
    """The kernel's parameters, where the library passes it more than the arguments."""

    @property
    def proved(self) -> Launch:
        """Only what is certain to be true whenever the launch happens."""
        return self.proof or self

    def with_proof(self, proof: Launch, rests_on: str = "") -> Launch:
        """Mark what a launch with fewer facts does not confirm as only likely."""
        if proof == self:
            return self
        proved = proof.arguments or [Argument(each.span) for each in self.arguments or ()]
        marked = (replace(a, certain=a == b) for a, b in zip(self.arguments or (), proved, strict=True))
        arguments = None if self.arguments is None else tuple(marked)
        return replace(self, arguments=arguments, proof=proof, rests_on=rests_on)

    @property
    def threads(self) -> int | None:
        return prod(self.block) if self.block else None


class Recipe(NamedTuple):
    """How the compile of a whole file got a kernel, so that the kernel can be compiled alone in the same way."""

    main: Path
    added_flags: tuple[str, ...] = ()
    without_headers: tuple[str, ...] | None = None
    """For a device-only slice, the installed headers that it left out, beside those that are missing."""
    arch: str = ""
    """Where the file needs another than the target's, such as `sm_90a`."""


def without_parameters(signature: str) -> str:
    """`scale<float>` of `scale<float>(float*)`, and nothing of a signature that is only a list of types."""
    depth = 0
    for at in reversed(range(len(signature))):
        depth += (signature[at] == ")") - (signature[at] == "(")
        if depth == 0:
            return signature[:at] if signature[at] == "(" else signature
    return signature


def definition_key(name: str, earlier_namesakes: int) -> str:
    return f"{name} ({earlier_namesakes + 1})" if earlier_namesakes else name


@dataclass(frozen=True)
class Kernel:
    """One signature or instantiation of a kernel, and as much as is known of it so far."""

    name: str
    span: Span
    """Its name, where it is defined."""
    target: Target
    extent: tuple[Span, ...] = ()
    """The text of its definition."""
    signature: str = ""
    signature_source: SignatureSource = "declared"
    launches: tuple[Launch, ...] = ()
    notes: tuple[str, ...] = ()
    """What a reader of the numbers must know: sentences that are shown wherever the numbers are."""
    compiler: str = ""
    binary: Binary | None = None
    listing: Listing | None = field(default=None, repr=False)
    reason: str | None = None
    """Why there is no binary, in one line."""
    tool_failed: bool = False
    types: Mapping[Span, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """The types that the compiler inferred for expressions."""
    loops: tuple[LoopRemark, ...] = ()
    warnings: tuple[CompilerWarning, ...] = field(default=(), kw_only=True)
    failure: Failure | None = None
    """Set along with `tool_failed`."""
    passing: Passing = "converted"
    preview: bool = False
    """Its counts come ahead of those of the whole file, which have the last word."""
    recipe: Recipe | None = None
    """None if it is compiled alone anyway, or cannot be."""
    mix: Mapping[Category, int] | None = field(default=None, repr=False, compare=False)
    """Its listing's instructions, counted by category."""
    statements: tuple[Span, ...] = ()
    """Of host code that makes it from a string. A comment above one is about the kernel."""
    value_source: ValueSource = "known"
    dry_runs: tuple[tuple[Launch, DryRun], ...] = field(default=(), repr=False, compare=False)
    """The first is of the launch that is known best, or else of an assumed one."""
    no_dry_run: str = field(default="", repr=False, compare=False)
    """Why it has none, as a clause."""
    earlier_namesakes: int = 0
    """How many kernels of its name a notebook defines above it."""

    @property
    def key(self) -> str:
        """What tells its definition from the others of its file, also after a fix."""
        return definition_key(self.name, self.earlier_namesakes)

    @property
    def label(self) -> str:
        """Its name, with what tells it from its other instantiations: template arguments, or else types."""
        if self.passing in ("numba", "generated"):
            return self.name + self.signature
        return without_parameters(self.signature) or self.name

    @property
    def rests_on(self) -> str:
        """What its numbers rest on that may differ in a real run, as it reads after "with". Empty if nothing does."""
        if self.signature_source == "assumed":
            return "assumed types"
        return {"known": "", "likely": "likely values", "assumed": "assumed values"}[self.value_source]

    @property
    def is_assumed(self) -> bool:
        """Whether a type or a value was made up, so that nothing in it is an error or a warning."""
        return "assumed" in (self.signature_source, self.value_source)

    def without_code(self) -> Kernel:
        """What a report needs of it, at a small part of the size."""
        return replace(self, binary=self.binary and replace(self.binary, cubin=b"", ptx=""), listing=None, types={})

    def failed(self, failure: Failure) -> Kernel:
        """Counts that it already has stay, with a note."""
        if self.binary:
            end = "" if failure.tool_missing else "."  # it would be copied with the command
            notes = (*self.notes, f"Its machine code was not checked: {failure.message}{end}")
            return replace(self, notes=notes, tool_failed=True, failure=failure)
        return replace(self, reason=failure.message, tool_failed=True, failure=failure)
