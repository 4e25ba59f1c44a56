"""One result for a file, from those for several architectures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from kernelsight.engine.checking import identity
from kernelsight.model.findings import Finding
from kernelsight.model.results import FileResult


def combined(results: Mapping[str, FileResult]) -> FileResult:
    """A finding is given once, and names its targets unless it reads the same on all."""
    first = next(iter(results.values()))
    if len(results) == 1:
        return first
    alike: dict[object, dict[str, Finding]] = {}
    for arch, result in results.items():
        for each in result.findings:
            alike.setdefault((each.severity, identity(each)), {}).setdefault(arch, each)
    findings = []
    for by_target in alike.values():
        targets = sorted(by_target, key=lambda arch: -by_target[arch].excess)
        uniform = len(targets) == len(results) and len({each.message for each in by_target.values()}) == 1
        findings.append(replace(by_target[targets[0]], targets=() if uniform else tuple(targets)))
    findings.sort(key=lambda each: (each.span.path, each.span.start, each.rule))
    kernels = sorted((each for result in results.values() for each in result.kernels), key=lambda each: each.span.start)
    return FileResult(first.source, tuple(kernels), tuple(findings))
