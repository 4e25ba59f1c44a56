"""The views as commands, for editors that have no extension: each writes a file, and asks the editor to open it."""

from __future__ import annotations

import difflib
import hashlib
import re
from collections.abc import Awaitable, Callable
from typing import Any

import platformdirs
from lsprotocol import types

from kernelsight.engine.editing.history import ShownKernel
from kernelsight.engine.editing.workspace import Document
from kernelsight.lsp import views
from kernelsight.lsp.session import Session

Command = Callable[[Session, Document, list[ShownKernel]], Awaitable[str | None]]


def _tell(server: Session, message: str) -> None:
    server.window_show_message(types.ShowMessageParams(types.MessageType.Info, f"Kernelsight: {message}"))


def _show(server: Session, kernels: list[ShownKernel], suffix: str, text: str) -> str:
    """Returns the file's URI."""
    source = kernels[0].move.new.path
    name = re.sub(r"\W+", "_", kernels[0].definition.key if len(kernels) == 1 else source.stem)[:100]
    folder = platformdirs.user_cache_path("kernelsight") / "views" / hashlib.sha256(bytes(source)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{name}{suffix}"
    file.write_text(text, encoding="utf-8")
    if server.can("window.show_document.support"):
        server.window_show_document(types.ShowDocumentParams(file.as_uri(), suffix == ".html", take_focus=True))
    else:
        _tell(server, f"wrote {file}")
    return file.as_uri()


def _code(kind: str, suffix: str) -> Command:
    async def command(server: Session, document: Document, kernels: list[ShownKernel]) -> str:
        texts = [(await views.code_view(server, document, each, {"kind": kind}))["text"] for each in kernels]
        return _show(server, kernels, suffix, "\n".join(texts))

    return command


async def _report(server: Session, document: Document, kernels: list[ShownKernel]) -> str:
    found = await views.report_view(server, document, kernels[0], {"architectures": True})
    return _show(server, kernels[:1], ".html", found["html"])


async def _fix_diff(server: Session, document: Document, kernels: list[ShownKernel]) -> str | None:
    fixes = [fix for each in kernels for fix in (await views.fixes_view(server, document, each, {}))["fixes"]]
    if not fixes:
        _tell(server, "there is no verified fix to compare.")
        return None
    diffs = (
        difflib.unified_diff(fix["before"].splitlines(True), fix["after"].splitlines(True), "now", fix["title"])
        for fix in fixes
    )
    return _show(server, kernels, ".diff", "\n".join(map("".join, diffs)))


async def _signature(server: Session, document: Document, kernels: list[ShownKernel]) -> None:
    found = await views.signatures_view(server, document, kernels[0], {})
    signatures = [each["signature"] for each in found["signatures"]]
    pins = {each["title"]: each["edit"] for each in found["pins"]}
    choices = [types.MessageActionItem(title) for title in (*signatures, *pins)]
    question = types.ShowMessageRequestParams(types.MessageType.Info, f"Signature of {kernels[0].kernel.name}", choices)
    answer = await server.window_show_message_request_async(question)
    if answer and answer.title in pins:
        await server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(pins[answer.title]))
    elif answer:
        views.choose_signature(server, document, kernels[0].definition.key, answer.title)


def _serve(server: Session, name: str, command: Command) -> None:
    @server.command(f"kernelsight.{name}")
    async def run(*arguments: Any) -> str | None:
        """With no argument it acts on every kernel of the file that was touched last."""
        params = arguments[0] if arguments and isinstance(arguments[0], dict) else {}
        document = server.document(params.get("uri", server.last_uri))
        kernels = document.shown(listing=True) if document else []
        if document and params.keys() & {"line", "kernel"}:
            kernels = list(filter(None, [views.find(document, params)]))
        if not document or not kernels:
            _tell(server, "there is no kernel in this file.")
            return None
        with views.explained():
            return await command(server, document, kernels)


def register(server: Session) -> None:
    commands: dict[str, Command] = {
        "machineCode": _code("sass", ".nvsass"),
        "ptx": _code("ptx", ".ptx"),
        "report": _report,
        "fixDiff": _fix_diff,
        "signature": _signature,
    }
    for name, command in commands.items():
        _serve(server, name, command)
