"""Operators, subscripts and truth, on values that may be unknown."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from kernelsight.launches.python import arrays, strings
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.values import (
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
    join,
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


def derived(value: Value, site: Site | None) -> Symbol:
    """An unknown that was computed from another."""
    return unknown(why_unknown(value), site)


def failed(error: Exception, site: Site) -> Symbol:
    return unknown(f"line {site.span.line + 1} fails with {type(error).__name__}: {error}"[:120], site)


def truth(value: Value) -> bool | None:
    if isinstance(value, Symbol):
        return None
    if isinstance(value, Function | Class | Instance | Module | OneOf):
        return True
    return None if isinstance(value, list) and items(value) is None else bool(value)


class Gap(Symbol):
    """Stands in a list or dictionary for what may have been added to it under a run-time condition."""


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
    sign, function = OPERATORS[type(op)]
    a, b = operands[0], operands[-1]
    try:
        if len(operands) == 2 and _too_large(sign, a, b):
            return unknown("it is too large to work out", site)
        if sign == "%" and isinstance(a, str):
            return strings.percent(a, b) if is_known(b) else derived(b, site)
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
    if isinstance(a, tuple) and isinstance(b, tuple):
        each = [equal(x, y) for x, y in zip(a, b, strict=False)]
        return False if len(a) != len(b) or False in each else None if None in each else True
    if isinstance(a, Symbol) or isinstance(b, Symbol) or a is None or b is None:
        return arrays.same(a, b)
    return a is b


def _find(container: Value, wanted: Value) -> tuple[Value, bool | None]:
    """The key or item that equals another value, and whether there is one."""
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
        answer = equal(a, b)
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
        return reduce(lambda a, b: join(a, b, site), table.values(), default)
    return table[found] if there else default


def item(base: Value, index: Value, site: Site) -> Value:
    if isinstance(base, OneOf):
        return OneOf(tuple(item(option, index, site) for option in base.options))
    if isinstance(base, dict):
        found = lookup(base, index, None, site)
        return found if found is not None or _find(base, index)[1] else failed(KeyError(index), site)
    if isinstance(base, Symbol):
        return Symbol(
            "item", parts=(base, index), site=site, data=None if dtype_of(base) else arrays.of_item(base, index)
        )
    if not isinstance(base, tuple | list | str | range):
        return derived(base, site)
    if not is_known(index) or (isinstance(base, list) and items(base) is None):
        options = [] if isinstance(index, slice) or isinstance(base, str | range) else base[:64]
        merged = reduce(lambda a, b: join(a, b, site), options, None)
        return merged if isinstance(merged, OneOf) else unknown(why_unknown((index, base)), site, describe(merged))
    try:
        if isinstance(base, str) and isinstance(index, slice) and index.step is None:
            return strings.mapped(base).cut(*index.indices(len(base))[:2])
        return base[index]
    except FAILURES as error:
        return failed(error, site)
