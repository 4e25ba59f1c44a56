"""The report as Markdown, for a pull request's comment or a job's summary."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence

from kernelsight.binary.figures import assumptions, block_of
from kernelsight.cli import text_report
from kernelsight.cli.paths import published
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Kernel
from kernelsight.model.results import FileResult
from kernelsight.model.text import Span
from kernelsight.views.instantiations import grouped, spread, worst
from kernelsight.views.markdown import code, escape, sentence

SECTION_BYTES = 20_000
"""GitHub takes a comment of 65,536 characters, and a report has up to three long sections."""
COLUMNS = {
    "registers": "Registers",
    "instructions": "Instructions",
    "spill_bytes": "Spills (B)",
    "shared_bytes": "Shared (B)",
    "occupancy": "Occupancy (%)",
}


def place(span: Span) -> str:
    return code(span.shown_line.after(published(span.path)))


def shortened(lines: Sequence[str]) -> list[str]:
    size = 0
    for at, line in enumerate(lines):
        if (size := size + len(line.encode(errors="replace")) + 1) > SECTION_BYTES:
            return [*lines[:at], "", f"And {len(lines) - at:,} more."]
    return list(lines)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Each row has a kernel, and then the `COLUMNS`. In a cell, even code needs its bars escaped."""
    head = ["| " + " | ".join(["Kernel", *COLUMNS.values()]) + " |", "|---|" + "--:|" * len(COLUMNS)]
    cells = ([re.sub(r"(?<!\\)\|", r"\\|", each) for each in row] for row in rows)
    return head + shortened([f"| {' | '.join(row)} |" for row in cells])


def findings(found: Sequence[Finding]) -> list[str]:
    """The serious ones first."""

    def item(finding: Finding) -> str:
        text = (
            f"- **{finding.severity}** {code(finding.rule)} at {place(finding.span)}: {sentence(finding.with_targets)}"
        )
        return "\n".join([text, *(f"  - Fix: {sentence(fix.title)}" for fix in finding.fixes[:1])])

    return shortened([item(each) for each in sorted(found, key=lambda each: not each.serious)])


def write(*sections: Sequence[str]) -> None:
    text = "\n\n".join("\n".join(each) for each in sections if each)
    sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))


def _row(group: Sequence[Kernel], several: bool) -> list[str]:
    kernel = worst(group)
    name = f"{code(kernel.name)} {place(kernel.span)}" + (f" for {kernel.target.arch}" if several else "")
    if not kernel.binary:
        return [f"{name}<br>not compiled: {sentence(kernel.reason or '')}", *[""] * len(COLUMNS)]
    name += f"<br>{len(group)} instantiations; the worst is {code(kernel.label)}" if group[1:] else ""
    name += f"<br>with {kernel.rests_on}" if kernel.rests_on else ""
    *counts, occupancy = (spread(group, figure) for figure in COLUMNS)
    return [name, *counts, occupancy and occupancy + assumptions(block_of(kernel))]


def show(reports: Sequence[FileResult], with_kernels: bool = True) -> None:
    kernels = [each for report in reports for each in report.kernels if with_kernels or each.tool_failed]
    several = len({each.target.arch for each in kernels}) > 1
    rows = [_row(group, several) for group in grouped(kernels)]
    write(
        ["### Kernelsight", "", escape(text_report.totals(reports))],
        findings([each for report in reports for each in report.new_findings]),
        ["<details><summary>Kernels</summary>", "", *table(rows), "", "</details>"] if rows else [],
    )
