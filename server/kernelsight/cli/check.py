"""`kernelsight check`."""

from __future__ import annotations

import asyncio
import contextlib
import difflib
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelsight.cli import github_report, json_report, sarif_report, text_report
from kernelsight.cli.paths import shown
from kernelsight.cli.sources import UsageError, find_sources
from kernelsight.engine import fixing
from kernelsight.engine.analysis import together
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.engine import Engine
from kernelsight.engine.finished import FinishedResults
from kernelsight.engine.report import Stage
from kernelsight.model.results import FileResult
from kernelsight.model.settings import SettingsError
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import LINE_END, Source
from kernelsight.rules.registry import NAMES

ORDER_SECONDS = 10
"""How long a finished file waits for those before it."""
_PRINTERS: dict[str, tuple[Callable[[FileResult], None] | None, Callable[[Sequence[FileResult]], None]]] = {
    "text": (text_report.show_file, text_report.show_summary),
    "json": (None, json_report.show),
    "sarif": (None, sarif_report.show),
    "github": (lambda report: github_report.show([report]), lambda _: None),
}


def _print_diff(old: Source, new: Source) -> None:
    def lines(source: Source) -> list[str]:
        found = source.split_lines()
        return [line if LINE_END.search(line) else line + "\n\\ No newline at end of file\n" for line in found if line]

    name = shown(old.path)
    sys.stdout.buffer.write(
        "".join(difflib.unified_diff(lines(old), lines(new), name, name)).encode(errors="surrogateescape")
    )


async def _fix(
    engine: Engine, sources: Sequence[Source], snapshot: Snapshot, rules: list[str] | None, diff: bool
) -> Snapshot:
    fixed = snapshot
    for source in sources:
        fixed, applied = await fixing.fix_all(engine, source.path, fixed, rules)
        for fix in applied:
            print(f"{shown(source.path)}: {'would apply' if diff else 'applied'}: {fix.title}", file=sys.stderr)
    for path, new in fixed.overlays.items():
        if old := snapshot.read(path):
            (_print_diff if diff else fixing.write)(old, new)
    return fixed


class _Printer:
    """Prints each file as it ends. Where a program reads the report, it keeps their order unless one is slow."""

    def __init__(self, show: Callable[[FileResult], None]) -> None:
        self._show, self._last = show, asyncio.Event()
        self._last.set()

    def turn(self) -> Callable[[FileResult], Awaitable[None]]:
        earlier, own = self._last, asyncio.Event()
        self._last = own

        async def show(result: FileResult) -> None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(earlier.wait(), 0 if sys.stdout.isatty() else ORDER_SECONDS)
            self._show(result)
            sys.stdout.flush()
            own.set()

        return show


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[Source | None], None]]:
    """Is told of each file as it begins, and None as one ends."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

    columns = SpinnerColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=total)

        def tell(source: Source | None) -> None:
            if source:
                bar.update(task, description=f"compiling {text_report.printable(shown(source.path))}")
            else:
                bar.advance(task)

        yield tell


async def _analyse(
    engine: Engine,
    sources: Sequence[Source],
    snapshot: Snapshot,
    until: Stage,
    show: Callable[[FileResult], None] | None,
) -> list[FileResult]:
    # More files than workers, so that no worker idles while a file is being read.
    finished, slots = FinishedResults(engine, snapshot), asyncio.Semaphore(2 * engine.runner.workers)
    printer = _Printer(show) if show else None
    with _progress(len(sources)) as tell:

        async def analyse(source: Source) -> FileResult:
            turn = printer.turn() if printer else None
            async with slots:
                tell(source)
                result = await finished.of(source, until)
                tell(None)
            if turn:
                await turn(result)
            return result

        return await together(map(analyse, sources))


async def run(
    paths: Sequence[Path], overrides: Mapping[str, Any], output: str, rules: list[str], diff: bool, fixes: bool = True
) -> int:
    engine, snapshot, (each_file, at_end) = Engine(overrides), Snapshot(), _PRINTERS[output]
    engine.other_files = False
    try:
        if unknown := [rule for rule in rules if rule not in NAMES]:
            raise UsageError(f"there is no rule `{unknown[0]}`; the rules are {', '.join(NAMES)}")
        if not fixes and (rules or diff):
            raise UsageError("--no-fixes cannot go with --fix or --diff")
        sources = find_sources(paths, snapshot, overrides)
        for source in sources:
            settings_for(source.path, snapshot, overrides)
        if rules or diff:
            fixed = await _fix(engine, sources, snapshot, rules or None, diff)
            if diff:
                return 1 if fixed.overlays else 0
            snapshot, sources = fixed, [fixed.read(source.path) or source for source in sources]
        reports = await _analyse(engine, sources, snapshot, Stage.DONE if fixes else Stage.CHECKED, each_file)
    except (UsageError, SettingsError, OSError) as error:
        text = (
            f"{shown(Path(error.filename))}: {error.strerror}"
            if isinstance(error, OSError) and error.filename
            else error
        )
        print(f"kernelsight: {text}", file=sys.stderr)
        return 2
    finally:
        await engine.close()
    at_end(reports)
    if any(report.failed for report in reports):
        return 2
    return 1 if any(finding.serious for report in reports for finding in report.findings) else 0
