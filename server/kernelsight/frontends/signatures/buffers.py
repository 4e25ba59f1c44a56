"""Completes a launch's argument types from the other kernels that are given the same arrays."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelsight.frontends.signatures.kinds import Kind
from kernelsight.launches.python.aliases import called_name
from kernelsight.launches.python.values import Symbol, Value, is_known

_TRANSFERS = ("to_device", "asarray", "as_cuda_array", "device_array_like", "zeros_like", "empty_like", "ones_like")


def identity(value: Value) -> object:
    """Equal for values of one type, such as `state.x` at two places, or an array and its copy on the device."""
    if not isinstance(value, Symbol):
        return None
    if value.op == "attribute" and (holder := identity(value.parts[0])):
        return holder, value.name
    if value.op == "item" and is_known(value.parts[1]) and (holder := identity(value.parts[0])):
        return holder, ast.Subscript, repr(value.parts[1])
    is_copy = value.op == "call" and called_name(value) in _TRANSFERS and len(value.parts) == 2 and not value.keywords
    return (identity(value.parts[1]) or value) if is_copy else value


def merged(own: Kind, other: Kind) -> Kind:
    """What one type leaves open, from another that does not contradict it."""
    if own.items is not None and other.items is not None and len(own.items) == len(other.items):
        return Kind(items=tuple(map(merged, own.items, other.items)))
    if own == Kind():
        return other
    pairs = ((own.dtype, other.dtype), (own.ndim, other.ndim))
    if own.items or other.items or any(a is not None and b is not None and a != b for a, b in pairs):
        return own
    ndim = other.ndim if own.ndim is None else own.ndim
    return replace(own, dtype=own.dtype or other.dtype, ndim=ndim, layout=own.layout or other.layout)


class Buffers:
    """Who gets which value, of all launches."""

    def __init__(self, launches: Sequence[tuple[Symbol, Sequence[Value]]]) -> None:
        """Each launch is its kernel and its arguments."""
        self._takers: dict[object, dict[tuple[Symbol, int], None]] = defaultdict(dict)
        for kernel, arguments in launches:
            for position, value in enumerate(arguments):
                if key := identity(value):
                    self._takers[key][kernel, position] = None

    def takers(self, value: Value) -> Iterator[tuple[Symbol, int]]:
        """Each kernel that gets a value, with the position of its parameter."""
        return iter(self._takers.get(identity(value), ()))
