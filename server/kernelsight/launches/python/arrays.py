"""What NumPy, CuPy and numba would make: dtypes, shapes, layouts and value ranges."""

from __future__ import annotations

from dataclasses import replace

from kernelsight.launches.python import dtypes, ndarrays, tensors
from kernelsight.launches.python.aliases import called_name, receiver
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
from kernelsight.launches.python.values import MISSING, Gap, Symbol, Value, describe, library_name, unknown
from kernelsight.model.kernel import Argument, ArrayLibrary

__all__ = ["PYTHON_INT", "as_int", "of_nested", "shape_of"]

_TO_INT = ("builtins.len", "builtins.ord", "math.ceil", "math.floor", "math.trunc", "math.isqrt", "math.gcd")
_TO_FLOAT = "sqrt exp log log2 log10 pow sin cos tan asin acos atan atan2 tanh hypot fabs radians degrees"
_LIBRARIES: dict[str, ArrayLibrary] = {"numpy": "numpy", "cupy": "cupy", "torch": "torch", "numba": "numba"}
_LIBRARIES |= {"numba_cuda_mlir": "numba", "pycuda": "pycuda"}
_TO_HOST = ("asnumpy", "get", "copy_to_host", "numpy", "pinned_array", "pinned_array_like")
_CONSTRUCTORS = "zeros ones empty full ndarray array asarray asanyarray ascontiguousarray asfortranarray".split()
_UNDERSTOOD = frozenset(
    """dtype order shape size low high fill_value num stream device copy n seed loc scale requires_grad pin_memory
    non_blocking start stop step endpoint dim""".split()
)
"""The keywords that are looked at, or that change nothing that is known of an array."""
_CLASSES = frozenset(f"builtins.{name}" for name in "NoneType bool int float str tuple list dict set".split())
_CLASSES |= {"numpy.ndarray", "cupy.ndarray"}
_PYCUDA_COPIES = ("to_gpu", "to_gpu_async", "to_device", "In", "Out", "InOut")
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


def _of_method(holder: Value, name: str, call: Symbol) -> Argument | None:
    if isinstance(holder, Symbol) and holder.callee.endswith((".default_rng", ".RandomState")):
        return ndarrays.random(name, call)
    data = describe(holder) or Argument()
    if tensors.is_tensor(holder) or name in tensors.OWN_METHODS:
        return tensors.method(data, name, call)
    return ndarrays.method(data, name, call.parts[1:], call.keywords) if describe(holder) or name == "astype" else None


def _of_pycuda(name: str, call: Symbol) -> Argument | None:
    """An allocation is an array of bytes."""
    if name == "mem_alloc":
        return array("uint8", (as_int(call.argument(0, "")),))
    if name == "rand":
        return cast(array("float32", shape_of(call.argument(0, "shape"))), call.argument(1, "dtype"))
    if name.removesuffix("_like") in ("zeros", "ones", "empty") and ".gpuarray." in call.callee:
        return ndarrays.function(name, call)
    given = describe(call.argument(0, "ary")) if name in _PYCUDA_COPIES else None
    if not given or not given.shape:
        return None
    return replace(given, layout=None if given.layout == "A" else given.layout, view=False)


def _owned(data: Argument, library: ArrayLibrary | None, keeps_array: bool = False) -> Argument:
    """With no axis left, NumPy and numba give a scalar, where CuPy and torch give an array."""
    if data.python or (data.shape == () and not keeps_array and library in (None, "numpy", "numba")):
        return replace(data, library=None, layout=None)
    return replace(data, library=library or "unknown", bounds=None if data.shape == () else data.bounds)


def _held(data: Argument, call: Symbol) -> Argument:
    """With the library whose array a call returns."""
    name, holder = called_name(call), receiver(call)
    home = _LIBRARIES.get(call.callee.partition(".")[0])
    if dtype_of(call.parts[0]):
        return _owned(data, None if data.shape == () else "numpy")
    if home == "pycuda":
        return _owned(data, "unknown" if name in ("mem_alloc", "to_device") else home, keeps_array=True)
    if holder is None:
        first = describe(call.argument(0, ""))
        library = "numpy" if name in _TO_HOST else home
        if home == "numpy" and first and first.library == "cupy" and name not in _CONSTRUCTORS:
            library = "cupy"  # NumPy's functions hand CuPy's arrays on to CuPy
        keeps = name in _CONSTRUCTORS or name.endswith("_like") or home == "numba" or name in _TO_HOST
        sized = ".random." in call.callee and ("size" in call.keywords or () in call.parts[1:])
        return _owned(data, library, keeps or sized or name in ("reshape", "copy", "where"))
    given = describe(holder)
    if given is None:
        made_by = _LIBRARIES.get(holder.callee.partition(".")[0]) if isinstance(holder, Symbol) else None
        return _owned(data, "torch" if name in tensors.OWN_METHODS else made_by or "unknown")
    keeps = given.library is not None and name in ("astype", "copy", "reshape", "view", "transpose", *_TO_HOST)
    return _owned(data, "numpy" if name in _TO_HOST else given.library, keeps)


def is_guess(call: Symbol) -> bool:
    """Whether `of_call` may be wrong, as the call has arguments that it does not look at."""
    name, given = called_name(call), [describe(each) for each in call.parts[1:]]
    if any(isinstance(each, Gap) for each in call.parts) or not call.keywords.keys() <= _UNDERSTOOD:
        return True
    if "dtype" in call.keywords and (name in ndarrays.KEEP_DTYPE or call.keywords["dtype"] is None):
        return call.keywords["dtype"] is not None
    if "order" in call.keywords and name in ("reshape", "ravel", "flatten", "eye"):
        return True
    typed = "dtype" in call.keywords
    if name in ("arange", "linspace") and not typed:
        return not all(each and (each.python or name == "arange") for each in given)
    if name in ("uniform", "normal", "exponential", "randint", "integers") and "size" not in call.keywords:
        return len(given) < 3 and not all(each and each.is_scalar for each in given)
    if name == "clip":
        return not all(each and each.python for each in given[1:])
    positional = {"eye": 2, "linspace": 3, "transpose": 1, "copy": 1, "ravel": 1, "flatten": 1, "astype": 2, "sort": 1}
    positional |= {"concatenate": 1, "stack": 1, "zeros": 2, "ones": 2, "empty": 2, "full": 3, "array": 2, "asarray": 2}
    count = len(given) + (receiver(call) is not None)
    too_many = count > positional.get(name, count) and not call.callee.startswith("torch.")
    return too_many or ndarrays.has_positional_output(name, call)


def of_call(call: Symbol) -> Argument | None:
    """What a call of a library function or method returns."""
    callee, name = call.parts[0], call.callee
    library, last = name.partition(".")[0], name.rpartition(".")[2]
    made = None
    if dtype_of(callee) and len(call.parts) == 2:
        made = cast(of_nested(call.parts[1]) or Argument(shape=()), callee)
        made = replace(made, python=True, shape=(), library=None) if library == "builtins" else made
    elif library in ("builtins", "math"):
        made = _of_python(name, call)
    elif library == "torch":
        made = tensors.function(last, call) if name.count(".") == 1 else None
    elif library in ("numpy", "cupy", "numba", "numba_cuda_mlir"):
        made = ndarrays.random(last, call) if ".random." in name else ndarrays.function(last, call)
    elif library == "pycuda":
        made = _of_pycuda(last, call)
    elif isinstance(callee, Symbol) and callee.op == "attribute":
        made = _of_method(callee.parts[0], callee.name, call)
    made = made and _held(made, call)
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
    given = index if isinstance(index, tuple) else (index,)
    found = None if any(isinstance(each, Gap) for each in given) else _subscripted(base.data, index)
    return found and base.data and _owned(found, base.data.library, any(each is ... for each in given))


def _subscripted(data: Argument | None, index: Value) -> Argument | None:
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
            is_whole = all(isinstance(end, int | None) for end in (each.start, each.stop, each.step))
            count = len(range(extent)[each]) if extent is not None and is_whole and each.step != 0 else None
            whole = each.start is None and each.stop is None
            shape.append(count)
            cuts += "s" if each.step not in (None, 1) else "w" if whole or (count and count == extent) else "p"
        elif each is None:
            shape.append(1)
        elif (found := describe(each)) and found.shape == () and found.dtype != "bool":
            cuts += "i"
        else:
            picked = len(data.shape) == len(given) == 1 and found and found.shape and len(found.shape) == 1
            return replace(array(data.dtype, (None,)) if picked else Argument(dtype=data.dtype), bounds=data.bounds)
    # Contiguous: single subscripts, at most one part of an axis, then whole axes.
    after = (cuts[::-1] if data.layout == "F" else cuts).lstrip("i").removeprefix("p")
    layout = data.layout if not after.strip("w") else data.layout and "A"
    if layout == "A" and any(extent in (0, 1) for extent in (*shape, *data.shape)):
        layout = None  # NumPy ignores the strides of such axes
    return replace(data, shape=tuple(shape), layout=array(None, tuple(shape), layout).layout, view=True)


def of_operator(op: str, operands: tuple[Value, ...]) -> Argument | None:
    described = [describe(operand) for operand in operands]
    a, b = described[0], described[-1]
    if a is None or b is None or a.dtype not in dtypes.DTYPES or b.dtype not in dtypes.DTYPES:
        return None
    promote = tensors.promote if any(map(tensors.is_tensor, operands)) else ndarrays.promote
    dtype = promote(op, a, b)
    if op in _COMPARISONS or op == "not":
        dtype = "bool"
    libraries = {each.library for each in (a, b)} - {None}
    library = libraries.pop() if len(libraries) == 1 else "unknown" if libraries else None
    return _owned(product(dtype, a, b) if op == "@" else combined(dtype, a, b), library)


def same(a: Value, b: Value) -> bool | None:
    """Whether two values of which one is a library's are equal, where that is known."""
    if dtype_of(a) and dtype_of(b):
        # A dtype equals each of its spellings, but those do not equal each other.
        homes = {library_name(each).partition(".")[0].replace("cupy", "numpy") or type(each) for each in (a, b)}
        return dtype_of(a) == dtype_of(b) and (len(homes) == 1 or Symbol in homes)
    if library_name(a) and library_name(a) == library_name(b):
        return True
    if all(library_name(each) in _CLASSES for each in (a, b)):
        return False
    if a is None or b is None:
        other = b if a is None else a
        return False if not isinstance(other, Symbol) or other.data or dtype_of(other) else None
    return None
