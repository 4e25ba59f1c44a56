"""What other files' kernels say of a file's device functions, which are compiled only as parts of those."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kernelsight.binary.ptx.text import line_marks
from kernelsight.engine import checking
from kernelsight.engine.report import Report, Stage
from kernelsight.frontends.api import Context, Outcome, Subject
from kernelsight.frontends.registry import USERS
from kernelsight.model.findings import TOOL_ERROR, Finding
from kernelsight.model.kernel import Related
from kernelsight.model.settings import Settings
from kernelsight.model.text import Source
from kernelsight.rules import compile_error

MAX_USERS = 3
"""How many files' kernels a file of device functions is checked through."""


def _calls_into(subject: Subject, path: Path) -> bool:
    spans = (each.definition.span for each in (subject.program.reached() if subject.program else ()))
    return any(span and span.path == path for span in spans)


def _has_code_from(subject: Subject, path: Path) -> bool:
    """By its PTX, which is quicker to read than its source."""
    binary = subject.kernel.binary
    places = (subject.locate(*mark) for mark in (set(line_marks(binary.ptx, binary.symbol)) if binary else ()))
    return any(place and place.path == path for place in places)


def users_of(report: Report, context: Context) -> list[Source]:
    """The other files whose kernels may call a file's functions. Those that are open come first."""
    source, snapshot = report.source, context.snapshot
    paths = [each.kernel.span.path for each in report.subjects if not each.listed and _has_code_from(each, source.path)]
    paths += (each.path for find in USERS for each in find(source, context, {k.name for k in report.kernels}))
    nearest = sorted(dict.fromkeys(paths), key=lambda path: path not in snapshot.overlays)
    return list(filter(None, map(snapshot.read, nearest[:MAX_USERS])))


def _errors(user: Report, path: Path) -> Iterator[Finding]:
    """A kernel's own file shows these at the call that leads to them."""
    for subject in user.subjects:
        for problem in (each for each in subject.problems if each.elsewhere and each.related):
            if (span := problem.related[0].span).path == path:
                call = Related(problem.span, "the call that leads here")
                finding = Finding(compile_error.NAME, "error", span, problem.detail, (call,))
                yield checking.attributed(finding, subject.kernel)


def share_of(user: Report, own: Report, settings: Settings) -> Report:
    """The part of a user's report that belongs in the report on a file of device functions."""
    path, known = own.source.path, {each.kernel.span for each in own.subjects}
    callers = [each for each in user.subjects if each.kernel.span not in known and _calls_into(each, path)]
    findings = [each for each in user.findings if each.span.path == path]
    findings += checking.shown(_errors(replace(user, subjects=tuple(callers)), path), Outcome(callers), settings)
    failures = [each.message for each in user.findings if each.rule == TOOL_ERROR]
    failures += (f"{each.kernel.failure.message}." for each in callers if each.kernel.failure)
    findings += (
        Finding(TOOL_ERROR, "warning", own.source.line_span(0), f"Not checked through {user.source.path.name}: {why}")
        for why in failures[:1]
    )
    subjects = tuple(replace(each, listed=False) for each in callers)
    return Report(own.source, user.stage, subjects, tuple(findings), user.dependencies)


def joined(own: Report, shares: Sequence[Report], stage: Stage, picked: Collection[str]) -> Report:
    return replace(
        own,
        stage=stage,
        subjects=(*own.subjects, *(each for share in shares for each in share.subjects)),
        findings=checking.merged([*own.findings, *(each for share in shares for each in share.findings)], picked),
        dependencies=own.dependencies.union(*(each.dependencies for each in shares)),
    )
