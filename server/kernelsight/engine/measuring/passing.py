"""Lays out a launch's arguments as the kernel's compiler expects them."""

from __future__ import annotations

import base64
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from kernelsight.agent.messages.layout import extent, packed
from kernelsight.agent.messages.measure import Buffer, Piece, Variant
from kernelsight.engine.measuring.inputs import Array, Inputs, Number, UnmeasurableError, Value
from kernelsight.engine.measuring.parameters import FORMATS, Parameter, sizes_of
from kernelsight.model.machine import Binary

_PYTHON = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class Placed(NamedTuple):
    """An array in a buffer."""

    address: Piece
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _itemsize(dtype: str) -> int:
    return struct.calcsize("<" + FORMATS[dtype])


def _words(*values: int) -> list[Piece]:
    return [struct.pack("<q", each).hex() for each in values]


@dataclass
class Arena:
    """The buffers of one timed run. Both kernels get the same buffer for an array, unless its type differs."""

    buffers: list[Buffer] = field(default_factory=list)
    _known: dict[Array, dict[str, int]] = field(default_factory=dict)

    def place(self, array: Array, name: str, dtype: str, layout: str) -> Placed:
        itemsize = _itemsize(dtype)
        steps = packed(array.shape, 1, array.layout or layout)
        if array.strides:
            own = _itemsize(array.dtype or dtype)
            if any(stride % own for stride in array.strides):
                raise UnmeasurableError(f"the strides of `{name}` are no multiples of its elements")
            steps = tuple(stride // own for stride in array.strides)
        first, count = extent(array.shape, steps, 1)
        known = self._known.setdefault(array, {})
        if dtype not in known:
            fill, numbers = ("converted", [min(known.values())]) if known else (array.fill, array.numbers)
            known[dtype] = len(self.buffers)
            buffer = Buffer(name=name, dtype=dtype, count=count, fill=fill, numbers=list(numbers))
            self.buffers.append({**buffer, "file": str(array.file)} if array.file else buffer)
        return Placed((known[dtype], first * itemsize), itemsize, array.shape, tuple(s * itemsize for s in steps))


def _scalar(number: Number, name: str, dtype: str | None) -> list[Piece]:
    """A complex number is two pieces."""
    if dtype not in FORMATS:
        raise UnmeasurableError(f"`{name}` is of a type that cannot be made up: only numbers and arrays of them can")
    value = number.value
    parts = [value.real, value.imag] if dtype.startswith("complex") else [value]
    try:
        return [struct.pack("<" + FORMATS[dtype][0], part).hex() for part in parts]
    except (struct.error, OverflowError):
        raise UnmeasurableError(f"`{name}` is {dtype}, which cannot hold {value}") from None


def _element(array: Array, parameter: Parameter, original: Parameter | None) -> str:
    """A pointer takes memory of any type. Where the fix changed the type, the array is converted."""
    changed = original is not None and original.dtype != parameter.dtype
    dtype = parameter.dtype if changed else array.dtype or parameter.dtype
    if dtype not in FORMATS:
        cure = f"its elements are {dtype}" if dtype else "give it a `dtype=` in a launch comment"
        raise UnmeasurableError(f"`{parameter.name}` is no array of plain numbers ({cure})")
    if parameter.form != "pointer" and parameter.dtype not in (dtype, None):
        raise UnmeasurableError(f"`{parameter.name}` holds {parameter.dtype}, not {dtype}")
    return dtype


def _place(array: Array, parameter: Parameter, original: Parameter | None, arena: Arena) -> Placed:
    if parameter.ndim not in (None, len(array.shape)):
        raise UnmeasurableError(f"`{parameter.name}` has {parameter.ndim} dimensions, not {len(array.shape)}")
    placed = arena.place(array, parameter.name, _element(array, parameter, original), parameter.layout)
    wanted = placed.strides if parameter.layout == "A" else packed(array.shape, placed.itemsize, parameter.layout)
    if any(length > 1 and a != b for length, a, b in zip(array.shape, placed.strides, wanted, strict=True)):
        raise UnmeasurableError(f"`{parameter.name}` must be contiguous in {parameter.layout} order")
    return placed


def _pass(value: Value, parameter: Parameter, original: Parameter | None, arena: Arena) -> Iterator[list[Piece]]:
    """The machine's parameters for one of the source's. numba flattens everything into single words."""
    name = parameter.name
    if isinstance(value, tuple) and parameter.form == "numba tuple":
        for item in value:
            dtype = (item.dtype or _PYTHON[type(item.value)]) if isinstance(item, Number) else None
            inner = Parameter(
                name, "numba scalar" if dtype else "numba array" if isinstance(item, Array) else "numba tuple", dtype
            )
            yield from _pass(item, inner, None, arena)
    elif isinstance(value, Number) and parameter.form in ("scalar", "numba scalar"):
        pieces = _scalar(value, name, parameter.dtype)
        yield from [pieces] if parameter.form == "scalar" else ([piece] for piece in pieces)
    elif isinstance(value, Number) and parameter.form == "pointer" and value.value == 0:
        yield _words(0)
    elif isinstance(value, Array) and parameter.takes_array:
        address, itemsize, shape, strides = _place(value, parameter, original, arena)
        if parameter.form == "pointer":
            yield [address]
        else:  # two null pointers that only the host uses come first
            yield from ([piece] for piece in (*_words(0, 0, prod(shape), itemsize), address, *_words(*shape, *strides)))
    else:
        wanted = "an array" if parameter.takes_array else "a tuple" if parameter.form == "numba tuple" else "a number"
        raise UnmeasurableError(f"`{name}` takes {wanted}")


def lay_out(
    label: str,
    binary: Binary,
    parameters: Sequence[Parameter],
    inputs: Inputs,
    arena: Arena,
    originals: Sequence[Parameter] = (),
) -> Variant:
    """`originals` are the parameters before a fix. Raises UnmeasurableError if the inputs do not fit the kernel."""
    if len(parameters) != len(inputs.arguments):
        raise UnmeasurableError(f"the kernel takes {len(parameters)} arguments, not {len(inputs.arguments)}")
    if not inputs.grid or not inputs.block or max(*inputs.grid, *inputs.block, inputs.shared) >= 2**31:
        raise UnmeasurableError("the kernel needs a grid and a block, of sizes below 2^31")
    named = {each.name: each for each in originals}
    passed = [
        pieces
        for value, parameter in zip(inputs.arguments, parameters, strict=True)
        for pieces in _pass(value, parameter, named.get(parameter.name), arena)
    ]
    sizes = [sum(len(piece) // 2 if isinstance(piece, str) else 8 for piece in pieces) for pieces in passed]
    if sizes_of(binary) != sizes:
        raise UnmeasurableError("the compiled kernel takes its arguments in a way that is not known")
    return Variant(
        label=label,
        cubin=base64.b64encode(binary.cubin).decode(),
        symbol=binary.symbol,
        grid=list(inputs.grid),
        block=list(inputs.block),
        shared=inputs.shared,
        cooperative="%envreg1" in binary.ptx
        or "cudaCGGetIntrinsicHandle" in binary.ptx,  # how a grid finds its barrier
        parameters=passed,
    )
