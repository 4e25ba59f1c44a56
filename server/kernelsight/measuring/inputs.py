"""One launch with everything that running it takes, apart from how a compiler wants it passed."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


class UnmeasurableError(Exception):
    """The message says why, as a clause."""


@dataclass(frozen=True)
class Number:
    value: bool | int | float | complex
    dtype: str | None = None
    """As the host had it. The parameter's type comes first."""


@dataclass(frozen=True, eq=False)
class Array:
    """One piece of memory: an array that is passed twice is the same object."""

    shape: tuple[int, ...]
    fill: str
    """See `agent.messages.measure.Buffer`."""
    numbers: tuple[float, ...] = ()
    file: Path | None = None
    dtype: str | None = None
    """None leaves it to the parameter."""
    layout: str | None = None
    """Likewise."""
    strides: tuple[int, ...] = ()
    """In bytes, where the layout is `A`."""
    allocated: bool = False
    """It is an output that CuPy would allocate, whatever shape the signature gives it."""


Value = Number | Array | tuple["Value", ...]


@dataclass(frozen=True)
class Inputs:
    origin: str
    """Such as `the launch comment on line 3`."""
    arguments: tuple[Value, ...]
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    """Both are empty where CuPy chooses them."""
    shared: int = 0
    notes: tuple[str, ...] = ()
    """Sentences on what was made up."""
    size: int | None = None
    """The `size` of an ElementwiseKernel's call."""
    comparable: bool = True
    """False for a fixed kernel that is given made-up values in place of a table of the original's."""
