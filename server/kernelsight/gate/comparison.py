"""Compares the kernels of the working tree with those of a revision."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsight.binary.figures import figures_of
from kernelsight.engine.analysis import together
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.engine import Engine
from kernelsight.engine.report import Stage
from kernelsight.engine.targets import combined
from kernelsight.gate.earlier import EarlierFinding, EarlierKernel
from kernelsight.gate.lines import LineChange, instructions_by_line, most_changed
from kernelsight.gate.matching import Matcher
from kernelsight.gate.regressions import complaint, with_regressions
from kernelsight.gate.revision import Revision
from kernelsight.model.budgets import Figures
from kernelsight.model.findings import TOOL_ERROR
from kernelsight.model.kernel import Kernel
from kernelsight.model.results import FileResult
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Place


class Compiled(NamedTuple):
    """One version of a file."""

    result: FileResult
    lines: Sequence[Counter[Place]]
    """For each of its kernels."""


class Change(NamedTuple):
    """Of one instantiation."""

    earlier: EarlierKernel | None
    """None if it is new."""
    kernel: Kernel
    """As it was, if it is `removed`."""
    removed: bool = False
    lines: Sequence[LineChange] = ()
    worse: bool = False
    """A baseline would fail it."""

    @property
    def before(self) -> Figures | None:
        return self.earlier.figures if self.earlier else None

    @property
    def after(self) -> Figures | None:
        return None if self.removed else figures_of(self.kernel)


class Comparison(NamedTuple):
    revision: Revision
    changes: Sequence[Change]
    results: Sequence[FileResult]
    """Of the files that the differences reach, with known findings marked and regressions added."""
    failures: Sequence[tuple[Path, str]]
    """What a tool left unchecked at the revision."""

    @property
    def unchanged(self) -> list[Kernel]:
        changed = {id(each.kernel) for each in self.changes}
        return [each for result in self.results for each in result.kernels if id(each) not in changed]


async def _compiled(engines: dict[str, Engine], path: Path, snapshot: Snapshot) -> Compiled | None:
    if (source := snapshot.read(path)) is None:
        return None
    reports = await together(each.analyse(source, snapshot.branch(), until=Stage.CHECKED) for each in engines.values())
    result = combined({arch: report.result for arch, report in zip(engines, reports, strict=True)})
    return Compiled(result.without_code(), list(map(instructions_by_line, result.kernels)))


async def both_versions(
    engine: Engine, path: Path, revision: Revision, now: Snapshot
) -> tuple[Compiled | None, Compiled | None]:
    """Before and after, both for today's targets. Neither, if the differences do not reach the file."""

    async def reaches(snapshot: Snapshot) -> bool:
        source = snapshot.read(path)
        return source is not None and not revision.changed.isdisjoint(await engine.files_read(source, snapshot))

    if not (path in revision.changed or await reaches(now) or await reaches(revision.snapshot)):
        return None, None
    engines = engine.for_targets(path, now)
    if "" in engines and settings_for(path, revision.snapshot, engine.overrides).arch:
        engines = {"": engine.targeting((await engine.local_target()).arch)}
    before, after = await together(_compiled(engines, path, each) for each in (revision.snapshot, now))
    return before, after


def _failures(result: FileResult) -> Iterator[tuple[Path, str]]:
    yield from ((result.source.path, each.failure.message) for each in result.kernels if each.failure)
    yield from ((result.source.path, each.message) for each in result.findings if each.rule == TOOL_ERROR)


def compare(
    engine: Engine, revision: Revision, before: Sequence[Compiled], after: Sequence[Compiled], now: Snapshot
) -> Comparison:
    earlier = {
        EarlierKernel.of(result.source.path, kernel, own): kernel
        for result, lines in before
        for kernel, own in zip(result.kernels, lines, strict=True)
    }
    findings = [
        each for (result, _) in before for f in result.findings for each in EarlierFinding.of(result.source.path, f)
    ]
    matcher, changes, results, taken = Matcher(list(earlier), findings, now), [], [], set()
    for result, lines in after:
        paired, settings = matcher.kernels(result), settings_for(result.source.path, now, engine.overrides)
        taken.update(paired)
        results.append(with_regressions(matcher.with_known(result), paired, settings))
        for old, kernel, own in zip(paired, result.kernels, lines, strict=True):
            change = Change(old, kernel, worse=bool(complaint(kernel, old, settings)))
            if old and change.before == change.after:
                continue
            if old and old.lines and own:
                moved = {old.path: result.source.path}
                change = change._replace(lines=most_changed(old.lines, own, revision.snapshot, now, moved))
            changes.append(change)
    changes += (Change(old, kernel, removed=True) for old, kernel in earlier.items() if old not in taken)
    return Comparison(
        revision, changes, results, list(dict.fromkeys(f for each in before for f in _failures(each.result)))
    )
