"""One result for a file, from those for several architectures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from kernelsight.model.findings import Finding
from kernelsight.model.results import FileResult


def combined(results: Mapping[str, FileResult]) -> FileResult:
    """A finding that reads the same on every target is given once. Any other names its targets."""
    first = next(iter(results.values()))
    if len(results) == 1:
        return first
    alike: dict[object, dict[str, Finding]] = {}
    for arch, result in results.items():
        for each in result.findings:
            alike.setdefault((each.rule, each.severity, each.span, each.message), {}).setdefault(arch, each)
    findings = []
    for by_target in alike.values():
        finding = next(iter(by_target.values()))
        if len(by_target) < len(results):
            message = f"{finding.message} (On {', '.join(by_target)}.)"
            finding = replace(finding, message=message, targets=tuple(by_target))
        findings.append(finding)
    findings.sort(key=lambda each: (each.span.path, each.span.start, each.rule))
    kernels = sorted((each for result in results.values() for each in result.kernels), key=lambda each: each.span.start)
    return FileResult(first.source, tuple(kernels), tuple(findings))
