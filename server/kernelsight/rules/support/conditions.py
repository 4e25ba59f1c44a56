"""Decides what an edit is from the limits that it needs: safe, conditional, on demand only, or refused."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

from kernelsight.frontends.api import TYPICAL, Dialect, KernelUses, LaunchPlace, RefusedError
from kernelsight.frontends.assertions import Term, comparisons
from kernelsight.launches.bounds import known
from kernelsight.launches.bounds.analysis import Analysis
from kernelsight.launches.bounds.intervals import Interval, burden, extremes_of
from kernelsight.launches.bounds.known import Certainties
from kernelsight.launches.bounds.polynomials import (
    ALWAYS,
    Conditions,
    Extremes,
    Polynomial,
    Quantity,
    fewest,
    follows,
    signs,
)
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Proposal
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node, Type, Variable
from kernelsight.rules.support import propose, quote

COMMENT_WIDTH = 100
MAX_NAMED = 4
"""Of the needs that cannot be proved."""


class Need(NamedTuple):
    """A limit that an expression must keep, or a variable before a statement."""

    node: Node
    limit: int
    upper: bool
    variable: Variable | None = None

    def ways(self, value: Interval) -> list[Conditions]:
        return value.at_most(self.limit) if self.upper else value.at_least(self.limit)

    @property
    def subject(self) -> str:
        if self.variable:
            return self.variable.name
        return quote(self.node.children[0] if self.node.kind == "assign" else self.node).strip("`")

    @property
    def failure(self) -> str:
        return "too large" if self.limit else "negative"

    def __str__(self) -> str:
        if self.upper:
            return f"{self.subject} < 2^{self.limit.bit_length()}"
        return f"{f'-2^{self.limit.bit_length() - 1}' if self.limit else 0} <= {self.subject}"


def within(node: Node, *kinds: Type, variable: Variable | None = None) -> list[Need]:
    """That each of some types holds a value."""
    lows, highs = zip(*map(extremes_of, kinds), strict=True)
    return [Need(node, max(lows), False, variable), Need(node, min(highs), True, variable)]


@dataclass
class Terms:
    """What some needs come to."""

    needs: list[Need]
    conditions: list[Polynomial] = field(default_factory=list)
    unproved: list[Need] = field(default_factory=list)
    """No condition on a launch would meet these."""
    broken: list[Need] = field(default_factory=list)
    """A known launch, or the kernel's own text, is against these."""

    def refusal(self, asked: bool) -> str:
        """Empty if the edit can be offered: as a fix, or where it is `asked` for."""
        if self.broken:
            return f"`{self.broken[0].subject}` can be {self.broken[0].failure}"
        if self.unproved and not asked:
            return f"no check of a launch rules out that `{self.unproved[0].subject}` is {self.unproved[0].failure}"
        return ""


def _plainer(way: Conditions) -> Conditions:
    """`n < 2^32` is a little more than `n - k - 1 < 2^32` asks, and easier to read."""
    found: set[Polynomial] = set()
    for condition in way:
        limit = next(
            (most for most in (2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1) if abs(condition.offset - most) < 2**20), 0
        )
        if limit and condition.part(-1).terms:
            found |= signs(condition.part(1).quantities)
            condition = Polynomial.of(min(limit, condition.offset)) - condition.part(-1)
        found.add(condition)
    return frozenset(each for each in found if each.extremes[0] < 0)


class Prover:
    def __init__(
        self, program: Function, dialect: Dialect, ranges: Sequence[Ranges], unwritten: Collection[Variable] = ()
    ) -> None:
        """What a launch says of an array's contents is used only for those that are `unwritten`."""
        self.program, self.dialect, self._ranges = program, dialect, ranges
        self._unwritten = frozenset(map(program.parameters.index, unwritten))
        self._callers = dialect.capabilities.callers
        self._analyses: dict[Certainties, Analysis] = {}
        self._proofs: dict[tuple[Need, int], bool] = {}
        self._shared: dict[Function, bool] = {}
        self._reasonable: dict[Polynomial, bool] = {}
        self._choices: dict[Need, list[list[Conditions]]] = {}

    @cached_property
    def uses(self) -> KernelUses:
        return self._callers.uses if self._callers else KernelUses((), "its launches cannot be edited")

    @cached_property
    def varying(self) -> Collection[Node]:
        baking = self.dialect.capabilities.baked_values
        baked = baking.baked_values(self.program) if baking else ()
        found = {
            use
            for each in baked
            if each.in_function or len(each.values) != 1 or None in each.values
            for use in each.uses
        }
        return found | set(self._callers.varying(self.program) if self._callers else ())

    def is_shared(self, function: Function) -> bool:
        """Whether the text of a device function serves other code too, or stands for several instantiations."""
        if function is self.program:
            return False
        if function not in self._shared:
            self._shared[function] = True  # as it stays, if it is recursive
            reached, text = self.program.reached(), function.definition
            copies = sum(each.definition.unit is text.unit and each.definition.start == text.start for each in reached)
            callers = (each for each in reached if any(node.callee is function for node in each.body.walk()))
            alone = copies == 1 and self._callers is not None and not self._callers.calls_elsewhere(function)
            self._shared[function] = not alone or any(map(self.is_shared, callers))
        return self._shared[function]

    @cached_property
    def _certainties(self) -> list[Certainties]:
        return [Certainties(tuple(each.launches), self._unwritten) for each in self.uses.places]

    def _analysis(self, certain: Certainties) -> Analysis:
        if certain not in self._analyses:
            self._analyses[certain] = Analysis(self.program, self.dialect.language == "python", certain, self.varying)
        return self._analyses[certain]

    @cached_property
    def general(self) -> Analysis:
        """For any launch."""
        return self._analysis(Certainties())

    def _proved_at(self, need: Need, place: int) -> bool:
        if (need, place) not in self._proofs:
            values = self._analysis(self._certainties[place]).values(need.node, need.variable)
            self._proofs[need, place] = self.always(need) or all(ALWAYS in need.ways(each) for each in values)
        return self._proofs[need, place]

    def always(self, need: Need) -> bool:
        return all(ALWAYS in need.ways(each) for each in self.general.values(need.node, need.variable))

    def proved(self, need: Need) -> bool:
        """For every launch that the project has."""
        places, unfollowed = self.uses
        return self.always(need) or (
            bool(places) and not unfollowed and all(self._proved_at(need, at) for at in range(len(places)))
        )

    def _verdicts(self, condition: Polynomial) -> set[bool | None]:
        launches = [*(each.launch for each in self._ranges), *(e for place in self.uses.places for e in place.launches)]
        return {known.verdict(launch, condition) for launch in launches}

    def _can_check(self, condition: Polynomial) -> bool:
        return all(
            condition.holds(certain.limits) or all(map(place.can_name, condition.quantities))
            for place, certain in zip(self.uses.places, self._certainties, strict=True)
        )

    def _holds_typically(self, condition: Polynomial) -> bool:
        """With a typical value for every quantity, and for each example of an argument that is negative or huge."""

        def holds(values: Mapping[Quantity, int]) -> bool:
            return condition.holds(lambda each: (values.get(each, TYPICAL), values.get(each, TYPICAL)))

        arguments = (each for each in condition.quantities if each.kind == "value" and not each.member)
        examples = ((each, n) for each in arguments for at in self.uses.places for n in at.examples(each.position))
        unusual = ((each, -1 if -(2**31) <= n < 0 else n) for each, n in examples if not 0 <= n < 2**31)
        return holds({}) and all(holds({each: value}) for each, value in unusual)

    def _is_reasonable(self, condition: Polynomial) -> bool:
        """Whether it can be asserted, and would not stop an ordinary run."""
        if condition not in self._reasonable:
            verdicts, typical = self._verdicts(condition), self._holds_typically(condition)
            likely = False not in verdicts and (typical or verdicts == {True})
            self._reasonable[condition] = likely and self._can_check(condition)
        return self._reasonable[condition]

    def _ways(self, need: Need, value: Interval) -> Iterator[Conditions]:
        for way in need.ways(value):
            forms = (each for each in (_plainer(way), way) if all(map(self._is_reasonable, each)))
            if (form := next(forms, None)) is not None:
                yield form

    def _is_broken(self, need: Need) -> bool:
        for ranges in self._ranges:
            estimate = ranges.variable(need.variable) if need.variable else ranges(need.node)
            if (need.limit < estimate.high < inf) if need.upper else (-inf < estimate.low < need.limit):
                return True
        return False

    def _options(self, need: Need) -> list[list[Conditions]]:
        """For each value that a need is about, the ways to meet it. Nothing if it is proved."""
        if need not in self._choices:
            values = () if self.proved(need) else self.general.values(need.node, need.variable)
            self._choices[need] = [list(self._ways(need, each)) for each in values]
        return self._choices[need]

    def settle(self, needs: Iterable[Need]) -> Terms:
        terms = Terms(list(dict.fromkeys(needs)))
        choices = []
        for need in terms.needs:
            if all(options := self._options(need)):
                choices += options
            else:
                (terms.broken if self._is_broken(need) else terms.unproved).append(need)
        for ways in sorted(choices, key=len):
            fresh = ([each for each in way if not follows(each, terms.conditions)] for way in ways)
            terms.conditions += min(map(fewest, fresh), key=burden)
        terms.conditions = fewest(terms.conditions)
        return terms

    def ask_no_more(self, needs: Iterable[Need], terms: Terms) -> bool:
        """Whether some needs are met wherever these terms are."""

        def follow(need: Need) -> bool:
            return all(
                any(all(follows(each, terms.conditions) for each in way) for way in need.ways(value))
                for value in self.general.values(need.node, need.variable)
            )

        return all(need in terms.needs or self.proved(need) or follow(need) for need in needs)

    def _term(self, quantity: Quantity) -> Term:
        """In the kernel's own names."""
        if quantity.kind in ("grid", "block"):
            return Term(f"{quantity.kind}Dim.{'xyz'[quantity.axis]}")
        name = self.program.parameters[quantity.position].name
        return Term(name + {"size": ".size", "shape": f".shape[{quantity.axis}]"}.get(quantity.kind, quantity.member))

    def _declared_limits(self, quantity: Quantity) -> Extremes:
        kind = self.program.parameters[quantity.position].type if quantity.kind == "value" else None
        return extremes_of(kind) if kind and kind.integer and self.dialect.language == "cpp" else quantity.extremes

    def _stated(self, conditions: Sequence[Polynomial]) -> str:
        """With no launch to convert an argument, what a parameter's type says goes without saying."""
        telling = [each for each in conditions if self.uses.places or not each.holds(self._declared_limits)]
        return ", ".join(comparisons(telling or conditions, self._term, "title"))

    def _open_places(self, needs: Sequence[Need], terms: Terms) -> Iterator[tuple[LaunchPlace, list[Polynomial]]]:
        for at, (place, certain) in enumerate(zip(self.uses.places, self._certainties, strict=True)):
            left = [each for each in terms.conditions if not each.holds(certain.limits)]
            if left and not all(self._proved_at(need, at) for need in needs if need not in terms.unproved):
                yield place, left

    def _guards(self, needs: Sequence[Need], terms: Terms, why: str) -> tuple[list[Edit], list[Polynomial]]:
        """The assertions or the comment, and the conditions in them."""
        if not terms.conditions or not self._callers:
            return [], terms.conditions
        if self.uses.unfollowed:
            raise RefusedError(self.uses.unfollowed)
        if not self.uses.places:
            return self._callers.comment(
                self.program, textwrap.wrap(f"{why} It needs {self._stated(terms.conditions)}.", COMMENT_WIDTH)
            ), terms.conditions
        asserted = list(self._open_places(needs, terms))
        edits = dict.fromkeys(edit for place, left in asserted for edit in place.asserting(left, why))
        return list(edits), [each for each in terms.conditions if any(each in left for _, left in asserted)]

    def proposal(
        self, title: str, terms: Terms, edits: Callable[[], Sequence[Edit]], why: str, asked: bool = False, **more: Any
    ) -> Proposal:
        """`why` is a sentence for the comment beside the conditions. Unless it is `asked` for, it keeps results."""
        if refusal := terms.refusal(asked):
            return Proposal(title, (), refusal=refusal)
        try:
            guards, conditions = self._guards(terms.needs, terms, why)
        except RefusedError as error:
            return Proposal(title, (), refusal=str(error))
        needed = [self._stated(conditions)] if conditions else []
        needed += list(dict.fromkeys(map(str, terms.unproved)))[:MAX_NAMED]
        if needed:
            assumes = f"needs {', '.join(needed)}"
        else:
            assumes = "" if all(map(self.always, terms.needs)) else "proved for the project's launches"
        unsure = bool(terms.unproved) or (bool(conditions) and not self._callers)
        return propose(
            title, lambda: [*guards, *edits()], assumes=assumes, safe=not needed, changes_results=unsure, **more
        )
