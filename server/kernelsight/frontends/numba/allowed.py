"""Which library code a slice may use. Anything else is an unknown call, and is not made."""

from __future__ import annotations

import re

from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.values import Symbol, Value

_LIBRARIES = ("numpy", "numba", "numba_cuda_mlir", "cupy", "math", "cmath", "operator", "builtins")
_NUMPY = """array asarray ascontiguousarray asfortranarray zeros ones empty full zeros_like ones_like empty_like
    full_like arange linspace logspace geomspace eye identity diag dtype finfo iinfo concatenate stack vstack hstack
    tile repeat reshape ravel transpose flip roll outer dot cumsum cumprod sum prod mean min max amin amax abs absolute
    sqrt cbrt square power exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh
    sinc floor ceil round rint trunc sign clip where minimum maximum add subtract multiply divide mod deg2rad rad2deg
    radians degrees hypot hanning hamming blackman bartlett kaiser meshgrid sort argsort nextafter"""
_METHODS = "astype reshape ravel flatten copy view transpose sum prod mean min max cumsum round clip fill sort item"
_NUMBA = re.compile(
    r"numba(?:_cuda_mlir)?\.(?:\w+\.)*(?:n?jit|register_jitable|from_dtype|typeof|declare_device|CUSource|PTXSource"
    r"|void|none|Array|UniTuple|Tuple|CPointer|Optional)"
)
_BUILTINS = "int float complex bool len tuple abs min max round"


def may_name(name: str) -> bool:
    parts = name.split(".")
    return parts[0] in _LIBRARIES and not any(part.startswith(("_", "test")) or part == "distutils" for part in parts)


def may_call(callee: Value) -> bool:
    """Whether calling this computes a value and does nothing else."""
    if not isinstance(callee, Symbol):
        return False
    if callee.op == "attribute":
        return callee.name in _METHODS.split()
    if callee.op == "call":  # a decorator with options, a dtype, or a signature
        return bool(_NUMBA.fullmatch(callee.callee))
    library, _, name = callee.name.partition(".")
    return callee.op == "name" and bool(
        dtype_of(callee)
        or _NUMBA.fullmatch(callee.name)
        or library in ("math", "cmath")
        or name in {"numpy": _NUMPY, "builtins": _BUILTINS}.get(library, "").split()
    )
