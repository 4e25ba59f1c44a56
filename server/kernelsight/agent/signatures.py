"""numba's signatures as text, read without running them and written as a user would."""

from __future__ import annotations

import ast
from typing import Any

_SYNTAX = (ast.Expression, ast.Call, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Constant, ast.keyword, ast.Load)


def parse_signature(text: str, types: Any) -> Any:
    """numba passes this text to `eval`, so anything in it but the names of types is refused."""
    tree = ast.parse(text.strip(), mode="eval")
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            found = getattr(types, node.id, None)
            if not isinstance(found, types.Type) and not (isinstance(found, type) and issubclass(found, types.Type)):
                raise TypeError(f"`{node.id}` is not a numba type")
            names[node.id] = found
        elif not isinstance(node, _SYNTAX):
            raise TypeError(f"`{text.strip()}` holds more than type names")
    return eval(compile(tree, "<signature>", "eval"), {"__builtins__": {}}, names)


def spell(kind: Any) -> str:
    """`float32[:, ::1]` for an array, and `int64` for the literal 3."""
    kind = getattr(kind, "literal_type", kind)
    if not hasattr(kind, "layout") or not hasattr(kind, "ndim") or kind.ndim == 0:
        return str(kind)
    axes = [":"] * kind.ndim
    if kind.layout in "CF":
        axes[-1 if kind.layout == "C" else 0] = "::1"
    return f"{spell(kind.dtype)}[{', '.join(axes)}]"
