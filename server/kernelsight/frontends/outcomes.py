"""Small changes to the outcome of a build."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelsight.frontends.api import Outcome, Subject
from kernelsight.model.kernel import Problem


def failure(problem: Problem) -> str:
    return f"it does not compile (line {problem.span.line + 1}: {problem.message.rstrip('.')})"


def noted(subject: Subject, notes: Sequence[str]) -> Subject:
    return subject.updated(notes=tuple(dict.fromkeys((*subject.kernel.notes, *notes))))


def excused(outcome: Outcome, assumed: str) -> Outcome:
    """What fails under an assumption is not known to be wrong, so its errors are only reasons."""
    subjects = [
        replace(each, problems=()).updated(reason=f"{assumed}, {each.kernel.reason}") if each.problems else each
        for each in outcome.subjects
    ]
    return Outcome(subjects)
