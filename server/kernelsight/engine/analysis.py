"""From a snapshot to findings: plan, compile, disassemble, and run the rules."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from kernelsight.binary.sass import read_listing
from kernelsight.frontends.api import Build, Compiler, Context, Outcome, Subject
from kernelsight.frontends.registry import FRONTENDS
from kernelsight.model.findings import Finding
from kernelsight.model.jobs import DisassemblyJob, ToolError
from kernelsight.model.text import Source
from kernelsight.rules import compile_error
from kernelsight.rules.registry import CHECKS
from kernelsight.syntax import directives

log = logging.getLogger(__name__)
T = TypeVar("T")


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run concurrently. Nothing is left running when this returns, fails or is cancelled."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in work]
    return [task.result() for task in tasks]


def plan(source: Source, context: Context) -> list[Build]:
    return [build for frontend in FRONTENDS for build in frontend(source, context)]


async def compile_build(build: Build, compiler: Compiler) -> Outcome:
    try:
        return await build.run(compiler)
    except ToolError as error:
        return Outcome([Subject(replace(kernel, reason=str(error), tool_failed=True)) for kernel in build.kernels])


async def disassemble(outcome: Outcome, compiler: Compiler) -> Outcome:
    subjects = []
    for subject in outcome.subjects:
        if binary := subject.kernel.binary:
            try:
                text = (await compiler.run(DisassemblyJob(binary.cubin))).log
                subject = subject.updated(
                    listing=await asyncio.to_thread(read_listing, text, binary.symbol, subject.locate)
                )
            except ToolError as error:
                note = f"Its machine code was not checked: {error}."
                subject = subject.updated(notes=(*subject.kernel.notes, note), tool_failed=True)
        subjects.append(subject)
    return replace(outcome, subjects=subjects)


def _ignored(finding: Finding, subjects: Sequence[Subject]) -> bool:
    """By a comment on its line, on the line above, or above its kernel."""
    span = finding.span
    comments = [each for each in directives.named(span.source, "ignore") if each.line == span.line]
    comments += directives.above(span, span.line, "ignore")
    for kernel in (subject.kernel for subject in subjects if subject.kernel.name == finding.kernel):
        comments += directives.above(kernel.extent[0] if kernel.extent else kernel.span, kernel.span.line + 1, "ignore")
    return any(finding.rule in comment.text.replace(",", " ").split() for comment in comments)


def _check(rule: str, check: Callable[[Subject], Iterable[Finding]], subject: Subject) -> list[Finding]:
    try:
        return [replace(finding, kernel=subject.kernel.name) for finding in check(subject)]
    except RecursionError:
        log.warning("%s skipped %s, whose expressions are nested too deeply", rule, subject.kernel.name)
        return []


def run_rules(outcome: Outcome) -> list[Finding]:
    found = [
        each for subject in outcome.subjects for rule, check in CHECKS.items() for each in _check(rule, check, subject)
    ]
    found += compile_error.check(outcome.problems, found)
    return [finding for finding in found if not _ignored(finding, outcome.subjects)]


def merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """In file order. What several instantiations give at one place is shown once."""
    unique: dict[object, Finding] = {}
    for finding in findings:
        unique.setdefault((finding.rule, finding.span, finding.rule == compile_error.NAME and finding.message), finding)
    return tuple(sorted(unique.values(), key=lambda each: (each.span.path, each.span.start, each.rule)))
