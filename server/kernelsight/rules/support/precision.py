"""What must not be computed in float32: an index, or a number that float32 cannot hold."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Collection, Sequence

from kernelsight.model.tree import Function, Node, Variable
from kernelsight.rules.support import quote
from kernelsight.rules.support.conditions import Need, Prover
from kernelsight.syntax import flow

SMALLEST, LARGEST = 2.0**-126, (2 - 2.0**-23) * 2.0**127
"""Of the normal numbers."""
EXACT = 2**24
"""Every integer up to this is a float32."""
HEADROOM = 1e18
"""What a chain's constants have to leave of the range, at either end, for its data."""
DROWNED = 1e6
"""A term that is smaller than another by this factor keeps about one digit in their sum."""


def _rounded(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def holds(value: float) -> bool:
    """Whether float32 has a number that stands for it: `0.1` has one, `0.999999999` and `2^31 - 1` have none."""
    if value == 0 or not math.isfinite(value):
        return True
    if not SMALLEST <= abs(value) <= LARGEST:
        return False
    near = _rounded(value)
    return near == value or not near.is_integer() or float(f"{value:.7g}") == value


class _Sizes:
    """How large the values of a chain are, if the data that goes into it is about one."""

    def __init__(self, passed: Callable[[Variable], Collection[float]]) -> None:
        self._passed = passed
        self._found: dict[Node, float] = {}

    def __call__(self, node: Node) -> float:
        if node not in self._found:
            self._found[node] = 0  # a sum that feeds itself is as large as its terms
            try:
                self._found[node] = self._size(node)
            except (OverflowError, ZeroDivisionError):
                self._found[node] = math.inf
        return self._found[node]

    def is_data(self, node: Node) -> bool:
        return any(each.kind in ("index", "member") for each in flow.origins(node))

    def _size(self, node: Node) -> float:
        if node.value is not None:
            return abs(node.value) if math.isfinite(node.value) else 0
        table = flow.root_variable(node) if node.kind == "index" else None
        if table and (entries := [abs(each) for each in table.entries if each and math.isfinite(each)]):
            return max(entries, key=lambda each: abs(math.log(each)))
        if node.variable and (given := [abs(each) for each in self._passed(node.variable) if math.isfinite(each)]):
            return max(given, key=lambda each: abs(math.log(each or 1)))
        op = node.op.rpartition(".")[2].removesuffix("=" if node.kind == "assign" else "")
        parts = list(map(self, node.children if node.kind == "assign" and op else flow.inputs(node)))
        if not parts or node.type.integer:
            return 1
        if op in ("*", "/") and len(parts) == 2:
            return (parts[0] or 1) * (parts[1] or 1) ** (1 if op == "*" else -1)
        if op in ("**", "pow") and len(parts) == 2:
            return float((parts[0] or 1) ** (node.children[1].value or parts[1]))
        if op == "exp":
            negated = node.children[0].text.lstrip("(").startswith("-")
            return 1 if negated else math.exp(parts[0])
        if op == "sqrt":
            return math.sqrt(parts[0])
        return max(parts) if node.kind != "call" or node.callee or op in ("abs", "fabs") else 1

    def loses_a_term(self, node: Node) -> bool:
        """Whether data is added to something so much larger that little of it is left."""
        if node.kind not in ("binary", "assign") or node.op not in ("+", "-", "+=", "-="):
            return False
        small, large = sorted(node.children, key=self)
        return self(small) * DROWNED < self(large) and self(small) > 0 and self.is_data(small)


def _counts(starter: Node, prover: Prover) -> bool:
    """Whether an integer is a position, or data, that may need more than float32's 24 bits."""
    if all(prover.always(Need(starter, sign * EXACT, upper=sign > 0)) for sign in (1, -1)):
        return False
    positions = (each for each in flow.origins(starter) if not flow.is_shape(each))
    return any(
        each.kind == "builtin" or (each.kind == "index" and each.type.bits > 16) or flow.is_counter(each)
        for each in positions
    )


def objection(chain: Sequence[Node], starters: Sequence[Node], program: Function, prover: Prover) -> str:
    """Why a chain of float64 arithmetic has to stay as it is; empty if nothing is known against float32."""

    def passed(variable: Variable) -> list[float]:
        if variable not in program.parameters:
            return []
        return [each for place in prover.uses.places for each in place.numbers(program.parameters.index(variable))]

    for starter in starters:
        tables = (each.variable for each in flow.origins_of_any(starter.walk()) if each.variable)
        if value := next((each for table in tables for each in table.entries if not holds(each)), None):
            return f"float32 cannot hold {value!r}, which {quote(starter)} may be"
    constants = (each for starter in starters for each in starter.walk() if each.value is not None)
    for node in (*constants, *chain):
        for value in [node.value] if node.value is not None else passed(node.variable) if node.variable else ():
            if not holds(value):
                return f"float32 cannot hold {quote(node)}" + f", which is {value!r}" * (node.kind != "number")
    sizes = _Sizes(passed)
    for node in flow.innermost_first(each for each in chain if each.value is None and each.kind != "name"):
        size = sizes(node)
        if (
            size
            and not SMALLEST * HEADROOM < size < LARGEST / HEADROOM
            and node.kind != "assign"
            and node.type.bits == 64
        ):
            return f"{quote(node)} may be too {'large' if size > 1 else 'small'} for float32"
        if sizes.loses_a_term(node):
            return f"float32 would lose the smaller term of {quote(node)}"
    entering = (each.children[0] if each.kind == "cast" and not each.type.integer else each for each in starters)
    if index := next(
        (each for each in entering if each.type.integer and each.value is None and _counts(each, prover)), None
    ):
        return f"{quote(index)} is an index or a count, which float32 holds only up to 2^24"
    inner = set(chain)
    results = (node for node in chain if node.parent not in inner and node.type.kind == "float")
    reached = {each for node in results for each in flow.consumers(node, program)}
    if index := min((each for each in reached if flow.subscripted(each)), key=lambda each: each.start, default=None):
        return f"the index {quote(index)} is computed from it"
    # A pixel or a sample may be off by one. A wider integer is likely to be a position or a count.
    converting = (each.parent for each in chain if each.parent and each.parent.kind in ("cast", "assign"))
    if whole := next((each for each in converting if each.type.integer and each.type.bits > 16), None):
        return f"{quote(whole)} makes an integer of it, which rounding could change"
    return ""
