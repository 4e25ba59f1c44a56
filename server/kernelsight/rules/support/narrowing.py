"""Proposals that do index arithmetic in 32 bits without changing its results.

Each proposal is a plan: variables to declare anew and expressions to cast. A plan is checked by typing the
kernel again under it, and is dropped if any value could wrap, or change where the original relied on wrapping.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kernelsight.frontends.api import Dialect, RefusedError, required
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Proposal
from kernelsight.model.text import Edit
from kernelsight.model.tree import COMPARISONS, INT32, UINT32, Function, Node, Type, Variable
from kernelsight.rules.support import propose, quote
from kernelsight.rules.support.divisions import Division, is_small
from kernelsight.syntax import flow

_RING = ("+", "-", "*")
"""Their low bits do not depend on the width or sign of their operands."""


@dataclass
class _Plan:
    program: Function
    dialect: Dialect
    ranges: Sequence[Ranges]
    kind: Type
    variables: list[Variable] = field(default_factory=list)
    casts: dict[Node, Type] = field(default_factory=dict)
    there_and_back: list[Node] = field(default_factory=list)
    """Operands that are narrowed and widened again at once. They keep their type, and the compiler sees their range."""

    def negative(self, node: Node) -> bool:
        return any(each(node).low < 0 for each in self.ranges)

    def fits(self, node: Node, kind: Type) -> bool:
        return all(each(node).reach <= kind.largest for each in self.ranges) and not (
            kind.kind == "uint" and self.negative(node)
        )

    def own_type(self, node: Node, depth: int = 0) -> Type:
        """A node's type under the plan, before any cast of it."""
        variable = node.variable if node.kind == "name" else None
        if not node.type.integer or depth > 40:
            return node.type
        if variable in self.variables:
            return self.kind
        if variable and (
            self.dialect.language == "python" or (variable.type_node and variable.type_node.text == "auto")
        ):
            inferred = all(source.kind == "assign" and source.op == "=" for source in variable.sources)
            if inferred and len(variable.sources) == 1 and variable.role == "local":
                return self.type(flow.given(variable.sources[0], variable), depth + 1)
        if node.kind in ("binary", "select"):
            a, b = (self.type(child, depth + 1) for child in node.children[-2:])
            changed = (a, b) != tuple(child.type for child in node.children[-2:])
            return self.dialect.arithmetic(node.op, a, b) if changed else node.type
        if node.kind == "unary" and self.type(node.children[0], depth + 1) != node.children[0].type:
            return self.dialect.arithmetic(node.op, *[self.type(node.children[0], depth + 1)] * 2)
        return node.type

    def type(self, node: Node, depth: int = 0) -> Type:
        return self.casts.get(node) or self.own_type(node, depth)

    def _keeps_value(self, node: Node) -> bool:
        new, parent = self.type(node), node.parent
        if node in self.casts and not self.fits(node, new):
            return False
        if new == node.type or not node.type.integer or parent is None:
            return True
        if parent.kind == "assign" and parent.children[0].variable in self.variables:
            return self.fits(node, self.kind)
        if not new.integer or not self.fits(node, new):
            return False
        if node.kind == "name" and node.variable in self.variables and not is_small([node], self.ranges):
            return False
        if parent.kind == "binary" and parent.op in COMPARISONS:
            common = self.dialect.arithmetic("+", *map(self.type, parent.children))
            before = self.dialect.arithmetic("+", *(child.type for child in parent.children))
            same = common.kind == before.kind or (common.kind == "int" and parent.op in ("==", "!="))
            return same or not any(map(self.negative, parent.children))
        # A negative value in an unsigned type is huge. That shows in anything but sums, products and addresses.
        if node.type.kind == "uint" and self.negative(node):
            return (parent.kind == "binary" and parent.op in _RING and parent.type.integer) or bool(
                flow.subscripted(node)
            )
        # A changed type must not pick another overload, nor merge with others into float64.
        merges = (
            self.dialect.language == "python" and new.kind == "uint" and new.wide and parent.kind in ("assign", "jump")
        )
        shifted = (parent.kind == "binary" and parent.op == "<<") or (parent.kind == "unary" and parent.op == "~")
        return not merges and not shifted and (parent.kind != "call" or bool(flow.subscripted(node)))

    def edits(self) -> list[Edit]:
        if unsafe := next((node for node in self.program.nodes() if not self._keeps_value(node)), None):
            raise RefusedError(f"`{unsafe.text}` could be negative, or too large for 32 bits")
        arrays = [
            array for node in self.program.nodes() if self.type(node) != node.type and (array := flow.subscripted(node))
        ]
        if any(
            (given := each.argument(array)) and (given.size or 0) > self.kind.largest
            for each in self.ranges
            for array in arrays
        ):
            raise RefusedError("an array is too large for 32-bit subscripts")
        retyped = [edit for variable in self.variables for edit in self.dialect.retype(variable, self.kind)]
        if unsafe := next((node for node in self.there_and_back if not self.fits(node, self.kind)), None):
            raise RefusedError(f"`{unsafe.text}` could be negative, or too large for 32 bits")
        # Templates are lowered once for each instantiation, and so give the same edit more than once.
        casts = [*{(id(node.unit), node.start, node.end): (node, kind) for node, kind in self.casts.items()}.values()]
        casts += (cast for node in self.there_and_back if not flow.is_target(node) for cast in self._both_ways(node))
        in_place = [self._in_place(node) for node in self.there_and_back if flow.is_target(node)]
        return [*dict.fromkeys(retyped), *required(in_place), *self.dialect.cast(casts)]

    def _both_ways(self, node: Node) -> list[tuple[Node, Type]]:
        """C++ converts back when it assigns, so there one way is enough."""
        if self.dialect.language == "cpp":
            return [(node, self.kind)]
        return [(node, node.type), (node, self.kind)]

    def _in_place(self, target: Node) -> Edit | None:
        """`a //= b` becomes `a = a // b`, so that `a` can be cast as it is read."""
        assert target.parent and target.span
        sign, casts = target.parent.op, self.dialect.cast(self._both_ways(target))
        before, after = (
            "".join(e.text for e in casts if e.span.start == at) for at in (target.span.start, target.span.end)
        )
        at = target.unit.index(sign, target.end)
        return target.unit.edit(at, at + len(sign), f"= {before}{target.text}{after} {sign[:-1]}")

    def narrow(self, divisions: Sequence[Division], keep_types: bool) -> _Plan:
        """Cast the operands that are still wide. With `keep_types`, each result is widened again where that matters."""
        for division in sorted(divisions, key=lambda each: each.node.end - each.node.start):
            node, parent = division.node, division.node.parent
            if node.kind != "binary":
                self.there_and_back += division.operands
                continue
            for operand in division.operands:
                if operand in self.casts or self.type(operand).bits > 32 or self.dialect.language == "python":
                    if self.own_type(operand) == self.kind:
                        self.casts.pop(operand, None)
                    else:
                        self.casts[operand] = self.kind
            declared = self.dialect.language == "cpp" and parent and parent.kind == "assign" and parent.op == "="
            if keep_types and not declared and not flow.subscripted(node):
                self.casts[node] = node.type
            elif not keep_types and self.dialect.language == "python":
                self.casts[node] = self.kind
        return self

    def redeclare(self, seeds: Sequence[Node], roles: Sequence[str]) -> _Plan:
        """Declare anew the variables behind some expressions, and undo the widening casts in their values."""
        for variable in dict.fromkeys(node.variable for seed in seeds for node in flow.origins(seed) if node.variable):
            own = variable.role == "local" or variable in self.program.parameters
            if own and variable.role in roles and variable.type.wide and variable.type_node and not variable.escapes:
                self.variables.append(variable)
                widening = (n for source in variable.sources for n in source.walk() if n.kind == "cast" and n.type.wide)
                self.casts |= {node: self.kind for node in widening if node.children[0].type.integer}
        return self

    def subscripts(self) -> _Plan:
        """An unsigned subscript spares numba its check for a negative index."""
        for node in self.program.nodes():
            subscript = node.parent and node.parent.kind == "index" and flow.subscripted(node)
            signed = self.type(node).kind == "int" and node.value is None and not node.implied
            if subscript and subscript.type.kind == "array" and signed and self.fits(node, UINT32):
                self.casts[node] = UINT32
        return self


def _ceiling(node: Node, seen: frozenset[Node] = frozenset()) -> str:
    """What a value stays under, in the user's own words: the limit that guards it, or else the value itself."""
    if limit := next((bound for op, bound in flow.guards(node) if op in ("<", "<=")), None):
        return limit.text
    parts = flow.inputs(node) if node.kind == "name" and node not in seen else [node]
    if len(parts) == 1 and (parts[0].kind == "cast" or parts[0].op in ("/", "//", "%", ">>")):
        return _ceiling(parts[0].children[0], seen | {node})
    return quote(node).strip("`")


def _bound(indices: Sequence[Node]) -> str:
    ceilings = list(dict.fromkeys(map(_ceiling, indices)))
    return ", ".join(ceilings[:3] + ["the other dividends"] * (len(ceilings) > 3))


def proposals(
    program: Function,
    dialect: Dialect,
    ranges: Sequence[Ranges],
    divisions: Sequence[Division],
    asked: Variable | None = None,
) -> Iterator[Proposal]:
    """From the smallest change to the largest. `asked` is a variable that the user wants narrowed."""

    def plan(kind: Type) -> _Plan:
        return _Plan(program, dialect, ranges, kind)

    indices = [each.dividend for each in divisions] or (asked.uses[-1:] if asked else [])
    python = dialect.language == "python"
    plans = [(plan(UINT32).narrow(divisions, keep_types=False), False)] if python else []
    if python or not asked:
        plans += [(plan(kind).narrow(divisions, keep_types=True), False) for kind in (UINT32, INT32)]
    if python:
        plans += [(plan(UINT32).narrow(divisions, keep_types=keep).subscripts(), True) for keep in (False, True)]
    else:
        seeds = [operand for each in divisions for operand in each.operands] + (asked.uses if asked else [])
        seeds += (d.node.parent.children[0] for d in divisions if d.node.parent and d.node.parent.kind == "assign")
        for roles in (("local",), ("local", "parameter"))[bool(asked and asked.role == "parameter") :]:
            plans += [(plan(kind).redeclare(seeds, roles).narrow(divisions, False), True) for kind in (UINT32, INT32)]
    for each, whole in plans if indices else ():
        limit = f"{_bound(indices)}{' and every index' if whole else ''} < 2^{each.kind.largest.bit_length()}"
        title = f"Compute indices in {dialect.spell(each.kind)}"
        yield propose(title, each.edits, assumes=f"needs {limit}", contest="narrow", must_shrink=not asked)
