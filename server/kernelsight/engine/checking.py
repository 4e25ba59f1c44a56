"""Runs the rules and their experiments, and applies the user's settings and comments to what they find."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from kernelsight.engine import analysis
from kernelsight.frontends.api import Compiler, Context, Outcome, Subject
from kernelsight.model.crashes import crashed
from kernelsight.model.findings import TOOL_ERROR, Experiment, Finding
from kernelsight.model.kernel import Kernel
from kernelsight.model.settings import Settings
from kernelsight.model.text import Edit
from kernelsight.rules import compile_error
from kernelsight.rules.registry import CHECKS
from kernelsight.syntax import directives

log = logging.getLogger(__name__)
_ONE_FOR_EACH_MESSAGE = (compile_error.NAME, TOOL_ERROR)
MAX_EXPERIMENTS = 8
"""For one build: a template with many instantiations would otherwise repeat the same ones."""


def _ignored(finding: Finding, subjects: Sequence[Subject]) -> bool:
    """By a comment on its line, on the line above, or above its kernel."""
    span = finding.span
    comments = [each for each in directives.named(span.source, "ignore") if each.line == span.line]
    comments += directives.above(span, span.line, "ignore")
    for kernel in (subject.kernel for subject in subjects if subject.kernel.name == finding.kernel):
        comments += directives.above(kernel.extent[0] if kernel.extent else kernel.span, kernel.span.line + 1, "ignore")
    return any(finding.rule in comment.text.replace(",", " ").split() for comment in comments)


def _attributed(finding: Finding, kernel: Kernel) -> Finding:
    """What rests on assumed types is labelled, and is never an error or a warning."""
    if kernel.signature_source != "assumed":
        return replace(finding, kernel=kernel.name)
    severity = "information" if finding.serious else finding.severity
    return replace(finding, kernel=kernel.name, severity=severity, message=f"{finding.message} (With assumed types.)")


def shown(findings: Iterable[Finding], outcome: Outcome, settings: Settings) -> list[Finding]:
    """With the compiler's errors that no finding explains, and as the user's settings and comments want them."""
    found = list(findings)
    found += compile_error.unexplained(outcome.problems, found)
    chosen: dict[str, Any] = dict(settings.rules)
    guessed = {subject.kernel.name for subject in outcome.subjects if subject.kernel.signature_source == "assumed"}
    kept = list(outcome.crashes)
    for each in found:
        if each.rule == TOOL_ERROR:
            kept.append(each)
        elif chosen.get(each.rule) == "off" or _ignored(each, outcome.subjects):
            log.info("%s:%d: %s is silenced by a setting or a comment", each.span.path, each.span.line + 1, each.rule)
        else:
            kept.append(
                each if each.kernel in guessed else replace(each, severity=chosen.get(each.rule, each.severity))
            )
    return kept


def run_rules(outcome: Outcome, settings: Settings) -> tuple[list[Finding], list[tuple[Kernel, Experiment]]]:
    """A rule that is switched off does not run, so the compiler's own error stands in for one that it explains."""
    findings: list[Finding] = []
    experiments: dict[object, tuple[Kernel, Experiment]] = {}
    active = [rule for rule in CHECKS if dict(settings.rules).get(rule) != "off"]
    if off := [rule for rule in CHECKS if rule not in active]:
        log.info("the settings switch off %s", ", ".join(off))
    for subject, rule in ((subject, rule) for subject in outcome.subjects if subject.listed for rule in active):
        try:
            for each in CHECKS[rule](subject):
                if isinstance(each, Finding):
                    findings.append(_attributed(each, subject.kernel))
                else:
                    experiments.setdefault(each.variants, (subject.kernel, each))
        except Exception as error:  # one rule's fault must not cost the counts and the other findings
            findings.append(crashed(f"the rule {rule}", subject.kernel.span, error, subject.kernel.name))
    return findings, list(experiments.values())[:MAX_EXPERIMENTS]


async def _variant(kernel: Kernel, edits: Sequence[Edit], context: Context, compiler: Compiler) -> Kernel | None:
    edited = replace(context, snapshot=context.snapshot.edited(edits))
    outcomes, _ = await analysis.compile_some(kernel.span.path, {kernel.name}, edited, compiler)
    kernels = (subject.kernel for outcome in outcomes for subject in outcome.subjects)
    return next(
        (each for each in kernels if each.binary and (each.name, each.signature) == (kernel.name, kernel.signature)),
        None,
    )


async def run_experiments(
    experiments: Sequence[tuple[Kernel, Experiment]], context: Context, compiler: Compiler
) -> list[Finding]:
    async def run(kernel: Kernel, experiment: Experiment) -> list[Finding]:
        variants = await analysis.together(_variant(kernel, edits, context, compiler) for edits in experiment.variants)
        compiled = [each for each in variants if each]
        return (
            [_attributed(each, kernel) for each in experiment.conclude(compiled)]
            if len(compiled) == len(variants)
            else []
        )

    return [finding for found in await analysis.together(run(*each) for each in experiments) for finding in found]


async def check(outcome: Outcome, context: Context, compiler: Compiler) -> list[Finding]:
    findings, experiments = await asyncio.to_thread(run_rules, outcome, context.settings)
    return shown(findings + await run_experiments(experiments, context, compiler), outcome, context.settings)


def merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """In file order. What several instantiations give at one place is shown once, at its most severe."""
    unique: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda each: not each.serious):
        unique.setdefault(
            (finding.rule, finding.span, finding.rule in _ONE_FOR_EACH_MESSAGE and finding.message), finding
        )
    return tuple(sorted(unique.values(), key=lambda each: (each.span.path, each.span.start, each.rule)))
