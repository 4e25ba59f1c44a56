"""Hovers."""

from __future__ import annotations

from lsprotocol import types

from kernelsight.engine.editing.workspace import Document
from kernelsight.lsp.session import Session
from kernelsight.model.text import Span
from kernelsight.views.hover import Hover, hover, stale_hover


def _hover(document: Document, offset: int) -> Hover | None:
    """The present text's, unless only an earlier version has figures there."""
    point, report = Span(document.source, offset, offset), document.report
    picked = document.picked()
    now = hover(report, offset, picked) if report else None
    on_name = report is not None and any(kernel.span.contains(point) for kernel in report.kernels)
    stale = [each for each in document.shown(listing=not on_name) if each.stale and each.kernel.binary]
    for each in [each for each in stale if each.holds(point.line)] or ([] if now else stale):
        if then := stale_hover(each.definition.report, document.source, offset, picked):
            failed = now and each.present and each.present.kernel.reason
            return Hover(then.span, f"{now.markdown}\n\n---\n\n{then.markdown}") if now and failed else then
    return now


def register(server: Session) -> None:
    @server.feature(types.TEXT_DOCUMENT_HOVER)
    def on_hover(params: types.HoverParams) -> types.Hover | None:
        if (document := server.document(params.text_document.uri)) is None:
            return None
        server.last_uri = params.text_document.uri
        found = _hover(document, server.convert.offset(document.source, params.position))
        if not found:
            return None
        return types.Hover(server.markup(found.markdown), server.convert.range(found.span))
