"""The report for a terminal, with source excerpts."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from kernelsight.cli.paths import shown
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Kernel
from kernelsight.model.results import FileResult
from kernelsight.model.text import Span
from kernelsight.views import summary
from kernelsight.views.markdown import count

_STYLES = {"error": "bold red", "warning": "bold yellow", "information": "bold blue", "hint": "bold cyan"}


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text.replace("\t", "    "))
    return text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)


def _line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(
        *(printable(part) if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts)
    )


def _place(span: Span) -> str:
    line, column = span.source.lines.position(span.start)
    return f"{shown(span.path)}:{line + 1}:{column + 1}"


def _kernel(kernel: Kernel) -> list[Text]:
    figures = summary.headline(kernel).replace(" ·", ",") if kernel.binary else f"not compiled: {kernel.reason}"
    lines = [
        _line(
            f"{_place(kernel.span)}: ", (kernel.name, "bold"), ": ", (figures, "green" if kernel.binary else "yellow")
        )
    ]
    if kernel.binary:
        resources = kernel.binary.resources
        sizes = {"spilled": resources.spill_stores, "stack": resources.stack, "shared": resources.shared}
        parts = [f"{size:,} B {name}" for name, size in sizes.items() if size]
        parts += [f"{kernel.signature} ({summary.signature_source(kernel)})", kernel.compiler]
        lines.append(_line(("    " + "; ".join(parts), "dim")))
    return lines + [_line((f"    {note}", "dim")) for note in kernel.notes]


def _finding(finding: Finding) -> list[Text]:
    span, style = finding.span, _STYLES[finding.severity]
    whole = span.source.line_span(span.line)
    before = printable(whole.text[: span.start - whole.start])
    marked = printable(span.source.plain[span.start : min(span.end, whole.end)])
    number = f"{span.line + 1:5} | "
    return [
        _line(f"{_place(span)}: ", (f"{finding.severity}[{finding.rule}]", style), f": {finding.message}"),
        _line((number, "dim"), whole.text),
        _line((" " * (len(number) - 2) + "| ", "dim"), " " * cell_len(before), ("^" * max(1, cell_len(marked)), style)),
        *(_line((f"      {_place(each.span)}: {each.message}", "dim")) for each in finding.related),
        *(_line(("      fix: ", "bold green"), fix.title) for fix in finding.fixes),
    ]


def _summary(reports: Sequence[FileResult]) -> str:
    kernels = [kernel for report in reports for kernel in report.kernels]
    if not kernels and not any(report.findings for report in reports):
        return f"No kernel found in {count(len(reports), 'file')}."
    failed = sum(kernel.binary is None for kernel in kernels)
    severities = Counter(finding.severity for report in reports for finding in report.findings)
    targets = ", ".join(dict.fromkeys(kernel.target.describe() for kernel in kernels))
    text = f"{count(len(kernels) - failed, 'kernel')} compiled" + (f" for {targets}" if targets else "")
    text += f"; {failed} not compiled, and so not checked" if failed else ""
    return f"{text}. {count(severities['error'], 'error')}, {count(severities['warning'], 'warning')}."


def show_file(report: FileResult) -> None:
    lines = [line for kernel in report.kernels for line in _kernel(kernel)]
    lines += (line for finding in report.findings for line in _finding(finding))
    if lines:
        Console(soft_wrap=True, highlight=False).print(*lines, sep="\n", end="\n\n")


def show_summary(reports: Sequence[FileResult]) -> None:
    Console(soft_wrap=True, highlight=False).print(_line((_summary(reports), "bold")))


def show(reports: Sequence[FileResult]) -> None:
    for report in reports:
        show_file(report)
    show_summary(reports)
