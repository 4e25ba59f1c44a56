"""`kernelsight check`."""

from __future__ import annotations

import asyncio
import contextlib
import difflib
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kernelsight.cli import github_report, json_report, markdown_report, running, sarif_report, text_report
from kernelsight.cli.paths import shown
from kernelsight.cli.sources import UsageError, find_sources
from kernelsight.engine import fixing
from kernelsight.engine.analysis import together
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.engine import Engine
from kernelsight.engine.finished import FinishedResults
from kernelsight.engine.report import Stage
from kernelsight.gate import baseline
from kernelsight.gate.matching import Matcher
from kernelsight.gate.regressions import with_regressions
from kernelsight.model.patterns import names_kernel
from kernelsight.model.results import FileResult, by_file, without_repeats
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import LINE_END, Source
from kernelsight.rules.registry import NAMES

ORDER_SECONDS = 10
"""How long a finished file waits for those before it."""


@dataclass(frozen=True)
class Selection:
    """What to check, and what to say of it."""

    kernels: tuple[str, ...] = ()
    """Patterns for their names. With none, all."""
    quiet: bool = False
    baseline: Path | None = None
    force_exclude: bool = False


_EVERYTHING = Selection()
_Show = Callable[[FileResult], None]
_Judge = Callable[[FileResult], FileResult]


def _printers(output: str, selection: Selection) -> tuple[_Show | None, Callable[[Sequence[FileResult]], None]]:
    """For each file as it ends, and for all at the end."""
    if output == "text":
        detail: text_report.Detail = "instantiations" if selection.kernels else "kernels"
        return partial(
            text_report.show_file, detail="findings" if selection.quiet else detail
        ), text_report.show_summary
    if output == "github":
        return partial(github_report.show_file, notices=not selection.quiet), lambda _: None
    if output == "markdown":
        return None, partial(markdown_report.show, with_kernels=not selection.quiet)
    return None, json_report.show if output == "json" else sarif_report.show


async def _against(file: Path, sources: Sequence[Source], engine: Engine, snapshot: Snapshot) -> _Judge:
    """Raises BaselineError."""
    settings = {each.path: settings_for(each.path, snapshot, engine.overrides) for each in sources}
    targets = {arch for each in settings.values() for arch in each.targets}
    targets = targets or ({(await engine.local_target()).arch} if sources else set())
    matcher = Matcher(*baseline.load(file, list(settings), sorted(targets)), snapshot)
    return lambda result: with_regressions(
        matcher.with_known(result), matcher.kernels(result), settings[result.source.path]
    )


def _print_diff(old: Source, new: Source) -> None:
    def lines(source: Source) -> list[str]:
        found = fixing.as_stored(source).split_lines()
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
        self._seen: set[object] = set()

    def turn(self) -> Callable[[FileResult], Awaitable[None]]:
        earlier, own = self._last, asyncio.Event()
        self._last = own

        async def show(result: FileResult) -> None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(earlier.wait(), 0 if sys.stdout.isatty() else ORDER_SECONDS)
            self._show(without_repeats(result, self._seen))
            sys.stdout.flush()
            own.set()

        return show


async def _analyse(
    engine: Engine,
    sources: Sequence[Source],
    snapshot: Snapshot,
    until: Stage,
    judge: _Judge,
    show: _Show | None,
) -> list[FileResult]:
    # More files than workers, so that no worker idles while a file is being read.
    finished, slots = FinishedResults(engine, snapshot), asyncio.Semaphore(2 * engine.runner.workers)
    printer = _Printer(show) if show else None
    with running.progress(len(sources)) as tell:

        async def analyse(source: Source) -> FileResult:
            turn = printer.turn() if printer else None
            async with slots:
                tell(source.path)
                result = judge(await finished.of(source, until))
                tell(None)
            if turn:
                await turn(result)
            return result

        return by_file(await together(map(analyse, sources)))


async def run(
    paths: Sequence[Path],
    overrides: Mapping[str, Any],
    output: str,
    rules: list[str],
    diff: bool,
    fixes: bool = True,
    selection: Selection = _EVERYTHING,
) -> int:
    engine, snapshot, (each_file, at_end) = Engine(overrides), Snapshot(), _printers(output, selection)
    engine.other_files, engine.only = False, selection.kernels
    try:
        if unknown := [rule for rule in rules if rule not in NAMES]:
            raise UsageError(f"there is no rule `{unknown[0]}`; the rules are {', '.join(NAMES)}")
        if not fixes and (rules or diff):
            raise UsageError("--no-fixes cannot go with --fix or --diff")
        sources = find_sources(paths, snapshot, overrides, selection.force_exclude)
        for source in sources:
            settings_for(source.path, snapshot, overrides)
        judge = (
            await _against(selection.baseline, sources, engine, snapshot) if selection.baseline else lambda each: each
        )
        if rules or diff:
            fixed = await _fix(engine, sources, snapshot, rules or None, diff)
            if diff:
                return 1 if fixed.overlays else 0
            snapshot, sources = fixed, [fixed.read(source.path) or source for source in sources]
        reports = await _analyse(engine, sources, snapshot, Stage.DONE if fixes else Stage.CHECKED, judge, each_file)
        names = {kernel.name for report in reports for kernel in report.kernels}
        if unmet := [each for each in selection.kernels if not any(names_kernel([each], name) for name in names)]:
            raise UsageError(f"no kernel is named `{unmet[0]}` in these files")
    except running.REFUSALS as error:
        return running.refuse(error)
    finally:
        await engine.close()
    at_end(reports)
    if any(report.failed for report in reports):
        return 2
    return 1 if any(finding.serious for report in reports for finding in report.new_findings) else 0
