"""Whether what a statement does can differ between the threads of a block, or between blocks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from kernelsight.model.tree import Node
from kernelsight.syntax import flow

Level = Literal["thread", "block"]
_BUILTINS: dict[Level, tuple[str, ...]] = {"thread": ("threadIdx", "laneid", "grid."), "block": ("blockIdx", "grid.")}


def _deciding(node: Node) -> Iterator[Node]:
    """The tests and the loops' headers around a node."""
    for each in node.ancestors():
        yield from each.children[:1] if each.kind == "if" else each.children[:3] if each.kind == "loop" else ()


def _influences(statement: Node) -> list[Node]:
    """All that it reads, with the subscripts of loads, and all that decides whether that is reached."""
    found = [statement, *_deciding(statement)]
    seen = set(found)
    for node in found:
        sources = node.variable.sources if node.variable else ()
        decided = [test for source in sources for test in _deciding(source)]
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
    leaves_early = any(
        each.kind == "jump" and each.end <= statement.start and _leaves_some(each, level) for each in body.walk()
    )
    return not leaves_early and not any(_may_differ(each, level) for each in _influences(statement))


def _leaves_some(jump: Node, level: Level) -> bool:
    return any(_may_differ(each, level) for each in _influences(jump))


def is_shuffled(amount: Node, statement: Node) -> bool:
    """Whether lanes have summed a value together, and all of them go on to use it."""
    shuffles = any(each.kind == "call" and "shfl" in each.op for each in flow.origins(amount))
    return shuffles and not any(each.kind == "if" for each in statement.ancestors())
