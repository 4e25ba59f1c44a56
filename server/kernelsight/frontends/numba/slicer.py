"""Cuts a slice: the definitions that one kernel needs, as steps for the agent.

The steps are written from the values that the interpreter found, not from the user's statements. So all
that runs is `def` and the calls that `allowed` lists, across however many modules the values came from.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from kernelsight.agent.messages import Step
from kernelsight.frontends.numba.allowed import may_call, may_name
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import (
    MISSING,
    SCALARS,
    Class,
    Function,
    Instance,
    Module,
    Symbol,
    Value,
    library_name,
    why_unknown,
)
from kernelsight.model.mapped import MappedText
from kernelsight.syntax.python.module import free_references, function_text

_PRELUDE = "import enum, types\nfrom pkgutil import resolve_name"
_NAMESPACES = (Module, Class, Instance)


class UnsliceableError(Exception):
    """A value that the kernel needs cannot be had without running the program. The message is the reason."""


@dataclass
class Slice:
    steps: list[Step] = field(default_factory=list)
    units: dict[str, MappedText] = field(default_factory=dict)
    """The text of each function, by the file name that the compiler knows it under."""
    references: dict[tuple[ast.AST, str], Value] = field(default_factory=dict)
    """What each dotted name in each function stands for."""


class Slicer:
    def __init__(self, run: Interpreter, time: int | None) -> None:
        """Globals are taken as they were at `time`, since numba freezes them when it compiles."""
        self._run, self._time = run, time
        self._slice = Slice()
        self._names: dict[object, str] = {}
        self._definitions: list[Step] = []
        self._statements: list[tuple[int, int, str]] = []
        self._pending: list[tuple[Symbol, str]] = []
        self._needed_for = ""
        self._latest = -1

    def finish(self) -> Slice:
        """Statements keep the program's order, so that an array is filled before it is read."""
        for symbol, what in self._pending:
            self._needed_for = what
            self._statements.append((symbol.time, 0, self._statement(symbol)))
            for effect in symbol.effects:
                if self._time is None or effect.time < self._time:
                    self._symbol(effect)
        ordered = dict.fromkeys(text for *_, text in sorted(self._statements, key=lambda each: each[:2]))
        self._slice.steps = [{"statement": _PRELUDE}, *self._definitions, {"statement": "\n".join(ordered)}]
        return self._slice

    def needing(self, what: str, value: Value) -> str:
        """An expression for a value. `what` names it in a reason."""
        outer, self._needed_for = self._needed_for, what
        try:
            return self._expression(value)
        finally:
            self._needed_for = outer

    def _refuse(self, why: str) -> UnsliceableError:
        return UnsliceableError(f"it needs {self._needed_for}, but {why}")

    def _name(self, key: object) -> str:
        return self._names.setdefault(key, f"v{len(self._names)}")

    def _expression(self, value: Value) -> str:
        if isinstance(value, float | complex):
            return (
                repr(value)
                if isinstance(value, float) and math.isfinite(value)
                else f"{type(value).__name__}('{value}')"
            )
        if isinstance(value, (*SCALARS, range)):
            return repr(value)
        if isinstance(value, Symbol):
            return self._symbol(value)
        if isinstance(value, Function):
            return self._function(value)
        if isinstance(value, Class) and (base := next(filter(None, map(library_name, value.bases)), "")).startswith(
            "enum."
        ):
            members = {name: each for name, each in value.scope.values.items() if isinstance(each, SCALARS)}
            return self._made(value, f"enum.{base.rpartition('.')[2]}({value.node.name!r}, {members!r})")
        if isinstance(value, _NAMESPACES):
            return self._made(value, "types.ModuleType('namespace')")
        if isinstance(value, slice):
            return f"slice(*{self._expression((value.start, value.stop, value.step))})"
        if isinstance(value, dict):
            return f"dict({self._expression(list(value.items()))})"
        if isinstance(value, tuple | list | set | frozenset):
            parts = [self._expression(each) for each in value]
            return f"{type(value).__name__}([{', '.join(parts if isinstance(value, tuple | list) else sorted(parts))}])"
        raise self._refuse("a run-time condition decides what it is")

    def _made(self, key: object, expression: str) -> str:
        if key not in self._names:
            self._definitions.append({"statement": f"{self._name(key)} = {expression}"})
        return self._names[key]

    def _symbol(self, symbol: Symbol) -> str:
        if symbol.op == "unknown":
            raise self._refuse(symbol.name)
        if symbol.op == "name":
            if not may_name(symbol.name):
                raise self._refuse(f"that would take importing `{symbol.name}`")
            return f"resolve_name({symbol.name!r})"
        if symbol not in self._names:
            self._pending.append((symbol, self._needed_for))
        self._latest = max(self._latest, symbol.time)
        return self._name(symbol)

    def _statement(self, symbol: Symbol) -> str:
        if (symbol.op == "call" and not may_call(symbol.parts[0])) or symbol.name.startswith("_"):
            written = " ".join(symbol.site.span.text.split())[:60] if symbol.site else symbol.name
            unknown = any(isinstance(part, Symbol) and part.op == "unknown" for part in symbol.parts[:1])
            raise self._refuse(why_unknown(symbol) if unknown else f"it would take the call `{written}`")
        first, *rest = map(self._expression, symbol.parts)
        rest += (f"**{{{key!r}: {self._expression(value)}}}" for key, value in symbol.keywords.items())
        if symbol.op == "store":
            return f"{first}.{symbol.name} = {rest[0]}" if symbol.name else f"{first}[{rest[0]}] = {rest[1]}"
        forms = {
            "attribute": f"{first}.{symbol.name}",
            "item": f"{first}[{', '.join(rest)}]",
            "call": f"{first}({', '.join(rest)})",
            "operator": f"({first}) {symbol.name} ({rest[0]})" if rest else f"{symbol.name}({first})",
        }
        return f"{self._names[symbol]} = {forms[symbol.op]}"

    def _bind(self, target: str, what: str, value: Value) -> None:
        """Assign as soon as the value exists: a device function with a signature is compiled when it is decorated."""
        outer, self._latest = self._latest, -1
        expression = self.needing(what, value)
        self._statements.append((self._latest, 1, f"{target} = {expression}"))
        self._latest = outer

    def _function(self, function: Function) -> str:
        node = function.node
        if not isinstance(node, ast.FunctionDef):
            raise self._refuse("it is a lambda")
        if function in self._names:
            return self._names[function]
        name, file = self._name(function), f"/kernelsight/{len(self._slice.units)}/{node.name}.py"
        text = self._slice.units[file] = function_text(function.scope.source, node)
        self._definitions.append({"function": str(text), "file": file, "variable": name})
        positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        if defaults := tuple(function.defaults[each] for each in positional if each in function.defaults):
            self._bind(f"{name}.__defaults__", f"the defaults of `{node.name}`", defaults)
        for dotted in free_references(node):
            for target, what, value in self._resolve(function, name, dotted):
                self._bind(target, what, value)
        return name

    def _resolve(self, function: Function, variable: str, dotted: str) -> Iterator[tuple[str, str, Value]]:
        """The assignments that make a dotted name mean in the slice what it means in the program."""
        first, *attributes = dotted.split(".")
        value = self._run.evaluate.lookup(first, function.scope, self._time)
        if value is MISSING:
            return  # numba says so, at the name
        self._slice.references[function.node, first] = value
        if library_name(value) != f"builtins.{first}":
            yield f"{variable}.__globals__[{first!r}]", f"`{first}`", value
        for attribute in attributes:
            holder, first = value, f"{first}.{attribute}"
            if not isinstance(holder, _NAMESPACES) and not library_name(holder):
                return
            value = self._slice.references[function.node, first] = self._run.evaluate.attribute(holder, attribute, None)
            if isinstance(holder, _NAMESPACES) and not any(map(library_name, getattr(holder, "bases", ()))):
                yield f"{self._expression(holder)}.{attribute}", f"`{first}`", value
