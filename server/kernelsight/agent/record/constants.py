"""The closure and global values that a kernel's code names, as `launches.recording.constant` reads them."""

from __future__ import annotations

import dis
import enum
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .arguments import look, number
from .launch_log import LaunchLog

MAX_ITEMS = 4096
MAX_TEXT = 200
MAX_DEPTH = 12


def _global_chains(code: CodeType) -> Iterator[list[str]]:
    """Each global that is read, with the attributes that are read from it in turn."""
    chain: list[str] = []
    for instruction in dis.get_instructions(code):
        if chain and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            if chain:
                yield chain
            chain = [instruction.argval] if instruction.opname == "LOAD_GLOBAL" else []
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_chains(inner)


def _function(value: Any) -> FunctionType | None:
    """The function itself, or that inside numba's or CuPy's decorator."""
    if type(value).__module__.partition(".")[0] in ("numba", "cupyx"):
        value = getattr(value, "py_func", None) or getattr(value, "_func", None)
    return value if isinstance(value, FunctionType) else None


def _importable(value: Any) -> dict[str, str] | None:
    if isinstance(value, ModuleType):
        return {"module": value.__name__, "name": ""}
    if isinstance(value, enum.Enum):
        return {"module": type(value).__module__, "name": f"{type(value).__qualname__}.{value.name}"}
    if type(value).__module__.startswith("numba."):
        modules, name = ["numba.cuda.types", "numba.types"], "boolean" if str(value) == "bool" else str(value)
    elif callable(value):
        modules, name = [getattr(value, "__module__", None) or "numpy"], getattr(value, "__name__", "")
    else:
        return None
    found = (module for module in modules if getattr(sys.modules.get(module), name, None) is value)
    return next(({"module": module, "name": name} for module in found), None)


class Encoder:
    def __init__(self, log: LaunchLog) -> None:
        self._log = log
        self._inside: list[FunctionType] = []

    def environment(self, function: FunctionType) -> dict[str, Any]:
        """Its `closure` and its `globals`, where it has any."""
        self._inside.append(function)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        found = {
            "closure": {name: self.encode(cell.cell_contents) for name, cell in cells},
            "globals": dict(sorted(self._globals(function), key=lambda each: each[0])),
        }
        self._inside.pop()
        return {part: values for part, values in found.items() if values}

    def _globals(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        for name, *attributes in _global_chains(function.__code__):
            if name not in function.__globals__:
                continue
            value = function.__globals__[name]
            while attributes and isinstance(value, ModuleType) and self._is_ours(value):
                name, value = f"{name}.{attributes[0]}", getattr(value, attributes.pop(0), None)
            if not self._is_plain_import(name, value):
                yield name, self.encode(value)

    def _is_plain_import(self, name: str, value: Any) -> bool:
        if (function := _function(value)) and self._log.relative(function.__code__.co_filename):
            return False
        return isinstance(value, ModuleType) or (_importable(value) or {}).get("name") == name

    def _is_ours(self, module: ModuleType) -> bool:
        file = vars(module).get("__file__")
        return file is None or self._log.relative(file) is not None

    def encode(self, value: Any) -> Any:
        if value is None or (type(value) is str and len(value) <= MAX_TEXT):
            return value
        if type(value) in (bool, int, float, complex):
            return number(value)
        if type(value) is tuple and len(value) <= MAX_ITEMS:
            return list(map(self.encode, value))
        if isinstance(value, sys.modules["numpy"].dtype):
            return {"dtype": str(value)}
        if (function := _function(value)) and (file := self._log.relative(function.__code__.co_filename)):
            followed = function not in self._inside and len(self._inside) < MAX_DEPTH
            return {"function": function.__qualname__, "file": file, **(self.environment(function) if followed else {})}
        if named := _importable(value):
            return named
        seen = look(value)
        if seen.layout:
            return {"array": str(seen.dtype), "shape": list(seen.shape or ())}
        if seen.value is not None:
            return {"scalar": str(seen.dtype), "value": number(seen.value)}
        return {"opaque": type(value).__name__}


def of_function(kind: str, function: FunctionType, log: LaunchLog) -> dict[str, Any]:
    return {"kind": kind, "name": function.__qualname__, **Encoder(log).environment(function)}


def scope_of(function: FunctionType) -> str:
    return function.__qualname__.rpartition(".")[0].removesuffix(".<locals>") or "<module>"
