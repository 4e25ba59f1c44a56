"""The protocol's life cycle: start, settings, documents and shutdown."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kernelsight.lsp.collector import Collector
from kernelsight.lsp.session import Session
from kernelsight.model.text import Source

_WATCHED = (
    "**/*.{py,ipynb,cu,cuh,h,hpp,inl,cpp,cc,cxx,toml,json,mk}",
    "**/{Makefile,makefile,GNUmakefile,CMakeLists.txt}",
)


async def _ask_for_settings(server: Session) -> None:
    """For the workspace, and for each of its folders."""
    scopes = [None, *server.workspace.folders]
    items = [types.ConfigurationItem(scope, "kernelsight") for scope in scopes]
    with contextlib.suppress(JsonRpcException):
        answers = await server.workspace_configuration_async(types.ConfigurationParams(items))
        given = {scope: each for scope, each in zip(scopes, answers, strict=False) if isinstance(each, Mapping)}
        server.configure({**given.pop(None, {}), "folders": given})


def register(server: Session) -> None:
    asks = False  # an editor that gives its settings at the start is never asked for them

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        nonlocal asks
        asks = server.can("workspace.configuration") and not params.initialization_options
        encoding = server.workspace.position_encoding
        server.convert.encoding = getattr(encoding, "value", encoding) or "utf-16"
        server.configure(params.initialization_options)

    @server.feature(types.INITIALIZED)
    async def initialized(_params: types.InitializedParams) -> None:
        server.open_files.watch(Collector().tick)
        if server.can("workspace.did_change_watched_files.dynamic_registration"):
            options = types.DidChangeWatchedFilesRegistrationOptions(list(map(types.FileSystemWatcher, _WATCHED)))
            registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            server.client_register_capability(types.RegistrationParams([registration]))
        if asks and server.can("workspace.did_change_configuration.dynamic_registration"):
            registration = types.Registration("settings", types.WORKSPACE_DID_CHANGE_CONFIGURATION)
            server.client_register_capability(types.RegistrationParams([registration]))
        if asks:
            await _ask_for_settings(server)

    @server.feature(types.SHUTDOWN)
    async def shutdown(_params: None) -> None:
        await server.open_files.shut_down()

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    async def configure(params: types.DidChangeConfigurationParams) -> None:
        if isinstance(params.settings, Mapping) and "kernelsight" in params.settings:
            server.configure(params.settings["kernelsight"])
        elif asks:
            await _ask_for_settings(server)

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def files_changed(params: types.DidChangeWatchedFilesParams) -> None:
        for change in params.changes:
            if server.document(change.uri) is None:
                server.open_files.changed(server.convert.path(change.uri))
        server.publish_mistakes()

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
        server.open_files.saved(server.convert.path(params.text_document.uri))

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        server.forget(params.text_document.uri)
