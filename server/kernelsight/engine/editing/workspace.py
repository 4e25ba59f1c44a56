"""The open documents and their analyses. The newest edit wins, and kills the compiles that it outdates."""

from __future__ import annotations

import asyncio
import copy
import hashlib
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelsight.engine.configuration import Mistake, valid_settings
from kernelsight.engine.editing.history import History, ShownKernel
from kernelsight.engine.editing.versions import Attention
from kernelsight.engine.engine import Engine
from kernelsight.engine.jobs import store
from kernelsight.engine.jobs.compiler import JobCompiler
from kernelsight.engine.report import Report, Stage
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source

DEBOUNCE_SECONDS = 0.005
"""Enough to join the changes of one keystroke. Waiting for the next key would cost more than a killed compile."""
POLL_SECONDS = 2


@dataclass(eq=False)
class Document:
    source: Source
    version: int
    report: Report | None = None
    """Of this very text, and of the present text of every file that it depends on."""
    history: History = field(default_factory=History)
    snapshot: Snapshot = field(default_factory=Snapshot)
    task: asyncio.Task[None] | None = None
    dependencies: frozenset[Path] = frozenset()
    cursor: int | None = None
    """Where actions were last asked for in this text. Editors ask wherever the cursor stops."""
    mistakes: Sequence[Mistake] = ()
    """In the settings that hold for it."""

    def shown(self, *, listing: bool = False) -> list[ShownKernel]:
        return self.history.shown(self.source, self.report, listing=listing)

    def picked(self) -> dict[str, str]:
        """The signatures that the user has picked, by the kernel's name."""
        return {each.kernel.name: each.kernel.signature for each in self.shown() if each.is_picked}


def _differs_from_disk(snapshot: Snapshot, paths: Iterable[Path]) -> bool:
    disk = Snapshot()
    return any(snapshot.read(path) != disk.peek(path) for path in paths) or snapshot.misses_files()


def _picks_key(path: Path) -> str:
    """Unlike `store.key`, it is the same in every version of Kernelsight."""
    return hashlib.sha256(b"picks " + bytes(path)).hexdigest()


class Workspace:
    def __init__(self, engine: Engine, reported: Callable[[Document], None], complain: Callable[[str], None]) -> None:
        """`reported` is called whenever a document's report has advanced."""
        self.engine, self._reported, self._complain = engine, reported, complain
        self.documents: dict[Path, Document] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._folders: dict[Path, Engine] = {}
        self._picks: dict[Path, dict[str, str]] = {}

    def configure(self, overrides: Mapping[str, Any], folders: Mapping[Path, Mapping[str, Any]]) -> None:
        """The editor's settings, and those that stand in for them in some folders."""
        self.engine.overrides = dict(overrides)
        self._folders = {folder: copy.copy(self.engine) for folder in folders}  # they share children and cache
        for folder, engine in self._folders.items():
            engine.overrides = dict(folders[folder])
        self.refresh()

    def engine_for(self, path: Path) -> Engine:
        """The engine that has the editor's settings for a file."""
        return next((self._folders[folder] for folder in path.parents if folder in self._folders), self.engine)

    def compiler_for(self, document: Document, background: bool = False) -> JobCompiler:
        path = document.source.path
        settings = self.engine_for(path).settings_for(path, document.snapshot)
        return JobCompiler(self.engine.runner, settings, background)

    def update(self, source: Source, version: int) -> None:
        """A document was opened or edited."""
        opened = source.path not in self.documents
        document = self.documents.setdefault(source.path, Document(source, version))
        if opened:
            document.history = History(self._picks_of(source.path), chosen_in=self._picks_of)
        document.source, document.version, document.cursor = source, version, None
        self._restart(document, 0 if opened else DEBOUNCE_SECONDS)
        if not opened or Snapshot().peek(source.path) != source:
            self.changed(source.path)

    def _picks_of(self, path: Path) -> dict[str, str]:
        """The signatures that were picked for a file's kernels. All documents share the one dictionary."""
        if path not in self._picks:
            self._picks[path] = store.get(_picks_key(path)) or {}
        return self._picks[path]

    def choose(self, document: Document, kernel: str, signature: str) -> None:
        """Show this instantiation of a kernel from now on: in each file that holds its code, and after a restart."""
        path, key = document.history.home_of(kernel) or (document.source.path, kernel)
        self._picks_of(path)[key] = signature
        store.put(_picks_key(path), self._picks_of(path))
        for each in self.documents.values():
            if each is document or path == each.source.path or path in each.dependencies:
                if each.report is None or each.report.findings:  # their messages and fixes follow the pick
                    self._restart(each, 0)
                else:
                    self._reported(each)

    def saved(self, path: Path) -> None:
        for document in self.documents.values():
            if document.report and (path == document.source.path or path in document.report.dependencies):
                document.history.note(document.report, document.snapshot)
                self._reported(document)

    def close(self, path: Path) -> None:
        if (document := self.documents.pop(path, None)) and document.task:
            document.task.cancel()
            if Snapshot().peek(path) != document.source:
                self.changed(path)

    def changed(self, path: Path) -> None:
        """Analyse again the other documents that read a file, or whose kernels it may now launch."""
        now = Snapshot({path: self.documents[path].source} if path in self.documents else {})
        for document in self.documents.values():
            read = path in document.dependencies or path in document.snapshot.consulted
            if document.source.path != path and (read or document.snapshot.would_find(path, now)):
                self._restart(document, DEBOUNCE_SECONDS)

    def refresh(self) -> None:
        for document in self.documents.values():
            self._restart(document, 0)

    def watch(self, tick: Callable[[bool], None] = lambda _: None) -> None:
        """Look at the files that reports depend on from now on. Editors watch only their own folders, if any.

        `tick` is called at each look, with whether nothing was analysed since the last.
        """
        self._start(self._poll(tick))

    async def _poll(self, tick: Callable[[bool], None]) -> None:
        while True:
            before = {each.task for each in self.documents.values() if each.task and each.task.done()}
            await asyncio.sleep(POLL_SECONDS)
            tick(all(each.task in before for each in self.documents.values()))
            for document in list(self.documents.values()):
                if report := document.report:
                    paths = report.dependencies - self.documents.keys()
                    outdated = await asyncio.to_thread(_differs_from_disk, document.snapshot, paths)
                    if outdated and document.report is report and document in self.documents.values():
                        self._restart(document, 0)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def shut_down(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.engine.close()

    def _restart(self, document: Document, delay: float) -> None:
        if document.task:
            document.task.cancel()
        document.report = None
        document.task = self._start(self._analyse(document, delay))

    async def _analyse(self, document: Document, delay: float) -> None:
        await asyncio.sleep(delay)
        task, source = asyncio.current_task(), document.source
        document.snapshot = Snapshot({path: each.source for path, each in self.documents.items()})

        def picked_in(path: Path) -> frozenset[str]:
            return frozenset(self._picks_of(path).values())

        attention = Attention(lambda: document.cursor, picked_in(source.path), picked_in)

        def publish(report: Report) -> None:
            if document.task is task and self.documents.get(source.path) is document:
                document.report = report
                if report.stage > Stage.PLANNED:
                    document.dependencies = report.dependencies
                picks = dict(document.history.chosen)
                document.history.note(report, document.snapshot)
                self._reported(document)
                for kernel, signature in document.history.chosen.items() - picks.items():  # it has a new name
                    self.choose(document, kernel, signature)

        engine = self.engine_for(source.path)
        document.mistakes = valid_settings(source.path, document.snapshot, engine.overrides)[1]
        for mistake in (each for each in document.mistakes if each.span is None):
            self._complain(mistake.text)
        await engine.analyse(source, document.snapshot, publish, attention=attention)
