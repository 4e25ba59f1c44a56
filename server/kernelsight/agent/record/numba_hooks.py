"""Notes numba-cuda's launches. Every private name of numba that the recorder relies on is here."""

from __future__ import annotations

import functools
import weakref
from types import FunctionType, ModuleType
from typing import Any

from ..signatures import spell
from . import constants
from .launch_log import Call, LaunchLog, extents


def _spelt(kind: Any) -> str:
    """As a pin holds it. Raises LookupError for a type that a pin cannot hold."""
    family = type(kind).__name__
    if family == "Array":
        element = _spelt(kind.dtype)
        if kind.ndim and kind.mutable:
            return element + spell(kind).removeprefix(spell(kind.dtype))
        return f"Array({element}, {kind.ndim}, '{kind.layout}'{'' if kind.mutable else ', readonly=True'})"
    if family == "UniTuple":
        return f"UniTuple({_spelt(kind.dtype)}, {kind.count})"
    if family == "Tuple":
        return f"Tuple([{', '.join(map(_spelt, kind.types))}])"
    if family == "Record":
        fields = ", ".join(f"{name}={_spelt(member)}" for name, member in kind.members)
        return f"{'aligned_' * kind.aligned}record({fields})"
    if family == "Boolean":
        return "boolean"
    if family in ("Integer", "Float", "Complex"):
        return str(kind)
    raise LookupError(family)


def _signature(dispatcher: Any, arguments: tuple[Any, ...]) -> dict[str, str]:
    try:
        return {"signature": f"({', '.join(_spelt(dispatcher.typeof_pyval(each)) for each in arguments)},)"}
    except (LookupError, ValueError):  # numba raises ValueError for what has no type
        return {}


def _stream(configured: Any) -> int:
    return int(getattr(configured.stream, "handle", 0))


def install(module: ModuleType, log: LaunchLog) -> None:
    original = module._LaunchConfiguration.__call__
    tokens: weakref.WeakKeyDictionary[FunctionType, object] = weakref.WeakKeyDictionary()  # a closure may hold memory

    def note(configured: Any, arguments: tuple[Any, ...]) -> None:
        function = configured.dispatcher.py_func
        code = function.__code__
        if (site := log.site(code.co_filename, constants.scope_of(function), code.co_firstlineno)) is None:
            return
        grid, block = extents(configured.griddim), extents(configured.blockdim)
        call = Call(arguments, grid, block, int(configured.sharedmem), stream=lambda: _stream(configured))

        def describe() -> dict[str, Any]:
            signature = _signature(configured.dispatcher, arguments) if arguments else {"signature": "()"}
            return constants.of_function("numba", function, log) | signature

        if new := log.launch(tokens.setdefault(function, object()), site, call, describe):
            log.write(new)

    @functools.wraps(original)
    def launch(configured: Any, *arguments: Any) -> Any:
        with log.guarded("noting a numba launch"):
            note(configured, arguments)
        return original(configured, *arguments)

    module._LaunchConfiguration.__call__ = launch
