"""Estimates of the values that a kernel's integers take, given what its launches are likely to say.

Where nothing is known of a parameter it is taken to be a size: not negative, and with no known limit. That is good
enough to choose what to report, or to refuse an edit. What allows an edit is proved in `bounds/`.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod
from typing import NamedTuple

from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.tree import COMPARISONS, Function, Node, Variable
from kernelsight.syntax import flow


class Range(NamedTuple):
    """An end is infinite where it is not known. `reach` is the largest size that known figures vouch for."""

    low: float = -inf
    high: float = inf
    reach: float = 0

    @classmethod
    def of(cls, low: float, high: float, reach: float = 0) -> Range:
        return cls(low, high, max(abs(low), abs(high)) if max(abs(low), abs(high)) < inf else reach)

    def union(self, other: Range) -> Range:
        return Range.of(min(self.low, other.low), max(self.high, other.high), max(self.reach, other.reach))


ANY, SIZE = Range(), Range(0, inf)
MAX_STEPS = 20_000
"""Variables that feed each other are worked out again for each guess, so the work needs a bound."""


def _times(a: float, b: float) -> float:
    return 0 if a == 0 or b == 0 else a * b


def combine(op: str, a: Range, b: Range) -> Range:
    if op in COMPARISONS or op in ("&&", "||"):
        return Range.of(0, 1)
    if op in ("<<", ">>") and b.low == b.high and 0 <= b.low < 64:
        return combine("*" if op == "<<" else "//", a, Range.of(1 << int(b.low), 1 << int(b.low)))
    if op == "+":
        return Range.of(a.low + b.low, a.high + b.high, a.reach + b.reach)
    if op == "-":
        return Range.of(a.low - b.high, a.high - b.low, max(a.reach, b.reach))
    if op == "*":
        ends = [_times(x, y) for x in a[:2] for y in b[:2]]
        return Range.of(min(ends), max(ends), max(a.reach, 1) * max(b.reach, 1))
    if op in ("min", "max"):
        pick = min if op == "min" else max
        return Range.of(pick(a.low, b.low), pick(a.high, b.high), pick(a.reach, b.reach))
    if op == "&" and max(a.low, b.low) >= 0:
        return Range.of(0, min(each.high for each in (a, b) if each.low >= 0))
    if a.low < 0 or b.low < 0:
        return Range(reach=a.reach) if op in ("/", "//", ">>") else ANY
    if op in ("/", "//"):
        least = max(b.low, 1)
        return Range.of(0, a.high if a.high == inf else a.high // least, a.reach // least if b.high < inf else 0)
    if op == "%":
        return Range.of(0, min(a.high, max(b.high - 1, 0)), min(a.reach, b.reach))
    return Range(0, inf, a.reach if op != ">>" else 0) if op in ("<<", ">>", "|", "^") else ANY


class Ranges:
    """For one launch of a kernel, or for an unknown one."""

    def __init__(self, kernel: Function, launch: Launch | None) -> None:
        self.launch = launch or Launch(None)
        self._arguments = dict(zip(kernel.parameters, self.launch.arguments or (), strict=False))
        self._variables: dict[Variable, Range] = {}
        self._nodes: dict[Node, Range] = {}
        self._open: set[Variable] = set()
        self._visiting: set[tuple[Node, int]] = set()
        self._steps = 0

    @classmethod
    def for_launches(cls, kernel: Function, launches: Sequence[Launch]) -> list[Ranges]:
        return [cls(kernel, launch) for launch in launches[:16]] or [cls(kernel, None)]

    def argument(self, array: Node) -> Argument | None:
        """What the launch passes for an array, which may have come through device functions."""
        found = {self._arguments[n.variable] for n in flow.origins(array) if n.variable in self._arguments}
        return found.pop() if len(found) == 1 and array.kind == "name" else None

    def __call__(self, node: Node) -> Range:
        if node not in self._nodes:
            visit, self._steps = (node, len(self._open)), self._steps + 1
            if visit in self._visiting or self._steps > MAX_STEPS:
                return ANY
            self._visiting.add(visit)
            found = self._compute(node)
            self._visiting.remove(visit)
            if self._open:
                return found  # it may rest on a guess about a variable that is still being worked out
            self._nodes[node] = found
        return self._nodes[node]

    def _compute(self, node: Node) -> Range:
        if isinstance(node.value, int):
            return Range.of(node.value, node.value)
        if node.type.kind == "float":
            return ANY
        if node.kind == "builtin":
            return self._builtin(node.op)
        if node.kind == "name" and node.variable:
            return self._guarded(node, self.variable(node.variable))
        if flow.is_shape(node):
            return self._shape(node)
        parts = node.children
        if node.kind == "binary" or (node.kind == "call" and node.op in ("min", "max") and len(parts) == 2):
            return combine(node.op, self(parts[0]), self(parts[1]))
        if node.kind == "unary" and node.op == "-":
            return combine("-", Range.of(0, 0), self(parts[0]))
        if node.kind == "cast":
            inner = self(parts[0])
            narrows = node.type.kind == "uint" and node.type.bits < 64 and inner.low < 0
            return SIZE if narrows else inner
        if node.kind == "select" or (node.kind == "call" and node.callee and node.callee.returns):
            return self._union([self(each) for each in flow.inputs(node)])
        if node.kind == "index" and parts[0].type.kind == "tuple" and parts[-1].value in (0, 1):
            made = [each for each in flow.inputs(parts[0]) or parts[:1] if each.kind == "call" and each.op == "divmod"]
            if len(made) == 1:
                return combine("%" if parts[-1].value else "//", *map(self, made[0].children[:2]))
        if node.kind == "index" and (array := self.argument(parts[0])) and array.bounds:
            return Range.of(*array.bounds)
        return SIZE if node.type.kind in ("uint", "bool") or node.op == "abs" else ANY

    @staticmethod
    def _union(ranges: list[Range]) -> Range:
        found = ranges[0]
        for each in ranges[1:]:
            found = found.union(each)
        return found

    def _builtin(self, op: str) -> Range:
        name, _, axis = op.partition(".")

        def extent(dimensions: tuple[int, ...] | None) -> float:
            return (*dimensions, 1, 1)["xyz".index(axis or "x")] if dimensions else inf

        block, grid = extent(self.launch.block), extent(self.launch.grid)
        count = {"threadIdx": block, "blockDim": block, "blockIdx": grid, "gridDim": grid}.get(name, block * grid)
        if name in ("blockDim", "gridDim", "gridsize"):
            return Range.of(1 if count == inf else count, count)
        return Range.of(0, count - 1 if axis else 32)

    def _shape(self, node: Node) -> Range:
        holder = flow.origins(node.children[0])[-1] if node.kind == "index" else node
        array = self.argument(holder.children[0]) if holder.children else None
        axis = node.children[-1].value if node.kind == "index" else 0
        if array is None or not array.shape or holder.op == "ndim":
            return SIZE
        if holder.op == "size":
            return (
                Range.of(array.size, array.size)
                if array.size is not None
                else Range(0, inf, prod(filter(None, array.shape)))
            )
        extent = array.shape[axis] if isinstance(axis, int) and -len(array.shape) <= axis < len(array.shape) else None
        return SIZE if extent is None else Range.of(extent, extent)

    def _guarded(self, use: Node, found: Range) -> Range:
        for op, bound in flow.guards(use):
            if not bound.type.integer and bound.value is None:
                continue
            limit = self(bound)
            low, high = found.low, found.high
            if op in ("<", "<=", "=="):
                high = min(high, limit.high - (op == "<"))
            if op in (">", ">=", "=="):
                low = max(low, limit.low + (op == ">"))
            if op == "!=" and limit.low == limit.high == low:
                low += 1
            found = Range.of(low, max(low, high), max(found.reach, limit.reach if op[0] == "<" else 0))
        return found

    def variable(self, variable: Variable) -> Range:
        """All that it ever holds. Ends that keep moving in a loop are given up."""
        if variable in self._variables or variable in self._open:
            return self._variables.get(variable, ANY)
        if variable.escapes or (variable.role != "parameter" and not variable.sources):
            return SIZE if variable.type.kind == "uint" else ANY
        known = set(self._variables)
        self._open.add(variable)
        first = [source for source in variable.sources if not self._feeds_itself(source, variable)]
        found = self._union([*self._passed(variable), *(self._source(source, variable) for source in first)] or [ANY])
        for widen in (False, True, True) if len(first) < len(variable.sources) else ():
            self._variables = {each: self._variables[each] for each in known} | {variable: found}
            grown = self._union([found, *(self._source(source, variable) for source in variable.sources)])
            if grown[:2] == found[:2]:
                break
            low, high = -inf if grown.low < found.low else found.low, inf if grown.high > found.high else found.high
            found = Range.of(low, high, found.reach) if widen else grown
        self._open.remove(variable)
        if len(first) < len(variable.sources):  # forget what was worked out from a guess at this one
            self._variables = {each: self._variables[each] for each in known}
        self._variables[variable] = found
        return found

    def _passed(self, variable: Variable) -> list[Range]:
        if variable.role != "parameter" or any(flow.given(s, variable) is s for s in variable.sources):
            return []
        argument = self._arguments.get(variable)
        return [Range.of(*argument.bounds) if argument and argument.bounds else SIZE]

    @staticmethod
    def _feeds_itself(source: Node, variable: Variable) -> bool:
        value = flow.given(source, variable)
        return (value is not source and source.op != "=") or any(n.variable is variable for n in flow.origins(value))

    def _source(self, source: Node, variable: Variable) -> Range:
        value = flow.given(source, variable)
        if value is source or source.op == "=":
            return self(value)
        return combine(source.op[:-1], self(source.children[0]), self(value))
