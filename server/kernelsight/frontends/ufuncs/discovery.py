"""Finds the functions that numba is asked to build a kernel around."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, cast

from kernelsight.frontends.embedded.definitions import anchor_of
from kernelsight.frontends.numba.discovery import JIT, Dispatcher, python_function
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Function, Symbol, Value, decorator_name, possibilities
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import as_definition
from kernelsight.syntax.python.scopes import scopes_of

Kind = Literal["vectorize", "guvectorize", "reduce"]
_MAKERS = re.compile(r"numba(?:\.\w+)*\.((?:gu)?vectorize)|numba\.cuda(?:\.\w+)*\.([rR]educe)")


def kind_of(name: str) -> Kind | None:
    found = _MAKERS.fullmatch(name)
    return cast(Kind, (found[1] or found[2]).lower()) if found else None


@dataclass(frozen=True)
class Ufunc:
    kind: Kind
    made: Symbol
    """The call that is given the function."""

    @property
    def options(self) -> Symbol:
        """The call that holds the decorator's arguments."""
        callee: Symbol = self.made.parts[0]
        return callee if callee.op == "call" else self.made

    @property
    def anchor(self) -> Span:
        assert self.made.site
        return anchor_of(self.made.site)

    @property
    def is_for_cuda(self) -> bool:
        default = "cuda" if self.options.callee.startswith("numba.cuda.") else "cpu"
        target = self.options.keywords.get("target", default)
        return any(isinstance(each, str) and each == "cuda" for each in possibilities(target))

    @property
    def signatures(self) -> Value:
        """A list, unless it is not known."""
        is_dynamic = self.options is self.made or (self.kind == "guvectorize" and not self.options.parts[2:])
        given = () if is_dynamic else self.options.argument(0, "ftylist_or_function", ())
        return [given] if isinstance(given, str) else given

    @property
    def layout(self) -> Value:
        return self.options.argument(1, "signature") if self.kind == "guvectorize" else ""

    @property
    def function(self) -> Function | None:
        return python_function(self.made.argument(0, "functor"))

    @property
    def variable(self) -> str | None:
        """What the result is assigned to, which names it better than a lambda does."""
        site = self.made.site
        parent = scopes_of(site.source).parents.get(site.node) if site else None
        return getattr(parent.targets[0], "id", None) if isinstance(parent, ast.Assign) else None

    def as_dispatcher(self) -> Dispatcher:
        """The function as if `cuda.jit` had been applied to it, which is how the agent is handed it."""
        function = self.function
        assert function
        node = as_definition(function.node) if isinstance(function.node, ast.Lambda) else function.node
        function = replace(function, node=node)
        made = Symbol("call", parts=(Symbol("name", JIT[0]), function), site=self.made.site, time=self.made.time)
        return Dispatcher(made, function, node, ())


def ufuncs(run: Interpreter, source: Source) -> Iterator[Ufunc]:
    """Those whose function is written in a file, and those of the file whose function is not known."""
    for event in run.events:
        kind = kind_of(decorator_name(event.parts[0]))
        if kind is None or (bool(event.callee) != (kind == "reduce") and not python_function(event.argument(0, ""))):
            continue  # the decorator's own arguments, or a call of the reduction
        found = Ufunc(kind, event)
        home = found.function.scope.source if found.function else event.site and event.site.source
        is_call = kind == "reduce" and not event.callee
        if home == source and found.is_for_cuda and not is_call:
            yield found
