"""The types that CUDA's own functions, and those of a few libraries, return."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from kernelsight.model.tree import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, UNKNOWN, Type
from kernelsight.syntax.cpp import types

SYNCHRONISES = re.compile(r"(?:\b__sync\w+|\bsync|_sync)\s*[(<]")
"""A call of a barrier, a shuffle, a vote or a warp's matrix operation."""
_MATHS = """sqrt rsqrt cbrt rcbrt exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh
    tanh asinh acosh atanh sinpi cospi erf erfc erfinv normcdf lgamma tgamma pow fabs fmin fmax fdim fmod remainder
    floor ceil round rint nearbyint trunc fma hypot copysign""".split()
_FIXED = {
    r"__(?:fdividef|saturatef|f(?:add|sub|mul|div|maf|rcp|sqrt|rsqrt)_r[nzud])|ldexpf": FLOAT32,
    r"__(?:d(?:add|sub|mul|div|rcp|sqrt)|fma)_r[nzud]": FLOAT64,
    r"__(?:mul24|mulhi|(?:popc|clz|ffs)(?:ll)?|syncthreads_\w+|(?:all|any)_sync)": INT32,
    r"__(?:umul24|umulhi|brev|ballot_sync|activemask|byte_perm|usad|sad)|umin|umax": UINT32,
    r"clock64|clock|llabs|labs|ll?r(?:int|ound)f?|__double_as_longlong": INT64,
    r"__(?:umul64hi|brevll|cvta_generic_to_shared)": UINT64,
    **{
        rf"__\w+(?:2|_as_){name}(?:_r[nzud])?": types.parse_type(spelling, lambda _: None)
        for name, spelling in {"bfloat16": "nv_bfloat16", "ll": "long", "ull": "ulong"}.items()
    },
    **{
        rf"__\w+(?:2|_as_){name}(?:_r[nzud])?": types.parse_type(name, lambda _: None)
        for name in ("float", "float2", "double", "int", "uint", "half", "half2")
    },
    r"isnan|isinf|isfinite|signbit": BOOL,
    r"this_thread_block": Type("other", name="thread_block"),
    r"this_grid": Type("other", name="grid_group"),
    r"coalesced_threads": Type("other", name="coalesced_group"),
    r"dim3": Type("other", name="dim3"),
}
_CONSTANTS = {
    r"FLT_(?:MAX|MIN|EPSILON)|INFINITY|NAN|HUGE_VALF|CUDART_\w+_F": FLOAT32,
    r"DBL_(?:MAX|MIN|EPSILON)|M_(?:PI(?:_[24])?|[12]_PI|E|SQRT2|SQRT1_2|LN2|LN10|LOG2E|2_SQRTPI)": FLOAT64,
    r"INT(?:32)?_(?:MAX|MIN)|RAND_MAX": INT32,
    r"UINT(?:32)?_MAX": UINT32,
}
_INTEGRAL = ("unsigned char", "signed char", "short", "int", "long")
_DISPATCHED = {"FLOATING": ("float", "double"), "INTEGRAL": _INTEGRAL, "ALL": (*_INTEGRAL, "float", "double")}
_DISPATCHED |= {"INDEX": ("int", "long"), "REDUCED_FLOATING": ("at::Half", "at::BFloat16")}


def _matching(table: dict[str, Type], name: str) -> Type:
    return next((kind for pattern, kind in table.items() if re.fullmatch(pattern, name)), UNKNOWN)


def constant_type(name: str) -> Type:
    return _matching(_CONSTANTS, name)


def function_type(name: str, arguments: Sequence[Type], template: Sequence[Type] = ()) -> Type:
    if name.removeprefix("__").endswith("f") and name.removeprefix("__")[:-1] in _MATHS:
        return FLOAT32
    if re.fullmatch(r"make_[a-z]+[1-4]", name):
        return Type("other", name=name.removeprefix("make_"))
    if re.fullmatch(r"tex(?:[123]D|Cubemap)\w*", name) and template:
        return template[0]
    if name == "tiled_partition" and template:
        return Type("other", name="thread_block_tile")
    if (fixed := _matching(_FIXED, name)) != UNKNOWN or not arguments:
        return fixed
    common = arguments[0]
    for each in arguments:
        common = types.arithmetic(name, common, FLOAT64 if name in _MATHS and each.integer else each)
    if name in ("min", "max", "abs"):
        return common
    if name in _MATHS:  # of float and integer together, the toolkit's own overloads and the standard's differ
        if FLOAT64 in arguments and common == FLOAT64:
            return FLOAT64
        return common if len({each.kind for each in arguments}) == 1 and common.bits > 16 else UNKNOWN
    if name.startswith(("__shfl", "__reduce_")) and name.endswith("_sync") and len(arguments) > 1:
        return types.promoted(arguments[1])
    if name in ("reduce", "inclusive_scan", "exclusive_scan") and _group(arguments[0]) and len(arguments) > 1:
        return arguments[1]
    return arguments[0].element or UNKNOWN if name.startswith(("atomic", "__ld")) else UNKNOWN


def _group(kind: Type) -> Type | None:
    """What a cooperative group counts its threads in."""
    name = kind.name.partition("<")[0].rpartition("::")[2]
    return (
        UINT32
        if name in ("thread_block", "thread_block_tile", "coalesced_group")
        else UINT64
        if name == "grid_group"
        else None
    )


def method_type(owner: Type, name: str, arguments: Sequence[Type], template: Sequence[Type]) -> Type:
    if name in ("data", "data_ptr", "mutable_data_ptr", "const_data_ptr") and len(template) == 1:  # a tensor's
        return types.pointer_to(template[0])
    if (count := _group(owner)) is None:
        return UNKNOWN
    if name.startswith("shfl") and arguments:
        return arguments[0]
    if name in ("thread_index", "group_index", "group_dim", "dim_threads"):
        return Type("other", name="dim3")
    return count if name in ("thread_rank", "size", "num_threads", "meta_group_rank", "meta_group_size") else UNKNOWN


def dispatched(macro: str, extras: Iterable[str]) -> tuple[str, list[str]] | None:
    """For one of PyTorch's `AT_DISPATCH` macros: the name that it defines, and each type that it gives it."""
    found = re.fullmatch(r"AT_DISPATCH_(\w+?)_TYPES(_AND_HALF|_AND\d?)?", macro)
    if not found or found[1] not in _DISPATCHED:
        return None
    more = (
        ["Half"]
        if found[2] == "_AND_HALF"
        else [re.sub(r".*::|\bk(?=[A-Z])", "", each.rpartition("::")[2]) for each in extras]
    )
    plain = {
        "Bool": "bool",
        "Int": "int",
        "Long": "long",
        "Short": "short",
        "Byte": "unsigned char",
        "Char": "signed char",
    }
    names = [*_DISPATCHED[found[1]], *(plain.get(each, f"at::{each}") for each in more)]
    return "index_t" if found[1] == "INDEX" else "scalar_t", names
