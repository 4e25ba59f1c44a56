"""The report as JSON. Keys may be added, but none is ever removed or given another meaning."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from kernelsight.cli.json_dry_run import dry_run
from kernelsight.cli.paths import shown
from kernelsight.cli.places import line_keys
from kernelsight.gate import keys
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Kernel, Related, SameFault
from kernelsight.model.results import FileResult
from kernelsight.model.text import Span
from kernelsight.views import summary


def range_of(span: Span) -> dict[str, int]:
    (line, column), (end_line, end_column) = map(span.source.lines.position, (span.start, span.end))
    first, last = map(span.source.shown_line, (line, end_line))
    return {**line_keys(first), "column": column + 1, "end_line": last.number, "end_column": end_column + 1}


def _kernel(kernel: Kernel, key: str) -> dict[str, Any]:
    binary, occupancy, block = kernel.binary, summary.occupancy_of(kernel), summary.block_of(kernel)
    return {
        "key": key,
        "name": kernel.name,
        **line_keys(kernel.span.shown_line),
        "arch": kernel.target.arch,
        "signature": kernel.signature,
        "signature_source": kernel.signature_source,
        "value_source": kernel.value_source,
        "compiler": kernel.compiler or None,
        "registers": binary and binary.resources.registers,
        "instructions": binary and binary.instructions,
        "spill_bytes": binary and binary.resources.spill_stores,
        "stack_bytes": binary and binary.resources.stack,
        "shared_bytes": binary and binary.resources.shared,
        "constant_bytes": binary and binary.resources.constant,
        "mix": kernel.mix,
        "occupancy": occupancy
        and {
            "percent": occupancy.percent,
            "threads": block.threads,
            "limiters": occupancy.limiters,
            "threads_assumed": not block.threads_known,
            "dynamic_shared_unknown": not block.shared_known,
        },
        "dry_run": dry_run(kernel),
        "reason": kernel.reason,
        "notes": kernel.notes,
    }


def _code(span: Span) -> dict[str, str]:
    return {"code": keys.code_of(span), "source_line": keys.line_of(span)}


def _related(related: Related) -> dict[str, Any]:
    (span, message), same_fault = related, isinstance(related, SameFault)
    return {"path": shown(span.path), **range_of(span), "message": message, "same_fault": same_fault, **_code(span)}


def _finding(finding: Finding, key: str) -> dict[str, Any]:
    return {
        "key": key,
        "rule": finding.rule,
        "severity": finding.severity,
        **range_of(finding.span),
        "message": finding.message,
        "kernel": finding.kernel or None,
        **_code(finding.span),
        "aspect": finding.aspect or None,
        "targets": finding.targets or None,
        "in_baseline": finding.known,
        "related": list(map(_related, finding.related)),
        "fixes": [
            {"title": fix.title, "changes_results": fix.changes_results, "in_fix_all": fix.in_fix_all}
            for fix in finding.fixes
        ],
    }


def findings_of(report: FileResult) -> list[dict[str, Any]]:
    return list(map(_finding, report.findings, keys.finding_keys(report)))


def show(reports: Sequence[FileResult]) -> None:
    files = [
        {
            "path": shown(each.source.path),
            "repository_path": keys.repository_path(each.source.path),
            "kernels": list(map(_kernel, each.kernels, keys.kernel_keys(each))),
            "findings": findings_of(each),
        }
        for each in reports
    ]
    print(json.dumps({"version": 1, "files": files}, indent=2))
