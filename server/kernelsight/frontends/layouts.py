"""How the arguments of a launch lie in a kernel's PTX parameters, for each way of passing them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from math import prod

from kernelsight.agent.messages.layout import packed
from kernelsight.launches.python.dtypes import DTYPES, split
from kernelsight.model.dry_run import Field
from kernelsight.model.kernel import Argument, Kernel, Launch
from kernelsight.syntax.cpp import types

ASSUMED_EXTENT = 1024
Layout = list[tuple[Field, ...]]
_INTEGER = re.compile(r"(?:(?:const|(?:un)?signed|short|long|int|char|(?:std::)?(?:u?int\d+|s?size|ptrdiff)_t)\s*)+\w*")


def element_bytes(dtype: str | None) -> int:
    """0 where it is not known."""
    if dtype in DTYPES:
        return 1 if dtype == "bool" else split(str(dtype))[1] // 8
    return types.size_of(types.parse_type(dtype or "", lambda _: None)) or 0


def _items(text: str) -> list[str]:
    """What stands between the commas of the last pair of parentheses."""
    found, depth, end = [], 0, len(text) - 1
    for at in reversed(range(len(text))):
        depth += (text[at] in ")]>") - (text[at] in "([<")
        if depth == 0 or (depth == 1 and text[at] == ","):
            found.append(text[at + 1 : end].strip())
            end = at
        if depth == 0:
            break
    return [each for each in reversed(found) if each not in ("", "void")]


def _value(argument: Argument) -> int | None:
    known = argument.is_scalar and argument.bounds and argument.bounds[0] == argument.bounds[1]
    return argument.bounds[0] if known and argument.bounds else None


def _pointer(number: int, argument: Argument, dtype: str | None, may_leave_view: bool) -> Field:
    """With `may_leave_view`, the kernel gets a bare pointer, by which it may rightly reach the rest of an array."""
    width = element_bytes(dtype)
    is_whole = argument.layout in ("C", "F") and not argument.is_scalar and not (may_leave_view and argument.view)
    size = argument.size * width if is_whole and width and argument.size is not None else None
    return Field("pointer", number, 0, size, element=dtype or "", element_bytes=width)


def _geometry(number: int, shape: Sequence[int | None], width: int, layout: str | None) -> Iterator[Field]:
    """The number of elements, the extents and the strides."""
    extents = [ASSUMED_EXTENT if each is None else each for each in shape]
    yield Field("integer", number, 0, prod(extents), None in shape)
    for given, extent in zip(shape, extents, strict=True):
        yield Field("integer", number, 0, extent, given is None)
    for axis, stride in enumerate(packed(extents, width or 8, layout or "C")):
        inner = shape[:axis] if layout == "F" else shape[axis + 1 :]
        yield Field("integer", number, 0, stride, None in inner or not width or layout not in ("C", "F"))


def _numba_array(number: int, dtype: str, axes: list[str], argument: Argument) -> Iterator[Field]:
    layout = "C" if axes[-1:] in ([], ["::1"]) else "F" if axes[0] == "::1" else argument.layout
    fits = argument.shape is not None and len(argument.shape) == len(axes)
    shape = argument.shape if argument.shape is not None and fits else (None,) * len(axes)
    size, *rest = _geometry(number, shape, element_bytes(dtype), layout)
    unused = Field("integer", number, 0, 0)  # what would own its memory on the host
    itemsize = Field("integer", number, 0, element_bytes(dtype) or None)
    yield from (unused, unused, size, itemsize, _pointer(number, argument if fits else Argument(), dtype, False), *rest)


def _numba(number: int, kind: str, argument: Argument) -> Iterator[Field]:
    """Arrays, tuples and complex numbers are taken apart."""
    if array := re.fullmatch(r"(.*)\[([:, 1]+)\]", kind):
        yield from _numba_array(number, array[1], array[2].split(", "), argument)
    elif array := re.fullmatch(r"[\w ]*array\((\w+), 0d, \w\)", kind):
        yield from _numba_array(number, array[1], [], argument)
    elif repeated := re.fullmatch(r"UniTuple\((.*) x (\d+)\)", kind):
        yield from [*_numba(number, repeated[1], Argument())] * int(repeated[2])
    elif kind.startswith("Tuple("):
        yield from (field for each in _items(kind) for field in _numba(number, each, Argument()))
    elif kind.startswith(("float", "complex")):
        yield from [Field("float", number)] * (2 if kind.startswith("complex") else 1)
    elif kind.startswith(("record", "xoroshiro")) or kind.endswith("*"):
        yield Field("pointer", number)
    elif not kind.startswith("omitted"):
        yield Field("integer", number, 0, _value(argument))


def _cpp(number: int, kind: str, argument: Argument, as_bytes: bool) -> tuple[Field, ...]:
    """Nothing for a structure, or for a type that is behind another name."""
    if "*" in kind.rpartition(">")[2] or "[" in kind:
        vector = None if as_bytes else re.fullmatch(r"(?:const )?(\w+[1-4])(?: const)? ?\*[\w ]*", kind)
        return (_pointer(number, argument, argument.dtype or (vector[1] if vector else None), True),)
    if re.match(r"(?:const\s+)?(?:float|double)\b", kind):
        return (Field("float", number),)
    value = _value(argument)
    if re.match(r"(?:const\s+)?bool\b", kind):
        return (Field("integer", number, 0, value and (value & 255 if as_bytes else 1)),)
    if not _INTEGER.fullmatch(kind) or not re.search(r"\b(?:(?:un)?signed|short|long|int|char|\w+_t)\b", kind):
        return ()
    too_narrow = as_bytes and element_bytes(argument.dtype) < (8 if re.search("long|64|size|diff", kind) else 4)
    return (Field("integer", number, 0, None if too_narrow else value),)


def cupy_array(number: int, argument: Argument) -> tuple[Field, ...]:
    """The `CArray` of generated code, or a number."""
    if argument.is_scalar:
        is_integer = argument.dtype is not None and argument.dtype.startswith(("int", "uint", "bool"))
        return (Field("integer", number, 0, _value(argument)),) if is_integer else ()
    pointer = _pointer(number, argument, argument.dtype, True)
    geometry = _geometry(number, argument.shape, pointer.element_bytes, argument.layout) if argument.shape else ()
    return tuple(each._replace(offset=8 * at) for at, each in enumerate([pointer, *geometry]))


def layout(kernel: Kernel, launch: Launch) -> Layout:
    """The fields of each parameter."""
    if kernel.passing == "generated":
        return [cupy_array(*each) for each in enumerate(launch.arguments or ())]
    kinds = _items(kernel.signature)
    fits = launch.arguments is not None and len(launch.arguments) == len(kinds)
    pairs = zip(kinds, launch.arguments if launch.arguments and fits else [Argument()] * len(kinds), strict=True)
    if kernel.passing == "numba":
        return [(field,) for number, pair in enumerate(pairs) for field in _numba(number, *pair)]
    return [_cpp(number, *pair, kernel.passing != "converted") for number, pair in enumerate(pairs)]
