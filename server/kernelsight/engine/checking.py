"""Runs the rules and their experiments, and applies the user's settings and comments to what they find."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from kernelsight.engine import analysis
from kernelsight.engine.dry_running import with_dry_runs
from kernelsight.engine.fingerprints import Fingerprints
from kernelsight.engine.jobs import store
from kernelsight.engine.trials import Attempt, Trials
from kernelsight.frontends.api import Compiler, Context, Outcome, Subject
from kernelsight.model.crashes import crashed
from kernelsight.model.findings import TOOL_ERROR, Experiment, Finding
from kernelsight.model.kernel import Kernel, Related
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Cancelled, Snapshot
from kernelsight.rules import compile_error
from kernelsight.rules.registry import CHECKS, OF_DRY_RUNS
from kernelsight.syntax import directives

log = logging.getLogger(__name__)
_ONE_FOR_EACH_MESSAGE = (compile_error.NAME, TOOL_ERROR)
Said = Finding | Experiment
MAX_EXPERIMENTS = 8
"""For one build: a template with many instantiations would otherwise repeat the same ones."""


def _ignored(finding: Finding, subjects: Sequence[Subject]) -> bool:
    """By a comment on its line, on the line above, or above its kernel."""
    span = finding.span
    comments = [each for each in directives.named(span.source, "ignore") if each.line == span.line]
    comments += directives.above(span, span.line, "ignore")
    for kernel in (subject.kernel for subject in subjects if subject.kernel.key == finding.kernel_key):
        comments += directives.of_kernel(kernel, "ignore")
    return any(finding.rule in comment.text.replace(",", " ").split() for comment in comments)


def attributed(finding: Finding, kernel: Kernel) -> Finding:
    """What rests on an assumption is labelled, and is no error. Nor is it a warning, if something was made up.

    What stands in another file than its kernel names that.
    """
    finding = replace(
        finding, kernel=kernel.name, signature=kernel.signature, earlier_namesakes=kernel.earlier_namesakes
    )
    if finding.span.path != kernel.span.path:
        name = kernel.label if kernel.passing in ("converted", "bytes") else kernel.name
        message = f"{finding.message} (For the kernel `{name}` of {kernel.span.path.name}.)"
        finding = replace(finding, message=message, related=(*finding.related, Related(kernel.span, "the kernel")))
    if not kernel.rests_on:
        return finding
    severity = ("information" if kernel.is_assumed else "warning") if finding.serious else finding.severity
    return replace(finding, severity=severity, message=f"{finding.message} (With {kernel.rests_on}.)")


def _with_instantiations(findings: list[Finding], subjects: Sequence[Subject]) -> list[Finding]:
    """A message that does not hold for every instantiation of its template says which one it is of."""
    kernels = {(each.kernel.key, each.kernel.signature): each.kernel for each in subjects if each.kernel.binary}
    siblings = Counter(key for key, _ in kernels)
    alike = Counter((each.kernel_key, each.span, each.message) for each in findings)

    def named(finding: Finding) -> Finding:
        kernel = kernels.get((finding.kernel_key, finding.signature))
        if not kernel or kernel.label in finding.message or finding.span.path != kernel.span.path:
            return finding
        if kernel.label == kernel.name or alike[kernel.key, finding.span, finding.message] >= siblings[kernel.key]:
            return finding
        return replace(finding, message=f"{finding.message} (In `{kernel.label}`.)")

    return list(map(named, findings))


def shown(findings: Iterable[Finding], outcome: Outcome, settings: Settings) -> list[Finding]:
    """With the compiler's errors that no finding explains, and as the user's settings and comments want them."""
    found = _with_instantiations(list(findings), outcome.subjects)
    found += compile_error.unexplained(outcome.problems, found)
    chosen: dict[str, Any] = dict(settings.rules)
    guessed = {subject.kernel.key for subject in outcome.subjects if subject.kernel.is_assumed}
    kept = list(outcome.crashes)
    for each in found:
        if each.rule == TOOL_ERROR:
            kept.append(each)
        elif chosen.get(each.rule) == "off" or _ignored(each, outcome.subjects):
            where = each.span.shown_line.after(str(each.span.path))
            log.info("%s: %s is silenced by a setting or a comment", where, each.rule)
        else:
            kept.append(
                each if each.kernel_key in guessed else replace(each, severity=chosen.get(each.rule, each.severity))
            )
    return kept


def rejections(subjects: Sequence[Subject], findings: Sequence[Finding], settings: Settings) -> list[Finding]:
    """For the kernels of a header whose errors all stand in the file that includes it, and are shown only there."""
    if any(each.severity == "error" or each.rule == compile_error.NAME for each in findings):
        return []
    broken = (each.kernel for each in subjects if each.problems and all(p.elsewhere for p in each.problems))
    found = [
        Finding(
            compile_error.NAME, "error", each.span, f"`{each.name}` has no counts: {each.reason}.", kernel=each.name
        )
        for each in broken
    ]
    return shown(found, Outcome(subjects), settings)


class CleanKernels:
    """Remembers the kernels that no rule had anything to say of, so that they need not be read again."""

    def __init__(self, fingerprints: Fingerprints, snapshot: Snapshot) -> None:
        self._fingerprints, self._snapshot = fingerprints, snapshot

    def _reading(self) -> tuple[int, int]:
        return len(self._snapshot.consulted), len(self._snapshot.searched)

    def skipping(self, subject: Subject, run: Callable[[Subject], list[Said]]) -> list[Said]:
        if subject.problems or not subject.kernel.listing:
            return run(subject)
        key, before = self._fingerprints.of([subject.kernel], "clean"), self._reading()
        if store.get(key):
            return []
        said = run(subject)
        if not said and self._reading() == before:  # the fingerprint lacks any file that a rule looked for
            store.put(key, True)
        return said


def _run_on(subject: Subject, rules: Sequence[str]) -> list[Said]:
    said: list[Said] = []
    for rule in rules:
        try:
            said += (
                attributed(each, subject.kernel) if isinstance(each, Finding) else each
                for each in CHECKS[rule](subject)
            )
        except Exception as error:  # one rule's fault must not cost the counts and the other findings
            said.append(crashed(f"the rule {rule}", subject.kernel.span, error, subject.kernel.name))
    return said


def _active(settings: Settings) -> list[str]:
    return [rule for rule in CHECKS if dict(settings.rules).get(rule) != "off"]


async def run_dry(outcome: Outcome, settings: Settings, compiler: Compiler) -> tuple[Outcome, list[Finding]]:
    """The outcome with its dry runs, and the findings of the rules that read those. With these off, none is run."""
    if not (rules := [rule for rule in _active(settings) if rule in OF_DRY_RUNS]):
        return outcome, []
    outcome, failures = await with_dry_runs(outcome, compiler)

    def judge() -> list[Finding]:
        subjects = sorted((e for e in outcome.subjects if e.kernel.dry_runs), key=lambda e: e.kernel.signature)
        return [each for subject in subjects for each in _run_on(subject, rules) if isinstance(each, Finding)]

    return outcome, failures + await asyncio.to_thread(judge)


def run_rules(
    outcome: Outcome, settings: Settings, clean: CleanKernels | None = None, snapshot: Snapshot | None = None
) -> tuple[list[Finding], list[tuple[Kernel, Experiment]]]:
    """A rule that is switched off does not run, so the compiler's own error stands in for one that it explains.

    It stops once `snapshot` is cancelled.
    """
    findings: list[Finding] = []
    experiments: dict[object, tuple[Kernel, Experiment]] = {}
    active = _active(settings)
    if off := [rule for rule in CHECKS if rule not in active]:
        log.info("the settings switch off %s", ", ".join(off))
    run = partial(_run_on, rules=[rule for rule in active if rule not in OF_DRY_RUNS])
    for subject in sorted((each for each in outcome.subjects if each.listed), key=lambda each: each.kernel.signature):
        if snapshot and snapshot.cancelled.is_set():
            raise Cancelled
        if budget := settings.budget_of(subject.kernel.name, subject.kernel.span.path):
            subject = replace(subject, budget=budget)
        for each in clean.skipping(subject, run) if clean else run(subject):
            if isinstance(each, Finding):
                findings.append(each)
            else:
                experiments.setdefault(each.variants, (subject.kernel, each))
    return findings, list(experiments.values())[:MAX_EXPERIMENTS]


async def _conclude(kernel: Kernel, experiment: Experiment, trials: Trials) -> list[Finding]:
    attempts = (Attempt(edits, (kernel,)) for edits in experiment.variants)
    variants = [each for (each,) in await analysis.together(trials.counts(each, exact=True) for each in attempts)]
    if failure := next((each.failure for each in variants if each and each.failure), None):
        message = f"`{kernel.name}` was not fully checked: {failure.message}."
        return [Finding(TOOL_ERROR, "warning", kernel.span, message, kernel=kernel.name)]
    compiled = [each for each in variants if each and each.binary and each.signature == kernel.signature]
    if len(compiled) < len(variants):
        log.info("%s: an experiment on %s does not compile, and so gives no finding", kernel.span.path, kernel.name)
        return []
    return [attributed(each, kernel) for each in experiment.conclude(compiled)]


async def run_experiments(
    experiments: Sequence[tuple[Kernel, Experiment]], context: Context, compiler: Compiler, trials: Trials | None = None
) -> list[Finding]:
    async def run(kernel: Kernel, experiment: Experiment) -> list[Finding]:
        try:
            return await _conclude(kernel, experiment, trials or Trials(kernel.span.path, context, compiler))
        except Exception as error:
            return [crashed("an experiment", kernel.span, error, kernel.name)]

    return [finding for found in await analysis.together(run(*each) for each in experiments) for finding in found]


async def check_fully(
    outcome: Outcome, context: Context, compiler: Compiler, trials: Trials | None = None
) -> tuple[Outcome, list[Finding]]:
    """The outcome with its dry runs, and all its findings."""
    async with asyncio.TaskGroup() as group:
        dry = group.create_task(run_dry(outcome, context.settings, compiler))
        findings, experiments = await asyncio.to_thread(run_rules, outcome, context.settings, None, context.snapshot)
        findings += await run_experiments(experiments, context, compiler, trials)
    outcome, more = dry.result()
    return outcome, shown(findings + more, outcome, context.settings)


async def check(outcome: Outcome, context: Context, compiler: Compiler) -> list[Finding]:
    return (await check_fully(outcome, context, compiler))[1]


def identity(finding: Finding) -> object:
    """Findings that share this are shown as one."""
    return finding.rule, finding.span, finding.aspect, finding.rule in _ONE_FOR_EACH_MESSAGE and finding.message


def merged(findings: Iterable[Finding], picked: Collection[str] = ()) -> tuple[Finding, ...]:
    """In file order. What several instantiations give at one place is shown once, at its most severe.

    Among equals, it is that of a signature which the user has `picked`.
    """
    unique: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda each: (not each.serious, -each.excess, each.signature not in picked)):
        unique.setdefault(identity(finding), finding)
    return tuple(sorted(unique.values(), key=lambda each: (each.span.path, each.span.start, each.rule)))
