"""Operators, subscripts and truth, on values that may be unknown."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from kernelsight.launches.python import arrays, strings
from kernelsight.launches.python.aliases import linked
from kernelsight.launches.python.budget import ITEMS_SCANNED, charge, charge_for
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.values import (
    MAX_WEIGHT,
    MISSING,
    SCALARS,
    AnyArguments,
    Class,
    Function,
    Instance,
    Method,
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
from kernelsight.launches.python.values import Gap as Gap

MAX_ITEMS = 1 << 16
MAX_BITS = 4096
_GAPS = frozenset({Gap, AnyArguments})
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
    return unknown(why_unknown(value), site, sources=(value,))


def computed(function: Callable[..., Value], inputs: tuple[Value, ...], site: Site) -> Value:
    """A pure function of plain data. If the data is not known, the result keeps the way to work it out."""
    if not is_known(inputs):
        result = derived(inputs, site)
        result.recipe = function, tuple(each.copy() if isinstance(each, list | dict) else each for each in inputs)
        return result
    try:
        return bounded(function(*inputs), site)
    except FAILURES as error:
        return failed(error, site)


def formatted(template: Value, function: Callable[..., Value], inputs: tuple[Value, ...], site: Site) -> Value:
    """The same for a function that fills the fields of a template."""
    result = computed(function, inputs, site)
    if isinstance(result, Symbol) and isinstance(template, str):
        result.template = template
    return result


def bounded(value: Value, site: Site) -> Value:
    """A value that has just been made, paid for; or an unknown, if even to hash it would take too long."""
    charge_for(value)
    level, weight = [value], 0
    while isinstance(value, tuple) and level and weight <= MAX_WEIGHT:
        weight += sum(map(len, level))
        nested = (each for each in level if weight <= MAX_WEIGHT and tuple in map(type, each))
        level = [inner for each in nested for inner in each if type(inner) is tuple]
        charge(len(level) // 8)
    if weight > MAX_WEIGHT or (isinstance(value, int) and value.bit_length() > 2 * MAX_BITS):
        return unknown("it is too large to work out", site, sources=(value,))
    return value


def failed(error: Exception, site: Site) -> Symbol:
    return unknown(f"line {site.span.shown_line} fails with {type(error).__name__}: {error}"[:120], site)


def truth(value: Value) -> bool | None:
    if isinstance(value, Symbol):
        return None
    if isinstance(value, OneOf):
        return True if all(isinstance(each, Function | Class) for each in value.options) else None
    if isinstance(value, Instance):
        sized = any(value.kind.find(name) is not MISSING for name in ("__bool__", "__len__"))
        return None if sized or any(not isinstance(b, Class) for each in value.kind.order for b in each.bases) else True
    if isinstance(value, Function | Class | Module):
        return True
    return None if has_gap(value) else bool(value)


def has_gap(value: Value) -> bool:
    if not isinstance(value, tuple | list | dict | set):
        return False
    charge(len(value) // ITEMS_SCANNED)
    return not _GAPS.isdisjoint(map(type, value))


def items(value: Value) -> list[Value] | None:
    """What iterating gives, where all of it is known to be there."""
    if not isinstance(value, tuple | list | str | range | dict | set | frozenset):
        return None
    if len(value[: MAX_ITEMS + 1] if isinstance(value, range) else value) > MAX_ITEMS or has_gap(value):
        return None
    found = sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
    charge_for(found)
    return found


def length_of(op: ast.AST, operands: tuple[Value, ...]) -> int:
    """Of the sequence that `+` or `*` would make, or 0."""
    lengths = [len(each) for each in operands if isinstance(each, str | bytes | tuple | list)]
    counts = [each for each in operands if isinstance(each, int) and isinstance(op, ast.Mult)]
    return sum(lengths) * (counts[0] if counts else 1) if isinstance(op, ast.Add | ast.Mult) else 0


def _too_large(sign: str, a: Value, b: Value) -> bool:
    sized = [len(each) for each in (a, b) if isinstance(each, str | bytes | tuple | list)]
    counts = [each for each in (a, b) if isinstance(each, int)]
    if sized:
        return sum(sized) * (counts[0] if counts and sign == "*" else 1) > strings.MAX_LENGTH
    if len(counts) < 2:
        return False
    bits = {"**": a.bit_length() * b, "<<": b, "*": a.bit_length() + b.bit_length()}
    return bool(bits.get(sign, 0) > MAX_BITS)


def apply(op: ast.AST, operands: tuple[Value, ...], site: Site) -> Value:
    return apply_sign(OPERATORS[type(op)][0], operands, site)


def apply_sign(sign: str, operands: tuple[Value, ...], site: Site) -> Value:
    function = _BY_SIGN[sign, len(operands)]
    a, b = operands[0], operands[-1]
    try:
        if len(operands) == 2 and _too_large(sign, a, b):
            return unknown("it is too large to work out", site, sources=operands)
        if sign == "%" and isinstance(a, str):
            return formatted(a, partial(strings.percent, a), (b,), site)
        if sign == "+" and isinstance(a, str) and isinstance(b, str):
            return bounded(strings.join("", operands), site)
        joins = sign in "+*|" and all(isinstance(each, tuple | list | dict | int) for each in operands)
        if joins or all(map(is_known, operands)):
            return bounded(function(*operands), site)
    except FAILURES as error:
        return failed(error, site)
    return Symbol("operator", sign, operands, site=site, data=arrays.of_operator(sign, operands))


def equal(a: Value, b: Value) -> bool | None:
    if is_known(a) and is_known(b):
        return bool(a == b)
    if has_gap(a) or has_gap(b):
        return False if a is None or b is None else None
    if isinstance(a, tuple | list) and type(a) is type(b):
        charge(1 + len(a))
        each = [x is y or equal(x, y) for x, y in zip(a, b, strict=False)]
        return False if len(a) != len(b) or False in each else None if None in each else True
    if any(isinstance(each, OneOf | Method) for each in (a, b)):
        return None
    if isinstance(a, Symbol) or isinstance(b, Symbol) or a is None or b is None:
        return arrays.same(a, b)
    if isinstance(a, Instance) or isinstance(b, Instance):
        return None
    return a is b or (None if type(a) is type(b) and isinstance(a, dict | set | Function | Module) else False)


def _identical(a: Value, b: Value) -> bool | None:
    if any(isinstance(each, bool | list | dict | set | Instance) for each in (a, b)):
        if a is None or b is None:
            return False
        return None if isinstance(a, Symbol | OneOf) or isinstance(b, Symbol | OneOf) else a is b
    same = equal(a, b)
    is_unique = a is None or isinstance(a, Class | Function | Symbol)
    return (
        None if same and not (is_unique and type(a) is type(b) and getattr(a, "op", 0) == getattr(b, "op", 0)) else same
    )


def is_key(value: Value) -> bool:
    """Whether a value can be told from the other keys of a dictionary."""
    return is_known(value) or bool(library_name(value) or dtype_of(value))


def is_decided(container: Value, index: Value) -> bool:
    """Whether it is known which item a subscript picks."""
    if isinstance(container, dict):
        return _find(container, index)[1] is not None
    return is_known(index) and not has_gap(container)


def _find(container: Value, wanted: Value) -> tuple[Value, bool | None]:
    """The key or item that equals another value, and whether there is one."""
    if has_gap(container):
        return None, None
    if isinstance(container, dict) and isinstance(wanted, SCALARS) and wanted in container:
        return wanted, True
    if isinstance(wanted, SCALARS) and is_known(list(container)):
        return wanted, wanted in container
    charge(len(container))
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
        merged = join_all([*options[:64], default], site)
        return (
            derived((list(table), table, key), site)
            if merged is MISSING or (has_gap(table) and is_known(merged))
            else merged
        )
    return table[found] if there else default


def item(base: Value, index: Value, site: Site) -> Value:
    if isinstance(base, OneOf):
        return OneOf(tuple(item(option, index, site) for option in base.options))
    if isinstance(base, dict):
        found = lookup(base, index, MISSING, site)
        return failed(KeyError(index), site) if found is MISSING else found
    if isinstance(base, Symbol):
        data = None if dtype_of(base) else arrays.of_item(base, index)
        return linked(Symbol("item", parts=(base, index), site=site, data=data))
    if not isinstance(base, tuple | list | str | range):
        return derived(base, site)
    if not is_known(index) or has_gap(base):
        options = [] if isinstance(index, slice) or isinstance(base, str | range) else base[:64]
        merged = join_all(options, site)
        data = describe(merged)
        data = data if data and data.is_scalar and len(options) == len(base) else data and replace(data, bounds=None)
        return merged if isinstance(merged, OneOf) else unknown(why_unknown((index, base)), site, data, (base, index))
    try:
        if isinstance(base, str) and isinstance(index, slice) and index.step is None:
            return bounded(strings.mapped(base).cut(*index.indices(len(base))[:2]), site)
        return bounded(base[index], site) if isinstance(index, slice) else base[index]
    except FAILURES as error:
        return failed(error, site)
