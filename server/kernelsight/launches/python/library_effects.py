"""What a call of a library may do to the values that it is given."""

from __future__ import annotations

from typing import NamedTuple

from kernelsight.launches.python import ndarrays
from kernelsight.launches.python.aliases import called_name, receiver
from kernelsight.launches.python.values import Symbol, Value, describe

_READERS: tuple[str, ...] = (
    "builtins.",
    "math.",
    "logging.",
    "json.",
    "pprint.",
    "warnings.",
    "time.",
    "os.path.",
    "itertools.",
)
_READERS += (
    "copy.",
    "functools.partial",
    "functools.wraps",
    "dataclasses.",
    "typing.",
    "numpy.testing.",
    "cupy.testing.",
    "string.",
)
_UNBOUND_METHODS = ("builtins.list.", "builtins.dict.", "builtins.set.", "builtins.object.", "builtins.type.")
_CHANGING_BUILTINS = frozenset({"setattr", "delattr", "exec", "eval", "vars", "iter", "next"})
_ARRAY_LIBRARIES = ("numpy.", "cupy.", "torch.", "numba.", "numba_cuda_mlir.", "pycuda.")
_IN_PLACE = frozenset("copyto put place putmask put_along_axis fill_diagonal at nditer nan_to_num memset".split())
_READ_ALL = frozenset("allclose array_equal isclose save savez savetxt searchsorted isin bincount shuffle".split())
_READING_METHODS = frozenset(
    """astype copy get copy_to_host reshape ravel flatten transpose view squeeze item tolist tobytes tofile sum prod
    mean std var min max argmin argmax any all cumsum argsort nonzero round dot cpu cuda numpy to clone contiguous
    detach numel size unsqueeze float double half int long""".split()
)
_LOGGING_METHODS = frozenset({"debug", "info", "warning", "error", "exception"})
_RESHAPING = frozenset("resize resize_ resize_as_ squeeze_ unsqueeze_ t_ transpose_ swapaxes_ as_strided_ set_".split())
_OUTPUTS = ("out", "to", "ary", "**")


class Effects(NamedTuple):
    written: tuple[Value, ...] = ()
    """Arrays whose elements it may change."""
    escaped: tuple[Value, ...] = ()
    """What it may change in any way, call, or keep for later."""
    reshaped: Value = None


def of(call: Symbol) -> Effects:
    name, holder, given = called_name(call), receiver(call), (*call.parts[1:], *call.keywords.values())
    outputs = tuple(call.keywords[each] for each in _OUTPUTS if each in call.keywords)
    if call.callee.startswith(_UNBOUND_METHODS) or (name == "shuffle" and not any(map(describe, given))):
        return Effects(escaped=given)
    if call.callee.startswith(_READERS):
        return Effects(escaped=given if name in _CHANGING_BUILTINS else ())
    if call.callee.startswith(_ARRAY_LIBRARIES):
        if name in _IN_PLACE or name.endswith("_") or name.startswith(("scatter", "memcpy")):
            return Effects(given)
        if name in _READ_ALL or (call.data and not ndarrays.has_positional_output(name, call)):
            return Effects(outputs)
        on_arrays = call.callee.startswith(("numpy.", "cupy.", "torch.")) and ".cuda." not in call.callee
        return Effects(given[1:] if on_arrays and call.parts[1:] and ".distributed." not in call.callee else given)
    if isinstance(holder, Symbol) and holder.callee == "builtins.super":
        return Effects(escaped=given)
    if describe(holder):
        if name in _READING_METHODS:
            return Effects(given)
        return Effects((holder, *given), reshaped=holder if name in _RESHAPING else None)
    if name in _LOGGING_METHODS or (call.data and holder is not None):
        return Effects(outputs)
    return Effects(escaped=(call.parts[0], *given), reshaped=holder if name in _RESHAPING else None)
