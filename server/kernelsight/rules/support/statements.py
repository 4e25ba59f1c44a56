"""The statements of a kernel, as places where a barrier or a guard can go."""

from __future__ import annotations

from collections.abc import Iterator

from kernelsight.model.tree import Node
from kernelsight.syntax import flow


def is_body(node: Node) -> bool:
    """Whether one more statement can stand among its children: it has braces, or in Python its own indent."""
    if node.kind != "block" or node.op == ";" or node.implied:
        return False
    is_python = node.unit[node.end - 1 : node.end] not in ("}", ";")
    return node.unit.startswith("{", node.start) or (
        is_python and (not node.parent or node.parent.kind in ("if", "loop"))
    )


def statements_around(node: Node) -> Iterator[Node]:
    """The innermost first."""
    return (each for each in (node, *node.ancestors()) if each.parent and is_body(each.parent))


def depends_on_thread(node: Node) -> bool:
    """Whether an expression may differ within a block. What is loaded from an array may."""
    return any(
        (each.kind == "builtin" and each.op.startswith(("threadIdx", "grid.", "laneid")))
        or (each.kind == "index" and not flow.is_shape(each))
        or (each.kind == "call" and ("rank" in each.op or "atomic" in each.op))
        for each in flow.origins(node)
    )


def tests_around(node: Node) -> Iterator[Node]:
    """The tests of the branches, and the headers of the loops, that a node stands in."""
    for each in node.ancestors():
        if each.kind == "if":
            yield each.children[0]
        elif each.kind == "loop":
            yield from each.children[:3]


def is_reached_by_all(statement: Node) -> bool:
    """Whether the branches and loops around it go the same way for all the threads of a block."""
    return not any(map(depends_on_thread, tests_around(statement)))
