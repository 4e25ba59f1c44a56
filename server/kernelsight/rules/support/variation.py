"""Whether what a statement does can differ between the threads of a block, or between blocks."""

from __future__ import annotations

from typing import Literal

from kernelsight.model.tree import Node
from kernelsight.rules.support.statements import tests_around
from kernelsight.syntax import flow

Level = Literal["thread", "block"]
_BUILTINS: dict[Level, tuple[str, ...]] = {"thread": ("threadIdx", "laneid", "grid."), "block": ("blockIdx", "grid.")}


def _influences(statement: Node) -> list[Node]:
    """All that it reads, with the subscripts of loads, and all that decides whether that is reached."""
    found = [statement, *tests_around(statement)]
    seen = set(found)
    for node in found:
        sources = node.variable.sources if node.variable else ()
        decided = [test for source in sources for test in tests_around(source)]
        fresh = [each for each in (*node.children, *flow.inputs(node), *decided) if each not in seen]
        seen.update(fresh)
        found += fresh
    return found


def _may_differ(node: Node, level: Level) -> bool:
    if node.kind == "builtin":
        return node.op.startswith(_BUILTINS[level])
    if node.kind in ("call", "other"):
        return not flow.is_shape(node)
    if not (variable := node.variable):
        return False
    if "__shared__" in variable.qualifiers:
        return level == "block"
    is_local = variable.role == "local"
    return (is_local and (bool(variable.shape) or not variable.sources)) or (
        variable.escapes and variable.type.kind != "array"
    )


def is_alike_in_every(level: Level, statement: Node) -> bool:
    """For a statement of the kernel's own body. False unless that is evident."""
    body = [statement, *statement.ancestors()][-1]
    earlier_exits = (each for each in body.walk() if each.kind == "jump" and each.end <= statement.start)
    return not any(_may_differ(each, level) for node in (*earlier_exits, statement) for each in _influences(node))


def is_shuffled(amount: Node, statement: Node) -> bool:
    """Whether lanes have summed a value together, and all of them go on to use it."""
    shuffles = any(each.kind == "call" and "shfl" in each.op for each in flow.origins(amount))
    return shuffles and not any(each.kind == "if" for each in statement.ancestors())
