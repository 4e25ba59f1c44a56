"""Which statements of a function something can observe. Whatever is not understood counts as observed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax import flow

_PURE = re.compile(
    r"c?math\.\w+|(?:__)?(?:min|max|abs|len|range|divmod|round|pow|r?sqrt|cbrt|exp\w*|log\w*|a?(?:sin|cos|tan)h?|atan2"
    r"|fabs|fmin|fmax|fmod|floor|ceil|fma|erfc?|hypot|popc|clz|brev|fdivide|umulhi|ldg)(?:f|ll)?"
    r"|numba\.cuda\.(?:fma|popc|brev|clz|selp|local\.array|libdevice\.\w+)"
)
_EXPRESSIONS = ("comma_expression", "Slice", "Constant", "Pass", "string_literal", "char_literal", "null")


def written_variable(node: Node) -> Variable | None:
    """The thread's own variable or array that an assignment writes; None if it writes anything else."""
    target = node.children[0]
    variable = flow.root_variable(target)
    if variable is None or variable.role not in ("local", "parameter") or variable.escapes:
        return None
    if variable.qualifiers & {"&", "volatile", "static", "__shared__", "extern"}:
        return None
    if target.kind == "name":
        return variable if variable.type.kind != "other" or target.type.kind != "other" else None
    plain = all(use.parent and (use.parent.kind in ("index", "block") or flow.is_target(use)) for use in variable.uses)
    return variable if variable.shape and variable.role == "local" and plain else None


def has_effect(node: Node, depth: int = 0) -> bool:
    if node.kind == "assign":
        return written_variable(node) is None
    if node.kind == "call" and node.callee:
        return depth > 8 or any(has_effect(each, depth + 1) for each in node.callee.body.walk())
    if node.kind == "call":
        return not _PURE.fullmatch(node.op)
    macro = (
        node.kind == "name"
        and node.parent is not None
        and node.parent.op == ";"
        and not (node.variable and node.variable.shape)
    )
    return macro or node.kind == "launch" or (node.kind == "other" and node.op not in _EXPRESSIONS)


def effects(function: Function) -> list[Node]:
    """What can be seen from outside: stores, calls with effects, and returned values."""
    return [node for node in function.body.walk() if has_effect(node) or (node.kind == "jump" and node.children)]


def _controls(node: Node) -> Iterator[Node]:
    for parent in node.ancestors():
        if parent.kind == "loop":
            yield from parent.children[:3]
        elif parent.kind in ("if", "select") or (parent.kind == "binary" and parent.op in ("&&", "||")):
            yield parent.children[0]


def needed_by(function: Function, observed: Iterable[Node]) -> set[Node]:
    """Every node that some observed nodes depend on, by data or by control."""
    writes: dict[Variable, list[Node]] = {}
    for node in function.body.walk():
        if node.kind == "assign" and (variable := written_variable(node)):
            writes.setdefault(variable, []).append(node)
    pending = list(observed)
    pending += [node for node in function.body.walk() if node.kind == "jump"] if pending else []
    needed: set[Node] = set()
    while pending:
        if (root := pending.pop()) not in needed:
            pending += _controls(root)
            for node in root.walk():
                needed.add(node)
                pending += writes.pop(node.variable, ()) if node.variable else ()
    return needed


def unobserved(function: Function) -> list[Node]:
    """The assignments whose results nothing observes."""
    needed = needed_by(function, effects(function))
    return [node for node in function.body.walk() if node.kind == "assign" and node not in needed]
