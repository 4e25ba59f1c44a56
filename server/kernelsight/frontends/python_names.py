"""How a Python file spells things: by the names that it has already imported, where it can."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Module, Scope, Value, library_name
from kernelsight.model.text import Edit, Source, Span
from kernelsight.syntax.python.module import parse, span_of


def _visible(scope: Scope) -> list[str]:
    return [name for each in scope.chain() for name in each.values if name.isidentifier()]


def spell_library(scope: Scope, options: Sequence[str]) -> str | None:
    """The shortest spelling of any of some dotted library names, such as `np.uint32` or `uint32`."""
    found: list[str] = []
    for name in _visible(scope):
        owner = scope.owner(name)
        if owner and (imported := library_name(owner.values.get(name))):
            found += (
                name + option.removeprefix(imported) for option in options if f"{option}.".startswith(f"{imported}.")
            )
    return min(found, key=lambda spelling: spelling.count("."), default=None)


def spell_value(run: Interpreter, scope: Scope, name: str, value: Value) -> str | None:
    """How code in a scope can name a value that is called `name` elsewhere."""
    last = name.rpartition(".")[2]
    if run.evaluate.lookup(last, scope) is value:
        return last
    holders = ((each, run.evaluate.lookup(each, scope)) for each in _visible(scope))
    return next(
        (f"{each}.{last}" for each, held in holders if isinstance(held, Module) and run.member(held, last) is value),
        None,
    )


def add_import(source: Source, statement: str) -> Edit:
    """Above the first import that is not from `__future__`."""
    imports = [node for node in parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
    first = next((node for node in imports if getattr(node, "module", "") != "__future__"), None)
    if first is None and imports:
        return source.line_span(span_of(source, imports[-1]).line).append(f"\n{statement}")
    start = span_of(source, first).start if first else int(source.text.startswith("\ufeff"))
    return Span(source, start, start).replace(f"{statement}\n")
