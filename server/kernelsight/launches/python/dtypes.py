"""NumPy's dtypes by name, and how they combine."""

from __future__ import annotations

import keyword
import re
from functools import lru_cache

from kernelsight.launches.python.values import Symbol, Value, is_known, library_name

DTYPE_LIBRARIES = ("numpy", "cupy", "torch", "numba", "numba_cuda_mlir")
_CODES = {"b": "int8", "B": "uint8", "h": "int16", "H": "uint16", "i": "int32", "I": "uint32", "l": "int64"}
_CODES |= {"L": "uint64", "q": "int64", "Q": "uint64", "e": "float16", "f": "float32", "d": "float64", "?": "bool"}
_CODES |= {"F": "complex64", "D": "complex128"}
_ALIASES = {"bool_": "bool", "boolean": "bool", "b1": "bool", "int": "int64", "int_": "int64", "intp": "int64"}
_ALIASES |= {"long": "int64", "longlong": "int64", "uint": "uint64", "uintp": "uint64", "intc": "int32"}
_ALIASES |= {"uintc": "uint32", "short": "int16", "byte": "int8", "ubyte": "uint8", "half": "float16"}
_ALIASES |= {"single": "float32", "float": "float64", "double": "float64", "complex": "complex128"}
_ALIASES |= {"csingle": "complex64", "cdouble": "complex128"}
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
DTYPES = frozenset(_CODES.values())
RANDOM_STATE = "xoroshiro128p_type"
"""The record that holds one state of numba's random number generator."""


def dtype_of(value: Value) -> str | None:
    """The dtype that a value stands for where one is expected, such as `np.float32`, `"f4"` or `float`."""
    if isinstance(value, Symbol) and value.callee in ("numpy.dtype", "cupy.dtype"):
        return dtype_of(value.argument(0, "dtype"))
    if isinstance(value, str):
        name = _CODES.get(value, value[:16])
    else:
        library, _, name = library_name(value).rpartition(".")
        if library.partition(".")[0] not in (*DTYPE_LIBRARIES, "builtins"):
            return None
        if library == "torch":
            name = {"float": "float32", "int": "int32", "cfloat": "complex64"}.get(name, name)
    return _named(str(name))


@lru_cache(maxsize=512)
def _named(name: str) -> str | None:
    if sized := re.fullmatch(r"[<=]?([iufc])(\d+)", name):
        name = f"{_KINDS[sized[1]]}{int(sized[2]) * 8}"
    name = _ALIASES.get(name, name)
    return name if name in DTYPES else None


def _field(field: Value) -> str | None:
    if not isinstance(field, tuple) or len(field) not in (2, 3) or not is_known(field[::2]):
        return None
    name, dtype = field[0], dtype_of(field[1])
    if not dtype or not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        return None
    dtype = "boolean" if dtype == "bool" else dtype
    return f"{name}=({dtype}, {field[2]!r})" if field[2:] else f"{name}={dtype}"


def element_of(value: Value) -> str | None:
    """As `dtype_of`, but for records too, which are named as a signature spells them: `record(x=float32)`."""
    if library_name(value).endswith(".random.xoroshiro128p_dtype"):
        return RANDOM_STATE
    aligned = False
    if isinstance(value, Symbol) and value.callee == "numpy.dtype":
        value, aligned = value.argument(0, "dtype"), value.argument(1, "align", False)
    if isinstance(value, dict) and value.keys() == {"names", "formats"} and is_known(value["names"]):
        formats = value["formats"] if isinstance(value["formats"], list | tuple) else ()
        value = list(zip(value["names"], formats, strict=False)) if isinstance(value["names"], list | tuple) else None
    if not isinstance(value, list):
        return dtype_of(value)
    fields = list(filter(None, map(_field, value)))
    if not fields or len(fields) < len(value) or not is_known(aligned):
        return None
    return f"{'aligned_' if aligned else ''}record({', '.join(fields)})"


def field_of(record: str | None, name: str) -> str | None:
    """The dtype of a record's field, if that is a number."""
    found = re.search(rf"[( ]{re.escape(name)}=(\w+)", record or "")
    return dtype_of(found[1]) if found else None


def as_value(dtype: str) -> Symbol:
    return Symbol("call", parts=(Symbol("name", "numpy.dtype"), dtype))


def split(dtype: str) -> tuple[str, int]:
    """The kind and the bits."""
    kind = dtype.rstrip("0123456789")
    return kind, int(dtype[len(kind) :] or 8)


def limits(dtype: str) -> tuple[int, int] | None:
    kind, bits = split(dtype)
    return {"int": (-(1 << bits - 1), (1 << bits - 1) - 1), "uint": (0, (1 << bits) - 1)}.get(kind)


def promote(a: str, b: str) -> str:
    """As `numpy.promote_types`."""
    order = ("bool", "uint", "int", "float", "complex")
    (low, low_bits), (high, high_bits) = sorted((split(a), split(b)), key=lambda each: order.index(each[0]))
    if low == "bool":
        return b if a == "bool" else a
    if low == high:
        return f"{high}{max(low_bits, high_bits)}"
    if high == "int":
        return "float64" if low_bits == 64 else f"int{max(2 * low_bits, high_bits)}"
    needed = low_bits if low == "float" else min(2 * low_bits, 64)
    return f"{high}{max(high_bits, needed * (2 if high == 'complex' else 1))}"


def promote_weakly(dtype: str, python: str) -> str:
    """An array or NumPy scalar with a Python number, which takes the other's width where the kind allows."""
    rank = {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}
    kind, other = split(dtype)[0], split(python)[0]
    if rank[other] <= rank[kind]:
        return dtype
    return promote(dtype, "complex64") if kind == "float" else python
