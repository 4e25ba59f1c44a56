"""What a launch's arguments are, read from the interfaces that arrays publish. No array's memory is touched."""

from __future__ import annotations

import math
import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ..messages.layout import packed
from ..messages.record import NotedArgument

_PYTHON = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class Seen(NamedTuple):
    dtype: Any = None
    """A NumPy dtype, or its name."""
    shape: tuple[int, ...] | None = None
    strides: tuple[int, ...] = ()
    layout: str = ""
    """Empty but for an array."""
    address: int = 0
    on_device: bool = False
    value: Any = None
    python: bool = False
    items: tuple[Seen, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.shape is not None and self.layout else 0

    @property
    def kind(self) -> Hashable:
        """All that can make a compiler compile again."""
        return self.dtype, len(self.shape or ()), self.layout, self.python, tuple(each.kind for each in self.items)


def _array(interface: dict[str, Any], dtype: Any, on_device: bool) -> Seen:
    shape = tuple(map(int, interface["shape"]))
    strides = tuple(map(int, interface.get("strides") or packed(shape, dtype.itemsize)))

    def fits(layout: str) -> bool:
        axes = zip(shape, strides, packed(shape, dtype.itemsize, layout), strict=True)
        return 0 in shape or all(length == 1 or stride == wanted for length, stride, wanted in axes)

    return Seen(dtype, shape, strides, next(filter(fits, "CF"), "A"), interface["data"][0] or 0, on_device)


def look(value: Any) -> Seen:
    numpy = sys.modules["numpy"]  # both kernel libraries have imported it
    if type(value) in _PYTHON:
        return Seen(_PYTHON[type(value)], (), value=value, python=True)
    if isinstance(value, numpy.generic):
        return Seen(value.dtype, (), value=value.item() if value.dtype.kind in "biufc" else None)
    if isinstance(value, tuple):
        return Seen(items=tuple(map(look, value)))
    if isinstance(value, numpy.ndarray):
        return _array(value.__array_interface__, value.dtype, False)
    if interface := getattr(value, "__cuda_array_interface__", None):
        dtype = getattr(value, "dtype", None)
        return _array(interface, dtype if isinstance(dtype, numpy.dtype) else numpy.dtype(interface["typestr"]), True)
    return Seen()


def number(value: bool | int | float | complex) -> Any:
    """As JSON, which has neither infinities nor complex numbers."""
    if isinstance(value, complex):
        return {"complex": repr(value)}
    return {"float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _noted(seen: Seen) -> NotedArgument:
    if seen.shape is None:
        return NotedArgument(items=noted(seen.items)) if seen.items else NotedArgument()
    found = NotedArgument(dtype=str(seen.dtype), shape=list(seen.shape))
    if seen.layout:
        found["layout"] = seen.layout
    if seen.layout == "A":
        found["strides"] = list(seen.strides)
    if seen.python:
        found["python"] = True
    if seen.value is not None:
        found["value"] = number(seen.value)
    return found


def noted(arguments: Sequence[Seen]) -> list[NotedArgument]:
    found = list(map(_noted, arguments))
    for at, each in enumerate(arguments):
        if each.address and (first := arguments.index(each)) < at:
            found[at]["same_as"] = first
    return found
