"""Between the engine's data and the protocol's.

Positions are converted here and not by pygls, which also ends lines at form feeds and at U+2028.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlparse

from lsprotocol import types

from kernelsight.engine.report import Report
from kernelsight.model.findings import TOOL_ERROR, Finding
from kernelsight.model.text import Edit, Source, Span, ordered

_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "information": types.DiagnosticSeverity.Information,
    "hint": types.DiagnosticSeverity.Hint,
}
NOTEBOOK = "jupyter-notebook"
"""Stands for the language of a notebook's document."""
_SUFFIXES = {NOTEBOOK: ".ipynb", "python": ".py", "cuda": ".cu", "cuda-cpp": ".cu"}


@dataclass
class Converter:
    encoding: str = "utf-16"
    _paths: dict[str, Path] = field(default_factory=dict)
    _uris: dict[Path, str] = field(default_factory=dict)

    def open(self, uri: str, language: str) -> Path:
        """A buffer with no file gets a path that no file has, with its language's suffix."""
        path = self.path(uri)
        if urlparse(uri).scheme != "file":
            path = Path("/kernelsight/unsaved", re.sub(r"\W", "_", quote(uri)) + _SUFFIXES.get(language, ""))
        elif (path.suffix == ".ipynb") != (language == NOTEBOOK):  # its JSON as text, or a script that jupytext shows
            path = path.with_name(path.name + _SUFFIXES.get(language, ".json"))
        self._paths[uri], self._uris[path] = path, uri
        return path

    def close(self, uri: str) -> None:
        self._uris.pop(self.path(uri), None)
        self._paths.pop(uri, None)

    def path(self, uri: str) -> Path:
        """A cell's URI has its notebook's path and a fragment, and must not be taken for that file."""
        parts = urlparse(uri)
        name = f"{parts.path}#{parts.fragment}" if parts.fragment and parts.scheme != "file" else parts.path
        return self._paths.get(uri) or Path(os.path.normpath(unquote(name, errors="surrogateescape")))

    def uri(self, path: Path) -> str:
        return self._uris.get(path) or path.as_uri()

    def _length(self, text: str) -> int:
        codec, size = _UNITS[self.encoding]
        return len(text.encode(codec, "replace")) // size

    def position(self, source: Source, offset: int) -> types.Position:
        line, column = source.lines.position(offset)
        return types.Position(line, self._length(source.text[offset - column : offset]))

    def offset(self, source: Source, position: types.Position) -> int:
        start, end = source.lines.bounds(position.line)
        codec, size = _UNITS[self.encoding]
        before = source.text[start:end].encode(codec, "replace")[: position.character * size]
        return start + len(before.decode(codec, "ignore"))

    def range(self, span: Span) -> types.Range:
        if span.cell and span.path not in self._uris:  # only the cells of an open notebook have a URI
            return types.Range(types.Position(0, 0), types.Position(0, 0))
        return types.Range(self.position(span.source, span.start), self.position(span.source, span.end))

    def span(self, source: Source, where: types.Range) -> Span:
        return Span(source, *sorted((self.offset(source, where.start), self.offset(source, where.end))))

    def changed(self, source: Source, changes: Iterable[types.TextDocumentContentChangeEvent]) -> Source:
        for change in changes:
            partial = isinstance(change, types.TextDocumentContentChangePartial) and self.span(source, change.range)
            span = partial or Span(source, 0, len(source.text))
            source = Source(source.path, source.text[: span.start] + change.text + source.text[span.end :])
        return source

    def text_edits(self, edits: Iterable[Edit]) -> dict[Path, list[types.TextEdit]]:
        found: dict[Path, list[types.TextEdit]] = {}
        for edit in ordered(edits):
            found.setdefault(edit.span.path, []).append(types.TextEdit(self.range(edit.span), edit.text))
        return found

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        related = [
            types.DiagnosticRelatedInformation(
                types.Location(self.uri(each.span.path), self.range(each.span)), each.message
            )
            for each in finding.related
        ]
        return types.Diagnostic(
            range=self.range(finding.span),
            message=finding.message,
            severity=_SEVERITIES[finding.severity],
            code=finding.rule,
            source="kernelsight",
            related_information=related or None,
            tags=[types.DiagnosticTag.Unnecessary] if finding.faded else None,
        )

    def mistake(self, span: Span, problem: str) -> types.Diagnostic:
        message = problem[0].upper() + problem[1:] + ("" if problem.endswith("?") else ".")
        return types.Diagnostic(self.range(span), message, _SEVERITIES["error"], "settings", source="kernelsight")

    def diagnostics(self, report: Report) -> Iterator[types.Diagnostic]:
        """Those that stand in the report's own file."""
        yield from (self.diagnostic(each) for each in report.findings if each.span.path == report.source.path)
        failures = {kernel.failure.message: kernel for kernel in reversed(report.kernels) if kernel.failure}
        for why, kernel in failures.items():
            yield self.diagnostic(
                Finding(TOOL_ERROR, "warning", kernel.span, f"`{kernel.name}` was not checked: {why}")
            )
