"""PTX's floating-point instructions, comparisons and conversions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from kernelsight.dryrun.doubts import DATA, Lanes
from kernelsight.dryrun.integers import Formula, dtype


def is_float(kind: str) -> bool:
    return kind.startswith(("f", "bf"))


def decoded(kind: str, a: Lanes) -> Lanes:
    """A half's bits as a float. Any other number as it is."""
    if kind == "f16":
        return a.view(np.float16).astype(np.float32)
    return (a.astype(np.uint32) << 16).view(np.float32) if kind == "bf16" else a


def encoded(kind: str, a: Lanes) -> Lanes:
    if kind == "f16":
        return a.astype(np.float16).view(np.uint16)
    if kind == "bf16":
        bits = a.astype(np.float32).view(np.uint32)
        return (bits + 0x7FFF + (bits >> 16 & 1) >> 16).astype(np.uint16)
    return a.astype(dtype(kind), copy=False)


def _fused(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a.astype(np.float64) * b + c


_EXACT: dict[str, tuple[Callable[..., Lanes], int]] = {
    "add": (operator.add, 2),
    "sub": (operator.sub, 2),
    "mul": (operator.mul, 2),
    "div": (operator.truediv, 2),
    "min": (np.fmin, 2),
    "max": (np.fmax, 2),
    "abs": (np.abs, 1),
    "neg": (np.negative, 1),
    "sqrt": (np.sqrt, 1),
    "rcp": (np.reciprocal, 1),
    "copysign": (lambda a, b: np.copysign(b, a), 2),
    "fma": (_fused, 3),
    "mad": (_fused, 3),
}
_APPROXIMATE: dict[str, tuple[Callable[..., Lanes], int]] = {
    "rsqrt": (lambda a: 1 / np.sqrt(a), 1),
    "sin": (np.sin, 1),
    "cos": (np.cos, 1),
    "lg2": (np.log2, 1),
    "ex2": (np.exp2, 1),
    "tanh": (np.tanh, 1),
}
_NEAREST = frozenset({"rn", "ftz", "sat"})


def _as_kind(kind: str, compute: Callable[..., Lanes], *sources: Lanes) -> Lanes:
    if kind.endswith("x2"):
        low, high = (_as_kind(kind[:-2], compute, *((e >> at).astype(np.uint16) for e in sources)) for at in (0, 16))
        return high.astype(np.uint32) << 16 | low
    return encoded(kind, compute(*(decoded(kind, each) for each in sources)))


def _saturated(compute: Callable[..., Lanes], *sources: Lanes) -> Lanes:
    return np.fmin(np.fmax(compute(*sources), 0), 1)


def formula(opcode: str, modifiers: Sequence[str], kind: str) -> Formula | None:
    if not (found := _EXACT.get(opcode) or _APPROXIMATE.get(opcode)):
        return None
    compute = partial(_saturated, found[0]) if "sat" in modifiers else found[0]
    rounds_twice = found[0] is _fused and kind == "f64"
    exact = opcode in _EXACT and _NEAREST.issuperset(modifiers) and not rounds_twice
    return Formula(partial(_as_kind, kind, compute), (kind,) * found[1], 0 if exact else DATA)


_COMPARISONS: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "lo": operator.lt,
    "ls": operator.le,
    "hi": operator.gt,
    "hs": operator.ge,
}
_OF_FLOATS: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": operator.ne,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}


def comparison(name: str, kind: str) -> Formula | None:
    if not is_float(kind):
        return Formula(_COMPARISONS[name], (kind, kind))
    compare = _OF_FLOATS.get(name) or _COMPARISONS[name]
    return (
        None if kind.endswith("x2") else Formula(lambda a, b: compare(decoded(kind, a), decoded(kind, b)), [kind] * 2)
    )


_ROUNDINGS = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def _to_integer(kind: str, a: Lanes) -> Lanes:
    """It saturates, and makes 0 of a NaN."""
    limits, a = np.iinfo(dtype(kind)), np.where(a == a, a, 0).astype(np.float64)
    return np.where(a >= float(limits.max), limits.max, np.maximum(a, float(limits.min)).astype(limits.dtype))


def conversion(modifiers: Sequence[str], to: str, of: str) -> Formula | None:
    if of.endswith("x2") or "pack" in modifiers:
        return None
    if not is_float(to) and not is_float(of):
        if "sat" not in modifiers:
            return Formula(lambda a: a.astype(dtype(to)), (of,))
        new, old = np.iinfo(dtype(to)), np.iinfo(dtype(of))
        return Formula(lambda a: np.clip(a, max(new.min, old.min), min(new.max, old.max)).astype(new.dtype), (of,))
    doubt = 0 if _NEAREST.union(_ROUNDINGS).issuperset(modifiers) else DATA
    rounding = next((_ROUNDINGS[each] for each in modifiers if each in _ROUNDINGS), lambda a: a)
    if not is_float(to):
        return Formula(lambda a: _to_integer(to, rounding(decoded(of, a))), (of,), doubt)
    if to.endswith("x2"):
        return Formula(lambda a, b: encoded(to[:-2], a).astype(np.uint32) << 16 | encoded(to[:-2], b), (of, of), doubt)
    finish = partial(_saturated, rounding) if "sat" in modifiers else rounding
    return Formula(lambda a: encoded(to, finish(decoded(of, a))), (of,), doubt)
