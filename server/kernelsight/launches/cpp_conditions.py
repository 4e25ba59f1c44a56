"""Whether a launch in C++ is certain to happen when the program, or its function, runs; and what guards it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from kernelsight.model.kernel import Guard
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax import flow

Number = int | float | None
Evaluate = Callable[[Node, Mapping[Variable, Number]], Number]
CALLER_LEVELS = 4
_LIMITS = re.compile(
    r"max_?(?:threads|block|grid|shared|smem|dynamic)|shared_?mem|optin|smpb|\b(?:major|cc)\b|capability|GetAttribute",
    re.IGNORECASE,
)
_STATUS = re.compile(r"cuda(?:GetLast|PeekAtLast)Error")
_FAILURE = re.compile(r"cudaSuccess|CUDA_SUCCESS|\b(?:err|error|status|argc|NULL|nullptr)\b")
_EXPECTED = re.compile(r"cudaError(?:InvalidConfiguration|InvalidValue|LaunchOutOfResources)")
_STOPS = ("exit", "abort", "throw_statement")
_UNDECIDED = ("for_range_loop", "catch_clause", "case_statement")


class Reach(NamedTuple):
    certain: bool = True
    guards: frozenset[Guard] = frozenset()

    def __and__(self, other: Reach) -> Reach:
        return Reach(self.certain and other.certain, self.guards | other.guards)


NEVER, PERHAPS, LIMITED = Reach(False, frozenset(get_args(Guard))), Reach(False), Reach(False, frozenset({"limits"}))


def _spelling(test: Node) -> str:
    """A test, what it is computed from, and the calls and tests that decide its variables."""
    origins = flow.origins(test)[:64]
    uses = (use for each in origins if each.variable and each.variable.escapes for use in each.variable.uses[:16])
    setters = (use.parent.parent for use in uses if use.parent and use.parent.op == "&" and use.parent.parent)
    writes = (write for each in origins if each.variable for write in each.variable.sources[1:8])
    deciding = (above.children[0] for write in writes for above in write.ancestors() if above.kind == "if")
    return " ".join(each.text[:200] for each in (*origins, *setters, *deciding))


class Paths:
    def __init__(self, functions: Sequence[Function], evaluate: Evaluate) -> None:
        self._functions = {each.body: each for each in functions}
        self._evaluate = evaluate
        self._reached: dict[tuple[Node, frozenset[Number], int], Reach] = {}
        self._exits: dict[Node, list[Node]] = {}

    def _tested(
        self, test: Node, wanted: bool, sizes: set[Number], first: Mapping[Variable, Number] | None = None
    ) -> Reach:
        if (value := self._evaluate(test, first or {})) is not None:
            return Reach() if bool(value) == wanted else NEVER
        parts = (each for each in test.walk() if each.kind != "number")
        compares = any(self._evaluate(each, {}) in sizes for each in parts)
        return LIMITED if compares or _LIMITS.search(_spelling(test)) else PERHAPS

    def _step(self, parent: Node, child: Node, sizes: set[Number]) -> Reach:
        """Whether control goes from a statement or an expression to one of its parts."""
        at = parent.children.index(child) if parent.kind != "block" and child in parent.children else 0
        if parent.kind in ("if", "select") and at:
            return self._tested(parent.children[0], at == 1, sizes)
        if parent.kind == "binary" and parent.op in ("&&", "||") and at:
            return self._tested(parent.children[0], parent.op == "&&", sizes)
        if parent.kind == "loop" and at > 1 and parent.op != "do" and not parent.children[1].implied:
            starts = (each.children for each in parent.children[0].walk() if each.kind == "assign" and each.op == "=")
            first = {name.variable: self._evaluate(value, {}) for name, value in starts if name.variable}
            return self._tested(parent.children[1], True, set(), first)
        if parent.op == "switch_statement":
            return LIMITED if self._tested(parent.children[0], True, sizes) != PERHAPS else PERHAPS
        if parent.op == "try_statement" and not at:
            return Reach(
                False, frozenset({"caught"} if any(e.kind == "launch" for e in parent.children[-1].walk()) else ())
            )
        stored = parent.op == "lambda_expression" and not (parent.parent and parent.parent.kind == "call")
        return PERHAPS if stored or parent.op in _UNDECIDED else Reach()

    def _enclosed(self, node: Node, sizes: set[Number], within: set[Node] | None = None) -> Reach:
        found = Reach()
        for parent in node.ancestors():
            if within and parent in within and parent.kind not in ("if", "select"):
                break
            found, node = found & self._step(parent, node, sizes), parent
        return found

    def _earlier_exits(self, node: Node, root: Node, sizes: set[Number]) -> Iterator[Reach]:
        if root not in self._exits:
            self._exits[root] = [e for e in root.walk() if e.kind == "jump" or e.op in (*_STOPS, "goto_statement")]
        around = set(node.ancestors())
        for jump in (each for each in self._exits[root] if each.end <= node.start):
            kinds = ("lambda_expression", *(("for", "while", "do", "for_range_loop") if jump.op != "return" else ()))
            kinds += ("switch_statement",) if jump.op == "break" else ()
            left = next((each for each in jump.ancestors() if each.op in kinds), root)
            if jump.op not in _STOPS and left not in around:
                continue
            taken = self._enclosed(jump, sizes, around)
            test = next((each.children[0] for each in jump.ancestors() if each.kind == "if"), None)
            if taken.guards == NEVER.guards or (jump.op == "break" and left.op == "switch_statement" and not test):
                continue
            if taken.certain or "limits" in taken.guards:
                yield NEVER if taken.certain else LIMITED
            elif jump.op not in _STOPS and not (jump.op == "return" and test and _FAILURE.search(test.text)):
                yield PERHAPS

    def reach(self, node: Node, sizes: set[Number], level: int = 0) -> Reach:
        """`sizes` are the numbers that the launch asks for."""
        if (key := (node, frozenset(sizes), level)) not in self._reached:
            self._reached[key] = self._reach(node, sizes, level)
        return self._reached[key]

    def _reach(self, node: Node, sizes: set[Number], level: int) -> Reach:
        root = [node, *node.ancestors()][-1]
        found = self._enclosed(node, sizes)
        for each in self._earlier_exits(node, root, sizes):
            found &= each
        calls = self._functions[root].calls[:8] if root in self._functions and level < CALLER_LEVELS else []
        callers = [self.reach(each, sizes, level + 1) for each in calls]
        return found & min(callers, key=lambda each: (not each.certain, len(each.guards)), default=Reach())


def is_caught(launch: Node) -> bool:
    """Whether what follows a launch asks if it failed, and goes on if so."""
    root = [launch, *launch.ancestors()][-1]
    later = [each for each in root.walk() if each.start >= launch.end]
    end = next((each.start for each in later if each.kind == "launch"), root.end)
    for node in (each for each in later if each.start < end):
        if node.kind == "name" and _EXPECTED.fullmatch(node.op):
            return True
        if node.kind == "jump" and any(e.kind == "binary" and _STATUS.search(_spelling(e)) for e in node.children):
            return True
        if node.kind == "if" and _STATUS.search(_spelling(node.children[0])):
            inside = [each for branch in node.children[1:] for each in branch.walk()]
            succeeded = "==" in node.children[0].text and any(each.kind == "jump" for each in node.children[1].walk())
            return succeeded or any(each.kind == "launch" or each.op in ("break", "continue") for each in inside)
    return False


def _falls_through(case: Node) -> bool:
    last = case.children[-1] if case.children else case
    while last.kind == "block" and last.children:
        last = last.children[-1]
    return last.kind != "jump"


def tested_value(use: Node) -> Number:
    """What a variable that never changes must be, under `case 64:` or `if (threads == 64)`."""
    variable = use.variable
    if not variable or variable.escapes or variable.role == "global" or not variable.type.integer:
        return None
    if sum(map(flow.is_target, variable.uses)) > (variable.role != "parameter"):
        return None
    for case in (each for each in use.ancestors() if each.op == "case_statement" and each.text.startswith("case")):
        switch = case.parent and case.parent.parent
        if case.parent and switch and switch.children[0].variable is variable:
            before = case.parent.children[: case.parent.children.index(case)]
            return None if before and _falls_through(before[-1]) else case.children[0].value
    return next((bound.value for op, bound in flow.guards(use) if op == "==" and isinstance(bound.value, int)), None)
