"""Proposals that divide indices in 32 bits, and keep every value of the kernel as it was.

The first plan casts each division's operands, and gives its result the old type back. Its needs are the edit's
conditions. Casts are then spared one by one, by narrowing a variable or by leaving a result narrow, wherever that
needs nothing more.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from kernelsight.frontends.api import Dialect, Naming, RefusedError, required
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Proposal
from kernelsight.model.text import Edit
from kernelsight.model.tree import INT32, UINT32, Function, Node, Type, Variable
from kernelsight.rules.support import naming, quote
from kernelsight.rules.support.conditions import Need, Prover, Terms, within
from kernelsight.rules.support.divisions import Division
from kernelsight.rules.support.retyping import RING, Plan, Retyping, needs_python_int
from kernelsight.syntax import flow
from kernelsight.syntax.cpp.macros import Expanded

MAX_TRIALS = 80
"""Each types the functions with the divisions again."""


def _is_offset(division: Division, program: Function) -> bool:
    """Whether a signed argument is added to the dividend, as a shift is, which may well be negative."""
    sums = (node for node in flow.origins(division.dividend) if node.kind == "binary" and node.op in ("+", "-"))
    return any(
        each.variable in program.parameters and each.type.kind == "int" for node in sums for each in node.children
    )


def _uses_its_sign(variable: Variable) -> bool:
    """Whether it is given a negative constant, or tested for being negative."""
    given = (flow.given(source, variable).value for source in variable.sources)
    tests = (use.parent for use in variable.uses if use.parent and use.parent.kind == "binary")
    return any(value is not None and value < 0 for value in given) or any(
        test.op in ("<", ">=") and test.children[1].value == 0 for test in tests
    )


def _needless_widening(value: Node) -> Iterator[Node]:
    """The casts in a sum of products that only make a thread's position wide."""
    if value.kind == "binary" and value.op in RING and value.type.wide and not isinstance(value, Expanded):
        for child in value.children:
            yield from _needless_widening(child)
    elif value.kind == "cast" and value.type.wide and value.children[0].kind == "builtin":
        yield value


@dataclass(frozen=True)
class Narrowing:
    prover: Prover
    divisions: Sequence[Division]
    variable: Variable | None = None
    """One that the user wants narrowed."""
    asked: bool = False
    """The user has asked for it, and so it may rest on what cannot be proved."""

    @property
    def _program(self) -> Function:
        return self.prover.program

    @property
    def _python(self) -> bool:
        return self.prover.dialect.language == "python"

    def _obstacle(self, division: Division) -> str:
        """Why a division cannot be edited, whatever its values."""
        node = division.node
        if node.implied or node.span is None or any(isinstance(each, Expanded) for each in (node, *node.ancestors())):
            return f"{quote(node)} is generated, or part of a macro"
        if node.kind == "assign" and division.dividend.kind != "name":
            return f"{quote(node)} divides in memory"
        if (
            self._python
            and node.kind != "binary"
            and needs_python_int(division.dividend if node.kind == "assign" else node, self._program)
        ):
            return f"numba's simulator would compute with {quote(node)} in another type"
        return ""

    def _sharing(self, node: Node) -> str:
        helper = naming.owner(self._program, node)
        return f"other code calls `{helper.name}` too" if self.prover.is_shared(helper) else ""

    def _can_narrow(self, variable: Variable) -> bool:
        if variable.role not in ("local", "parameter") or variable.escapes or not variable.type.wide:
            return False
        if any(use.implied for use in variable.uses) or self._sharing(variable.uses[0]):
            return False
        if self._python:
            return not any(source.implied or flow.given(source, variable).implied for source in variable.sources)
        function = naming.owner(self._program, variable.uses[0])
        hidden = re.search(r"\b(?:decltype|sizeof|asm)\b|#\s*(?:if|el)", function.definition.text)
        plain = variable.type_node and not variable.qualifiers - {"const"} - set(variable.type_node.text.split())
        return bool(plain) and not hidden and (variable.role == "local" or variable is self.variable)

    def _rebound(self, plan: Plan) -> list[Naming]:
        parameters = sorted(
            (each for each in plan.variables if each.role == "parameter"), key=lambda each: each.uses[0].start
        )
        found = [naming.rebinding(self._program, each, plan.kind) for each in parameters] if self._python else []
        if None in found:
            raise RefusedError("its body has no line of its own")
        return [each for each in found if each]

    def _typed(self, plan: Plan) -> tuple[Retyping, list[Need]]:
        nodes = [*(each.node for each in plan.divisions), *(each.uses[0] for each in plan.variables)]
        functions = dict.fromkeys(naming.owner(self._program, node) for node in nodes)
        typed = Retyping(plan, self._program, functions, self.prover.dialect)
        needs = list(typed.needs)
        for variable in (each for each in plan.variables if each.role == "parameter"):
            needs += within(naming.owner(self._program, variable.uses[0]).body, plan.kind, variable=variable)
        self._rebound(plan)
        return typed, needs

    def _terms(self, plan: Plan) -> Terms:
        return self.prover.settle(self._typed(plan)[1])

    def _candidates(self, plan: Plan) -> Iterator[Plan]:
        """Each is the one small step that it adds. In Python a variable that is divided once is best cast there."""
        for division in plan.divisions:
            yield Plan(plan.kind, (), left_narrow=frozenset([division.node]))
        operands = [each.variable for division in plan.divisions for each in division.operands if each.variable]
        behind = [node.variable for node in flow.origins(self.variable.uses[0])] if self.variable else []
        for variable in dict.fromkeys(filter(None, (*operands, *behind))):
            if (operands.count(variable) > 1 or not self._python) and self._can_narrow(variable):
                own = (each.node for each in plan.divisions if each.node in variable.sources)
                yield Plan(plan.kind, (), frozenset([variable]), frozenset(own))

    def _simplest(self, plan: Plan, terms: Terms) -> tuple[Plan, Terms]:
        for step, _ in zip(list(self._candidates(plan)), range(MAX_TRIALS), strict=False):
            trial = replace(
                plan, variables=plan.variables | step.variables, left_narrow=plan.left_narrow | step.left_narrow
            )
            try:
                needs = self._typed(trial)[1]
            except RefusedError:
                continue
            if self.prover.ask_no_more(needs, terms):
                plan = trial
        return plan, replace(terms, needs=[*terms.needs, *self._typed(plan)[1]])

    def _named(self, plan: Plan, terms: Terms) -> tuple[list[Naming], Terms]:
        """The simulator rejects a cast of a value that does not fit, even if nothing reads the result."""
        casts = self._typed(plan)[0].casts
        nodes = [node for node, _ in casts]
        alone = [node for node, kind in casts if kind == plan.kind and nodes.count(node) == 1]
        named, needs = [], list(terms.needs)
        for each in naming.namings(self._program, alone, plan.kind, self._python):
            more = within(each.before, plan.kind, variable=each.uses[0].variable) if self._python else []
            if self.prover.ask_no_more(more, terms):
                named.append(each)
                needs += more
        return named, replace(terms, needs=needs)

    def _edits(self, plan: Plan, named: Sequence[Naming]) -> list[Edit]:
        dialect, edits = self.prover.dialect, []
        casts = [cast for cast in self._typed(plan)[0].casts if not any(cast[0] in each.uses for each in named)]
        for variable in () if self._python else sorted(plan.variables, key=lambda each: each.uses[0].start):
            edits += dialect.retype(variable, plan.kind)
            values = (source.children[1] for source in variable.sources if source.kind == "assign" and source.op == "=")
            widening = (cast for value in values for cast in _needless_widening(value))
            edits += required(cast.replace(cast.children[0].text) for cast in widening)
        return [*edits, *dialect.cast(casts, [*self._rebound(plan), *named])]

    def why_not(self, division: Division, kind: Type) -> str:
        """Why one division cannot be narrowed; empty if it can."""
        if reason := self._obstacle(division) or ("" if self.asked else self._sharing(division.node)):
            return reason
        try:
            return self._terms(Plan(kind, (division,))).refusal(self.asked)
        except RefusedError as refusal:
            return str(refusal)

    def _possible(self, kind: Type) -> tuple[Division, ...]:
        """Mostly all are, and then one check is enough."""
        free = tuple(each for each in self.divisions if not self._obstacle(each) and not self._sharing(each.node))
        with contextlib.suppress(RefusedError):
            if len(free) == len(self.divisions) and not self._terms(Plan(kind, free)).refusal(self.asked):
                return free
        return tuple(each for each in self.divisions if not self.why_not(each, kind))

    @cached_property
    def plan(self) -> Plan:
        """With the type that serves the most divisions. numba has no cheap signed division."""
        kinds = [UINT32] if self._python else [UINT32, INT32]
        if any(_is_offset(each, self._program) for each in self.divisions):
            kinds.reverse()
        if self.variable and not self._python and _uses_its_sign(self.variable):
            kinds = [INT32]
        variables = frozenset([self.variable] if self.variable and not self._python else [])
        loops = (node for node in self._program.nodes() if node.kind == "loop" and flow.loop_counter(node) in variables)
        limits = frozenset(filter(None, map(flow.loop_bound, loops)))
        plans = [Plan(kind, self._possible(kind), variables, limits=limits) for kind in kinds]

        def shortcomings(plan: Plan) -> tuple[int, ...]:
            try:
                terms = self._terms(plan)
            except RefusedError:
                return (2,)
            launch_sizes = any(quantity.position < 0 for each in terms.conditions for quantity in each.quantities)
            return bool(terms.broken), -len(plan.divisions), len(terms.unproved), bool(terms.conditions), launch_sizes

        return min(plans, key=shortcomings)

    def proposal(self) -> Proposal:
        plan = self.plan
        title = f"Compute indices in {self.prover.dialect.spell(plan.kind)}"
        if stuck := next((each for each in plan.variables if not self._can_narrow(each)), None):
            reason = self._sharing(stuck.uses[0]) or f"the declaration of `{stuck.name}` cannot simply be changed"
            return Proposal(title, (), refusal=reason)
        if not plan.divisions and not plan.variables:
            reasons = (self.why_not(each, plan.kind) for each in self.divisions)
            return Proposal(title, (), refusal=next(reasons, "it is in no 64-bit division"))
        try:
            plan, terms = self._simplest(plan, self._terms(plan))
        except RefusedError as refusal:
            return Proposal(title, (), refusal=str(refusal))
        named, terms = self._named(plan, terms)
        why = f"{self._program.name} computes indices in 32 bits."
        made = self.prover.proposal(title, terms, partial(self._edits, plan, named), why, self.asked, must_shrink=True)
        if shared := next(filter(None, (self._sharing(each.node) for each in plan.divisions)), None):
            return replace(
                made, assumes="; ".join(filter(None, (made.assumes, shared))), changes_results=True, safe=False
            )
        return made


def proposals(
    program: Function,
    dialect: Dialect,
    ranges: Sequence[Ranges],
    divisions: Sequence[Division],
    asked: Variable | None = None,
) -> Iterator[Proposal]:
    """`asked` is a variable that the user wants narrowed."""
    yield Narrowing(Prover(program, dialect, ranges), divisions, asked, asked is not None).proposal()
