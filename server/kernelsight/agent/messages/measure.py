"""The messages of the process that times kernels. It knows no language: parameters come as bytes and addresses."""

from __future__ import annotations

from typing import NotRequired, TypedDict


class Buffer(TypedDict):
    """Device memory, and what it holds before each launch."""

    name: str
    dtype: str
    count: int
    fill: str
    """`random`, `full`, `arange`, `integers` or `permutation`; `file`; or `converted`, from the buffer `numbers[0]`."""
    numbers: list[float]
    file: NotRequired[str]


Piece = str | tuple[int, int]
"""Bytes in hexadecimal, or an address: a buffer and an offset into it."""


class Variant(TypedDict):
    label: str
    cubin: str
    """Base64."""
    symbol: str
    grid: list[int]
    block: list[int]
    shared: int
    cooperative: bool
    parameters: list[list[Piece]]


class MeasureRequest(TypedDict):
    buffers: list[Buffer]
    variants: list[Variant]
    """The original, then the fixed kernel if there is one."""
    patience: float
    """Seconds that one launch may take."""


class Difference(TypedDict):
    name: str
    absolute: float
    """Infinite where only one of two elements is finite."""
    scale: float
    """The largest finite magnitude in the original's array."""


class MeasureReply(TypedDict, total=False):
    error: str
    """A clause. Nothing else is then present."""
    device: str
    times: list[list[float]]
    """Seconds, by variant and round."""
    difference: Difference | None
    """The largest between the two variants' arrays, against each array's scale. None if every bit is the same."""
    repeats: bool
    """Whether the original gave the same arrays twice."""
    writes: bool
    """Whether the original changed any array."""
