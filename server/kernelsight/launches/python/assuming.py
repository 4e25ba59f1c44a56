"""Works out a string that is not known, by assuming the few numbers and type names that are formatted into it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kernelsight.launches.python import natives, operators
from kernelsight.launches.python.estimates import given_default
from kernelsight.launches.python.operators import FAILURES, Gap
from kernelsight.launches.python.values import MISSING, Method, Symbol, Value, describe, is_known

NUMBER, FRACTION = 32, 0.5
_MARK = 700_001
"""In a first pass each unknown is a number of its own, from this one on, to see where it stands in the text."""
_INTEGRAL = re.compile(r"(?<![a-z])(?:u?int|index|idx|size)", re.IGNORECASE)


class Assumed(NamedTuple):
    value: Value
    assumptions: tuple[str, ...]
    """Clauses, such as "`n` is 32"."""


class Choices(NamedTuple):
    """What an `Assumed` rests on."""

    chosen: Mapping[Symbol, Value]
    """The numbers and names that were made up, or taken from a default."""
    made_up: bool = False
    """False if all are defaults, or were given."""
    branched: bool = False
    """Whether one of several pieces of text was taken."""


class _NoGuessError(Exception):
    pass


def _written(symbol: Symbol) -> str:
    if symbol.op == "unknown" and symbol.span is None:
        return "size"
    return " ".join(symbol.span.text.partition(":")[0].split())[:40] if symbol.span else symbol.name[:40]


class _Pass:
    def __init__(self, chosen: Mapping[Symbol, Value], given: Callable[[Symbol], Value]) -> None:
        self._chosen, self._given = chosen, given
        self.defaults: dict[Symbol, Value] = {}
        self._done: dict[Symbol, Value] = {}
        self.leaves: dict[Symbol, Value] = {}
        self.branches: dict[str, None] = {}

    def __call__(self, value: Value) -> Value:
        if isinstance(value, Gap):
            raise _NoGuessError
        if isinstance(value, Symbol):
            if value not in self._done:
                self._done[value] = self._symbol(value)
            return self._done[value]
        if isinstance(value, dict):
            return {self(key): self(each) for key, each in value.items()}
        if isinstance(value, tuple | list):
            return type(value)(map(self, value))
        if not is_known(value):
            raise _NoGuessError
        return value

    def _symbol(self, symbol: Symbol) -> Value:
        if (given := self._given(symbol)) is not MISSING:
            return self(given)
        if is_known(default := given_default(symbol)):
            return self.defaults.setdefault(symbol, default)
        if symbol.example is not MISSING:
            where = f"line {symbol.span.shown_line}" if symbol.span else "a condition"
            self.branches[f"{where} takes the first of its possible values"] = None
            return self(symbol.example)
        result = self._computed(symbol)
        if result is MISSING:
            return self.leaves.setdefault(symbol, self._chosen.get(symbol, _MARK + len(self.leaves)))
        if not is_known(result):
            raise _NoGuessError
        return result

    def _computed(self, symbol: Symbol) -> Value:
        if symbol.recipe:
            return symbol.recipe[0](*map(self, symbol.recipe[1]))
        if symbol.site is None or symbol.op not in ("operator", "call"):
            return MISSING
        if symbol.op == "operator":
            return operators.apply_sign(symbol.name, self(symbol.parts), symbol.site)
        callee, arguments = symbol.parts[0], list(symbol.parts[1:])
        if natives.is_plain(symbol.callee):
            return natives.call(symbol.callee, self(arguments), self(symbol.keywords), symbol.site)
        if callee.op == "attribute" and callee.name in natives.STRING_METHODS:
            bound = Method(self(callee.parts[0]), callee.name)
            return natives.method(bound, self(arguments), self(symbol.keywords), symbol.site)
        return MISSING


def _choose(leaf: Symbol, mark: int, text: str) -> Value:
    """A value that fits where the unknown stands in C++ text. A statement or an operator cannot be assumed."""
    name, data = _written(leaf), describe(leaf)
    kind = "int" if _INTEGRAL.search(name) else "float"
    number = data is not None and data.shape == ()
    if re.search(rf"{mark}[fF]\b", text) or (number and data and "float" in str(data.dtype)):
        return FRACTION
    if name.endswith("ndim"):
        return 2
    if number:
        return NUMBER
    declares = rf"(?:[(,;{{}}]|const|typedef|__)\s*{mark}(?:[ \t]+\w|\*\s+\w|\s*\*\))"
    if re.search(r"type(?:_?name)?s?\b|_t\b", name, re.IGNORECASE) or re.search(declares, text):
        return kind
    if re.search(rf"(?:[;{{}}]|\A)\s*{mark}(?![ \t]*[,}}])|{mark}\s*\(", text):
        raise _NoGuessError
    return NUMBER


def _texts(value: Value) -> list[str]:
    if isinstance(value, dict | tuple | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in _texts(each)]
    return [value] if isinstance(value, str) else []


def assume(value: Value, given: Callable[[Symbol], Value] = lambda _: MISSING) -> Assumed | None:
    """Strings, and containers of them, as they would be for some arguments. None where that cannot be said.

    `given` has the values that need not be assumed.
    """
    found = assume_with_choices(value, given)
    return found[0] if found else None


def assume_with_choices(value: Value, given: Callable[[Symbol], Value]) -> tuple[Assumed, Choices] | None:
    if is_known(value):
        return Assumed(value, ()), Choices({})
    try:
        first = _Pass({}, given)
        text = ";".join(_texts(first(value)))
        second = _Pass({leaf: _choose(leaf, mark, text) for leaf, mark in first.leaves.items()}, given)
        result = second(value)
    except (_NoGuessError, RecursionError, *FAILURES):
        return None
    clauses = [f"`{_written(leaf)}` is {each}" for leaf, each in second.leaves.items()]
    clauses += (f"`{_written(setting)}` has its default" for setting in second.defaults)
    assumptions, branched = tuple(dict.fromkeys([*clauses, *second.branches])), bool(second.branches)
    choices = Choices(second.leaves | second.defaults, branched or bool(second.leaves), branched)
    return Assumed(result, assumptions), choices
