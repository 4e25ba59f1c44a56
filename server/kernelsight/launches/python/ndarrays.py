"""What the functions and methods of NumPy, CuPy and numba make."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from kernelsight.launches.python import dtypes
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.shapes import (
    PYTHON_FLOAT,
    PYTHON_INT,
    array,
    as_int,
    cast,
    combined,
    copied,
    of_nested,
    product,
    reshaped,
    shape_of,
    transposed,
    with_axis,
)
from kernelsight.launches.python.values import Symbol, Value, describe
from kernelsight.model.kernel import Argument

_FILLED = {"zeros": 1, "ones": 1, "empty": 1, "full": 2, "ndarray": 1}
"""By the position of their dtype."""
_FILLED |= dict.fromkeys(("device_array", "pinned_array", "mapped_array", "managed_array"), 1)
_COPIES = {"array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray", "copy", "to_device", "asnumpy"}
_COPIES |= {"as_cuda_array", "from_dlpack"}
_TO_FLOAT: tuple[str, ...] = (
    "sqrt",
    "exp",
    "log",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "tanh",
    "arctan",
    "arcsin",
    "arccos",
)
_TO_FLOAT += ("sinh", "cosh", "exp2", "expm1", "log1p", "cbrt", "rint", "deg2rad", "rad2deg", "radians", "degrees")
_SAME = ("abs", "absolute", "negative", "square", "sort", "clip", "roll", "nan_to_num", "round", "sign")
_OF_TWO = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "minimum": "+", "maximum": "+", "power": "**"}
_JOINS = ("concatenate", "stack", "vstack", "hstack")
KEEP_DTYPE = frozenset({*_TO_FLOAT, *_SAME, "floor", "ceil", "trunc"})
"""The functions whose `dtype` is not looked at."""
_READERS = {"fromfile": 1, "frombuffer": 1, "fromiter": 1}
_AS_METHODS = ("reshape", "ravel", "transpose", "argsort", "cumsum")
_RANDOM_BY_SIZE = {"random": 0, "random_sample": 0, "standard_normal": 0, "uniform": 2, "normal": 2, "exponential": 1}


_REDUCTIONS = ("max", "min", "amax", "amin", "sum", "prod", "mean", "std", "var", "argmax", "argmin", "any", "all")


def has_positional_output(name: str, call: Symbol) -> bool:
    """As in `np.sqrt(x, y)`, which writes `y`."""
    unary = (*_TO_FLOAT, "floor", "ceil", "trunc", "abs", "absolute", "negative", "square", "sign")
    return len(call.parts) - 1 > (1 if name in unary else {"clip": 3, "round": 2}.get(name, len(call.parts)))


def _reduced(data: Argument, name: str) -> Argument:
    """A reduction over all axes."""
    kind = dtypes.split(data.dtype)[0] if data.dtype in dtypes.DTYPES else None
    widened = {"bool": "int64", "int": "int64", "uint": "uint64"}
    dtype = data.dtype if kind else None
    if name in ("sum", "prod"):
        dtype = widened.get(str(kind), dtype)
    elif name in ("mean", "std", "var"):
        dtype = "float64" if kind in widened else dtype if kind == "float" else None
    elif name.startswith("a") and not name.startswith("am"):
        dtype = "int64" if name.startswith("arg") else "bool"
    return Argument(dtype=dtype, shape=())


def promote(op: str, a: Argument, b: Argument) -> str | None:
    """The dtype of `a op b`."""
    if a.dtype is None or b.dtype is None or not {a.dtype, b.dtype} <= dtypes.DTYPES:
        return None
    if a.python != b.python:
        dtype = dtypes.promote_weakly(*((b.dtype, a.dtype) if a.python else (a.dtype, b.dtype)))
    else:
        dtype = dtypes.promote(a.dtype, b.dtype)
    if dtype == "bool" and op not in "&|^~" and (a.python or op not in "+*@"):
        dtype = "int64" if a.python and b.python else "int8"
    return "float64" if op == "/" and dtypes.split(dtype)[0] in ("bool", "int", "uint") else dtype


def _joined(name: str, call: Symbol) -> Argument | None:
    given = call.argument(0, "arrays")
    parts = [of_nested(each) or Argument() for each in given] if isinstance(given, list | tuple) else []
    if not parts or "dtype" in call.keywords:
        return None
    whole = reduce(lambda a, b: replace(a, dtype=promote("+", a, b)), parts)
    ndim = None if whole.shape is None else max(len(whole.shape) + (name == "stack"), 1 + (name == "vstack"))
    layout = "C" if all(each.layout == "C" for each in parts) else None
    return array(whole.dtype, None if ndim is None else (None,) * ndim, layout)


def _of_several(name: str, call: Symbol) -> Argument | None:
    """Functions of two arrays, and `where`."""
    if "dtype" in call.keywords or "out" in call.keywords or len(call.parts) != 3 + (name == "where"):
        return None
    *_, a, b = given = [describe(each) or of_nested(each) or Argument() for each in call.parts[1:]]
    dtype = promote(_OF_TWO.get(name, "+"), a, b)
    made = product(dtype, a, b) if name in ("dot", "matmul") else combined(dtype, a, b)
    return replace(combined(dtype, made, given[0]) if name == "where" else made, python=False)


def random(name: str, call: Symbol) -> Argument | None:
    if name == "create_xoroshiro128p_states":
        return array(dtypes.RANDOM_STATE, (as_int(call.argument(0, "n")),))
    wanted = call.keywords.get("dtype")
    if name in ("rand", "randn"):
        return cast(array("float64", shape_of(call.parts[1:])), wanted)
    if name in _RANDOM_BY_SIZE:
        size = call.argument(_RANDOM_BY_SIZE[name], "size", ())
        wanted = call.argument(1, "dtype") if _RANDOM_BY_SIZE[name] == 0 else wanted
        return cast(array("float64", shape_of(size)), wanted)
    if name in ("randint", "integers"):
        low, high = call.argument(0, "low"), call.argument(1, "high")
        low, high = (0, as_int(low)) if high is None else (as_int(low), as_int(high))
        bounds = (
            (low, high - (call.keywords.get("endpoint", False) is False))
            if low is not None and high is not None
            else None
        )
        made = replace(array("int64", shape_of(call.argument(2, "size", ()))), bounds=bounds)
        return cast(made, call.argument(3, "dtype"))
    if name == "permutation" and (count := as_int(call.argument(0, "x"))):
        return replace(array("int64", (count,)), bounds=(0, count - 1))
    return None


def _arange(call: Symbol) -> Argument:
    named = [call.keywords[each] for each in ("start", "stop", "step") if each in call.keywords]
    listed = [*call.parts[1:4], *named]
    if "step" in call.keywords and len(listed) == 2:
        listed.insert(0, 0)
    given = [describe(part) for part in listed]
    dtype = "float64" if any(each and "float" in str(each.dtype) for each in given) else "int64"
    made, ends = array(dtype, (None,)), [as_int(part) for part in listed]
    if ends and None not in ends and ends[2:] != [0] and (steps := range(*(end or 0 for end in ends))):
        count = (steps[-1] - steps[0]) // steps.step + 1
        made = replace(made, shape=(count,), bounds=(min(steps[0], steps[-1]), max(steps[0], steps[-1])))
    return cast(made, call.argument(3, "dtype"))


def function(name: str, call: Symbol) -> Argument | None:
    first = call.parts[1] if len(call.parts) > 1 else next(iter(call.keywords.values()), None)
    order = call.keywords.get("order")
    if name in _FILLED:
        fill = describe(call.argument(1, "fill_value")) if name == "full" else Argument(dtype="float64")
        made = array(fill.dtype if fill else None, shape_of(call.argument(0, "shape")), order or "C")
        return cast(made, call.argument(_FILLED[name], "dtype"))
    if name in _JOINS:
        return _joined(name, call)
    if name in (*_OF_TWO, "where", "dot", "matmul"):
        return _of_several(name, call)
    if name in _READERS:
        return cast(array("float64", (None,)), call.argument(_READERS[name], "dtype"))
    if name == "arange":
        return _arange(call)
    if name == "linspace":
        return cast(array("float64", (as_int(call.argument(2, "num", 50)),)), call.keywords.get("dtype"))
    if name in ("eye", "identity"):
        return cast(array("float64", (as_int(first), as_int(call.argument(1, "M", first)))), call.keywords.get("dtype"))
    return _of_array(name, of_nested(first) or Argument(), call)


def _of_array(name: str, data: Argument, call: Symbol) -> Argument | None:
    """Functions whose first argument is an array."""
    order = call.keywords.get("order")
    if name.removesuffix("_like") in _FILLED:
        made = array(
            data.dtype, shape_of(call.keywords["shape"]) if "shape" in call.keywords else data.shape, data.layout
        )
        return cast(copied(made, order), call.argument(_FILLED[name.removesuffix("_like")], "dtype"))
    if name in _COPIES:
        order = {"ascontiguousarray": "C", "asfortranarray": "F"}.get(name, order)
        wanted = call.argument(1, "dtype") if "array" in name and name != "as_cuda_array" else None
        if order is not None or name not in ("asarray", "asanyarray", "as_cuda_array", "from_dlpack"):
            data = copied(data, "C" if name == "asnumpy" else order)
        elif data.layout == "A" and (wanted is not None or call.callee.startswith("cupy.")):
            data = replace(data, layout=None)  # it may be copied
        return cast(data, wanted)
    if name == "expand_dims":
        return with_axis(data, call.argument(1, "axis"))
    if name == "pad":
        return copied(array(data.dtype, data.shape and (None,) * len(data.shape), data.layout), None)
    if name in ("floor", "ceil", "trunc") and "float" in str(data.dtype):
        return copied(data, None)
    if name in _TO_FLOAT and data.dtype in dtypes.DTYPES:
        return replace(copied(data, None), dtype=dtypes.promote(data.dtype, "float16"), bounds=None, origin=None)
    if name == "clip" and "float" not in str(data.dtype):
        return None  # its limits may change the dtype
    if name in _SAME and "complex" not in (data.dtype or "complex"):
        return replace(copied(data, None), bounds=None)
    return method(data, name, call.parts[2:], call.keywords) if name in (*_AS_METHODS, *_REDUCTIONS) else None


def method(data: Argument, name: str, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Argument | None:
    if name == "astype":
        return cast(copied(data, keywords.get("order")), arguments[0] if arguments else keywords.get("dtype"))
    if name in ("copy", "get", "copy_to_host"):
        return copied(data, keywords.get("order", None if name == "copy_to_host" else "C"))
    if name == "reshape":
        return reshaped(data, arguments[0] if len(arguments) == 1 else arguments)
    if name in ("ravel", "flatten"):
        return replace(data, shape=(data.size,), layout="C")
    if name == "transpose" and not arguments:
        return transposed(data)
    if name == "view" and arguments and (dtype := dtype_of(arguments[0])):
        return Argument(dtype=dtype, shape=data.shape and (*data.shape[:-1], None), layout=data.layout)
    if name == "argsort" and data.shape and len(data.shape) == 1:
        return array("int64", data.shape)
    if name == "cumsum" and not arguments and not keywords and data.dtype in dtypes.DTYPES:
        kind = dtypes.split(data.dtype)[0]
        return array({"bool": "int64", "int": "int64", "uint": "uint64"}.get(kind, data.dtype), (data.size,))
    if name in _REDUCTIONS and not arguments and not keywords and data.library in ("numpy", "cupy"):
        return _reduced(data, name)
    if name == "item" and data.dtype in dtypes.DTYPES:
        kind = dtypes.split(data.dtype)[0]
        return {"int": PYTHON_INT, "uint": PYTHON_INT, "float": PYTHON_FLOAT}.get(kind)
    return None
