"""Passes every message through the translation for notebooks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from lsprotocol import types
from pygls.protocol import LanguageServerProtocol, lsp_method

from kernelsight.lsp.cell_messages import CellMessages

_EVERY_CELL = [types.NotebookCellLanguage("*")]
"""Those of Markdown too, as they count in a cell's number."""
SYNC = types.NotebookDocumentSyncOptions(
    [
        types.NotebookDocumentFilterWithNotebook(
            types.NotebookDocumentFilterNotebookType("jupyter-notebook", scheme), _EVERY_CELL
        )
        for scheme in ("file", "untitled")
    ],
    save=True,
)


class CellProtocol(LanguageServerProtocol):
    @cached_property
    def cell_messages(self) -> CellMessages:
        return CellMessages()

    @lsp_method(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def lsp_notebook_document__did_change(self, params: types.DidChangeNotebookDocumentParams) -> Iterator[Any]:
        """pygls would apply the change to a copy of its own, and clamp the ranges to its own idea of lines."""
        yield self.fm.features[types.NOTEBOOK_DOCUMENT_DID_CHANGE], (params,), None

    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls calls this for every object of a message, the whole one last."""
        return super().structure_message(self.cell_messages.incoming(data) if "jsonrpc" in data else data)

    def _send_data(self, data: Any) -> None:
        if self.cell_messages.is_idle or not data:
            super()._send_data(data)
            return
        for message in self.cell_messages.outgoing(json.loads(json.dumps(data, default=self._serialize_message))):
            super()._send_data(message)
