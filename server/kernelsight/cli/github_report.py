"""The report as GitHub Actions workflow commands, which become annotations."""

from __future__ import annotations

from collections.abc import Sequence

from kernelsight.cli.json_report import range_of
from kernelsight.cli.paths import published
from kernelsight.cli.places import in_file, with_cell
from kernelsight.model.results import FileResult
from kernelsight.model.text import Span

_LEVELS = {"error": "error", "warning": "warning", "information": "notice", "hint": "notice"}


def _data(text: str) -> str:
    text = text.encode(errors="replace").decode()
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _command(level: str, span: Span, title: str, message: str) -> str:
    where, message = range_of(in_file(span)), with_cell(span, message)
    properties = {"file": published(span.path), "line": where["line"], "endLine": where["end_line"], "title": title}
    if where["line"] == where["end_line"]:  # GitHub takes no columns for a range of several lines
        properties |= {"col": where["column"], "endColumn": where["end_column"]}
    listed = ",".join(
        f"{key}={_data(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{level} {listed}::{_data(message)}"


def show_file(report: FileResult, notices: bool = True) -> None:
    """`notices` are for the kernels that have no counts through no tool's fault."""
    for finding in report.new_findings:
        message = "\n".join([finding.with_targets, *(f"Fix: {fix.title}" for fix in finding.fixes)])
        print(_command(_LEVELS[finding.severity], finding.span, f"kernelsight {finding.rule}", message))
    for kernel in (each for each in report.kernels if each.reason and (notices or each.tool_failed)):
        level = "error" if kernel.tool_failed else "notice"
        print(_command(level, kernel.span, "kernelsight", f"`{kernel.name}` was not compiled: {kernel.reason}."))


def show(reports: Sequence[FileResult]) -> None:
    for report in reports:
        show_file(report)
