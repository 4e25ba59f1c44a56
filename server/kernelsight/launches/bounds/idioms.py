"""Arithmetic whose limits cannot be had from those of its operands."""

from __future__ import annotations

from kernelsight.model.tree import Node
from kernelsight.syntax import flow


def _same(a: Node, b: Node) -> bool:
    """Whether two expressions are the same arithmetic on the same variables."""
    if (a.kind, a.op, a.value, a.variable, len(a.children)) != (b.kind, b.op, b.value, b.variable, len(b.children)):
        return False
    plain = a.kind in ("binary", "number") or flow.is_shape(a) or (a.variable is not None and not a.variable.escapes)
    return plain and all(map(_same, a.children, b.children))


def _definition(use: Node) -> Node | None:
    """The expression that a variable holds at a use, if it would still give that value there."""
    variable = use.variable
    if variable is None:
        return use
    if variable.role != "local" or variable.escapes or len(variable.sources) != 1 or variable.sources[0].op != "=":
        return None
    source = variable.sources[0]
    value, around = source.children[1], list(use.ancestors())
    block = source.parent.parent if source.parent and source.parent.op == ";" else source.parent
    if source.end > use.start or block not in around or variable.type != value.type or "static" in variable.qualifiers:
        return None
    # A loop between the two could write an operand after the use, and come round again.
    end = max((each.end for each in around[: around.index(block)] if each.kind == "loop"), default=use.start)
    writes = (each for node in value.walk() if node.variable for each in node.variable.uses if flow.is_target(each))
    return None if any(source.start <= each.start < end for each in writes) else value


def divisor_of_remainder(node: Node) -> Node | None:
    """`b` in `a - q * b`, where `q` is `a / b`."""
    if node.kind != "binary" or node.op != "-" or (product := node.children[1]).kind != "binary" or product.op != "*":
        return None
    for quotient, divisor in (product.children, product.children[::-1]):
        division = _definition(quotient)
        if not division or division.kind != "binary" or division.op not in ("/", "//") or division.type != node.type:
            continue
        if _same(division.children[0], node.children[0]) and _same(division.children[1], divisor):
            return divisor
    return None
