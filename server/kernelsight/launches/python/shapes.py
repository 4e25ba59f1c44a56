"""What is known of an array, and the ways of changing it that all array libraries share."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from kernelsight.launches.python import dtypes
from kernelsight.launches.python.values import Value, describe
from kernelsight.model.kernel import Argument

Shape = tuple[int | None, ...]
PYTHON_INT = Argument(dtype="int64", shape=(), python=True)
PYTHON_FLOAT = Argument(dtype="float64", shape=(), python=True)


def as_int(value: Value) -> int | None:
    data = describe(value)
    return data.bounds[0] if data and data.shape == () and data.bounds and data.bounds[0] == data.bounds[1] else None


def shape_of(value: Value) -> Shape | None:
    """A value that is passed as a shape."""
    if isinstance(value, tuple | list):
        return tuple(map(as_int, value))
    data = describe(value)
    return (as_int(value),) if data and data.shape == () else None


def array(dtype: str | None, shape: Shape | None, layout: Value = "C") -> Argument:
    """An array that is contiguous in both orders counts as `C`, as it does for numba."""
    flat = shape is not None and sum(extent != 1 for extent in shape) <= 1
    order = "C" if flat and layout in ("C", "F") else layout
    return Argument(dtype=dtype, shape=shape, layout=order if order in ("C", "F", "A") else None)


def of_nested(value: Value) -> Argument | None:
    """What `np.array` makes of numbers, arrays and lists of them."""
    if getattr(value, "callee", "") == "builtins.tuple" and (inner := of_nested(value.argument(0, ""))):
        return replace(inner, layout="C", origin=None)
    if isinstance(value, range):
        value = [value[0], value[-1], *[value[0]] * (min(len(value), 1 << 16) - 2)][: len(value)] if value else []
    if not isinstance(value, list | tuple):
        data = describe(value)
        return data and replace(data, python=False)
    items = [of_nested(item) for item in value]
    known = [item for item in items if item and item.dtype in dtypes.DTYPES]
    if not items or len(known) < len(items):
        return None if items else array("float64", (0,))
    dtype = str(known[0].dtype)
    for other in {item.dtype for item in known}:
        dtype = dtypes.promote(dtype, str(other))
    ends = [end for item in known if item.bounds for end in item.bounds]
    made = array(dtype, None if known[0].shape is None else (len(items), *known[0].shape))
    return replace(made, bounds=(min(ends), max(ends))) if len(ends) == 2 * len(items) else made


def cast(data: Argument, wanted: Value) -> Argument:
    if wanted is None:
        return data
    dtype = dtypes.element_of(wanted)
    fits = dtypes.limits(dtype) if dtype in dtypes.DTYPES else None
    kept = fits and data.bounds and fits[0] <= data.bounds[0] and data.bounds[1] <= fits[1]
    return replace(data, dtype=dtype, bounds=data.bounds if kept else None, python=False, origin=None)


def reshaped(data: Argument, wanted: Value) -> Argument:
    shape = shape_of(wanted)
    if shape and -1 in shape:
        rest = [extent for extent in shape if extent != -1]
        missing = data.size // prod(filter(None, rest)) if data.size is not None and all(rest) else None
        shape = tuple(missing if extent == -1 else extent for extent in shape)
    return replace(data, shape=shape, python=False, layout="C" if data.layout == "C" else None)


def copied(data: Argument, order: Value) -> Argument:
    flat = data.shape is not None and len(data.shape) <= 1
    layout = order if order in ("C", "F") else "C" if flat else None if data.layout == "A" else data.layout
    return replace(data, layout=array(None, data.shape, layout).layout)


def transposed(data: Argument) -> Argument:
    if data.shape is not None and len(data.shape) <= 1:
        return data
    shape = data.shape and data.shape[::-1]
    layout = {"C": "F", "F": "C"}.get(str(data.layout))
    return replace(data, shape=shape, layout=array(None, shape, layout).layout)


def with_axis(data: Argument, axis: Value, extent: int | None = 1) -> Argument:
    if data.shape is None or not isinstance(axis, int):
        return replace(data, shape=None, layout=None)
    at = axis if axis >= 0 else len(data.shape) + 1 + axis
    shape = (*data.shape[:at], extent, *data.shape[at:])
    return replace(data, shape=shape, layout=data.layout if len(data.shape) > 1 or data.layout != "F" else "C")


def combined(dtype: str | None, a: Argument, b: Argument) -> Argument:
    """The result of an operation on each pair of elements."""
    shape: Shape | None = None
    if a.shape is not None and b.shape is not None:
        count = max(len(a.shape), len(b.shape))
        pairs = zip((1,) * (count - len(a.shape)) + a.shape, (1,) * (count - len(b.shape)) + b.shape, strict=True)
        shape = tuple(y if x == 1 else x if y in (1, None) else y for x, y in pairs)
    # A result follows its operands' strides, which are not known for a view that is not contiguous.
    layouts = {each.layout for each in (a, b) if each.shape is None or len(each.shape) > 1}
    layout = "F" if layouts == {"F"} else "C" if layouts <= {"C"} else None
    return replace(array(dtype, shape, layout), python=a.python and b.python)


def product(dtype: str | None, a: Argument, b: Argument) -> Argument:
    """Of vectors and matrices."""
    if a.shape and b.shape and max(len(a.shape), len(b.shape)) <= 2:
        return array(dtype, (*a.shape[:-1], *b.shape[1:]))
    return array(dtype, None)
