"""A numba kernel as the shared tree, with its globals as the slice found them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kernelsight.frontends.numba.discovery import Dispatcher, python_function
from kernelsight.frontends.numba.slicer import Slice
from kernelsight.launches.python import arrays
from kernelsight.launches.python.values import Function as HostFunction
from kernelsight.launches.python.values import Value, describe, library_name
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.model.tree import UNKNOWN, Function, Node, Type, Variable
from kernelsight.syntax.python.lowering import Definition, Program, parse_type
from kernelsight.syntax.python.module import name_span, span_of


def _floats(value: Value) -> Iterator[float]:
    for each in value if isinstance(value, tuple) else ():
        yield from [each] if isinstance(each, float) else _floats(each)


@dataclass
class Globals:
    """One variable for each global or closure value, however many functions use it."""

    kernel: Dispatcher
    slice: Slice
    values: dict[Variable, Value] = field(default_factory=dict)
    functions: dict[ast.AST, HostFunction] = field(default_factory=dict)

    def lower(self, types: Mapping[Span, tuple[str, ...]]) -> Function:
        self.values.clear()
        self.functions[self.kernel.node] = self.kernel.function
        return Program(types, self._meaning).function(self.kernel.function.scope.source, self.kernel.node)

    def _meaning(self, user: ast.FunctionDef, name: str) -> str | Variable | Definition | None:
        if (user, name) not in self.slice.references:
            return None
        value = self.slice.references[user, name]
        if function := python_function(value):
            self.functions[function.node] = function
            return (function.scope.source, function.node) if isinstance(function.node, ast.FunctionDef) else None
        if describe(value) is None and not isinstance(value, tuple) and library_name(value):
            return library_name(value)
        known = next((each for each in self.values if each.name == name and self.values[each] is value), None)
        return known or self._variable(user, name, value)

    def _variable(self, user: ast.FunctionDef, name: str, value: Value) -> Variable:
        data = arrays.of_nested(value)
        variable = Variable(name, "global", value=value if isinstance(value, int | float) else arrays.as_int(value))
        if data and data.shape:
            variable.shape, element = data.shape, parse_type(data.dtype) if data.dtype else UNKNOWN
            frozen = isinstance(value, tuple) or getattr(value, "callee", "") == "builtins.tuple"
            variable.type = Type("tuple" if frozen else "array", 64, element)
        variable.entries = tuple(_floats(value))
        owner = self.functions[user].scope.owner(name)
        if owner and name in owner.history and (target := owner.at(name, None)[1]):
            span = (
                name_span(owner.source, target)
                if isinstance(target, ast.FunctionDef)
                else span_of(owner.source, target)
            )
            variable.declaration = Node("name", MappedText.of(owner.source), span.start, span.end)
        self.values[variable] = value
        return variable
