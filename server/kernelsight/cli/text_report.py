"""The report for a terminal, with source excerpts."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from kernelsight.cli.paths import shown
from kernelsight.model.budgets import UNITS
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Kernel
from kernelsight.model.results import FileResult
from kernelsight.model.text import Span
from kernelsight.views import summary
from kernelsight.views.instantiations import grouped, spread, worst
from kernelsight.views.markdown import count

Detail = Literal["findings", "kernels", "instantiations"]
_STYLES = {"error": "bold red", "warning": "bold yellow", "information": "bold blue", "hint": "bold cyan"}


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text.replace("\t", "    "))
    return text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)


def styled(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(
        *(printable(part) if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts)
    )


def _place(span: Span) -> str:
    return f"{span.shown_line.after(shown(span.path))}:{span.source.lines.position(span.start)[1] + 1}"


def _kernel(kernel: Kernel, target: str, others: int = 0) -> list[Text]:
    figures = summary.headline(kernel).replace(" ·", ",") if kernel.binary else f"not compiled: {kernel.reason}"
    figures += f" ({count(others + 1, 'instantiation')})" if others else ""
    name = (kernel.name + target, "bold")
    lines = [styled(f"{_place(kernel.span)}: ", name, ": ", (figures, "green" if kernel.binary else "yellow"))]
    if kernel.binary:
        lines.append(styled((f"    {_details(kernel)}", "dim")))
    return lines + [styled((f"    {note}", "dim")) for note in kernel.notes]


def _details(kernel: Kernel) -> str:
    assert kernel.binary
    resources = kernel.binary.resources
    sizes = {"spilled": resources.spill_stores, "stack": resources.stack, "shared": resources.shared}
    parts = [f"{size:,} B {name}" for name, size in sizes.items() if size]
    return "; ".join([*parts, f"{kernel.signature} ({summary.signature_source(kernel)})", kernel.compiler])


def _group(group: Sequence[Kernel], target: str) -> list[Text]:
    kernel = worst(group)
    if len(group) == 1 or not kernel.binary:
        return _kernel(kernel, target, len(group) - 1)
    figures = [f"{spread(group, name)}{UNITS[name]}" for name in ("registers", "instructions", "occupancy")]
    ranges = ", ".join([count(len(group), "instantiation"), *(each for each in figures if each[0].isdigit())])
    notes = dict.fromkeys(note for each in group for note in each.notes)
    return [
        styled(f"{_place(kernel.span)}: ", (kernel.name + target, "bold"), ": ", (ranges, "green")),
        styled((f"    the worst: {summary.headline(kernel).replace(' ·', ',')}; {_details(kernel)}", "dim")),
        *(styled((f"    {note}", "dim")) for note in notes),
    ]


def finding_lines(finding: Finding) -> list[Text]:
    span, style = finding.span, _STYLES[finding.severity]
    whole = span.source.line_span(span.line)
    before = printable(whole.text[: span.start - whole.start])
    marked = printable(span.source.plain[span.start : min(span.end, whole.end)])
    number = f"{span.shown_line.number:5} | "
    return [
        styled(f"{_place(span)}: ", (f"{finding.severity}[{finding.rule}]", style), f": {finding.with_targets}"),
        styled((number, "dim"), whole.text),
        styled(
            (" " * (len(number) - 2) + "| ", "dim"), " " * cell_len(before), ("^" * max(1, cell_len(marked)), style)
        ),
        *(styled((f"      {_place(each.span)}: {each.message}", "dim")) for each in finding.related),
        *(styled(("      fix: ", "bold green"), fix.title) for fix in finding.fixes),
    ]


def totals(reports: Sequence[FileResult]) -> str:
    kernels = [kernel for report in reports for kernel in report.kernels]
    if not kernels and not any(report.findings for report in reports):
        return f"No kernel found in {count(len(reports), 'file')}."
    failed = sum(kernel.binary is None for kernel in kernels)
    severities = Counter(finding.severity for report in reports for finding in report.new_findings)
    described = {kernel.target.arch: kernel.target.describe() for kernel in kernels}
    targets = (
        f"{len(described)} targets together ({', '.join(described)})"
        if len(described) > 1
        else "".join(described.values())
    )
    text = f"{count(len(kernels) - failed, 'kernel')} compiled" + (f" for {targets}" if targets else "")
    text += f"; {failed} not compiled, and so not checked" if failed else ""
    text += f". {count(severities['error'], 'error')}, {count(severities['warning'], 'warning')}."
    known = sum(bool(each.known) for report in reports for each in report.findings)
    return f"{text} Not shown: {count(known, 'finding')} that the baseline has too." if known else text


def _kernels(kernels: Sequence[Kernel], detail: Detail) -> list[Text]:
    if detail == "findings":  # a tool's failure decides the exit code, and so is shown
        kernels = [each for each in kernels if each.tool_failed]
    several = len({each.target.arch for each in kernels}) > 1
    groups = [[each] for each in kernels] if detail == "instantiations" else grouped(kernels)
    return [line for group in groups for line in _group(group, f" [{group[0].target.arch}]" if several else "")]


def show_file(report: FileResult, detail: Detail = "kernels") -> None:
    lines = _kernels(report.kernels, detail)
    lines += (line for finding in report.new_findings for line in finding_lines(finding))
    if lines:
        Console(soft_wrap=True, highlight=False).print(*lines, sep="\n", end="\n\n")


def show_summary(reports: Sequence[FileResult]) -> None:
    Console(soft_wrap=True, highlight=False).print(styled((totals(reports), "bold")))


def show(reports: Sequence[FileResult]) -> None:
    for report in reports:
        show_file(report)
    show_summary(reports)
