"""Operators, subscripts and truth, on values that may be unknown."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from kernelsight.launches.python import arrays, strings
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.values import (
    MISSING,
    SCALARS,
    Class,
    Function,
    Instance,
    Module,
    OneOf,
    Site,
    Symbol,
    Value,
    describe,
    is_known,
    join_all,
    library_name,
    unknown,
    why_unknown,
)

MAX_ITEMS = 1 << 16
FAILURES = (ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError)
"""What an operation on plain data raises where the user's program would fail too."""

OPERATORS: dict[type[ast.AST], tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.MatMult: ("@", operator.matmul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.BitAnd: ("&", operator.and_),
    ast.USub: ("-", operator.neg),
    ast.UAdd: ("+", operator.pos),
    ast.Invert: ("~", operator.invert),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
}
_BY_SIGN = {(sign, 1 if issubclass(op, ast.unaryop) else 2): function for op, (sign, function) in OPERATORS.items()}


def derived(value: Value, site: Site | None) -> Symbol:
    """An unknown that was computed from another."""
    return unknown(why_unknown(value), site)


def computed(function: Callable[..., Value], inputs: tuple[Value, ...], site: Site) -> Value:
    """A pure function of plain data. If the data is not known, the result keeps the way to work it out."""
    if not is_known(inputs):
        result = derived(inputs, site)
        result.recipe = function, tuple(each.copy() if isinstance(each, list | dict) else each for each in inputs)
        return result
    try:
        return function(*inputs)
    except FAILURES as error:
        return failed(error, site)


def failed(error: Exception, site: Site) -> Symbol:
    return unknown(f"line {site.span.line + 1} fails with {type(error).__name__}: {error}"[:120], site)


def truth(value: Value) -> bool | None:
    if isinstance(value, Symbol):
        return None
    if isinstance(value, Function | Class | Instance | Module | OneOf):
        return True
    return None if has_gap(value) else bool(value)


class Gap(Symbol):
    """Stands in a list or dictionary for what may have been added to it under a run-time condition."""


def has_gap(value: Value) -> bool:
    return isinstance(value, tuple | list | dict | set) and any(isinstance(each, Gap) for each in value)


def items(value: Value) -> list[Value] | None:
    """What iterating gives, where all of it is known to be there."""
    if not isinstance(value, tuple | list | str | range | dict | set | frozenset):
        return None
    found = list(value[: MAX_ITEMS + 1] if isinstance(value, range) else value)
    if isinstance(value, set | frozenset):
        found.sort(key=repr)
    return None if len(found) > MAX_ITEMS or any(isinstance(each, Gap) for each in found) else found


def _too_large(sign: str, a: Value, b: Value) -> bool:
    sized = [len(each) for each in (a, b) if isinstance(each, str | bytes | tuple | list)]
    counts = [each for each in (a, b) if isinstance(each, int)]
    if sized:
        return sum(sized) * (counts[0] if counts and sign == "*" else 1) > strings.MAX_LENGTH
    if len(counts) < 2:
        return False
    bits = {"**": a.bit_length() * b, "<<": b, "*": a.bit_length() + b.bit_length()}
    return bool(bits.get(sign, 0) > 4096)


def apply(op: ast.AST, operands: tuple[Value, ...], site: Site) -> Value:
    return apply_sign(OPERATORS[type(op)][0], operands, site)


def apply_sign(sign: str, operands: tuple[Value, ...], site: Site) -> Value:
    function = _BY_SIGN[sign, len(operands)]
    a, b = operands[0], operands[-1]
    try:
        if len(operands) == 2 and _too_large(sign, a, b):
            return unknown("it is too large to work out", site)
        if sign == "%" and isinstance(a, str):
            return computed(partial(strings.percent, a), (b,), site)
        if sign == "+" and isinstance(a, str) and isinstance(b, str):
            return strings.join("", operands)
        joins = sign in "+*|" and all(isinstance(each, tuple | list | dict | int) for each in operands)
        if joins or is_known(operands):
            return function(*operands)
    except FAILURES as error:
        return failed(error, site)
    return Symbol("operator", sign, operands, site=site, data=arrays.of_operator(sign, operands))


def equal(a: Value, b: Value) -> bool | None:
    if is_known(a) and is_known(b):
        return bool(a == b)
    if has_gap(a) or has_gap(b):
        return False if a is None or b is None else None
    if isinstance(a, tuple | list) and type(a) is type(b):
        each = [equal(x, y) for x, y in zip(a, b, strict=False)]
        return False if len(a) != len(b) or False in each else None if None in each else True
    if isinstance(a, Symbol) or isinstance(b, Symbol) or a is None or b is None:
        return arrays.same(a, b)
    return a is b or (None if type(a) is type(b) and isinstance(a, dict | set | Instance) else False)


def _identical(a: Value, b: Value) -> bool | None:
    if any(isinstance(each, bool | list | dict | set) for each in (a, b)):
        return None if isinstance(a, Symbol) or isinstance(b, Symbol) else a is b
    return equal(a, b)


def _find(container: Value, wanted: Value) -> tuple[Value, bool | None]:
    """The key or item that equals another value, and whether there is one."""
    if has_gap(container):
        return None, None
    if isinstance(container, dict) and isinstance(wanted, SCALARS) and wanted in container:
        return wanted, True
    answers = [(each, equal(each, wanted)) for each in container]
    certain = all(answer is not None or (library_name(each) and library_name(wanted)) for each, answer in answers)
    return next(((each, True) for each, answer in answers if answer), (None, False if certain else None))


def compare(op: ast.cmpop, a: Value, b: Value, site: Site) -> Value:
    if isinstance(op, ast.In | ast.NotIn):
        if isinstance(b, str | range):
            answer = a in b if isinstance(a, str if isinstance(b, str) else int) else None
        else:
            answer = _find(b, a)[1] if isinstance(b, tuple | list | set | frozenset | dict) else None
    elif isinstance(op, ast.Is | ast.IsNot):
        answer = _identical(a, b)
    elif isinstance(op, ast.Eq | ast.NotEq):
        answer = equal(a, b)
        if answer is None:
            return apply(op, (a, b), site)
    else:
        return apply(op, (a, b), site)
    return derived((a, b), site) if answer is None else answer != isinstance(op, ast.NotIn | ast.IsNot | ast.NotEq)


def lookup(table: dict[Value, Value], key: Value, default: Value, site: Site) -> Value:
    found, there = _find(table, key)
    if there is None:
        named = [table[key]] if isinstance(key, SCALARS) and key in table else []
        options = named or [value for each, value in table.items() if value is not None or not isinstance(each, Gap)]
        merged = join_all([*options, default], site)
        return derived(list(table), site) if merged is MISSING or (has_gap(table) and is_known(merged)) else merged
    return table[found] if there else default


def item(base: Value, index: Value, site: Site) -> Value:
    if isinstance(base, OneOf):
        return OneOf(tuple(item(option, index, site) for option in base.options))
    if isinstance(base, dict):
        found = lookup(base, index, MISSING, site)
        return failed(KeyError(index), site) if found is MISSING else found
    if isinstance(base, Symbol):
        return Symbol(
            "item", parts=(base, index), site=site, data=None if dtype_of(base) else arrays.of_item(base, index)
        )
    if not isinstance(base, tuple | list | str | range):
        return derived(base, site)
    if not is_known(index) or has_gap(base):
        options = [] if isinstance(index, slice) or isinstance(base, str | range) else base[:64]
        merged = join_all(options, site)
        return merged if isinstance(merged, OneOf) else unknown(why_unknown((index, base)), site, describe(merged))
    try:
        if isinstance(base, str) and isinstance(index, slice) and index.step is None:
            return strings.mapped(base).cut(*index.indices(len(base))[:2])
        return base[index]
    except FAILURES as error:
        return failed(error, site)
