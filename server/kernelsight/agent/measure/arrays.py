"""Makes the contents of buffers, and compares what two kernels left in them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..messages.measure import Buffer, Difference
from .driver import DeviceError


def _random(generator: Any, dtype: Any, count: int) -> Any:
    """Fractions of 1, and for integers values below 100, which any integer type holds."""
    if dtype.kind in "biu":
        return generator.integers(0, 2 if dtype.kind == "b" else 100, count, dtype=np.uint8)
    if dtype.kind == "c":
        return generator.random(2 * count).view(np.complex128)
    return generator.random(count, dtype=np.float64 if dtype.itemsize > 4 else np.float32)


def _values(buffer: Buffer, earlier: Sequence[Any]) -> Any:
    count, numbers, generator = buffer["count"], buffer["numbers"], np.random.default_rng(len(earlier))
    match buffer["fill"]:
        case "file":
            return np.fromfile(buffer["file"], buffer["dtype"])
        case "converted":
            return earlier[int(numbers[0])]
        case "full":
            return np.full(count, numbers[0])
        case "arange":
            return np.arange(count) * numbers[0]
        case "integers":
            return generator.integers(numbers[0], numbers[1], count)
        case "permutation":
            return generator.permutation(count)
    return _random(generator, np.dtype(buffer["dtype"]), count)


def contents(buffers: Iterable[Buffer]) -> list[Any]:
    """The same on every run."""
    made: list[Any] = []
    for buffer in buffers:
        values = _values(buffer, made)
        made.append(values.astype(buffer["dtype"], copy=False))
        if values.size != buffer["count"]:
            raise DeviceError(f"the kept values of `{buffer['name']}` are damaged, so record them again")
        if made[-1].dtype.kind in "iu" and made[-1] is not values and not np.array_equal(made[-1], values):
            raise DeviceError(f"the values of `{buffer['name']}` do not fit in {buffer['dtype']}")
    return made


def same(a: Any, b: Any) -> bool:
    """Bit for bit; by value where the types differ."""
    if a.dtype == b.dtype:
        return bool(np.array_equal(a.view(np.uint8), b.view(np.uint8)))
    return bool(np.array_equal(a, b, equal_nan=True))


def _difference(name: str, a: Any, b: Any) -> Difference:
    unequal = (a != b) & ((a == a) | (b == b))  # NaN equals NaN here
    wide = np.clongdouble if a.dtype.kind == "c" else np.longdouble  # which holds any 64-bit integer
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(a[unequal].astype(wide) - b[unequal].astype(wide)), nan=np.inf, posinf=np.inf)
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
    return Difference(name=name, absolute=float(gaps.max(initial=0)), scale=float(scale))


def largest_difference(pairs: Iterable[tuple[str, Any, Any]]) -> Difference | None:
    found = (_difference(name, a, b) for name, a, b in pairs if not same(a, b))
    return max(found, key=lambda each: each["absolute"] / (each["scale"] or 1), default=None)
