"""Requests for what an editor shows beside the source. docs/editors.md describes them."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kernelsight.engine.architectures import across
from kernelsight.engine.editing.history import ShownKernel, nearest
from kernelsight.engine.editing.workspace import Document
from kernelsight.engine.engine import offers_at
from kernelsight.lsp.actions import workspace_edit
from kernelsight.lsp.session import Session
from kernelsight.model.findings import Fix
from kernelsight.model.jobs import ToolError
from kernelsight.model.snapshot import Snapshot
from kernelsight.views import summary
from kernelsight.views.lens import fixes_of
from kernelsight.views.machine_code import Links, MachineCode, before_and_after, machine_code
from kernelsight.views.page import page

Params = Mapping[str, Any]
View = Callable[[Session, Document, ShownKernel, Params], Awaitable[dict[str, Any]]]


def _failure(message: str) -> JsonRpcException:
    return JsonRpcException(message, types.LSPErrorCodes.RequestFailed.value)


def find(document: Document, params: Params) -> ShownKernel | None:
    """By name, or else by a line in or near it. Its machine code is the newest that has been read."""
    shown = document.shown(listing=True)
    if "kernel" in params:
        key = document.history.renamed.get(params["kernel"], params["kernel"])
        return next((each for each in shown if each.definition.key == key), None)
    return nearest(shown, params.get("line", 0))


async def code_view(server: Session, document: Document, shown: ShownKernel, params: Params) -> dict[str, Any]:
    files = server.open_files
    now = Snapshot({path: each.source for path, each in files.documents.items()})
    found = await machine_code(shown, params.get("kind") == "ptx", files.compiler_for(document), now)

    def links(code: Links | MachineCode) -> dict[str, Any]:
        return {"lines": code.lines, "live": sorted(code.live.items())}

    others = [{"uri": server.convert.uri(path)} | links(each) for path, each in found.others.items()]
    return {"text": found.text, "others": others} | links(found)


async def report_view(server: Session, document: Document, shown: ShownKernel, params: Params) -> dict[str, Any]:
    others = []
    if params.get("architectures") and shown.kernel.binary and not shown.stale:
        compiler = server.open_files.compiler_for(document, background=True)
        source = document.source if shown.subject.listed else shown.kernel.span.source
        others = await across(shown.kernel, source, document.snapshot, compiler)
    return {"html": page(shown.kernel, others, shown.stale, shown.subject, shown.title)}


async def fixes_view(server: Session, document: Document, shown: ShownKernel, params: Params) -> dict[str, Any]:
    """The verified fixes, and the titles of the edits that are compiled only when one is named as `offer`."""
    source, report = document.source, document.report
    position = types.Position(params.get("line", shown.line or 0), params.get("character", 0))
    offers = await asyncio.to_thread(offers_at, report, server.convert.offset(source, position)) if report else []
    possible = {each.title: each for each in offers if each.kernel == shown.kernel.key and not each.refusal}
    fixes = fixes_of(shown, report.findings if report else ())
    if "offer" in params:
        offer, engine = possible.get(params["offer"]), server.open_files.engine_for(source.path)
        verified = await engine.verify_offer(source, document.snapshot, offer) if offer else "it no longer applies"
        if isinstance(verified, str):
            raise _failure(verified.rstrip("."))
        fixes = [verified]

    def described(fix: Fix) -> dict[str, str]:
        """It may be of another instantiation than the one shown, which has no such finding."""
        name = fix.before.label if len(shown.signatures) > 1 else shown.title
        return {"title": fix.title, "of": name} | before_and_after(fix, document.snapshot)

    return {
        "fixes": [described(each) for each in fixes],
        "offers": [title for title in possible if not any(each.action == title for each in fixes)],
    }


async def signatures_view(server: Session, _document: Document, shown: ShownKernel, _params: Params) -> dict[str, Any]:
    signatures = [
        {
            "signature": kernel.signature,
            "source": summary.signature_source(kernel),
            "figures": summary.headline(kernel) if kernel.binary else kernel.reason or "",
            "shown": kernel is shown.kernel,
        }
        for kernel in (subject.kernel for subject in shown.definition.subjects)
        if kernel.signature
    ]
    pins = shown.present.pins if shown.present else ()
    return {
        "signatures": signatures,
        "pins": [{"title": pin.title, "edit": workspace_edit(server, pin.edits)} for pin in pins],
    }


def choose_signature(server: Session, document: Document, key: str, signature: str) -> None:
    server.open_files.choose(document, key, signature)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns what the user can mend into an error response that says just that."""
    try:
        yield
    except (ToolError, OSError) as error:
        raise _failure(str(error)) from None


def _serve(server: Session, method: str, view: View) -> None:
    @server.feature(f"kernelsight/{method}")
    async def request(given: Any) -> dict[str, Any] | None:
        params = given._asdict()  # pygls makes named tuples of parameters that it has no type for
        document = server.document(params["uri"])
        if document is None or (shown := find(document, params)) is None:
            return None
        head: dict[str, Any] = {"kernel": shown.definition.key, "title": shown.title, "line": shown.line}
        head |= {"version": document.version, "stale": shown.stale}
        with explained():
            return head | await view(server, document, shown, params)


def register(server: Session) -> None:
    views = {"machineCode": code_view, "report": report_view, "fixes": fixes_view, "signatures": signatures_view}
    for method, view in views.items():
        _serve(server, method, view)

    @server.feature("kernelsight/chooseSignature")
    def choose(params: Any) -> None:
        if document := server.document(params.uri):
            choose_signature(server, document, params.kernel, params.signature)
