"""Finds the 64-bit divisions that are index arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kernelsight.launches.ranges import Ranges
from kernelsight.model.tree import Function, Node
from kernelsight.syntax import flow

_SIGNS = ("/", "//", "%")


class Division(NamedTuple):
    node: Node
    dividend: Node
    divisor: Node

    @property
    def operands(self) -> tuple[Node, Node]:
        return self.dividend, self.divisor


def _fits_unsigned(node: Node, assumed: frozenset[Node] = frozenset()) -> bool:
    """Whether the compiler can see for itself that a value has 32 bits."""
    if (node.type.kind == "uint" and node.type.bits <= 32) or (node.kind == "builtin" and not node.type.wide):
        return True
    if node.kind == "cast" and node.type.wide:
        return _fits_unsigned(node.children[0], assumed)
    if node.kind in ("binary", "assign") and node.op.removesuffix("=") in _SIGNS:
        return all(_fits_unsigned(each, assumed) for each in node.children)
    if node.kind != "name" or not node.variable or not node.variable.sources or len(assumed) > 8:
        return False
    values = (each.children[1] if each.kind == "assign" and each.op == "=" else each for each in node.variable.sources)
    from_launch = node.variable.role == "parameter" and node.type.kind != "uint"
    return not from_launch and all(each in assumed or _fits_unsigned(each, assumed | {each}) for each in values)


def wide_divisions(program: Function) -> list[Division]:
    """Those by a run-time value: the compiler turns any other into a shift or a multiplication."""
    found: dict[tuple[int, int, int], Division] = {}
    for node in program.nodes():
        written = node.op.removesuffix("=") if node.kind == "assign" else node.op if node.kind == "binary" else ""
        if (written in _SIGNS and node.type.integer) or (
            node.kind == "call" and node.op == "divmod" and len(node.children) == 2
        ):
            a, b = node.children
            wide = node.type.wide or a.type.wide or b.type.wide
            if (
                wide
                and a.type.integer
                and b.type.integer
                and b.value is None
                and not (_fits_unsigned(a) and _fits_unsigned(b))
            ):
                found.setdefault((id(node.unit), node.start, node.end), Division(node, a, b))
    return list(found.values())


def _may_be_large(node: Node, ranges: Sequence[Ranges]) -> bool:
    """A hash, or a 64-bit value that is read from memory or comes from an unknown call."""
    if isinstance(node.value, int):
        return abs(node.value) >= 1 << 31
    if node.kind in ("binary", "assign") and node.op in ("^", "^="):
        return True
    opaque = node.kind in ("index", "call", "other") and not flow.inputs(node) and not flow.is_shape(node)
    return opaque and node.type.bits in (0, 64) and any(each(node).high > 1 << 32 for each in ranges)


def is_small(values: Sequence[Node], ranges: Sequence[Ranges]) -> bool:
    """No hash goes into them, and no known size needs 64 bits."""
    origins = [node for value in values for node in flow.origins(value)]
    hashed = any(source.op == "^=" for node in origins if node.variable for source in node.variable.sources)
    large = any(each(value).reach >= 1 << 32 for each in ranges for value in values)
    return not hashed and not large and not any(_may_be_large(node, ranges) for node in origins)


def _positional(division: Division) -> list[Node]:
    """Where its dividend comes from a thread's index, a loop's counter or an array of indices."""
    return [
        node for node in flow.origins(division.dividend) if node.kind in ("builtin", "index") or flow.is_counter(node)
    ]


def index_arithmetic(divisions: Sequence[Division], program: Function, ranges: Sequence[Ranges]) -> list[Division]:
    """Those that take apart a position which is used as a subscript, and those that divide the sizes for it."""

    def addresses(node: Node) -> bool:
        return any(flow.subscripted(each) for each in flow.consumers(node, program))

    def takes_apart(division: Division) -> bool:
        named = (node.variable for node in flow.origins(division.dividend) if node.variable)
        whole = (use for variable in named if variable.role == "local" for use in variable.uses)
        return bool(_positional(division)) and any(map(addresses, (division.node, *whole)))

    arrays = [array for node in program.nodes() if (array := flow.subscripted(node))] if divisions else []
    if any((given := each.argument(array)) and (given.size or 0) >> 32 for each in ranges for array in arrays):
        return []
    small = [each for each in divisions if is_small(each.operands, ranges)]
    found = list(filter(takes_apart, small))
    return [each for each in small if each in found or (found and addresses(each.node))]
