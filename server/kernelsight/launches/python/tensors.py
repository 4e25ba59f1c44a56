"""What torch's functions and methods make. Its default dtypes and its promotion are not NumPy's."""

from __future__ import annotations

from dataclasses import replace

from kernelsight.launches.python import dtypes, ndarrays
from kernelsight.launches.python.budget import charge
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.shapes import (
    PYTHON_INT,
    Shape,
    array,
    as_int,
    cast,
    copied,
    of_nested,
    reshaped,
    shape_of,
    transposed,
    with_axis,
)
from kernelsight.launches.python.values import Symbol, Value, describe, library_name
from kernelsight.model.kernel import Argument

_CASTS = {"float": "float32", "double": "float64", "half": "float16", "int": "int32", "long": "int64"}
_CASTS |= {"short": "int16", "byte": "uint8", "bool": "bool"}
OWN_METHODS = frozenset({*_CASTS, "contiguous", "cuda", "cpu", "detach", "numel", "unsqueeze"})
"""Those that only a tensor has."""
_SIZED = ("zeros", "ones", "empty", "rand", "randn")
_KINDS = {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}


def is_tensor(value: Value) -> bool:
    pending = [value]
    for each in pending:
        charge(len(pending) % 8 == 0)
        if not isinstance(each, Symbol) or len(pending) > 200:
            continue
        if each.callee.startswith("torch.") or (each.op == "attribute" and each.name in OWN_METHODS):
            return True
        if each.op != "attribute" or each.name not in ("numpy", "item", "shape", "size", "numel"):
            pending += each.parts if each.op == "operator" else each.parts[:1]
    return False


def promote(op: str, a: Argument, b: Argument) -> str | None:
    """The operand of the higher kind decides; within a kind, one that has dimensions."""
    low, high = sorted((a, b), key=lambda each: (_KINDS[dtypes.split(str(each.dtype))[0]], each.shape != ()))
    kinds = [_KINDS[dtypes.split(str(each.dtype))[0]] for each in (low, high)]
    if kinds[1] == _KINDS["complex"]:
        return high.dtype if low.dtype == high.dtype or low.python else None
    if (op == "/" and kinds[1] < _KINDS["float"]) or (high.python and high.dtype == "float64" and kinds[0] < kinds[1]):
        return "float32"
    if kinds[0] < kinds[1] or low.python or (low.shape == () and high.shape != ()):
        return high.dtype
    return low.dtype if high.python else dtypes.promote(str(low.dtype), str(high.dtype))


def _size(call: Symbol) -> Shape | None:
    given = call.parts[1:] or (call.keywords.get("size"),)
    return shape_of(given[0] if len(given) == 1 else given)


def _narrowed(data: Argument | None) -> Argument:
    """Python's floats become float32."""
    data = data or Argument()
    return replace(data, dtype={"float64": "float32", "complex128": "complex64"}.get(str(data.dtype), data.dtype))


def _made(name: str, call: Symbol) -> Argument | None:
    first = call.argument(0, "data")
    if name in _SIZED:
        return array("float32", _size(call))
    if name == "full":
        return array(_narrowed(describe(call.argument(1, "fill_value"))).dtype, shape_of(first))
    if name == "randint":
        return array("int64", shape_of(call.keywords.get("size", call.parts[-1])))
    if name == "randperm":
        return array("int64", (as_int(first),))
    if name in ("arange", "linspace", "eye"):
        return _narrowed(ndarrays.function(name, replace(call, keywords={})))
    if name in ("tensor", "as_tensor", "asarray", "from_numpy", "from_dlpack"):
        data = of_nested(first) or Argument()
        data = data if isinstance(first, Symbol) and not (first.data and first.data.python) else _narrowed(data)
        return copied(data, None) if name == "tensor" else data
    if name.removesuffix("_like") in (*_SIZED, "full"):
        return replace(copied(describe(first) or Argument(), None), bounds=None, origin=None)
    return None


def function(name: str, call: Symbol) -> Argument | None:
    made = _made(name, call)
    return made and cast(made, call.keywords.get("dtype"))


def _moved(data: Argument) -> Argument:
    """A view that is not contiguous may be copied, or not."""
    return replace(data, layout=None) if data.layout == "A" else data


def _converted(data: Argument, call: Symbol) -> Argument:
    """`to`, which takes a device, a dtype, or both. An argument that is not known may be either."""
    given = [*call.parts[1:3], call.keywords.get("dtype")]
    if wanted := next((each for each in given if not isinstance(each, str) and dtype_of(each)), None):
        return cast(_moved(data), wanted)
    devices = (each is None or isinstance(each, str | int) or _is_device(each) for each in given)
    return _moved(data) if all(devices) else replace(_moved(data), dtype=None)


def _is_device(value: Value) -> bool:
    named = isinstance(value, Symbol) and value.span is not None and "device" in value.span.text
    return named or library_name(value).endswith(".device")


def method(data: Argument, name: str, call: Symbol) -> Argument | None:
    arguments = call.parts[1:]
    if name in _CASTS:
        return cast(_moved(data), _CASTS[name])
    if name in ("detach", "numpy", "requires_grad_"):
        return data
    if name in ("cuda", "cpu", "pin_memory"):
        return _moved(data)
    if name == "to":
        return _converted(data, call)
    if name in ("contiguous", "clone"):
        return copied(data, "C" if name == "contiguous" else None)
    if name in ("view", "reshape") and arguments and not dtype_of(arguments[0]):
        return reshaped(data, arguments[0] if len(arguments) == 1 else arguments)
    if name == "flatten" and not arguments and not call.keywords:
        return reshaped(data, -1)
    if name == "unsqueeze":
        return with_axis(data, call.argument(0, "dim"))
    if name == "t":
        return transposed(data)
    if name.removeprefix("new_") in _SIZED:
        return cast(array(data.dtype, _size(call)), call.keywords.get("dtype"))
    if name == "numel" or (name == "size" and arguments):
        return PYTHON_INT
    return ndarrays.method(data, name, (), {}) if name == "item" else None
