"""The report as SARIF 2.1.0."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kernelsight.cli.json_report import range_of
from kernelsight.cli.paths import published
from kernelsight.cli.places import file_edits, in_file, with_cell
from kernelsight.gate.keys import finding_keys
from kernelsight.model.findings import REGRESSION, TOOL_ERROR, Finding, Fix
from kernelsight.model.results import FileResult
from kernelsight.model.text import Span, ordered
from kernelsight.rules import registry

_LEVELS = {"error": "error", "warning": "warning", "information": "note", "hint": "note"}
_NO_RULES = {
    TOOL_ERROR: "A tool, or Kernelsight itself, failed, so that some code was not checked.",
    REGRESSION: "The kernel's figures are worse than those of the baseline, by more than the setting `tolerance`.",
}
_IDS = (*registry.NAMES, *_NO_RULES)


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, braces are placeholders and `[text](target)` is a link."""
    return {"text": re.sub(r"\[([^\]]*)\](?=\()", r"\\[\1\\]", text).replace("{", "{{").replace("}", "}}")}


def _artifact(path: Path) -> dict[str, str]:
    name = published(path)
    return {"uri": path.as_uri() if name.startswith("/") else quote(os.fsencode(name))}


def _region(span: Span) -> dict[str, int]:
    return dict(zip(("startLine", "startColumn", "endLine", "endColumn"), range_of(span).values(), strict=True))


def _location(span: Span) -> dict[str, Any]:
    physical = {"physicalLocation": {"artifactLocation": _artifact(span.path), "region": _region(in_file(span))}}
    if not span.cell:
        return physical
    return physical | {"logicalLocations": [{"name": f"cell {span.cell.number}"}], "properties": range_of(span)}


def _fix(fix: Fix) -> dict[str, Any]:
    changes: dict[Path, list[Any]] = {}
    for edit in ordered(file_edits(fix.edits)):
        changes.setdefault(edit.span.path, []).append(
            {"deletedRegion": _region(edit.span), "insertedContent": {"text": edit.text}}
        )
    return {
        "description": _message(fix.title),
        "artifactChanges": [
            {"artifactLocation": _artifact(path), "replacements": each} for path, each in changes.items()
        ],
    }


def _rule(name: str) -> dict[str, Any]:
    summary = _NO_RULES.get(name) or registry.summary(name)
    page = _message(_NO_RULES.get(name) or registry.page(name))
    return {
        "id": name,
        "shortDescription": _message(summary),
        "fullDescription": _message(summary),
        "help": page | {"markdown": _NO_RULES.get(name) or registry.page(name)},
    }


def _result(finding: Finding, key: str) -> dict[str, Any]:
    state = {} if finding.known is None else {"baselineState": "unchanged" if finding.known else "new"}
    return {
        "ruleId": finding.rule,
        "ruleIndex": _IDS.index(finding.rule),
        "level": _LEVELS[finding.severity],
        "message": _message(with_cell(finding.span, finding.with_targets)),
        "locations": [_location(finding.span)],
        "relatedLocations": [
            {"id": at, **_location(each.span), "message": _message(each.message)}
            for at, each in enumerate(finding.related)
        ],
        "fixes": list(map(_fix, finding.fixes)),
        "fingerprints": {"kernelsight/v1": key},
        "partialFingerprints": {"primaryLocationLineHash": key},  # the only one that GitHub reads
        **state,
    }


def show(reports: Sequence[FileResult]) -> None:
    missed = [kernel for report in reports for kernel in report.kernels if kernel.reason]
    failed = any(FileResult(each.source, tuple(each.kernels), each.findings).failed for each in reports)
    rules = list(map(_rule, _IDS))
    notifications = [
        {
            "level": "error" if each.tool_failed else "note",
            "message": _message(f"`{each.name}` was not compiled: {each.reason}."),
            "locations": [_location(each.span)],
        }
        for each in missed
    ]
    run = {
        "tool": {"driver": {"name": "Kernelsight", "version": version("kernelsight"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {
                "executionSuccessful": not failed,
                "toolExecutionNotifications": notifications,
            }
        ],
        "results": [result for each in reports for result in map(_result, each.findings, finding_keys(each))],
    }
    print(
        json.dumps(
            {"version": "2.1.0", "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "runs": [run]}, indent=2
        )
    )
