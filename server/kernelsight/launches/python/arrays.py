"""What NumPy, CuPy and numba would make: dtypes, shapes, layouts and value ranges."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from kernelsight.launches.python import dtypes
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.values import MISSING, Symbol, Value, describe, is_known, library_name, unknown
from kernelsight.model.kernel import Argument

Shape = tuple[int | None, ...]

_FILLED = {"zeros": 1, "ones": 1, "empty": 1, "full": 2, "ndarray": 1}
"""By the position of their dtype."""
_FILLED |= dict.fromkeys(("device_array", "pinned_array", "mapped_array", "managed_array"), 1)
_COPIES = {"array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray", "copy", "to_device", "asnumpy"}
_COPIES |= {"as_cuda_array"}
_TO_FLOAT = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh", "arctan", "floor", "ceil")
_SAME = ("abs", "absolute", "negative", "square", "sort", "clip", "roll", "nan_to_num", "round")
_RANDOM_BY_SIZE = {"random": 0, "random_sample": 0, "standard_normal": 0, "uniform": 2, "normal": 2}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
PYTHON_INT = Argument(dtype="int64", shape=(), python=True)


def as_int(value: Value) -> int | None:
    data = describe(value)
    return data.bounds[0] if data and data.shape == () and data.bounds and data.bounds[0] == data.bounds[1] else None


def shape_of(value: Value) -> Shape | None:
    """A value that is passed as a shape."""
    if isinstance(value, tuple | list):
        return tuple(map(as_int, value))
    data = describe(value)
    return (as_int(value),) if data and data.shape == () else None


def _extent(extent: int | None) -> Value:
    return unknown("it is a size that is known only at run time", data=PYTHON_INT) if extent is None else extent


def _array(dtype: str | None, shape: Shape | None, layout: Value = "C") -> Argument:
    order = "C" if shape is not None and len(shape) <= 1 and layout in ("C", "F") else layout
    return Argument(dtype=dtype, shape=shape, layout=order if order in ("C", "F", "A") else None)


def of_nested(value: Value) -> Argument | None:
    """What `np.array` makes of numbers, arrays and lists of them."""
    if isinstance(value, range):
        value = [value[0], value[-1], *[value[0]] * (min(len(value), 1 << 16) - 2)][: len(value)] if value else []
    if not isinstance(value, list | tuple):
        data = describe(value)
        return data and replace(data, python=False)
    items = [of_nested(item) for item in value]
    known = [item for item in items if item and item.dtype]
    if not items or len(known) < len(items):
        return None if items else _array("float64", (0,))
    dtype = str(known[0].dtype)
    for other in {item.dtype for item in known}:
        dtype = dtypes.promote(dtype, str(other))
    ends = [end for item in known if item.bounds for end in item.bounds]
    made = _array(dtype, None if known[0].shape is None else (len(items), *known[0].shape))
    return replace(made, bounds=(min(ends), max(ends))) if len(ends) == 2 * len(items) else made


def _cast(data: Argument, wanted: Value) -> Argument:
    if wanted is None:
        return data
    dtype = dtype_of(wanted)
    fits = dtype and dtypes.limits(dtype)
    kept = fits and data.bounds and fits[0] <= data.bounds[0] and data.bounds[1] <= fits[1]
    return replace(data, dtype=dtype, bounds=data.bounds if kept else None, python=False, origin=None)


def _reshape(data: Argument, wanted: Value) -> Argument:
    shape = shape_of(wanted)
    if shape and -1 in shape:
        rest = [extent for extent in shape if extent != -1]
        missing = data.size // prod(filter(None, rest)) if data.size is not None and all(rest) else None
        shape = tuple(missing if extent == -1 else extent for extent in shape)
    return replace(data, shape=shape, layout="C" if data.layout == "C" else None)


def _copied(data: Argument, order: Value) -> Argument:
    layout = order if order in ("C", "F") else "C" if data.layout == "A" else data.layout
    return replace(data, layout=_array(None, data.shape, layout).layout)


def _random(name: str, call: Symbol) -> Argument | None:
    wanted = call.keywords.get("dtype")
    if name in ("rand", "randn"):
        return _cast(_array("float64", shape_of(call.parts[1:])), wanted)
    if name in _RANDOM_BY_SIZE:
        size = call.argument(_RANDOM_BY_SIZE[name], "size", ())
        return _cast(_array("float64", shape_of(size)), wanted)
    if name in ("randint", "integers"):
        low, high = call.argument(0, "low"), call.argument(1, "high")
        low, high = (0, as_int(low)) if high is None else (as_int(low), as_int(high))
        bounds = (low, high - 1) if low is not None and high is not None else None
        made = replace(_array("int64", shape_of(call.argument(2, "size", ()))), bounds=bounds)
        return _cast(made, call.argument(3, "dtype"))
    if name == "permutation" and (count := as_int(call.argument(0, "x"))):
        return replace(_array("int64", (count,)), bounds=(0, count - 1))
    return None


def _arange(call: Symbol) -> Argument:
    given = [describe(part) for part in call.parts[1:4]]
    dtype = "float64" if any(each and "float" in str(each.dtype) for each in given) else "int64"
    made, ends = _array(dtype, (None,)), [as_int(part) for part in call.parts[1:4]]
    if ends and None not in ends and ends[2:] != [0] and (steps := range(*(end or 0 for end in ends))):
        count = (steps[-1] - steps[0]) // steps.step + 1
        made = replace(made, shape=(count,), bounds=(min(steps[0], steps[-1]), max(steps[0], steps[-1])))
    return _cast(made, call.argument(3, "dtype"))


def _function(name: str, call: Symbol) -> Argument | None:
    first = call.parts[1] if len(call.parts) > 1 else next(iter(call.keywords.values()), None)
    order = call.keywords.get("order")
    if name in _FILLED:
        fill = describe(call.argument(1, "fill_value")) if name == "full" else Argument(dtype="float64")
        made = _array(fill.dtype if fill else None, shape_of(call.argument(0, "shape")), order or "C")
        return _cast(made, call.argument(_FILLED[name], "dtype"))
    if name == "arange":
        return _arange(call)
    if name == "linspace":
        return _cast(_array("float64", (as_int(call.argument(2, "num", 50)),)), call.keywords.get("dtype"))
    if name in ("eye", "identity"):
        return _cast(
            _array("float64", (as_int(first), as_int(call.argument(1, "M", first)))), call.keywords.get("dtype")
        )
    data = of_nested(first) or Argument()
    if name.removesuffix("_like") in _FILLED:
        made = _array(
            data.dtype, shape_of(call.keywords["shape"]) if "shape" in call.keywords else data.shape, data.layout
        )
        return _cast(_copied(made, order), call.argument(_FILLED[name.removesuffix("_like")], "dtype"))
    if name in _COPIES:
        order = {"ascontiguousarray": "C", "asfortranarray": "F"}.get(name, order)
        data = data if order is None and name in ("asarray", "asanyarray", "as_cuda_array") else _copied(data, order)
        return data if name in ("to_device", "copy", "asnumpy") else _cast(data, call.argument(1, "dtype"))
    if name in _TO_FLOAT and data.dtype:
        return replace(_copied(data, None), dtype=dtypes.promote(data.dtype, "float16"), bounds=None, origin=None)
    if name in _SAME and "complex" not in (data.dtype or "complex"):
        return replace(_copied(data, None), bounds=None)
    return _method(data, name, call.parts[2:], call.keywords) if name in ("reshape", "ravel", "transpose") else None


def _method(data: Argument, name: str, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Argument | None:
    if name == "astype":
        return _cast(_copied(data, keywords.get("order")), arguments[0] if arguments else keywords.get("dtype"))
    if name in ("copy", "get", "copy_to_host"):
        return _copied(data, keywords.get("order", "C" if name == "copy" else None))
    if name == "reshape":
        return _reshape(data, arguments[0] if len(arguments) == 1 else arguments)
    if name in ("ravel", "flatten"):
        return replace(data, shape=(data.size,), layout="C")
    if name == "transpose" and not arguments:
        return _transposed(data)
    return None


def _transposed(data: Argument) -> Argument:
    if data.shape is not None and len(data.shape) <= 1:
        return data
    return replace(data, shape=data.shape and data.shape[::-1], layout={"C": "F", "F": "C"}.get(str(data.layout)))


def of_call(call: Symbol) -> Argument | None:
    """What a call of a library function or method returns."""
    callee, name = call.parts[0], call.callee
    library, last = name.partition(".")[0], name.rpartition(".")[2]
    made = None
    if dtype_of(callee) and len(call.parts) == 2:
        made = _cast(of_nested(call.parts[1]) or Argument(shape=()), callee)
        made = replace(made, python=True, shape=()) if library == "builtins" else made
    elif name in ("builtins.len", "math.ceil", "math.floor"):
        made = PYTHON_INT
    elif library in ("numpy", "cupy", "numba"):
        made = _random(last, call) if ".random." in name else _function(last, call)
    elif isinstance(callee, Symbol) and callee.op == "attribute":
        receiver = callee.parts[0]
        if isinstance(receiver, Symbol) and receiver.callee.endswith((".default_rng", ".RandomState")):
            made = _random(callee.name, call)
        elif (data := describe(receiver)) or callee.name == "astype":
            made = _method(data or Argument(), callee.name, call.parts[1:], call.keywords)
    return replace(made, origin=call.site.span) if made and made.origin is None and call.site else made


def attribute(value: Symbol, name: str) -> Value:
    """An attribute of an array or a dtype, where it is known."""
    if dtype := dtype_of(value):
        kind, bits = dtypes.split(dtype)
        known = {"itemsize": bits // 8, "name": dtype, "kind": kind[0], "type": Symbol("name", f"numpy.{dtype}")}
        return known.get(name, MISSING) if value.op == "call" else MISSING
    data = value.data or Argument()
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
    return _transposed(data) if data and symbol.name == "T" else None


def of_name(name: str) -> Argument | None:
    return describe(0.0) if name in ("numpy.pi", "numpy.inf", "numpy.nan", "numpy.e", "cupy.pi", "cupy.inf") else None


def of_item(base: Symbol, index: Value) -> Argument | None:
    """A view or an element. Subscripts that are arrays give nothing."""
    if base.op == "attribute" and base.name == "shape" and not isinstance(index, slice):
        return PYTHON_INT
    data = base.data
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
            return Argument(dtype=data.dtype, bounds=data.bounds)
    # Contiguous: single subscripts, at most one part of an axis, then whole axes.
    after = (cuts[::-1] if data.layout == "F" else cuts).lstrip("i").removeprefix("p")
    layout = data.layout if not after.strip("w") else data.layout and "A"
    return replace(data, shape=tuple(shape), layout=_array(None, tuple(shape), layout).layout)


def of_operator(op: str, operands: tuple[Value, ...]) -> Argument | None:
    described = [describe(operand) for operand in operands]
    a, b = described[0], described[-1]
    if a is None or b is None or not a.dtype or not b.dtype or op == "@":
        return None
    if a.python != b.python:
        dtype = dtypes.promote_weakly(*((b.dtype, a.dtype) if a.python else (a.dtype, b.dtype)))
    else:
        dtype = dtypes.promote(a.dtype, b.dtype)
    if op in _COMPARISONS or op == "not":
        dtype = "bool"
    elif op == "/" and dtypes.split(dtype)[0] in ("bool", "int", "uint"):
        dtype = "float64"
    shape: Shape | None = None
    if a.shape is not None and b.shape is not None:
        count = max(len(a.shape), len(b.shape))
        pairs = zip((1,) * (count - len(a.shape)) + a.shape, (1,) * (count - len(b.shape)) + b.shape, strict=True)
        shape = tuple(y if x == 1 else x if y in (1, None) else y for x, y in pairs)
    layouts = {each.layout for each in (a, b) if each.shape != ()}
    layout = "F" if layouts == {"F"} else None if None in layouts else "C"
    return replace(_array(dtype, shape, layout), python=a.python and b.python)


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
