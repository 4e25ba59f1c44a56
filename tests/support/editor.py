"""An editor for tests: pytest-lsp's client, with documents. It waits for the server's status and never sleeps."""

import asyncio

import pytest_lsp
from lsprotocol import types

from support.checking import clean

STAGES = ("planned", "compiled", "checked", "done")
PATIENCE = 180


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder
        self.texts, self.versions, self.statuses = {}, {}, {}
        self._news = asyncio.Event()
        self._started = False

        @client.feature("kernelsight/status")
        def status(params):
            self.statuses[params.uri] = params
            self._news.set()

        @client.feature(types.CLIENT_REGISTER_CAPABILITY)
        def register(_params):
            return None

    async def start(self, options=None, capabilities=None):
        capabilities = capabilities or pytest_lsp.client_capabilities("visual-studio-code")
        options = {"arch": "sm_90"} if options is None else options
        self._started = True
        return await self.client.initialize_session(
            types.InitializeParams(capabilities, root_uri=self.folder.as_uri(), initialization_options=options)
        )

    async def exit(self):
        """After a `shutdown` of the test's own."""
        self._started = False
        self.client.exit(None)
        await self.client._server.wait()

    async def stop(self):
        if self._started:
            await self.client.shutdown_session()
        await self.client.stop()

    @property
    def pid(self):
        return self.client._server.pid

    def uri(self, name):
        return name if name.startswith("untitled:") else (self.folder / name).as_uri()

    def open(self, name, text, language=None):
        """Nothing is written to disk."""
        self.texts[name], self.versions[name] = clean(text), 1
        language = language or ("python" if name.endswith(".py") else "cuda-cpp")
        item = types.TextDocumentItem(self.uri(name), language, 1, self.texts[name])
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def position(self, name, needle, after=False):
        """Of the first occurrence of a text, in UTF-16 units."""
        before = self.texts[name][: self.texts[name].index(needle) + after * len(needle)].split("\n")
        return types.Position(len(before) - 1, len(before[-1].encode("utf-16-le")) // 2)

    def range(self, name, needle):
        return types.Range(self.position(name, needle), self.position(name, needle, after=True))

    def _change(self, name, text, change):
        self.texts[name] = text
        self.versions[name] += 1
        identifier = types.VersionedTextDocumentIdentifier(self.versions[name], self.uri(name))
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [change]))

    def replace(self, name, old, new):
        change = types.TextDocumentContentChangePartial(self.range(name, old), new)
        self._change(name, self.texts[name].replace(old, new, 1), change)

    def apply(self, edit):
        """Applies a workspace edit to the open documents, as long as it is of their present version."""
        for change in edit.document_changes:
            name = next(name for name in self.texts if self.uri(name) == change.text_document.uri)
            assert change.text_document.version == self.versions[name]
            lines = [line.encode("utf-16-le") for line in self.texts[name].split("\n")]
            text = "\n".encode("utf-16-le").join(lines)
            for each in reversed(change.edits):
                start, end = (
                    sum(len(line) + 2 for line in lines[: at.line]) + 2 * at.character
                    for at in (each.range.start, each.range.end)
                )
                text = text[:start] + each.new_text.encode("utf-16-le") + text[end:]
            self._change(
                name, text.decode("utf-16-le"), types.TextDocumentContentChangeWholeDocument(text.decode("utf-16-le"))
            )

    def expect_refresh(self, name):
        """Forget a document's status, before something else that makes the server analyse it again."""
        self.statuses.pop(self.uri(name), None)

    async def reach(self, name, stage="done"):
        """The diagnostics, once the present version has come this far."""
        async with asyncio.timeout(PATIENCE):
            while True:
                status = self.statuses.get(self.uri(name))
                if status and status.version == self.versions[name] and status.stage in STAGES[STAGES.index(stage) :]:
                    return list(self.client.diagnostics.get(self.uri(name), ()))
                self._news.clear()
                await self._news.wait()

    async def hover(self, name, needle):
        params = types.HoverParams(types.TextDocumentIdentifier(self.uri(name)), self.position(name, needle))
        found = await self.client.text_document_hover_async(params)
        return found.contents.value if found else None

    async def actions(self, name, needle):
        identifier = types.TextDocumentIdentifier(self.uri(name))
        params = types.CodeActionParams(identifier, self.range(name, needle), types.CodeActionContext([]))
        return list(await self.client.text_document_code_action_async(params))
