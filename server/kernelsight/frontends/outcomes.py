"""Small changes to the outcome of a build."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelsight.frontends.api import Outcome, Subject
from kernelsight.frontends.reasons import place_of
from kernelsight.model.kernel import Problem


def failure(problem: Problem) -> str:
    return f"it does not compile ({place_of(problem.span)}: {problem.message.rstrip('.')})"


def noted(subject: Subject, notes: Sequence[str]) -> Subject:
    return subject.updated(notes=tuple(dict.fromkeys((*subject.kernel.notes, *notes))))


def excused(outcome: Outcome, assumed: str, way_out: str = "", but_lasting: bool = False) -> Outcome:
    """What fails under an assumption is not known to be wrong, so its errors are only reasons.

    `but_lasting` keeps those that no type or number could mend.
    """
    if lasting := tuple(each for each in outcome.problems if each.lasting and but_lasting):
        return Outcome([replace(each, problems=lasting) for each in outcome.subjects], lasting)

    def with_reason(subject: Subject) -> Subject:
        reason = "; ".join(filter(None, (f"{assumed}, {subject.kernel.reason}", way_out)))
        return replace(subject, problems=()).updated(reason=reason)

    return Outcome([with_reason(each) if each.problems else each for each in outcome.subjects])
