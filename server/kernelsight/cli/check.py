"""`kernelsight check`."""

from __future__ import annotations

import asyncio
import difflib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

from kernelsight.cli import github_report, json_report, sarif_report, text_report
from kernelsight.cli.paths import shown
from kernelsight.cli.sources import UsageError, find_sources
from kernelsight.engine import fixing
from kernelsight.engine.analysis import together
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.engine import Engine
from kernelsight.model.results import FileResult
from kernelsight.model.settings import SettingsError
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import LINE_END, Source
from kernelsight.rules.registry import NAMES

_PRINTERS = {
    "text": text_report.show,
    "json": json_report.show,
    "sarif": sarif_report.show,
    "github": github_report.show,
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


async def _analyse(engine: Engine, sources: Sequence[Source], snapshot: Snapshot) -> list[FileResult]:
    # More files than workers, so that no worker idles while a file is being read.
    console, slots = Console(stderr=True), asyncio.Semaphore(2 * engine.runner.workers)
    columns = SpinnerColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=len(sources))

        async def analyse(source: Source) -> FileResult:
            async with slots:
                progress.update(task, description=f"compiling {text_report.printable(shown(source.path))}")
                report = await engine.analyse(source, snapshot)
                progress.advance(task)
                return report.result

        return await together(map(analyse, sources))


async def run(paths: Sequence[Path], overrides: Mapping[str, Any], output: str, rules: list[str], diff: bool) -> int:
    engine, snapshot = Engine(overrides), Snapshot()
    try:
        if unknown := [rule for rule in rules if rule not in NAMES]:
            raise UsageError(f"there is no rule `{unknown[0]}`; the rules are {', '.join(NAMES)}")
        sources = find_sources(paths, snapshot, overrides)
        for source in sources:
            settings_for(source.path, snapshot, overrides)
        if rules or diff:
            fixed = await _fix(engine, sources, snapshot, rules or None, diff)
            if diff:
                return 1 if fixed.overlays else 0
            snapshot, sources = fixed, [fixed.read(source.path) or source for source in sources]
        reports = await _analyse(engine, sources, snapshot)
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
    _PRINTERS[output](reports)
    if any(report.failed for report in reports):
        return 2
    return 1 if any(finding.serious for report in reports for finding in report.findings) else 0
