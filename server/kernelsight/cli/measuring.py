"""What `kernelsight measure` does. It is imported only when the command runs."""

from __future__ import annotations

import re
import sys
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

from kernelsight.cli.paths import shown
from kernelsight.cli.sources import UsageError, find_sources
from kernelsight.cli.text_report import printable
from kernelsight.engine.engine import Engine
from kernelsight.measuring.inputs import UnmeasurableError
from kernelsight.measuring.measurer import Measurer
from kernelsight.measuring.results import Measurement
from kernelsight.model.settings import SettingsError
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import ShownLine, Source


def _offset(source: Source, at: str) -> int:
    found = re.fullmatch(r"(?:([1-9]\d*):)?([1-9]\d*):([1-9]\d*)", at)
    if found is None or bool(found[1]) != source.is_notebook:
        parts, example = ("a cell, a line", "3:12:9") if source.is_notebook else ("a line", "12:9")
        raise UsageError(f"--at is {at!r}, but must be {parts} and a column that start at 1, such as {example}")
    wanted, column = ShownLine(int(found[2]), int(found[1]) if found[1] else None), int(found[3])
    lines = (each for each in reversed(range(len(source.lines.starts))) if source.shown_line(each) == wanted)
    span = source.line_span(next(lines, len(source.lines.starts)))
    if span.start + column > span.end:
        raise UsageError(f"{shown(source.path)} has no text at {at}")
    return span.start + column - 1


def _measurements(measurer: Measurer, name: str | None, offset: int | None) -> AsyncIterator[Measurement]:
    kernels = measurer.report.kernels
    chosen = [each for each in kernels if name in (None, each.name)]
    if not chosen:
        others = f"; it has {', '.join(dict.fromkeys(each.name for each in kernels))}" if kernels else ""
        raise UsageError(f"{shown(measurer.report.source.path)} has no kernel{f' `{name}`' if name else ''}{others}")
    return measurer.all_of(chosen) if offset is None else measurer.asked_at(offset, chosen)


def _print(measurement: Measurement) -> None:
    kernel = measurement.kernel
    print(printable(f"{kernel.span.shown_line.after(shown(kernel.span.path))}: {kernel.name} {kernel.signature}"))
    for line in ([measurement.fix.title] if measurement.fix else []) + measurement.sentences():
        print(f"  {printable(line)}", flush=True)


async def run(path: Path, name: str | None, at: str | None, patience: float, overrides: Mapping[str, Any]) -> int:
    engine, snapshot, status = Engine(overrides), Snapshot(), 0
    try:
        if path.is_dir():
            raise UsageError(f"{path} is a folder; measure takes one file")
        source = find_sources([path], snapshot)[0]
        offset = _offset(source, at) if at else None
        async for measurement in _measurements(await Measurer.start(engine, source, snapshot, patience), name, offset):
            _print(measurement)
            status = 2 if measurement.error else status
    except (UsageError, UnmeasurableError, SettingsError, OSError) as error:
        print(f"kernelsight: {printable(str(error))}", file=sys.stderr)
        return 2
    finally:
        await engine.close()
    return status
