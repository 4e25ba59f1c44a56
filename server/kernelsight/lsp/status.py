"""Tells the editor how far each document has come, and shows progress when that takes long."""

from __future__ import annotations

import asyncio
import contextlib
import uuid

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kernelsight.engine.editing.workspace import Document
from kernelsight.engine.report import Stage
from kernelsight.lsp.session import Session
from kernelsight.views.status import status

STATUS = "kernelsight/status"
QUIET_SECONDS = 2


def _notify(server: Session, document: Document) -> None:
    if (report := document.report) is None:
        return
    shown = document.shown()
    target = next((each.kernel.target for each in report.subjects), shown[0].kernel.target if shown else None)
    message = {
        "uri": server.convert.uri(report.source.path),
        "version": document.version,
        "stage": report.stage.name.lower(),
        "arch": target.arch if target else "",
        "target": target.describe() if target else "",
    }
    server.protocol.notify(STATUS, message | status(report, shown, document.mistakes)._asdict())


async def _show_progress(server: Session, name: str, analysis: asyncio.Task[None]) -> None:
    await asyncio.wait([analysis], timeout=QUIET_SECONDS)
    if analysis.done():
        return
    token, progress = str(uuid.uuid4()), server.work_done_progress
    with contextlib.suppress(JsonRpcException):
        await progress.create_async(token)
        progress.begin(token, types.WorkDoneProgressBegin("Kernelsight", message=f"compiling {name}"))
        await asyncio.wait([analysis])
        progress.end(token, types.WorkDoneProgressEnd())


def register(server: Session) -> None:
    followed: dict[asyncio.Task[None], asyncio.Task[None]] = {}

    def reported(document: Document) -> None:
        _notify(server, document)
        analysis, report = document.task, document.report
        able = server.can("window.work_done_progress")
        if able and analysis and analysis not in followed and report and report.stage < Stage.DONE:
            followed[analysis] = asyncio.create_task(_show_progress(server, document.source.path.name, analysis))
            followed[analysis].add_done_callback(lambda _: followed.pop(analysis))

    server.listeners.append(reported)
