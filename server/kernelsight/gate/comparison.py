"""Compares the kernels of the working tree with those of a revision."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsight.binary.figures import figures_of
from kernelsight.engine.analysis import together
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.engine import Engine
from kernelsight.engine.jobs.compiler import Ledger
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
from kernelsight.model.results import FileResult, by_file
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Place

_BY_MACRO = re.compile(r"(?m)^[ \t]*#[ \t]*include[ \t]+[A-Z_]{2}")


class Compiled(NamedTuple):
    """One version of a file."""

    result: FileResult
    lines: Sequence[Counter[Place]]
    """For each of its kernels."""
    from_disk: frozenset[Path]
    """The files that a compiler read by itself."""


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
    ledger = Ledger()
    reports = await together(
        each.analyse(source, snapshot.branch(), until=Stage.CHECKED, ledger=ledger) for each in engines.values()
    )
    result = combined({arch: report.result for arch, report in zip(engines, reports, strict=True)})
    return Compiled(result.without_code(), list(map(instructions_by_line, result.kernels)), frozenset(ledger.files))


async def both_versions(
    engine: Engine, path: Path, revision: Revision, now: Snapshot
) -> tuple[Compiled | None, Compiled | None]:
    """Before and after, both for today's targets. Neither, if the differences do not reach the file."""

    async def reaches(snapshot: Snapshot) -> bool:
        source = snapshot.read(path)
        read = await engine.files_read(source, snapshot) if source else frozenset[Path]()
        texts = filter(None, map(snapshot.read, read))
        return not revision.changed.isdisjoint(read) or any(_BY_MACRO.search(each.text) for each in texts)

    if not (path in revision.changed or await reaches(now) or await reaches(revision.snapshot)):
        return None, None
    engines = engine.for_targets(path, now)
    if "" in engines and engine.settings_for(path, revision.snapshot).arch:
        engines = {"": engine.targeting((await engine.local_target()).arch)}
    before, after = await together(_compiled(engines, path, each) for each in (revision.snapshot, now))
    return before, after


def _failures(compiled: Compiled, revision: Revision) -> Iterator[tuple[Path, str]]:
    result = compiled.result
    for path in sorted(compiled.from_disk & revision.changed):
        yield result.source.path, f"`{path.name}` is included through a macro, and so cannot be read as it was."
    yield from ((result.source.path, each.failure.message) for each in result.kernels if each.failure)
    yield from ((result.source.path, each.message) for each in result.findings if each.rule == TOOL_ERROR)


def compare(
    engine: Engine,
    revision: Revision,
    before: Sequence[Compiled],
    after: Sequence[Compiled],
    now: Snapshot,
    outside: Collection[Path],
) -> Comparison:
    """The files `outside` were not asked for. They are only where a kernel may have come from."""
    earlier = {
        EarlierKernel.of(result.source.path, kernel, own): kernel
        for result, lines, _ in before
        for kernel, own in zip(result.kernels, lines, strict=True)
    }
    found = (finding for file in by_file(each.result for each in before) for finding in file.findings)
    findings = [each for finding in found for each in EarlierFinding.of(finding.span.path.resolve(), finding)]
    matcher, changes, results, taken = Matcher(list(earlier), findings, now), [], [], set()
    for result, lines, _ in after:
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
    # A kernel that no longer compiles has one entry for all its instantiations.
    broken = {(each.kernel.span.path, each.kernel.name) for each in changes if each.after is None}
    for old, kernel in earlier.items():
        if old not in taken and old.path not in outside and (old.path, old.name) not in broken:
            changes.append(Change(old, kernel, removed=True))
    return Comparison(
        revision,
        changes,
        by_file(results),
        list(dict.fromkeys(f for each in before for f in _failures(each, revision))),
    )
