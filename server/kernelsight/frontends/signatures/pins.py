"""`kernelsight: signature` comments."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from kernelsight.launches.python import dtypes
from kernelsight.model.kernel import Argument
from kernelsight.model.text import Edit, Span


def comment_edit(above: Span, comments: Iterable[str]) -> Edit:
    """`kernelsight:` comments, on lines of their own above the one that a span starts on."""
    line = above.source.line_span(above.line)
    start = line.start + line.text.startswith("\f")  # a BOM stays first
    return Span(above.source, start, start).replace(
        "".join(f"{above.indent}# kernelsight: {each}\n" for each in comments)
    )


def pin_edit(above: Span, signature: str) -> Edit:
    return comment_edit(above, [f"signature {signature}"])


def pinned_argument(node: ast.expr) -> Argument:
    """One type of a comment. Raises ValueError."""
    named = node.value if isinstance(node, ast.Subscript) else node
    if (dtype := dtypes.dtype_of(ast.unparse(named))) is None:
        raise ValueError(f"`{ast.unparse(named)}` is no dtype")
    if not isinstance(node, ast.Subscript):
        return Argument(dtype=dtype, shape=())
    if ast.unparse(node.slice) == "()":
        return Argument(dtype=dtype, shape=(), layout="C", library="cupy")
    axes = [ast.unparse(each) for each in (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])]
    if not axes or not all(each in (":", "::1") or (each.isdigit() and 0 < int(each) < 1 << 40) for each in axes):
        raise ValueError(f"each axis of `{ast.unparse(node)}` must be `:`, `::1` or an extent")
    layout = "C" if axes[-1] != ":" else "F" if axes[0] == "::1" else "A"
    return Argument(dtype=dtype, shape=tuple(int(each) if each.isdigit() else None for each in axes), layout=layout)
