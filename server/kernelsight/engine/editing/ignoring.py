"""The edit that silences a finding."""

from __future__ import annotations

import ast

from kernelsight.model.findings import Finding
from kernelsight.model.text import Edit, Source, Span
from kernelsight.syntax.python.module import PythonSyntaxError, parse, span_of


def _string_around(source: Source, offset: int) -> Span | None:
    try:
        nodes = ast.walk(parse(source))
    except PythonSyntaxError:
        return None
    spans = (span_of(source, node) for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr))
    return next((span for span in spans if span.start < offset < span.end), None)


def ignore_here(finding: Finding) -> Edit | None:
    """A comment on the line above. Inside a Python string it is a C++ comment, where the string has lines."""
    source, line = finding.span.source, finding.span.line
    start = source.line_span(line)
    if line and source.line_span(line - 1).text.endswith("\\"):
        return None
    marker = "//"
    if (cell := finding.span.cell) and start.start < cell.body:  # a cell magic has to come first
        return None
    if finding.span.is_python:
        string = _string_around(source, start.start)
        if string and not string.text.endswith(('"""', "'''")):
            return None
        marker = "//" if string else "#"
    at = start.start + start.text.startswith("\f")
    return Span(source, at, at).replace(f"{start.indent}{marker} kernelsight: ignore {finding.rule}\n")
