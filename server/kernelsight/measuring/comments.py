"""`kernelsight: launch [grid, block](arguments)` comments. They are parsed, never run."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from math import prod
from typing import Any

from kernelsight.measuring.inputs import Array, Inputs, Number, UnmeasurableError, Value
from kernelsight.measuring.parameters import FORMATS
from kernelsight.syntax.python.module import parse_expression

EXAMPLE = "kernelsight: launch [4096, 256](random(1 << 20), zeros(1 << 20), 1 << 20)"
_LARGEST = 2**64
_FILLS: dict[str, tuple[str, tuple[float, ...], tuple[int, ...], str]] = {
    # The fill, its numbers where none are given, how many may be given, and its use.
    "random": ("random", (), (0,), "shape"),
    "zeros": ("full", (0,), (0,), "shape"),
    "ones": ("full", (1,), (0,), "shape"),
    "full": ("full", (), (1,), "shape, value"),
    "arange": ("arange", (1,), (0, 1), "shape, step"),
    "integers": ("integers", (), (2,), "shape, low, high"),
    "permutation": ("permutation", (), (0,), "shape"),
}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}
_FLOAT_SUFFIX = re.compile(r"(?<![\w.])((?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)[fF]\b")


def _calculate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(bool() | int() | float() | complex() as value):
            return value
        case ast.Name("true" | "false" as word):
            return word == "true"
        case ast.UnaryOp(ast.USub(), operand):
            return -_number(operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            a, b = _number(left), _number(right)
            if isinstance(op, ast.Pow | ast.LShift) and abs(b) > 64:
                raise OverflowError("it is too large")
            return _OPERATORS[type(op)](a, b)
    raise UnmeasurableError(f"`{ast.unparse(node)}` is not a number")


def _number(node: ast.expr) -> Any:
    try:
        value = _calculate(node)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise UnmeasurableError(f"`{ast.unparse(node)}` cannot be worked out ({error})") from None
    if isinstance(value, int) and abs(value) >= _LARGEST:
        raise UnmeasurableError(f"`{ast.unparse(node)}` does not fit in 64 bits")
    return value


def _extents(node: ast.expr, what: str, least: int, most: int) -> tuple[int, ...]:
    found = tuple(map(_number, node.elts if isinstance(node, ast.Tuple) else [node]))
    if not all(type(each) is int and each >= least for each in found) or not 0 < len(found) <= most:
        raise UnmeasurableError(f"`{ast.unparse(node)}` is not {what}")
    return found


def _array(call: ast.Call) -> Array:
    name = ast.unparse(call.func)
    if name not in _FILLS:
        raise UnmeasurableError(f"`{name}` makes no array; use one of {', '.join(_FILLS)}")
    fill, default, counts, use = _FILLS[name]
    numbers = tuple(map(_number, call.args[1:]))
    keywords = {each.arg: ast.unparse(each.value).strip("'") for each in call.keywords}
    wrong = not call.args or len(numbers) not in counts or any(isinstance(each, complex) for each in numbers)
    if wrong or keywords.keys() - {"dtype"}:
        raise UnmeasurableError(f"`{ast.unparse(call)}` should read `{name}({use})`, with a `dtype=` if need be")
    if keywords.get("dtype", "bool") not in FORMATS:
        raise UnmeasurableError(f"`{keywords['dtype']}` is no dtype; use one of {', '.join(FORMATS)}")
    if fill == "integers" and not (
        all(type(each) is int for each in numbers) and -(2**63) <= numbers[0] < numbers[1] < 2**63
    ):
        raise UnmeasurableError(f"`{ast.unparse(call)}` needs two integers, the first below the second")
    shape = _extents(call.args[0], "a shape", 0, 32)
    if prod(filter(None, shape)) >= 2**48:
        raise UnmeasurableError(f"`{ast.unparse(call)}` is larger than any memory")
    return Array(shape, fill, numbers or default, dtype=keywords.get("dtype"))


def _value(node: ast.expr) -> Value:
    if isinstance(node, ast.Tuple):
        return tuple(map(_value, node.elts))
    return _array(node) if isinstance(node, ast.Call) else Number(_number(node))


def _expression(text: str) -> ast.expr:
    """C++'s `<<<...>>>` and `0.5f` are welcome too."""
    return parse_expression(_FLOAT_SUFFIX.sub(r"\1", re.sub(r"<<<(.*)>>>", r"[\1]", text)))


def read_number(text: str) -> Any:
    """The number that host code writes out, bare or in one conversion such as `np.float32(0.5)`. Otherwise None."""
    try:
        node = _expression(text.strip())
        converted = isinstance(node, ast.Call) and re.search(r"(float\d*|double|complex\d*)$", ast.unparse(node.func))
        return _number(node.args[0] if converted and isinstance(node, ast.Call) and node.args else node)
    except (SyntaxError, ValueError, RecursionError, UnmeasurableError):
        return None


def read_launch(text: str, origin: str) -> Inputs:
    """`text` is what follows the word `launch`. Raises UnmeasurableError."""
    try:
        match _expression(f"launch {text}"):
            case ast.Call(ast.Name("launch"), arguments, []):
                return Inputs(origin, tuple(map(_value, arguments)))
            case ast.Call(ast.Subscript(ast.Name("launch"), ast.Tuple([grid, block, *rest])), arguments, []) if (
                len(rest) < 2
            ):
                (shared,) = _extents(rest[0], "a count of bytes", 0, 1) if rest else (0,)
                sizes = _extents(grid, "a grid", 1, 3), _extents(block, "a block", 1, 3)
                return Inputs(origin, tuple(map(_value, arguments)), *sizes, shared)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    raise UnmeasurableError(f"it should read like `{EXAMPLE}`")
