"""Lays out a launch's arguments as the kernel's compiler expects them."""

from __future__ import annotations

import base64
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple, cast

from kernelsight.agent.messages.layout import extent, packed
from kernelsight.agent.messages.measure import Buffer, Piece, Variant
from kernelsight.measuring import elementwise
from kernelsight.measuring.inputs import Array, Inputs, Number, UnmeasurableError, Value
from kernelsight.measuring.parameters import FORMATS, Form, Parameter, sizes_of
from kernelsight.model.machine import Binary

_PYTHON = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_GRID_BARRIER = ("%envreg1", "cudaCGGetIntrinsicHandle")
"""How PTX finds the barrier of a whole grid, which only a cooperative launch has."""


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
    placed = arena.place(array, parameter.name, _element(array, parameter, original), parameter.layout)
    if array.allocated:
        return placed
    if parameter.ndim not in (None, len(array.shape)):
        raise UnmeasurableError(f"`{parameter.name}` has {parameter.ndim} dimensions, not {len(array.shape)}")
    wanted = placed.strides if parameter.layout == "A" else packed(array.shape, placed.itemsize, parameter.layout)
    if any(length > 1 and a != b for length, a, b in zip(array.shape, placed.strides, wanted, strict=True)):
        raise UnmeasurableError(f"`{parameter.name}` must be contiguous in {parameter.layout} order")
    return placed


def _array(placed: Placed, form: Form) -> list[list[Piece]]:
    address, itemsize, shape, strides = placed
    if form == "numba array":  # two null pointers that only the host uses come first
        return [[piece] for piece in (*_words(0, 0, prod(shape), itemsize), address, *_words(*shape, *strides))]
    return [[address, *_words(prod(shape), *shape, *strides)] if form == "cupy array" else [address]]


def _item(value: Value, name: str) -> Parameter:
    """A signature's tuple takes what it is given."""
    if isinstance(value, Number):
        return Parameter(name, "numba scalar", value.dtype or _PYTHON[type(value.value)])
    return Parameter(name, "numba array" if isinstance(value, Array) else "numba tuple", None)


def _pass(value: Value, parameter: Parameter, original: Parameter | None, arena: Arena) -> list[list[Piece]]:
    """The machine's parameters for one of the source's. numba flattens everything into single words."""
    name, form = parameter.name, parameter.form
    if isinstance(value, tuple) and form == "numba tuple":
        return [pieces for item in value for pieces in _pass(item, _item(item, name), None, arena)]
    if isinstance(value, Number) and form in ("scalar", "numba scalar"):
        pieces = _scalar(value, name, parameter.dtype)
        return [pieces] if form == "scalar" else [[piece] for piece in pieces]
    if isinstance(value, Number) and form == "pointer" and value.value == 0:
        return [_words(0)]
    if isinstance(value, Array) and parameter.takes_array:
        return _array(_place(value, parameter, original, arena), form)
    wanted = "an array" if parameter.takes_array else "a tuple" if form == "numba tuple" else "a number"
    raise UnmeasurableError(f"`{name}` takes {wanted}")


Given = tuple[Value, Parameter, Parameter | None]
"""A value, its parameter, and that parameter before a fix."""


def _pass_elementwise(given: Sequence[Given], indexer_bytes: int, arena: Arena) -> Iterator[list[Piece]]:
    """The indexer holds its size, its shape and an index, so its bytes tell how many axes CuPy left."""
    *given, (loop, _, _) = given
    shape = tuple(int(each.value.real) for each in cast(tuple[Number, ...], loop))
    placed = {
        at: _place(value, parameter, original, arena)
        for at, (value, parameter, original) in enumerate(given)
        if parameter.broadcast and isinstance(value, Array)
    }
    strides = [elementwise.stretched(each.shape, each.strides, shape) for each in placed.values()]
    shape, strides = elementwise.joined(shape, strides, indexer_bytes // 16)
    views = {at: placed[at]._replace(shape=shape, strides=steps) for at, steps in zip(placed, strides, strict=True)}
    for at, each in enumerate(given):
        yield from _array(views[at], "cupy array") if at in views else _pass(*each, arena)
    yield _words(prod(shape), *shape, *[0] * len(shape))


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
    named, sizes = {each.name: each for each in originals}, sizes_of(binary)
    given = [(value, each, named.get(each.name)) for value, each in zip(inputs.arguments, parameters, strict=True)]
    if sizes and parameters and parameters[-1].form == "indexer":
        passed = list(_pass_elementwise(given, sizes[-1], arena))
    else:
        passed = [pieces for each in given for pieces in _pass(*each, arena)]
    if sizes != [sum(len(piece) // 2 if isinstance(piece, str) else 8 for piece in pieces) for pieces in passed]:
        raise UnmeasurableError("the compiled kernel takes its arguments in a way that is not known")
    return Variant(
        label=label,
        cubin=base64.b64encode(binary.cubin).decode(),
        symbol=binary.symbol,
        grid=list(inputs.grid),
        block=list(inputs.block),
        shared=inputs.shared,
        cooperative=any(sign in binary.ptx for sign in _GRID_BARRIER),
        parameters=passed,
    )
