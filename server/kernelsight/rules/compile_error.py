"""The compiler rejects the code, and no other rule knows the cause."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Problem

NAME = "compile-error"


def check(problems: Iterable[Problem], findings: Iterable[Finding]) -> Iterator[Finding]:
    explained = {problem for finding in findings for problem in finding.explains}
    for problem in problems:
        if problem not in explained:
            yield Finding(NAME, "error", problem.span, problem.message, problem.related)
