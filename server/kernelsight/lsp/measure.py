"""The command `kernelsight.measure`: times the fixes of one kernel, given as `{uri, line}`."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Callable
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kernelsight.engine.editing.workspace import Document
from kernelsight.lsp.session import Session
from kernelsight.measuring.inputs import UnmeasurableError
from kernelsight.measuring.measurer import Measurer
from kernelsight.measuring.results import Measurement
from kernelsight.model.kernel import Kernel
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Place

COMMAND = "kernelsight.measure"


@contextlib.asynccontextmanager
async def _progress(server: Session) -> AsyncIterator[Callable[[str], None]]:
    token, progress, shown = str(uuid.uuid4()), server.work_done_progress, False
    with contextlib.suppress(JsonRpcException):
        if server.can("window.work_done_progress"):
            await progress.create_async(token)
            progress.begin(token, types.WorkDoneProgressBegin("Kernelsight", message="preparing to measure"))
            shown = True

    def say(what: str) -> None:
        if shown:
            progress.report(token, types.WorkDoneProgressReport(message=f"measuring {what}"))

    try:
        yield say
    finally:
        if shown:
            progress.end(token, types.WorkDoneProgressEnd())


def _is_at(kernel: Kernel, place: Place) -> bool:
    return any(place in span.places for span in (kernel.span, *kernel.extent))


async def _measure(server: Session, document: Document, line: int | None) -> AsyncIterator[Measurement]:
    """Of the text as it is now, saved or not. Of a kernel whose instantiation was picked, only that one."""
    files, source = server.open_files, document.source
    snapshot = Snapshot({path: each.source for path, each in files.documents.items()})
    picked = document.picked()
    async with _progress(server) as say:
        measurer = await Measurer.start(files.engine_for(source.path), source, snapshot, picked=picked.values())
        kernels = [each for each in measurer.report.kernels if line is None or _is_at(each, Place(source.path, line))]
        chosen = {each.name: each for each in kernels if each.signature == picked.get(each.name)}
        kernels = [each for each in kernels if chosen.get(each.name, each) is each]
        if not kernels:
            raise UnmeasurableError("there is no kernel here to measure")
        async for measurement in measurer.all_of(kernels, say):
            yield measurement


def register(server: Session) -> None:
    gpu = asyncio.Lock()  # two runs at once would disturb each other's times

    def tell(message: str, failed: bool) -> str:
        kind = types.MessageType.Warning if failed else types.MessageType.Info
        server.window_show_message(types.ShowMessageParams(kind, f"Kernelsight: {message}"))
        return message

    @server.command(COMMAND)
    async def measure(*arguments: Any) -> list[str]:
        """Returns what it has shown. With no argument it acts on the file that was touched last."""
        params = arguments[0] if arguments and isinstance(arguments[0], dict) else {}
        uri, line = params.get("uri", server.last_uri), params.get("line")
        if not isinstance(uri, str) or not isinstance(line, int | None) or not (document := server.document(uri)):
            return [tell("to measure, give the `uri` of an open file and the `line` of a kernel.", True)]
        said = []
        try:
            async with gpu:
                async for each in _measure(server, document, line):
                    name = each.kernel.label if each.kernel.passing == "converted" else each.kernel.name
                    about = f"{name}: {each.fix.title}" if each.fix else name
                    said.append(tell(f"{about}. {' '.join(each.sentences())}", bool(each.error)))
        except UnmeasurableError as error:
            return [tell(f"{error}.", True)]
        server.open_files.refresh()
        return said
