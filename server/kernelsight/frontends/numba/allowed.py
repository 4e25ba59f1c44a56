"""Which library code a slice may use. Anything else is an unknown call, and is not made.

A slice has two sorts of value. *Data* is numbers, text, the names listed here, and whatever is made from data by
calls, operators, subscripts and the attributes listed here. None of these does more than compute, so data is safe
to call, and to pass to data. All else (the user's functions, dispatchers, modules, other names of a library) is only
stored for the compiler to look at.
"""

from __future__ import annotations

import re

from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.values import Symbol, Value

MLIR = "numba_cuda_mlir"
JIT = ("numba.cuda.jit", "numba.cuda.decorators.jit", f"{MLIR}.cuda.jit", f"{MLIR}.jit")
CPU_JIT: tuple[str, ...] = ("numba.jit", "numba.njit", "numba.core.decorators.jit", "numba.core.decorators.njit")
CPU_JIT += ("numba.extending.register_jitable", "numba.cuda.extending.register_jitable")
CPU_JIT += (f"{MLIR}.extending.register_jitable",)
DECLARE = ("numba.cuda.declare_device", f"{MLIR}.cuda.declare_device")
CPU_OPTIONS = ("inline", "debug")
"""All that a kernel takes over from the decorator of a function for the CPU."""
MLIR_OPTIONS = """device inline forceinline link debug opt opt_level lineinfo lto fastmath max_registers launch_bounds
    shared_memory_carveout chip annotations_as_signatures""".split()
"""Its other options write files, or evaluate parts of a kernel as Python."""

_LIBRARIES = ("numpy", "numba", MLIR, "math", "cmath", "operator", "builtins", "random", "time")
_RUNNERS = ("distutils", "f2py", "conftest", "runtests", "experimental", "ast_transforms", "objmode", "stencil")
"""Parts of those libraries that do something when they are imported, or when a kernel that names them compiles."""
_NUMPY_CONSTANTS = "pi e inf nan newaxis euler_gamma".split()
_NUMPY = """array asarray ascontiguousarray asfortranarray zeros ones empty full zeros_like ones_like empty_like
    full_like arange linspace logspace geomspace eye identity diag dtype finfo iinfo concatenate stack vstack hstack
    tile repeat reshape ravel transpose flip roll outer dot cumsum cumprod sum prod mean min max amin amax abs absolute
    sqrt cbrt square power exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh
    sinc floor ceil round rint trunc sign clip where minimum maximum add subtract multiply divide mod deg2rad rad2deg
    radians degrees hypot hanning hamming blackman bartlett kaiser meshgrid sort argsort nextafter frombuffer append
    column_stack pad diff tril triu kron cross linalg.inv linalg.norm polynomial.legendre.leggauss str_ bytes_"""
_NUMBA = """void none Array UniTuple Tuple CPointer Optional voidptr from_dtype typeof bfloat16 size_t ssize_t
    CUSource PTXSource"""
_NUMBA_HOME = re.compile(
    rf"(?:numba|{MLIR})(?:\.numba_cuda|\.cuda|\.core)?(?:\.types|\.np\.numpy_support|\.cudadrv\.linkable_code)?"
)
_RANDOM_STATE = re.compile(rf"(?:numba|{MLIR})\.cuda\.random\.xoroshiro128p_d?type")
_STANDARD = {
    "builtins": "int float complex bool str bytes len tuple list range abs min max round sum pow".split(),
    "collections": ["namedtuple"],
    "enum": ["Enum", "IntEnum"],
    "sys": ["maxsize"],
    "sys.float_info": ["max", "min", "epsilon"],
}
_ATTRIBUTES = """astype reshape ravel flatten copy view transpose sum prod mean min max cumsum round clip fill sort item
    tolist dot conj setflags flags writeable T shape size ndim dtype itemsize nbytes real imag type eps tiny resolution
    smallest_normal bits value""".split()
_WITH_FIELDS = ("collections.namedtuple", "enum.Enum", "enum.IntEnum")


def _public(name: str) -> bool:
    return name.isidentifier() and not name.startswith("_")


def standing_for(name: str) -> str:
    """CuPy's dtypes and constants are NumPy's own objects, so that it need not be imported for them."""
    home, _, last = name.rpartition(".")
    return f"numpy.{last}" if home == "cupy" and (last in _NUMPY_CONSTANTS or dtype_of(Symbol("name", name))) else name


def is_data(name: str) -> bool:
    home, _, last = name.rpartition(".")
    is_dtype = bool(dtype_of(Symbol("name", name)))
    if name.startswith("numpy."):
        return (home == "numpy" and is_dtype) or name.removeprefix("numpy.") in (*_NUMPY.split(), *_NUMPY_CONSTANTS)
    if _NUMBA_HOME.fullmatch(home):
        return is_dtype or last in _NUMBA.split()
    listed = last in _STANDARD.get(home, ()) or (home in ("math", "cmath") and _public(last))
    return listed or bool(_RANDOM_STATE.fullmatch(name))


def may_name(name: str) -> bool:
    """Whether this may be imported, for the compiler to look at."""
    parts = name.split(".")
    harmless = all(_public(part) and not part.startswith("test") and part not in _RUNNERS for part in parts)
    return is_data(name) or (parts[0] in _LIBRARIES and harmless)


def may_take(holder: Value, attribute: str) -> bool:
    """Whether an attribute of data is data."""
    made_by = [holder, holder.parts[0]] if isinstance(holder, Symbol) and holder.op == "call" else []
    has_fields = any(isinstance(each, Symbol) and each.callee in _WITH_FIELDS for each in made_by)
    return attribute in _ATTRIBUTES or (has_fields and _public(attribute))
