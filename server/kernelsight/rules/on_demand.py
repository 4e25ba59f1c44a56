"""Edits that can be asked for where no rule has a finding. Each is verified when it is chosen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import prod

from kernelsight.binary import occupancy
from kernelsight.frontends.api import Dialect, Subject
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Proposal
from kernelsight.model.text import Span
from kernelsight.model.tree import Function, Variable
from kernelsight.rules import type_instability
from kernelsight.rules.support import blocks, index_arrays, parameters
from kernelsight.rules.support.conditions import Prover
from kernelsight.rules.support.divisions import index_arithmetic, wide_divisions
from kernelsight.rules.support.narrowing import Narrowing


@dataclass(frozen=True)
class Offer:
    title: str
    kernel: str
    proposals: tuple[Proposal, ...]
    """Spellings of one edit, of which the best is taken."""

    @property
    def refusal(self) -> str:
        """Why it is disabled; empty if it is not."""
        return "" if any(each.edits for each in self.proposals) else self.proposals[-1].refusal


def _variable_at(program: Function, point: Span) -> Variable | None:
    variables = dict.fromkeys([*program.parameters, *(node.variable for node in program.nodes() if node.variable)])
    names = ((v, node.span) for v in variables for node in (v.declaration, *v.uses) if node and not node.implied)
    return next((variable for variable, span in names if span and span.contains(point)), None)


def _better_block(subject: Subject, program: Function, dialect: Dialect, point: Span) -> Iterator[Proposal]:
    kernel = subject.kernel
    for launch in kernel.launches if kernel.target.capability in occupancy.HARDWARE else ():
        if kernel.binary and launch.span and launch.span.contains(point) and launch.threads and launch.shared == 0:
            at = partial(occupancy.occupancy, kernel.target.capability, kernel.binary.resources)
            now = at(launch.threads).percent
            better = sorted(
                (each for each in blocks.reshapes(launch) if at(prod(each[0])).percent > now),
                key=lambda each: -at(prod(each[0])).percent,
            )
            made = [
                blocks.proposal(
                    kernel, program, dialect, launch, *each, f"occupancy {now}% -> {at(prod(each[0])).percent}%"
                )
                for each in better
            ]
            yield from sorted(made, key=lambda each: bool(each.refusal))[:1]
            return


def _narrowings(
    subject: Subject, program: Function, dialect: Dialect, point: Span, variable: Variable | None
) -> Iterator[tuple[str, tuple[Proposal, ...]]]:
    """What a quick fix does already is left out, but for a variable that is asked for."""

    def titled(title: str, proposal: Proposal) -> tuple[str, tuple[Proposal, ...]]:
        return title + " (can change results)" * proposal.changes_results, (proposal,)

    if not any(each.definition.span and each.definition.span.contains(point) for each in program.reached()):
        return
    ranges = Ranges.for_launches(program, subject.kernel.launches)
    wide = variable if variable and variable.role in ("local", "parameter") and variable.type.wide else None
    inside = any(each.node.span and each.node.span.contains(point) for each in wide_divisions(program))
    if wide or inside:
        divisions = index_arithmetic(wide_divisions(program), program, ranges)
        if divisions or (wide and dialect.language == "cpp"):
            found = Narrowing(Prover(program, dialect, ranges), divisions, wide, asked=True).proposal()
            yield from [titled("Narrow the index type", found)] if wide or found.changes_results else []
    if variable and variable in program.parameters and variable in (arrays := index_arrays.find(program, ranges)):
        unsure = index_arrays.proposals(subject, program, arrays, ranges, asked=True)
        yield from (titled(each.title, each) for each in unsure if each.changes_results)
    if variable and variable.role == "local":
        yield from (titled(each.title, each) for each in type_instability.on_demand(subject, variable))


def _proposals(
    subject: Subject, program: Function, dialect: Dialect, point: Span
) -> Iterator[tuple[str, tuple[Proposal, ...]]]:
    variable, single = _variable_at(program, point), list(_better_block(subject, program, dialect, point))
    if variable and parameters.is_constant(variable, dialect):
        single.append(parameters.of_constant(subject, program, variable))
    elif baking := subject.can.baked_values:
        single += (
            parameters.of_baked(each)
            for each in baking.baked_values(program)
            if each.how == "formatted"
            and any(at and at.contains(point) for at in (each.span, *(use.span for use in each.uses)))
        )
    yield from ((each.title, (each,)) for each in single)
    yield from _narrowings(subject, program, dialect, point, variable)


def offers(subject: Subject, point: Span) -> Iterator[Offer]:
    if subject.dialect and (program := subject.program):
        for title, proposals in _proposals(subject, program, subject.dialect, point):
            yield Offer(title, subject.kernel.key, proposals)
