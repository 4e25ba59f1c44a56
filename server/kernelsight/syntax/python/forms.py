"""What the text alone shows of a value in host code: that it is a Python int, or a tuple of some length."""

from __future__ import annotations

import ast

from kernelsight.syntax.python.module import dotted_name
from kernelsight.syntax.python.scopes import Name, Scopes

MAX_DEPTH = 12
NUMBER_FUNCTIONS = frozenset("int len min max abs ceil floor int32 uint32 int64 uint64 intp".split())


def called(node: ast.AST) -> str:
    """The last part of a callee's name."""
    return str(getattr(node.func, "attr", getattr(node.func, "id", ""))) if isinstance(node, ast.Call) else ""


def value_of(name: Name | None) -> ast.expr | None:
    """Of a variable that is assigned once, alone or as in `a, b = 1, 2`."""
    if name is None or len(name.bindings) != 1:
        return None
    targets = name.file.parents[name.bindings[0]]
    values = name.file.assigned(targets) if isinstance(targets, ast.Tuple) else None
    if isinstance(targets, ast.Tuple) and isinstance(values, ast.Tuple) and len(targets.elts) == len(values.elts):
        return next(value for target, value in zip(targets.elts, values.elts, strict=True) if target in name.bindings)
    return name.assigned


def definition(file: Scopes, node: ast.expr) -> ast.expr | None:
    """What a variable is assigned, through any others. Any other expression is its own."""
    for _ in range(MAX_DEPTH):
        if not isinstance(node, ast.Name):
            return node
        if (value := value_of(file.lookup(node.id, node))) is None:
            break
        node = value
    return None


def is_python_int(file: Scopes, node: ast.expr, depth: int = 0) -> bool:
    value = definition(file, node)
    if isinstance(value, ast.BinOp):
        return depth < MAX_DEPTH and all(is_python_int(file, each, depth + 1) for each in (value.left, value.right))
    if isinstance(value, ast.Call):
        return dotted_name(value.func) in ("int", "len", "math.ceil")
    if isinstance(value, ast.Subscript):
        return getattr(value.value, "attr", "") == "shape" and not isinstance(value.slice, ast.Slice)
    return isinstance(value, ast.Constant) or getattr(value, "attr", "") == "size"


def length(file: Scopes, node: ast.expr) -> int | None:
    """Of a grid or a block: how many items the tuple has, or 0 for a number."""
    value = definition(file, node)
    if isinstance(value, ast.Tuple):
        return None if any(isinstance(each, ast.Starred) for each in value.elts) else len(value.elts)
    if isinstance(value, ast.UnaryOp) or (
        isinstance(value, ast.BinOp) and isinstance(value.op, ast.FloorDiv | ast.RShift)
    ):
        return 0
    if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add | ast.Sub) and is_python_int(file, value.right):
        return 0  # no number can be added to a tuple
    return 0 if value and (called(value) in NUMBER_FUNCTIONS or is_python_int(file, value)) else None
