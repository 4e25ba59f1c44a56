"""Quick fixes. Only those that were verified for the present text are listed."""

from __future__ import annotations

from collections.abc import Sequence

from lsprotocol import types

from kernelsight.lsp.session import Session
from kernelsight.model.text import Edit


def workspace_edit(server: Session, edits: Sequence[Edit]) -> types.WorkspaceEdit:
    """With each open document's version, where the editor can check it."""
    by_file, workspace = server.convert.text_edits(edits), server.client_capabilities.workspace
    if not (workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes):
        return types.WorkspaceEdit(changes={server.convert.uri(path): each for path, each in by_file.items()})
    changes = []
    for path, each in by_file.items():
        document = server.open_files.documents.get(path)
        identifier = types.OptionalVersionedTextDocumentIdentifier(
            server.convert.uri(path), document.version if document else None
        )
        changes.append(types.TextDocumentEdit(identifier, each))
    return types.WorkspaceEdit(document_changes=changes)


def register(server: Session) -> None:
    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
    def actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        document = server.document(params.text_document.uri)
        if document is None or document.report is None:
            return []
        asked = server.convert.span(document.source, params.range)
        lines = asked.places
        return [
            types.CodeAction(
                title=fix.title,
                kind=types.CodeActionKind.QuickFix,
                diagnostics=[server.convert.diagnostic(finding)],
                is_preferred=fix is finding.fixes[0],
                edit=workspace_edit(server, fix.edits),
            )
            for finding in document.report.findings
            if any(span.places & lines for span in (finding.span, *(each.span for each in finding.related)))
            for fix in finding.fixes
        ]
