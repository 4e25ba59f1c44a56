"""Hovers."""

from __future__ import annotations

from lsprotocol import types

from kernelsight.engine.hover import hover, stale_hover
from kernelsight.engine.report import Stage
from kernelsight.lsp.session import Session


def register(server: Session) -> None:
    @server.feature(types.TEXT_DOCUMENT_HOVER)
    def on_hover(params: types.HoverParams) -> types.Hover | None:
        if (document := server.document(params.text_document.uri)) is None:
            return None
        offset, report, earlier = (
            server.convert.offset(document.source, params.position),
            document.report,
            document.last_good,
        )
        found = None
        if earlier and earlier is not report and (report is None or report.stage < Stage.COMPILED):
            found = stale_hover(earlier, document.source, offset)
        found = found or (hover(report, offset) if report else None)
        if not found:
            return None
        return types.Hover(
            types.MarkupContent(types.MarkupKind.Markdown, found.markdown), server.convert.range(found.span)
        )
