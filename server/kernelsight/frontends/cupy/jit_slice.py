"""What the transpiler of `cupyx.jit` needs of a program: a kernel, its device functions and their constants."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kernelsight.agent.messages.cupy import JitFunction
from kernelsight.frontends.embedded.definitions import UnreadableError
from kernelsight.launches import recording
from kernelsight.launches.python.calls import wrapped_function
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Function,
    Instance,
    Module,
    Symbol,
    Value,
    is_known,
    library_name,
    why_unknown,
)
from kernelsight.model.mapped import MappedText
from kernelsight.syntax.python.module import free_references, function_text

DECORATOR = "cupyx.jit.rawkernel"


def jit_function(value: Value) -> Function | None:
    """The function of `@jit.rawkernel()`."""
    function = wrapped_function(value)
    decorated = function and isinstance(function.node, ast.FunctionDef) and value.parts[0].callee == DECORATOR
    return function if decorated else None


def _noted(value: recording.Constant) -> tuple[str, Any] | None:
    if isinstance(value, recording.Scalar):
        return "scalar", [value.dtype, repr(value.value)]
    if isinstance(value, recording.Dtype):
        return "dtype", [value.name, ""]
    if isinstance(value, recording.Named):
        return "library", f"{value.module}.{value.name}".rstrip(".")
    return ("data", repr(value)) if is_known(value) else None


@dataclass
class JitSlice:
    run: Interpreter
    time: int | None
    """When the kernel is first launched, which is when it reads its globals."""
    recorded: Mapping[str, recording.Constant]
    functions: list[JitFunction] = field(default_factory=list)
    texts: list[MappedText] = field(default_factory=list)
    references: dict[tuple[ast.AST, str], Value] = field(default_factory=dict)
    """What each function's global names stand for."""
    _indices: dict[Symbol, int] = field(default_factory=dict)

    def add(self, made: Symbol) -> int:
        """Raises UnreadableError."""
        function = jit_function(made)
        assert function and isinstance(function.node, ast.FunctionDef)
        if made not in self._indices:
            self._indices[made] = len(self.functions)
            self.texts.append(function_text(function.scope.source, function.node))
            options = made.parts[0].keywords
            mode, device = "numpy" if options.get("mode") == "numpy" else "cuda", options.get("device") is True
            self.functions.append(entry := JitFunction(source=self.texts[-1], names={}, mode=mode, device=device))
            entry["names"] = dict(filter(None, (self._name(each, function) for each in free_references(function.node))))
        return self._indices[made]

    def _name(self, dotted: str, function: Function) -> tuple[str, tuple[str, Any]] | None:
        """The part of a dotted name that is the program's own, and its value. An unbound name is CuPy's to report."""
        name, *rest = dotted.split(".")
        value = self.run.evaluate.lookup(name, function.scope, self.time)
        while rest and (isinstance(value, Module | Class | Instance) or library_name(value) == "cupyx"):
            name, value = f"{name}.{rest[0]}", self.run.evaluate.attribute(value, rest.pop(0), None)
        whole = Symbol("name", ".".join([value.name, *rest])) if library_name(value) else value
        self.references[function.node, dotted] = whole
        if value is MISSING or library_name(value) == f"builtins.{name}":
            return None
        spelt = self._spell(value) or (_noted(self.recorded[name]) if name in self.recorded else None)
        if spelt is None:
            why = "it is not decorated with `jit.rawkernel`" if isinstance(value, Function) else why_unknown(value)
            raise UnreadableError(f"it needs `{name}`, and {why}")
        return name, spelt

    def _spell(self, value: Value) -> tuple[str, Any] | None:
        if is_known(value):
            return "data", repr(value)
        if library_name(value):
            return "library", value.name
        if jit_function(value):
            return "function", self.add(value)
        if isinstance(value, Symbol) and value.op == "call":
            if dtype := dtype_of(value):
                return "dtype", [dtype, ""]
            if (dtype := dtype_of(value.parts[0])) and len(value.parts) == 2 and is_known(value.parts[1]):
                return "scalar", [dtype, repr(value.parts[1])]
        return None
