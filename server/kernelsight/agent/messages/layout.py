"""Where the elements of a strided array lie, in memory and in a file of kept values."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod


def packed(shape: Sequence[int], itemsize: int, layout: str = "C") -> tuple[int, ...]:
    """The strides of a contiguous array, in bytes."""
    return tuple(itemsize * prod(shape[:axis] if layout == "F" else shape[axis + 1 :]) for axis in range(len(shape)))


def extent(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """How far the first element lies above the lowest byte, and the bytes from the lowest to the highest."""
    if 0 in shape:
        return 0, 0
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return -sum(min(each, 0) for each in reaches), sum(map(abs, reaches)) + itemsize
