"""The protocol's life cycle: start, settings, documents and shutdown."""

from __future__ import annotations

from collections.abc import Mapping

from lsprotocol import types

from kernelsight.lsp.collector import Collector
from kernelsight.lsp.session import Session
from kernelsight.model.text import Source

_WATCHED = ("**/*.{py,cu,cuh,h,hpp,inl,cpp,cc,cxx,toml,json,mk}", "**/{Makefile,makefile,GNUmakefile,CMakeLists.txt}")


def register(server: Session) -> None:
    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        encoding = server.workspace.position_encoding
        server.convert.encoding = getattr(encoding, "value", encoding) or "utf-16"
        server.configure(params.initialization_options)

    @server.feature(types.INITIALIZED)
    def initialized(_params: types.InitializedParams) -> None:
        server.open_files.watch(Collector().tick)
        if server.can("workspace.did_change_watched_files.dynamic_registration"):
            options = types.DidChangeWatchedFilesRegistrationOptions(list(map(types.FileSystemWatcher, _WATCHED)))
            registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            server.client_register_capability(types.RegistrationParams([registration]))

    @server.feature(types.SHUTDOWN)
    async def shutdown(_params: None) -> None:
        await server.open_files.shut_down()

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def configure(params: types.DidChangeConfigurationParams) -> None:
        if isinstance(params.settings, Mapping):
            server.configure(params.settings.get("kernelsight"))

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def files_changed(params: types.DidChangeWatchedFilesParams) -> None:
        for change in params.changes:
            if server.document(change.uri) is None:
                server.open_files.changed(server.convert.path(change.uri))

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        server.last_uri = item.uri
        server.open_files.update(Source(server.convert.open(item.uri, item.language_id), item.text), item.version)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        if document := server.document(params.text_document.uri):
            server.last_uri = params.text_document.uri
            server.open_files.update(
                server.convert.changed(document.source, params.content_changes), params.text_document.version
            )

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        if (document := server.document(params.text_document.uri)) and document.report:
            document.history.note(document.report)
            server.announce(document)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        server.forget(params.text_document.uri)
