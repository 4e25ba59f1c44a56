"""The messages of the numba agent."""

from __future__ import annotations

from typing import NotRequired, TypedDict

from . import Position, Step


class NumbaRequest(TypedDict):
    arch: str
    steps: list[Step]
    decorator: str
    """An expression over the slice's variables that makes the kernel's dispatcher."""
    signature: str
    """An expression for a signature, as `cuda.jit` takes it."""
    files: list[str]
    """What the compiler will read from disk."""
    wrapper: NotRequired[str]
    """`vectorize`, `guvectorize` or `reduce`: the kernel is the one that this builds around the function."""
    layout: NotRequired[str]
    """Of a generalised ufunc, such as `(n)->()`."""


class NumbaError(TypedDict):
    stage: str
    """`slice`, `signature` or `compile`."""
    kind: str
    """The name of the exception's class."""
    message: str
    chain: list[Position]
    """Where it arose, then the calls that led there."""


class NumbaDetails(TypedDict, total=False):
    symbol: str
    signature: str
    types: list[tuple[Position, list[str]]]
    error: NumbaError
