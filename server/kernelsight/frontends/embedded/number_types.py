"""Chooses the type of a parameter that stands in for a number which is formatted into C++.

A literal's type depends on its digits: `2` is an int, `0.5` a double and `5000000000` a long. One parameter takes the
place of them all only where the code around it then computes the same.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from kernelsight.frontends.api import RefusedError
from kernelsight.model.tree import COMPARISONS, FLOAT32, FLOAT64, INT32, INT64, UINT32, UNKNOWN, Node, Type
from kernelsight.syntax.cpp import types

_TAKES_FLOATS = re.compile(
    r"(?:__)?(?:fmax|fmin|fmod|fma|pow|exp2?|log2?|r?sqrt|a?sin|a?cos|a?tanh?|atan2|hypot|fabs)f"
)
_RING = ("+", "-", "*")
_WHOLE_ONLY = ("%", "<<", ">>", "&", "|", "^", "~")


class Literals(NamedTuple):
    """What the formatted number may be."""

    types: frozenset[Type]
    known: bool
    """They are those of values in view. Otherwise they are all that is possible."""
    negative: bool
    likely_whole: bool = False
    """No code in view may give a fraction."""


class Choice(NamedTuple):
    kind: Type
    checked: bool = False
    """A launch must assert that the value is a whole number that the type holds."""
    changes_results: bool = False


def _operation(node: Node) -> tuple[str, Type] | None:
    """The operator that takes a node, and the type of its other operand."""
    parent = node.parent
    if parent and parent.kind == "select" and node is not parent.children[0]:
        return "?", next(each.type for each in parent.children[1:] if each is not node)
    if parent is None or not (parent.kind == "binary" or (parent.kind == "assign" and parent.op != "=")):
        return None
    op = parent.op if parent.kind == "binary" else parent.op[:-1]
    return op, next(each.type for each in parent.children if each is not node)


def _target(node: Node) -> Type | None:
    """The type that a node is converted to at once, whatever its own."""
    parent = node.parent
    if parent and parent.kind == "cast":
        return parent.type
    if parent and parent.kind == "assign" and parent.op == "=":
        declared = parent.children[0].variable
        return None if declared and "auto" in declared.qualifiers else parent.children[0].type
    if parent and parent.kind == "call" and not parent.callee and _TAKES_FLOATS.fullmatch(parent.op):
        return FLOAT32
    if parent and parent.kind == "call" and parent.callee and "template" not in parent.callee.definition.text[:10]:
        parameters = dict(zip(parent.children, parent.callee.parameters, strict=False))
        return parameters[node].type if node in parameters else None
    return None


def _converted_to(node: Node, own: Type) -> Type:
    if (target := _target(node)) is not None:
        return target
    operation = _operation(node)
    return types.arithmetic(operation[0], own, operation[1]) if operation else UNKNOWN


def _needs_whole(node: Node) -> bool:
    parent, operation = node.parent, _operation(node)
    if parent is None:
        return False
    if parent.kind == "index" or (operation and (operation[0] in _WHOLE_ONLY or operation[1].kind == "array")):
        return True
    return parent.kind in ("binary", "unary") and parent.op in (*_RING, "/") and _needs_whole(parent)


def _is_bound(node: Node) -> bool:
    """Whether a node is compared with a variable, and not with data."""
    parent = node.parent
    return parent is not None and parent.op in COMPARISONS and all(each.kind != "index" for each in parent.walk())


def _stored_as(node: Node) -> Type | None:
    """The type that the result of the operation on a node is rounded or cut to."""
    assert node.parent
    return node.parent.children[0].type if node.parent.kind == "assign" else _target(node.parent)


def _computes_alike(node: Node, narrow: Type, wide: Type, negative: bool) -> bool:
    """Whether the code around a node gives the same once the node has the wider type."""
    parent, operation = node.parent, _operation(node)
    if narrow == wide or (parent and parent.kind == "index" and wide.integer):
        return True
    if (target := _target(node)) and target.bits:
        return wide.integer or not (target.wide and narrow.wide)  # a double holds 53 bits
    if parent and parent.kind == "unary" and parent.op in ("+", "-"):
        return narrow.kind != "uint" and _computes_alike(parent, narrow, wide, True)
    if parent is None or operation is None:
        return False
    op, other = operation
    before, after = types.arithmetic(op, narrow, other), types.arithmetic(op, wide, other)
    if op in ("<<", ">>"):
        return node is parent.children[1]
    if UNKNOWN in (before, after) or before == after or op in _WHOLE_ONLY:
        return before == after != UNKNOWN
    if other.wide and not after.integer:
        return False
    stored = _stored_as(node) or UNKNOWN
    if before == FLOAT32:  # one operation in double, rounded to float, is the operation in float
        return op in COMPARISONS or (op in (*_RING, "/", "?") and stored == FLOAT32)
    if op in _RING and after.integer and stored.integer and stored.bits <= before.bits:
        return True
    if before.kind == "uint":
        return op in COMPARISONS and not negative and other.kind == "uint"
    if op in _RING:
        return parent.kind == "assign" or _computes_alike(parent, before, after, True)
    return op in COMPARISONS


def converted(kind: Type, literals: Literals) -> Choice:
    """For a number that initialises a constant of a declared type."""
    if not kind.integer:
        return Choice(kind)
    wraps = any(each.bits > kind.bits for each in literals.types) or (literals.negative and kind.kind == "uint")
    if literals.known and wraps:
        raise RefusedError(f"`{types.spell(kind)}` may not hold every value")
    return Choice(kind, checked=not literals.known and kind != INT64)


def choose(uses: Sequence[Node], literals: Literals, typed: bool) -> Choice:
    """Without `typed`, the code around the uses has other types in other kernels, and tells nothing."""
    kinds: Collection[Type] = literals.types
    if typed and any(map(_needs_whole, uses)):
        kinds = [each for each in kinds if each.integer] or kinds
    targets = {_converted_to(use, each) for use in uses for each in kinds}
    if typed and targets in ({FLOAT32}, {FLOAT64}):
        return Choice(targets.pop())
    wide = max(kinds, key=lambda each: (each.kind == "float", each.bits))
    if wide.kind == "uint" and literals.negative and literals.known:
        raise RefusedError("a negative number is formatted in as an unsigned one")
    alike = all(_computes_alike(use, each, wide, literals.negative) for use in uses for each in kinds)
    whole_context = all(_converted_to(use, INT32).integer for use in uses)
    # A double would do for a bound too, but nobody who passes a size wants one.
    counts = whole_context and (literals.likely_whole or all(map(_is_bound, uses)))
    if len(kinds) == 1 or (typed and alike and (literals.known or wide.integer or not counts)):
        return Choice(wide, checked=wide.kind == "uint" and literals.negative)
    if not literals.known and (wide.integer or whole_context):
        long = typed and INT64 in kinds and all(_converted_to(use, INT32).wide for use in uses)
        return Choice(INT64 if long else UINT32 if UINT32 in kinds else INT32, checked=True)
    if wide.integer or any((_operation(use) or ("", UNKNOWN))[0] == "/" and whole_context for use in uses):
        names = " and ".join(sorted(f"`{types.spell(each)}`" for each in kinds))
        raise RefusedError(f"its values are formatted in as {names}, with which the kernel computes differently")
    return Choice(wide, changes_results=True)
