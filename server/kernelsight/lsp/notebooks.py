"""Follows the cells of open notebooks, and keeps one document for each notebook."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types

from kernelsight.lsp.cell_messages import Layout, PlacedCell
from kernelsight.lsp.cell_protocol import CellProtocol
from kernelsight.lsp.convert import NOTEBOOK, Converter
from kernelsight.lsp.session import Session
from kernelsight.model import cells
from kernelsight.model.text import Source


@dataclass
class _Notebook:
    path: Path
    layout: Layout
    order: list[types.NotebookCell]
    texts: dict[str, types.TextDocumentItem] = field(default_factory=dict)
    version: int = 0
    """Of its document. An editor's own number for a notebook need not change with a cell's text."""

    def open(self, items: Iterable[types.TextDocumentItem]) -> None:
        self.texts |= {each.uri: each for each in items}

    def change(self, change: types.NotebookDocumentCellChanges, convert: Converter) -> None:
        if structure := change.structure:
            array = structure.array
            self.order[array.start : array.start + array.delete_count] = array.cells or ()
            self.open(structure.did_open or ())
            self.texts = {
                each.document: self.texts[each.document] for each in self.order if each.document in self.texts
            }
        newer = {each.document: each for each in change.data or ()}
        self.order = [newer.get(each.document, each) for each in self.order]
        for content in change.text_content or ():
            if item := self.texts.get(content.document.uri):
                item.text = convert.changed(Source(Path(), item.text), content.changes).text
                item.version = content.document.version

    def _code(self, cell: types.NotebookCell) -> str | None:
        """A cell magic is Python's, whatever language the editor colours its cell in."""
        item = self.texts.get(cell.document)
        if item is None or cell.kind != types.NotebookCellKind.Code:
            return None
        is_python = "python" in item.language_id or item.language_id == "plaintext"
        return item.text if is_python or (item.language_id != "raw" and item.text.lstrip().startswith("%%")) else None

    def lay_out(self) -> Source:
        codes = list(map(self._code, self.order))
        source = Source(self.path, cells.joined(each or "" for each in codes))
        self.layout.cells = [
            PlacedCell(
                given.document,
                self.texts[given.document].version if given.document in self.texts else 0,
                cell.line,
                source.lines.position(cell.end)[0],
                code is not None,
            )
            for given, code, cell in zip(self.order, codes, source.cells, strict=True)
        ]
        return source


def register(server: Session) -> None:
    assert isinstance(server.protocol, CellProtocol)
    layouts, notebooks = server.protocol.cell_messages.layouts, dict[str, _Notebook]()

    def clear(layout: Layout, kept: Iterable[str] = ()) -> None:
        for uri in layout.published.keys() - set(kept):
            del layout.published[uri]
            server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def update(notebook: _Notebook) -> None:
        """Running a cell changes its notebook too, and typing in one of Markdown. Neither starts an analysis."""
        before = [each for each in notebook.layout.cells if each.is_code]
        source, document = notebook.lay_out(), server.document(notebook.layout.uri)
        clear(notebook.layout, kept=notebook.texts)
        if not document or document.source != source or before != [e for e in notebook.layout.cells if e.is_code]:
            notebook.version += 1
            server.last_uri = notebook.layout.uri
            server.open_files.update(source, notebook.version)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenNotebookDocumentParams) -> None:
        uri = params.notebook_document.uri
        layouts[uri] = Layout(uri)
        notebooks[uri] = _Notebook(server.convert.open(uri, NOTEBOOK), layouts[uri], [*params.notebook_document.cells])
        notebooks[uri].open(params.cell_text_documents)
        update(notebooks[uri])

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeNotebookDocumentParams) -> None:
        if (notebook := notebooks.get(params.notebook_document.uri)) and params.change.cells:
            notebook.change(params.change.cells, server.convert)
            update(notebook)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveNotebookDocumentParams) -> None:
        server.open_files.saved(server.convert.path(params.notebook_document.uri))

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseNotebookDocumentParams) -> None:
        if notebook := notebooks.pop(uri := params.notebook_document.uri, None):
            server.forget(uri)
            del layouts[uri]
            clear(notebook.layout)
