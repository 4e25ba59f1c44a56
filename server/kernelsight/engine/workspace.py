"""The open documents and their analyses. The newest edit wins, and kills the compiles that it outdates."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from kernelsight.engine.engine import Engine
from kernelsight.engine.report import Report, Stage
from kernelsight.model.findings import Finding
from kernelsight.model.settings import SettingsError
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source

log = logging.getLogger(__name__)
DEBOUNCE_SECONDS = 0.05


@dataclass(eq=False)
class Document:
    source: Source
    version: int
    report: Report | None = None
    """Of this very text, and of the present text of every file that it depends on."""
    last_good: Report | None = None
    """The latest report that has counts, of whatever version."""
    snapshot: Snapshot = field(default_factory=Snapshot)
    task: asyncio.Task[None] | None = None
    dependencies: frozenset[Path] = frozenset()


class Workspace:
    def __init__(self, engine: Engine, reported: Callable[[Document], None], complain: Callable[[str], None]) -> None:
        """`reported` is called whenever a document's report has advanced."""
        self.engine, self._reported, self._complain = engine, reported, complain
        self.documents: dict[Path, Document] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def update(self, source: Source, version: int) -> None:
        """A document was opened or edited."""
        opened = source.path not in self.documents
        document = self.documents.setdefault(source.path, Document(source, version))
        document.source, document.version = source, version
        self._restart(document, 0 if opened else DEBOUNCE_SECONDS)
        if not opened or Snapshot().peek(source.path) != source:
            self.changed(source.path)

    def close(self, path: Path) -> None:
        if (document := self.documents.pop(path, None)) and document.task:
            document.task.cancel()
            if Snapshot().peek(path) != document.source:
                self.changed(path)

    def changed(self, path: Path) -> None:
        """Analyse again the other documents that read a file."""
        for document in self.documents.values():
            if document.source.path != path and (path in document.dependencies or path in document.snapshot.consulted):
                self._restart(document, DEBOUNCE_SECONDS)

    def refresh(self) -> None:
        for document in self.documents.values():
            self._restart(document, 0)

    async def shut_down(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.engine.close()

    def _restart(self, document: Document, delay: float) -> None:
        if document.task:
            document.task.cancel()
        document.report = None
        document.task = asyncio.create_task(self._analyse(document, delay))
        self._tasks.add(document.task)
        document.task.add_done_callback(self._tasks.discard)

    async def _analyse(self, document: Document, delay: float) -> None:
        await asyncio.sleep(delay)
        task, source = asyncio.current_task(), document.source
        document.snapshot = Snapshot({path: each.source for path, each in self.documents.items()})

        def publish(report: Report) -> None:
            if document.task is task and self.documents.get(source.path) is document:
                document.report = report
                if report.stage > Stage.PLANNED:
                    document.dependencies = report.dependencies
                if any(kernel.binary for kernel in report.kernels):
                    document.last_good = report
                self._reported(document)

        try:
            await self.engine.analyse(source, document.snapshot, publish)
        except SettingsError as error:
            self._complain(str(error))
            publish(Report(source, Stage.DONE, dependencies=document.snapshot.consulted))
        except Exception:
            log.exception("the analysis of %s failed", source.path)
            message = "Kernelsight failed on this file. Its log has the details."
            publish(
                Report(source, Stage.DONE, findings=(Finding("tool-error", "warning", source.line_span(0), message),))
            )
