"""`kernelsight: assume NAME = VALUE` comments."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Mapping
from typing import NamedTuple

from kernelsight.frontends.signatures.pins import comment_edit
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import MISSING, Scope, Symbol, Value
from kernelsight.model.findings import Proposal
from kernelsight.model.kernel import Problem
from kernelsight.model.recent import recent
from kernelsight.model.text import Source, Span
from kernelsight.syntax import directives
from kernelsight.syntax.python.module import parse, parse_expression, span_of

_EQUALS = re.compile(r"(?<![=!<>])=(?!=)")


class ValuePin(NamedTuple):
    name: str
    """A variable or an expression, as `ast.unparse` spells it."""
    value: str
    span: Span
    function: Span | None
    """The innermost function that it stands in. None for a comment on the whole file."""


def _split(text: str) -> tuple[str, str] | None:
    """At the first `=` that has an expression on both sides."""
    for sign in _EQUALS.finditer(text):
        try:
            name, value = (parse_expression(part.strip()) for part in (text[: sign.start()], text[sign.end() :]))
            return ast.unparse(name), ast.unparse(value)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return None


@recent(16)
def _comments(source: Source) -> tuple[list[ValuePin], list[Problem]]:
    """Those in strings are of embedded CUDA source, and are left out."""
    written, pins, problems = directives.named(source, "assume"), [], []
    nodes = list(ast.walk(parse(source))) if written else []
    texts = [span_of(source, each) for each in nodes if isinstance(each, ast.Constant | ast.JoinedStr)]
    functions = [span_of(source, each) for each in nodes if isinstance(each, ast.FunctionDef)]
    for span in (each for each in written if not any(text.contains(each) for text in texts)):
        if parts := _split(span.text):
            pins.append(ValuePin(*parts, span, next((f for f in reversed(functions) if f.contains(span)), None)))
        else:
            problems.append(Problem(span, "This comment cannot be used: write it as `assume TILE = 32`."))
    return pins, problems


def malformed(source: Source) -> list[Problem]:
    return _comments(source)[1]


def evaluated(run: Interpreter, text: str, scope: Scope) -> Value:
    """An expression that is no part of the program. `np` is NumPy, whether or not the file imports it."""
    with contextlib.suppress(ValueError, TypeError):
        return ast.literal_eval(parse_expression(text))
    inner = Scope(Source(scope.source.path, text), scope)
    inner.assign("np", Symbol("name", "numpy"))
    return run.evaluate(parse_expression(text), inner)


def spelt(symbol: Symbol) -> str:
    """The expression or the parameter that made a value, by which a comment can name it."""
    node = symbol.site.node if symbol.site else None
    if isinstance(node, ast.arg):
        return node.arg
    return ast.unparse(node) if isinstance(node, ast.expr) else ""


def assuming(above: Span, kernel: str, values: Mapping[str, str]) -> tuple[Proposal, ...]:
    """The action that writes some values down."""
    lines = [f"{name} = {value}" for name, value in values.items()]
    title = f"Pin the assumed value{'s' if lines[1:] else ''} of {kernel}: {', '.join(lines)}"
    return (Proposal(title, (comment_edit(above, [f"assume {line}" for line in lines]),)),) if lines else ()


class ValuePins:
    """The comments that hold for a kernel at some place. Of two with one name, the nearest above it counts."""

    def __init__(self, run: Interpreter, place: Span, scope: Scope) -> None:
        self._run, self._scope = run, scope
        around = [each for each in _comments(place.source)[0] if not each.function or each.function.contains(place)]
        below = [each for each in reversed(around) if each.span.start > place.start]
        self.pins = {each.name: each for each in (*below, *(each for each in around if each not in below))}
        self._by_value = {
            value: name
            for name in self.pins
            if name.isidentifier() and isinstance(value := run.evaluate.lookup(name, scope), Symbol)
        }
        self.used: dict[str, str] = {}

    def named(self, name: str) -> Value:
        """MISSING if no comment has this name."""
        if name not in self.pins:
            return MISSING
        self.used[name] = self.pins[name].value
        return evaluated(self._run, self.pins[name].value, self._scope)

    def of(self, symbol: Symbol) -> Value:
        """The same for a value that is not known, by a variable that holds it or by the text that made it."""
        return self.named(self._by_value.get(symbol) or spelt(symbol)) if self.pins else MISSING

    def name_for(self, symbol: Symbol) -> str:
        """How a comment would name a value. Empty if it cannot."""
        names = (name for scope in self._scope.chain() for name, value in scope.values.items() if value is symbol)
        return next((name for name in names if name.isidentifier()), spelt(symbol))

    @property
    def note(self) -> str:
        listed = ", ".join(f"`{name}` = {value}" for name, value in self.used.items())
        return f"As a comment assumes: {listed}." if listed else ""
