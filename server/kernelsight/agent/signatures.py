"""numba's signatures as text, read without running them and written as a user would."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

_SYNTAX = (ast.Expression, ast.Call, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Constant, ast.keyword, ast.Load)


def _records(from_dtype: Any) -> dict[str, Any]:
    """Spellings of our own for records, which numba's signatures have none for. A field may be `(float32, 3)`."""
    import numpy as np

    def record(align: bool, /, **fields: Any) -> Any:
        pairs = ((name, *(kind if isinstance(kind, tuple) else (kind, ()))) for name, kind in fields.items())
        return from_dtype(np.dtype([(name, str(kind), shape) for name, kind, shape in pairs], align=align))

    return {
        "record": partial(record, False),
        "aligned_record": partial(record, True),
        "xoroshiro128p_type": record(True, s0="uint64", s1="uint64"),
    }


def parse_signature(text: str, types: Any, from_dtype: Any) -> Any:
    """numba passes this text to `eval`, so anything in it but the names of types is refused."""
    tree = ast.parse(text.strip(), mode="eval")
    names = _records(from_dtype)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            found = getattr(types, node.id, None)
            if isinstance(found, types.Type) or (isinstance(found, type) and issubclass(found, types.Type)):
                names[node.id] = found
            elif node.id not in names:
                raise TypeError(f"`{node.id}` is not a numba type")
        elif not isinstance(node, _SYNTAX):
            raise TypeError(f"`{text.strip()}` holds more than type names")
    return eval(compile(tree, "<signature>", "eval"), {"__builtins__": {}}, names)


def spell(kind: Any) -> str:
    """`float32[:, ::1]` for an array, and `int64` for the literal 3."""
    kind = getattr(kind, "literal_type", kind)
    if type(kind).__name__ == "Record":
        fields = ", ".join(f"{name}={spell(member)}" for name, member in kind.members)
        return "xoroshiro128p_type" if fields == "s0=uint64, s1=uint64" else f"record({fields})"
    if type(kind).__name__ in ("Tuple", "UniTuple") and len(kind):
        items = list(map(spell, kind.types))
        return f"UniTuple({items[0]} x {len(items)})" if len(set(items)) == 1 else f"Tuple({', '.join(items)})"
    if not hasattr(kind, "layout") or not hasattr(kind, "ndim") or kind.ndim == 0:
        return str(kind)
    axes = [":"] * kind.ndim
    if kind.layout in "CF":
        axes[-1 if kind.layout == "C" else 0] = "::1"
    return f"{spell(kind.dtype)}[{', '.join(axes)}]"
