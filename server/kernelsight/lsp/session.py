"""The state of one connection to an editor."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidRequest
from pygls.lsp.server import LanguageServer
from pygls.protocol import lsp_method

from kernelsight.engine.checking import identity
from kernelsight.engine.configuration import valid_settings
from kernelsight.engine.editing.workspace import Document, Workspace
from kernelsight.engine.engine import Engine
from kernelsight.engine.report import Report, Stage
from kernelsight.lsp.cell_protocol import SYNC, CellProtocol
from kernelsight.lsp.convert import Converter
from kernelsight.model.findings import Finding
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source
from kernelsight.views.markdown import plain


class _Protocol(CellProtocol):
    _has_exited = False

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> Iterator[Any]:
        """pygls would apply the change to a copy of its own, and clamp the ranges to its own idea of lines."""
        yield self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE], (params,), None

    def handle_message(self, message: Any) -> None:
        """pygls would leave a request after `shutdown` unanswered."""
        self._has_exited |= getattr(message, "method", None) == types.EXIT
        if self._shutdown and hasattr(message, "method") and hasattr(message, "id"):
            self._send_response(message.id, error=JsonRpcInvalidRequest("The server is shut down.").to_response_error())
        else:
            super().handle_message(message)

    def _send_data(self, data: Any) -> None:
        """`exit` closes the pipe. pygls would report a late answer's failure through it, and that failure in turn."""
        if not self._has_exited:
            super()._send_data(data)


def _standing_in(source: Source, reports: Iterable[Report]) -> tuple[Finding, ...]:
    """Each once, and none that was found in another version of the text."""
    found: dict[object, Finding] = {}
    for report in reports:
        for each in (each for each in report.findings if each.span.path == source.path):
            if report.source is source or each.span.source == source:
                known = found.setdefault(identity(each), each)
                found[identity(each)] = each if each.fixes and not known.fixes else known
    return tuple(found.values())


class Session(LanguageServer):
    def __init__(self) -> None:
        super().__init__("kernelsight", version("kernelsight"), notebook_document_sync=SYNC, protocol_cls=_Protocol)
        self.convert = Converter()
        self.open_files = Workspace(Engine(interactive=True), self._reported, self._complain)
        self._published: dict[Path, object] = {}
        self._checked: dict[Path, tuple[Report, int]] = {}
        """For each document, the last report whose findings were shown, with the version that it is of."""
        self._complaints: set[str] = set()
        self._mistakes: dict[Path, list[types.Diagnostic]] = {}
        self.listeners: list[Callable[[Document], None]] = []
        """Called whenever what is shown of a document may have changed."""
        self.last_uri = ""
        """The document that was opened, edited or hovered over last."""

    def start_io(self, stdin: BinaryIO | None = None, stdout: BinaryIO | None = None) -> None:
        """Ctrl-C ends us at once, as pygls would go on waiting for input. Children and files clear up after us."""
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        super().start_io(stdin, stdout)

    def can(self, capability: str) -> bool:
        """Whether the editor has a capability, named as in `window.work_done_progress`."""
        found: object = self.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return bool(found)

    def markup(self, markdown: str) -> types.MarkupContent:
        """As plain text, for an editor that shows no Markdown."""
        hover = self.client_capabilities.text_document and self.client_capabilities.text_document.hover
        if hover and types.MarkupKind.Markdown in (hover.content_format or ()):
            return types.MarkupContent(types.MarkupKind.Markdown, markdown)
        return types.MarkupContent(types.MarkupKind.PlainText, plain(markdown))

    def announce(self, document: Document) -> None:
        for listener in self.listeners:
            listener(document)

    def document(self, uri: str) -> Document | None:
        return self.open_files.documents.get(self.convert.path(uri))

    def configure(self, settings: object) -> None:
        """A setting that is not valid is left out, and each file that it would hold for says so."""
        if not isinstance(settings, Mapping):
            return
        own = dict(settings)
        folders = own.pop("folders", None) or {}
        self._complaints.clear()
        if not isinstance(folders, Mapping) or not all(isinstance(each, Mapping) for each in folders.values()):
            self._complain("settings: `folders` must be a table of settings for each folder's URI")
            folders = {}
        self.open_files.configure(own, {self.convert.path(uri): each for uri, each in folders.items()})

    def forget(self, uri: str) -> None:
        path = self.convert.path(uri)
        self.open_files.close(path)
        self._published.pop(path, None)
        self._publish(path, self._checked.pop(path, None))
        self.convert.close(uri)
        self.publish_mistakes()

    def _complain(self, message: str) -> None:
        if message not in self._complaints:
            self._complaints.add(message)
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"Kernelsight: {message}"))

    def publish_mistakes(self) -> None:
        """Each at its key. They stay until they are mended, also once the files that they hold for are closed."""
        found = [each for file in self.open_files.documents.values() for each in file.mistakes]
        for path in self._mistakes.keys() - {each.span.path for each in found if each.span}:
            found += valid_settings(path, Snapshot(), {})[1]
        now: dict[Path, list[types.Diagnostic]] = {}
        for mistake in dict.fromkeys(found):
            if mistake.span:
                now.setdefault(mistake.span.path, []).append(self.convert.mistake(mistake.span, mistake.message))
        for path in now.keys() | self._mistakes.keys():
            if now.get(path) != self._mistakes.get(path):
                params = types.PublishDiagnosticsParams(self.convert.uri(path), now.get(path, []))
                self.text_document_publish_diagnostics(params)
        self._mistakes = now

    def findings_in(self, source: Source) -> tuple[Finding, ...]:
        """What the present reports of all documents have found in a text. A finding with fixes is preferred."""
        own = self.open_files.documents.get(source.path)
        reports = (each.report for each in (own, *self.open_files.documents.values()) if each and each.report)
        return _standing_in(source, reports)

    def _publish_file(self, path: Path) -> None:
        """A file's own findings, and those that other documents' kernels have in it."""
        own, version = self._checked.get(path, (None, None))
        document = self.open_files.documents.get(path)
        if document and document.version != version:
            return  # its own report is still to come
        source = own.source if own else Snapshot().peek(path)
        reports = filter(None, (own, *(report for report, _ in self._checked.values())))
        findings = _standing_in(source, reports) if source else ()
        whole = replace(own, findings=findings) if own else None
        diagnostics = list(self.convert.diagnostics(whole) if whole else map(self.convert.diagnostic, findings))
        # Editors ask for actions anew when diagnostics arrive, so verified fixes count as a change.
        state = version, diagnostics, [len(finding.fixes) for finding in findings]
        if self._published.get(path) != state:
            self._published[path] = state
            params = types.PublishDiagnosticsParams(self.convert.uri(path), diagnostics, version)
            self.text_document_publish_diagnostics(params)

    def _publish(self, path: Path, before: tuple[Report, int] | None) -> None:
        """For a document, and for each file in which it has findings, or had `before`."""
        reports = (each[0] for each in (before, self._checked.get(path)) if each)
        for each in dict.fromkeys([*(finding.span.path for report in reports for finding in report.findings), path]):
            self._publish_file(each)

    def _reported(self, document: Document) -> None:
        """Diagnostics wait for the rules, so that they do not flicker; an error is shown at once."""
        report = document.report
        assert report
        self.publish_mistakes()
        checked = report.stage >= Stage.CHECKED or report.provisional
        if checked or any(finding.severity == "error" for finding in report.findings):
            before = self._checked.get(path := report.source.path)
            self._checked[path] = report, document.version
            self._publish(path, before)
        self.announce(document)
