"""What is drawn among the source: code lenses and inlay hints."""

from __future__ import annotations

import asyncio
from pathlib import Path

from lsprotocol import types

from kernelsight.engine.editing.history import ShownKernel
from kernelsight.engine.editing.workspace import Document
from kernelsight.lsp.session import Session
from kernelsight.views.hints import hints
from kernelsight.views.lens import Lens, lenses


def _lenses(server: Session, document: Document, uri: str) -> list[types.CodeLens]:
    findings = document.report.findings if document.report else ()
    return [
        types.CodeLens(
            server.convert.range(document.source.line_span(line)),
            types.Command(
                lens.title,
                f"kernelsight.{lens.action}",
                tooltip=lens.tooltip,
                arguments=[_place(uri, line, shown, lens)],
            ),
        )
        for shown in document.shown()
        if (line := shown.line) is not None
        for lens in lenses(shown, document.history.saved(shown), findings)
    ]


def _place(uri: str, line: int, shown: ShownKernel, lens: Lens) -> dict[str, object]:
    """Kernels that one macro or one factory makes share a line, so the name goes along where it is understood."""
    return {"uri": uri, "line": line} | ({} if lens.action == "measure" else {"kernel": shown.definition.key})


async def _hints(server: Session, document: Document, where: types.Range) -> list[types.InlayHint]:
    switches = dict(server.open_files.compiler_for(document).settings.hints)
    source = document.source
    asked = server.convert.span(source, where)
    return [
        types.InlayHint(
            server.convert.position(source, hint.offset),
            hint.label if hint.is_type else f" {hint.label}",  # the padding alone is a third of a space
            kind=types.InlayHintKind.Type if hint.is_type else None,
            tooltip=server.markup(hint.tooltip),
            padding_left=not hint.is_type,
        )
        for hint in await asyncio.to_thread(hints, document.shown(listing=True), switches)
        if asked.start <= hint.offset <= asked.end
    ]


def register(server: Session) -> None:
    used: set[str] = set()
    with_kernels: set[Path] = set()

    def refresh(document: Document) -> None:
        """A refresh makes the editor ask every server about every file, so files with no kernel cause none."""
        path = document.source.path
        if document.shown():
            with_kernels.add(path)
        elif path in with_kernels:
            with_kernels.remove(path)
        else:
            return
        if "code_lens" in used and server.can("workspace.code_lens.refresh_support"):
            server.workspace_code_lens_refresh(None)
        if "inlay_hint" in used and server.can("workspace.inlay_hint.refresh_support"):
            server.workspace_inlay_hint_refresh(None)

    server.listeners.append(refresh)

    @server.feature(types.TEXT_DOCUMENT_CODE_LENS)
    def code_lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
        used.add("code_lens")
        document = server.document(params.text_document.uri)
        return _lenses(server, document, params.text_document.uri) if document else []

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def inlay_hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        used.add("inlay_hint")
        document = server.document(params.text_document.uri)
        return await _hints(server, document, params.range) if document else []
