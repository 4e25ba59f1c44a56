"""Works out what a value is if the program's settings keep the defaults that its source gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from kernelsight.launches.python import arrays, natives, operators
from kernelsight.launches.python.aliases import called_name, receiver
from kernelsight.launches.python.values import (
    MISSING,
    Function,
    Gap,
    OneOf,
    Symbol,
    Value,
    describe,
    is_known,
    reachable,
)

_WITH_FALLBACK = ("get", "getenv", "pop", "setdefault", "getint", "getfloat", "getboolean")
_FLAGS = {"store_true": False, "store_false": True}
_MAX_DEPTH = 40


def _option_name(added: Symbol) -> Value:
    """The attribute that argparse gives an option."""
    flags = [each for each in added.parts[1:] if isinstance(each, str)]
    first = next((each for each in flags if each.startswith("--")), flags[0] if flags else "")
    return added.keywords.get("dest", first.lstrip("-").replace("-", "_"))


def _option_default(parsed: Value, name: str) -> Value:
    if not isinstance(parsed, Symbol) or parsed.op != "call" or called_name(parsed) != "parse_args":
        return MISSING
    for added in getattr(receiver(parsed), "effects", ()):
        if added.op == "call" and called_name(added) == "add_argument" and _option_name(added) == name:
            return added.keywords.get("default", _FLAGS.get(str(added.keywords.get("action")), MISSING))
    return MISSING


def given_default(symbol: Symbol) -> Value:
    """The default that is written beside a setting, as in `os.getenv("N", "8")`. MISSING where there is none."""
    found = MISSING
    if symbol.op == "attribute":
        found = _option_default(symbol.parts[0], symbol.name)
    elif symbol.callee == "builtins.getattr":
        found = symbol.argument(2, "default", MISSING)
    elif symbol.op == "call" and called_name(symbol) in _WITH_FALLBACK and not describe(receiver(symbol)):
        found = symbol.keywords.get("fallback", symbol.argument(1, "default", MISSING))
    return MISSING if found is None else found


def integer_inputs(value: Value) -> list[Symbol]:
    """The unknowns from which a value comes by arithmetic and comparisons with integers. None if by anything else."""

    def operands(each: Value) -> Iterable[Value]:
        return (each.parts if each.op == "operator" else each.fork or ()) if isinstance(each, Symbol) else ()

    ends = [each for each in reachable(value, operands) if not operands(each)]
    unknowns = [each for each in ends if isinstance(each, Symbol) and each is not value]
    is_whole = all(type(each) is int or (isinstance(each, Symbol) and _may_be_integer(each)) for each in ends)
    return unknowns if is_whole and (not isinstance(value, Symbol) or not value.fork or operands(value.fork[0])) else []


def _may_be_integer(symbol: Symbol) -> bool:
    return symbol.data is None or (symbol.data.is_scalar and "int" in (symbol.data.dtype or "int"))


class Estimate:
    """Call it with a value. It gives MISSING where a part of the value has no default."""

    def __init__(
        self, usable: Callable[[Value], bool], pinned: Callable[[Symbol], Value], branch: int, types_only: bool = False
    ) -> None:
        """`usable` accepts the values that need no estimate. Of several functions, number `branch` is taken.

        With `types_only` that goes for any value, and what is written to an array does not matter.
        """
        self._usable, self._pinned, self._branch, self._types_only = usable, pinned, branch, types_only
        self._done: dict[Symbol, Value] = {}
        self.branches = 1
        """The most functions that there were to choose from."""

    def __call__(self, value: Value, depth: int = 0) -> Value:
        if is_known(value):
            return value
        if isinstance(value, Gap) or depth > _MAX_DEPTH:
            return MISSING
        if isinstance(value, OneOf):
            options = [found for each in value.options if (found := self(each, depth + 1)) is not MISSING]
            options = [each for each in options if not isinstance(each, Function)] or options  # no kernel can call one
            self.branches = max(self.branches, len(options))
            return options[self._branch % len(options)] if options else MISSING
        if isinstance(value, tuple | list):
            parts = [self(each, depth + 1) for each in value]
            return MISSING if any(each is MISSING for each in parts) else type(value)(parts)
        if not isinstance(value, Symbol):
            return value if self._usable(value) else MISSING
        if value not in self._done:
            self._done[value] = MISSING
            self._done[value] = self._symbol(value, depth + 1)
        return self._done[value]

    def _symbol(self, symbol: Symbol, depth: int) -> Value:
        if (pinned := self._pinned(symbol)) is not MISSING:
            return pinned
        if self._usable(symbol):
            return symbol
        if symbol.fork and not self._types_only and is_known(holds := self(symbol.fork[0], depth)):
            taken = self(symbol.fork[1 if holds else 2], depth)
            if taken is not MISSING and taken is not None:
                return taken
        choices = symbol.choices[::-1] if self._types_only and self._branch else symbol.choices
        for option in (given_default(symbol), *choices, symbol.example):
            if option is not MISSING and option is not None and (found := self(option, depth)) is not MISSING:
                return found
        made = self._made_again(symbol, depth) if symbol.site and (self._types_only or not symbol.effects) else MISSING
        return made if made is not MISSING and self._usable(made) else MISSING

    def _made_again(self, symbol: Symbol, depth: int) -> Value:
        """The same operation on estimates of its operands."""
        assert symbol.site
        if symbol.op not in ("operator", "item", "attribute", "call"):
            return MISSING
        is_call = symbol.op == "call"
        given = self(symbol.parts[1:] if is_call else symbol.parts, depth)
        values = self(tuple(symbol.keywords.values()), depth)
        if given is MISSING or values is MISSING:
            return MISSING
        if symbol.op == "operator":
            return operators.apply_sign(symbol.name, given, symbol.site)
        if symbol.op == "item":
            return operators.item(given[0], given[1], symbol.site)
        if not is_call:
            return replace(symbol, parts=given)
        keywords = dict(zip(symbol.keywords, values, strict=True))
        if (plain := natives.call(symbol.callee, list(given), keywords, symbol.site)) is not MISSING:
            return plain
        callee = self(symbol.parts[0], depth) if receiver(symbol) is not None else symbol.parts[0]
        if not isinstance(callee, Symbol):
            return MISSING
        made = replace(symbol, parts=(callee, *given), keywords=keywords, event=None)
        made.data = arrays.of_call(made)
        return made
