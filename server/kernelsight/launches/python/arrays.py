"""What NumPy, CuPy and numba would make: dtypes, shapes, layouts and value ranges."""

from __future__ import annotations

from dataclasses import replace

from kernelsight.launches.python import dtypes, ndarrays, tensors
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.shapes import (
    PYTHON_FLOAT,
    PYTHON_INT,
    array,
    as_int,
    cast,
    combined,
    of_nested,
    product,
    shape_of,
    transposed,
)
from kernelsight.launches.python.values import MISSING, Symbol, Value, describe, is_known, library_name, unknown
from kernelsight.model.kernel import Argument

__all__ = ["PYTHON_INT", "as_int", "of_nested", "shape_of"]

_TO_INT = ("builtins.len", "builtins.ord", "math.ceil", "math.floor", "math.trunc", "math.isqrt", "math.gcd")
_TO_FLOAT = "sqrt exp log log2 log10 pow sin cos tan asin acos atan atan2 tanh hypot fabs radians degrees"
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def _extent(extent: int | None) -> Value:
    return unknown("it is a size that is known only at run time", data=PYTHON_INT) if extent is None else extent


def _of_python(name: str, call: Symbol) -> Argument | None:
    """What `math` and the builtins make of numbers that are known only at run time."""
    given = [describe(each) for each in call.parts[1:]]
    if name in _TO_INT or (name == "builtins.round" and len(given) == 1):
        return PYTHON_INT
    if name.removeprefix("math.") in _TO_FLOAT.split():
        return PYTHON_FLOAT
    kinds = {each and replace(each, bounds=None, origin=None) for each in given}
    same = kinds.pop() if len(kinds) == 1 and name in ("builtins.min", "builtins.max", "builtins.abs") else None
    return same if same and same.shape == () and "complex" not in str(same.dtype) else None


def _of_method(receiver: Value, name: str, call: Symbol) -> Argument | None:
    if isinstance(receiver, Symbol) and receiver.callee.endswith((".default_rng", ".RandomState")):
        return ndarrays.random(name, call)
    data = describe(receiver) or Argument()
    if tensors.is_tensor(receiver) or name in tensors.OWN_METHODS:
        return tensors.method(data, name, call)
    return (
        ndarrays.method(data, name, call.parts[1:], call.keywords) if describe(receiver) or name == "astype" else None
    )


def of_call(call: Symbol) -> Argument | None:
    """What a call of a library function or method returns."""
    callee, name = call.parts[0], call.callee
    library, last = name.partition(".")[0], name.rpartition(".")[2]
    made = None
    if dtype_of(callee) and len(call.parts) == 2:
        made = cast(of_nested(call.parts[1]) or Argument(shape=()), callee)
        made = replace(made, python=True, shape=()) if library == "builtins" else made
    elif library in ("builtins", "math"):
        made = _of_python(name, call)
    elif library == "torch":
        made = tensors.function(last, call) if name.count(".") == 1 else None
    elif library in ("numpy", "cupy", "numba", "numba_cuda_mlir"):
        made = ndarrays.random(last, call) if ".random." in name else ndarrays.function(last, call)
    elif isinstance(callee, Symbol) and callee.op == "attribute":
        made = _of_method(callee.parts[0], callee.name, call)
    return replace(made, origin=call.site.span) if made and made.origin is None and call.site else made


def attribute(value: Symbol, name: str) -> Value:
    """An attribute of an array or a dtype, where it is known."""
    if dtype := dtype_of(value):
        kind, bits = dtypes.split(dtype)
        known = {"itemsize": bits // 8, "name": dtype, "kind": kind[0], "type": Symbol("name", f"numpy.{dtype}")}
        return known.get(name, MISSING) if value.op == "call" else MISSING
    data = value.data or Argument()
    if name == "size" and tensors.is_tensor(value):
        return MISSING  # a method
    if data.dtype not in dtypes.DTYPES:
        data = replace(data, dtype=None)
    if name == "dtype" and data.dtype:
        return dtypes.as_value(data.dtype)
    if name == "itemsize" and data.dtype:
        return dtypes.split(data.dtype)[1] // 8
    if name == "size" and data.size is not None:
        return data.size
    if name == "nbytes" and data.size is not None and data.dtype:
        return data.size * dtypes.split(data.dtype)[1] // 8
    if name == "ndim" and data.shape is not None:
        return len(data.shape)
    return tuple(map(_extent, data.shape)) if name == "shape" and data.shape is not None else MISSING


def of_attribute(symbol: Symbol) -> Argument | None:
    if symbol.name in ("size", "ndim", "nbytes", "itemsize"):
        return PYTHON_INT
    data = describe(symbol.parts[0])
    if data and symbol.name in ("real", "imag") and (data.dtype or "").startswith("complex"):
        part = f"float{dtypes.split(str(data.dtype))[1] // 2}"
        return replace(data, dtype=part, layout="A" if data.shape else data.layout, origin=None)
    return transposed(data) if data and symbol.name == "T" else None


def of_name(name: str) -> Argument | None:
    return describe(0.0) if name in ("numpy.pi", "numpy.inf", "numpy.nan", "numpy.e", "cupy.pi", "cupy.inf") else None


def of_item(base: Symbol, index: Value) -> Argument | None:
    """A view or an element. Subscripts that are arrays give little more than the dtype."""
    if base.op == "attribute" and base.name == "shape" and not isinstance(index, slice):
        return PYTHON_INT
    data = base.data
    if data and isinstance(index, str):
        return Argument(dtype=dtypes.field_of(data.dtype, index), shape=data.shape)
    if data is None or data.shape is None:
        return data and Argument(dtype=data.dtype, bounds=data.bounds)
    given = list(index) if isinstance(index, tuple) else [index]
    rest = [slice(None)] * (len(data.shape) - sum(each is not None and each is not ... for each in given))
    at = next((position for position, each in enumerate(given) if each is ...), len(given))
    extents, shape, cuts = iter(data.shape), [], ""
    for each in (*given[:at], *rest, *given[at + 1 :]):
        extent = 1 if each is None else next(extents, None)
        if isinstance(each, slice):
            count = len(range(extent)[each]) if extent is not None and is_known(each) and each.step != 0 else None
            whole = each.start is None and each.stop is None
            shape.append(count)
            cuts += "s" if each.step not in (None, 1) else "w" if whole or (count and count == extent) else "p"
        elif each is None:
            shape.append(1)
        elif (found := describe(each)) and found.shape == ():
            cuts += "i"
        else:
            picked = len(data.shape) == len(given) == 1 and found and found.shape and len(found.shape) == 1
            return replace(array(data.dtype, (None,)) if picked else Argument(dtype=data.dtype), bounds=data.bounds)
    # Contiguous: single subscripts, at most one part of an axis, then whole axes.
    after = (cuts[::-1] if data.layout == "F" else cuts).lstrip("i").removeprefix("p")
    layout = data.layout if not after.strip("w") else data.layout and "A"
    if layout == "A" and any(extent in (0, 1) for extent in (*shape, *data.shape)):
        layout = None  # NumPy ignores the strides of such axes
    return replace(data, shape=tuple(shape), layout=array(None, tuple(shape), layout).layout)


def of_operator(op: str, operands: tuple[Value, ...]) -> Argument | None:
    described = [describe(operand) for operand in operands]
    a, b = described[0], described[-1]
    if a is None or b is None or a.dtype not in dtypes.DTYPES or b.dtype not in dtypes.DTYPES:
        return None
    promote = tensors.promote if any(map(tensors.is_tensor, operands)) else ndarrays.promote
    dtype = promote(op, a, b)
    if op in _COMPARISONS or op == "not":
        dtype = "bool"
    return product(dtype, a, b) if op == "@" else combined(dtype, a, b)


def same(a: Value, b: Value) -> bool | None:
    """Whether two values of which one is a library's are equal, where that is known."""
    if dtype_of(a) and dtype_of(b):
        return dtype_of(a) == dtype_of(b)
    if library_name(a) and library_name(a) == library_name(b):
        return True
    if a is None or b is None:
        other = b if a is None else a
        return False if not isinstance(other, Symbol) or other.data or dtype_of(other) else None
    return None
