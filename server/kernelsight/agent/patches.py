"""What the hooks of numba-cuda and of its successor share."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function or method by one that is given the original first."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def define_without_running(original: Any, code: Any, captured: str, parameters: str, *others: Any) -> Any:
    """numba pastes the constants that a nested function captures, and its defaults, into text that it executes.

    A string would so run as code. Only names and numbers are let through.
    """
    tree = ast.parse(f"def outer():\n{captured}\n\tdef inner({parameters}): pass")
    plain = (ast.Module, ast.FunctionDef, ast.arguments, ast.arg, ast.Pass, ast.Assign, ast.Name, ast.expr_context)
    numbers = (ast.Constant, ast.Tuple, ast.UnaryOp, ast.unaryop, ast.BinOp, ast.Add, ast.Sub)
    for node in ast.walk(tree):
        if not isinstance(node, plain + numbers) or getattr(node, "decorator_list", None):
            raise TypeError(f"the nested function `{code.co_name}` may capture only numbers")
    return original(code, captured, parameters, *others)
