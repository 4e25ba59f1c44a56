"""`pow` of a float and an integer, which C++ computes in double."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from kernelsight.frontends.api import Dialect, required
from kernelsight.model.findings import Proposal
from kernelsight.model.text import Edit
from kernelsight.model.tree import FLOAT32, FLOAT64, Function, Node
from kernelsight.rules.support import propose
from kernelsight.syntax import flow

_PRIMARY = ("name", "member", "index")


def mixed_powers(program: Function) -> Iterator[Node]:
    """One whose result is kept as a double is taken as meant."""
    for node in program.nodes():
        if node.kind == "call" and node.op.rpartition("::")[2] == "pow" and not node.callee and len(node.children) == 2:
            is_mixed = any(each.type == FLOAT32 for each in node.children) and any(
                each.type.integer for each in node.children
            )
            stores = (each.children[0] for each in node.ancestors() if each.kind == "assign")
            if is_mixed and node.span and all(each.type != FLOAT64 for each in stores):
                yield node


def _can_repeat(base: Node) -> bool:
    """Whether an expression may be written twice: it is short, and has no effect."""
    effects = (each.kind in ("call", "assign", "other") or each.op in ("++", "--") for each in base.walk())
    variables = filter(None, map(flow.root_variable, base.walk()))
    is_plain = all(each.role != "macro" and "volatile" not in each.qualifiers for each in variables)
    return is_plain and not any(effects) and len(base.text) <= 40 and "//" not in base.text


def _is_square(call: Node) -> bool:
    base, exponent = call.children
    return exponent.kind == "number" and exponent.text == "2" and _can_repeat(base)


def _product(call: Node) -> Edit | None:
    base = call.children[0]
    factor = base.text if base.kind in _PRIMARY or base.grouped else f"({base.text})"
    is_whole = call.parent is not None and call.parent.kind in ("assign", "call", "jump") and not call.grouped
    return call.replace(f"{factor} * {factor}" if is_whole else f"({factor} * {factor})")


def _edits(dialect: Dialect, calls: list[Node]) -> list[Edit]:
    calls = list({(id(each.unit), each.start): each for each in calls}.values())
    others = [call for call in calls if not _is_square(call)]
    edits = required(_product(call) for call in calls if _is_square(call))
    for call in others:
        single, integer = sorted(call.children, key=lambda each: each.type.integer)
        edits += dialect.narrow_floats([integer], single)
    return edits


def in_float32(dialect: Dialect, calls: list[Node]) -> Proposal:
    """A square becomes a product, and any other integer a float."""
    return propose("Compute in float32", partial(_edits, dialect, calls), changes_results=True)
