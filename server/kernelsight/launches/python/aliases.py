"""Which values share memory, so that a write through one reaches the others."""

from __future__ import annotations

from kernelsight.launches.python.values import Symbol, Value, describe, members

_COPYING = frozenset(
    "array copy clone astype flatten get copy_to_host tensor sort concatenate stack permutation".split()
)
_COPYING |= {"pad", "roll", "floor", "ceil", "trunc", "vstack", "hstack", "full"}
_TRANSFERS = ("asarray", "to_device", "asnumpy")
_METADATA = ("shape", "size", "ndim", "dtype", "nbytes", "itemsize", "strides", "device")


def receiver(call: Symbol) -> Value:
    """The object whose method is called, or None."""
    callee = call.parts[0]
    return callee.parts[0] if callee.op == "attribute" else None


def called_name(call: Symbol) -> str:
    """The last part of the name of a function or method."""
    callee: Symbol = call.parts[0]
    return callee.name.rpartition(".")[2] if callee.op in ("name", "attribute") else ""


def _copies(call: Symbol) -> bool:
    if call.data is None or call.keywords.keys() & {"copy", "out", "to", "ary", "**"}:
        return False
    name, given = called_name(call), describe(call.parts[1]) if call.parts[1:] else None
    if name in _TRANSFERS:
        return given is not None and {given.library, call.data.library} in ({"numpy", "cupy"}, {"numpy", "numba"})
    return name.endswith("_like") or (name in _COPYING and not (name in ("get", "copy_to_host") and call.parts[1:]))


def shared_with(value: Value) -> list[Value]:
    """What a value may be, hold, or be a view of."""
    if not isinstance(value, Symbol):
        return members(value)
    if value.op == "name" or (value.data and value.data.is_scalar):
        return []
    if value.op == "attribute":
        return [] if value.name in _METADATA else list(value.parts)
    if value.op == "item":
        return list(value.parts[:1])
    if value.op == "operator":
        return list(value.sources if value.data else value.parts)
    if value.op == "call" and not _copies(value):
        holder = receiver(value)
        return [value.parts[0] if holder is None else holder, *value.parts[1:], *value.keywords.values()]
    return list(value.sources)


def linked(symbol: Symbol) -> Symbol:
    """Make an array with known bounds known to those that it is a view of."""
    if symbol.data and symbol.data.bounds:
        for base in shared_with(symbol):
            if isinstance(base, Symbol) and base.op != "name":
                base.views += (symbol,)
    return symbol
