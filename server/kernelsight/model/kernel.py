"""Kernels, their launches, and the errors that compilers gave for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Literal, NamedTuple

from kernelsight.model.machine import Binary, Listing, LoopRemark, Target
from kernelsight.model.text import Span

SignatureSource = Literal["pinned", "declared", "recorded", "launch", "assumed"]


class Related(NamedTuple):
    span: Span
    message: str


@dataclass(frozen=True)
class Problem:
    """An error of a compiler, at the user's text."""

    span: Span
    message: str
    related: tuple[Related, ...] = ()


@dataclass(frozen=True)
class Argument:
    """What host code says of one argument of a launch. None is unknown throughout."""

    span: Span | None = None
    dtype: str | None = None
    """By NumPy's name."""
    shape: tuple[int | None, ...] | None = None
    """Empty for a scalar."""
    layout: str | None = None
    """`C`, `F`, or `A` for neither."""
    bounds: tuple[int, int] | None = None
    """The least and greatest value of an integer, or of an integer array's elements."""
    python: bool = False
    """A plain Python number, which has no width of its own."""
    origin: Span | None = None
    """The expression that gave an array its dtype."""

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

    @property
    def threads(self) -> int | None:
        return prod(self.block) if self.block else None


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
