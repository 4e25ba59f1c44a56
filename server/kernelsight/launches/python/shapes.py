"""What is known of an array, and the ways of changing it that all array libraries share."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from itertools import chain
from math import prod

from kernelsight.launches.python import dtypes
from kernelsight.launches.python.budget import ITEMS_MADE, charge
from kernelsight.launches.python.values import Gap, Value, describe
from kernelsight.model.kernel import Argument

MAX_NESTED_ITEMS = 1 << 22
_NUMBERS = frozenset({bool, int, float, complex})
Shape = tuple[int | None, ...]
PYTHON_INT = Argument(dtype="int64", shape=(), python=True)
PYTHON_FLOAT = Argument(dtype="float64", shape=(), python=True)


def as_int(value: Value) -> int | None:
    data = describe(value)
    return data.bounds[0] if data and data.is_scalar and data.bounds and data.bounds[0] == data.bounds[1] else None


def shape_of(value: Value) -> Shape | None:
    """A value that is passed as a shape."""
    if isinstance(value, tuple | list):
        return None if len(value) > 64 or any(isinstance(each, Gap) for each in value) else tuple(map(as_int, value))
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
    shape: list[int] = []
    level = [value]
    while level and all(isinstance(each, list | tuple | range) for each in level) and len(shape) < 32:
        rows = [(each[0], each[-1]) if isinstance(each, range) and each else each for each in level]
        if sum(map(len, rows)) > MAX_NESTED_ITEMS:
            return None
        shape.append(_length(level[0]))
        level = list(chain.from_iterable(rows))
        charge(len(rows) // 8 + len(level) // ITEMS_MADE)
        if not _NUMBERS.issuperset(map(type, level)):  # a row that is there many times is read once
            level = list(dict(zip(map(id, level), level, strict=True)).values())
    if not shape:
        data = describe(value)
        return data and replace(data, python=False)
    if not level:
        return array("float64", tuple(shape))
    return _of_elements(level, tuple(shape))


def _length(row: Value) -> int:
    return max(0, -((row.start - row.stop) // row.step)) if isinstance(row, range) else len(row)


def _of_elements(elements: list[Value], shape: Shape) -> Argument | None:
    """The array of some shape whose elements, or whose rows, are among these."""
    if _NUMBERS.issuperset(kinds := set(map(type, elements))):
        ends = [min(elements), max(elements)] if kinds <= {int, bool} else [kind() for kind in kinds]
        elements = list(map(int, ends)) if kinds == {int, bool} else ends
    charge(len(elements))
    items = [describe(each) if not isinstance(each, list | tuple | range) else None for each in elements]
    known = [item for item in items if item and item.dtype in dtypes.DTYPES]
    if len(known) < len(items):
        return None
    dtype = reduce(dtypes.promote, sorted({str(item.dtype) for item in known}))
    made = array(dtype, None if known[0].shape is None else (*shape, *known[0].shape))
    ends = [end for item in known if item.bounds for end in item.bounds]
    return (
        replace(made, bounds=(min(ends), max(ends))) if len(ends) == 2 * len(items) and "float" not in dtype else made
    )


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
