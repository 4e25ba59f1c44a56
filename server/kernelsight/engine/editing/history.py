"""What an editor shows of each kernel: its present figures, or else its last good ones, marked stale."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from kernelsight.engine.report import Report, Stage
from kernelsight.frontends.api import Subject
from kernelsight.model.kernel import Kernel
from kernelsight.model.moves import Move
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Place, Source, Span
from kernelsight.syntax.python.module import is_well_formed


@dataclass(frozen=True)
class Definition:
    """One kernel of one report, with all its signatures."""

    key: str
    """Its name, with a number if the name repeats: what it is known by across edits."""
    report: Report
    subjects: tuple[Subject, ...]
    snapshot: Snapshot = field(default_factory=Snapshot, compare=False)
    """The texts that it was compiled from."""

    @property
    def span(self) -> Span:
        return self.subjects[0].kernel.span

    def choose(self, signature: str | None) -> Subject:
        """The one with this signature, or else the first that did not fail."""
        return min(self.subjects, key=lambda each: (each.kernel.signature != signature, bool(each.kernel.reason)))


@dataclass(frozen=True)
class ShownKernel:
    definition: Definition
    subject: Subject
    move: Move
    """From the text that the figures are of, to the present text."""
    stale: bool
    present: Subject | None
    """What is known of the present text, if anything."""
    signatures: tuple[str, ...] = ()
    """Of all its instantiations. A preview has only one, so for it they are those of the last whole compile."""
    is_picked: bool = False

    @property
    def title(self) -> str:
        """Its name, with the instantiation if it has several."""
        return self.kernel.label if len(self.signatures) > 1 else self.kernel.name

    @property
    def kernel(self) -> Kernel:
        return self.subject.kernel

    @property
    def line(self) -> int | None:
        """Of its name, in the present text. None for another file's kernel."""
        span = (self.present or self.subject).kernel.span
        if not self.subject.listed or span.path != self.move.new.path:
            return None
        return span.line if self.present else self.move.line(span.line)

    def holds(self, line: int) -> bool:
        """Whether a line of the present text is part of its definition."""
        then = Move(self.move.new, self.move.old).line(line)
        places = {place for span in self.kernel.extent for place in span.places}
        return line == self.line or (then is not None and Place(self.move.old.path, then) in places)


def _definitions(report: Report, snapshot: Snapshot) -> dict[str, Definition]:
    groups: dict[tuple[str, Span], list[Subject]] = {}
    for subject in sorted(report.subjects, key=lambda each: not each.listed):
        groups.setdefault((subject.kernel.name, subject.kernel.span), []).append(subject)
    seen: Counter[str] = Counter()
    found = {}
    for (name, _), subjects in groups.items():
        seen[name] += 1
        key = name if seen[name] == 1 else f"{name} ({seen[name]})"
        found[key] = Definition(key, report, tuple(subjects), snapshot)
    return found


def _has_true_counts(definition: Definition) -> bool:
    """A preview is not remembered: the compile that it stood in for may fail."""
    return any(each.kernel.binary and not each.kernel.preview for each in definition.subjects)


def _is_sound(report: Report) -> bool:
    """Whether a kernel that the report lacks is really gone, and not just hidden by broken code."""
    broken = any(finding.severity == "error" for finding in report.findings)
    failed = report.kernels and not any(kernel.binary for kernel in report.kernels)
    return report.stage >= Stage.CHECKED and not broken and not failed and is_well_formed(report.source)


def _is_saved(source: Source) -> bool:
    """Editors even out line ends when they load a file."""
    saved = Snapshot().peek(source.path)
    return saved is not None and _have_same_lines(saved, source)


@lru_cache(maxsize=4)
def _have_same_lines(saved: Source, source: Source) -> bool:
    return saved.text.splitlines() == source.text.removeprefix("\ufeff").splitlines()


@dataclass
class History:
    chosen: dict[str, str] = field(default_factory=dict)
    """The signature that the user picked, by kernel."""
    chosen_in: Callable[[Path], Mapping[str, str]] = field(default=lambda _: {}, kw_only=True)
    """The same for another file, whose kernels call this one's functions."""
    renamed: dict[str, str] = field(default_factory=dict, kw_only=True)
    """From a key that no kernel has any more, to that of the kernel in its place."""
    _latest: dict[str, Definition] = field(default_factory=dict)
    _counted: dict[str, Definition] = field(default_factory=dict)
    _listed: dict[str, Definition] = field(default_factory=dict)
    _saved: dict[str, Definition] = field(default_factory=dict)
    _saved_texts: Sequence[Source] = ()
    """The other files that `_saved` was compiled from."""

    def _follow_renames(self, now: Mapping[str, Definition]) -> None:
        before = self._counted | self._latest
        new = {each.span.place: key for key, each in now.items() if key not in before or key in self.renamed}
        for key, old in ((key, each) for key, each in before.items() if new and key not in now):
            source = next(iter(now.values())).report.source
            line = Move(old.report.source, source).line(old.span.line)
            if line is not None and key not in self.renamed and (name := new.get(Place(source.path, line))):
                self.renamed = {a: name if b == key else b for a, b in self.renamed.items()} | {key: name}
                if key in self.chosen:
                    self.chosen[name] = self.chosen[key].replace(old.span.text, now[name].span.text, 1)
        self.renamed = {old: key for old, key in self.renamed.items() if old not in now}

    def _note_saved(self, report: Report, counted: Mapping[str, Definition], snapshot: Snapshot) -> None:
        """Only a header that is open, or that has changed on disk, is looked at again."""
        then = self._saved_texts
        if not all(
            _is_saved(each) for each in then if each.path in snapshot.overlays or snapshot.peek(each.path) != each
        ):
            self._saved, self._saved_texts = {}, ()
        opened = (each for path, each in snapshot.overlays.items() if path in report.dependencies)
        if _is_saved(report.source) and all(map(_is_saved, opened)):
            self._saved |= counted
            self._saved_texts = list(filter(None, map(snapshot.read, report.dependencies - {report.source.path})))

    def note(self, report: Report, snapshot: Snapshot | None = None) -> None:
        """`snapshot` is that which the report was made from."""
        snapshot = snapshot or Snapshot()
        self._follow_renames(latest := _definitions(report, snapshot))
        self._latest = latest
        counted = {key: each for key, each in self._latest.items() if _has_true_counts(each)}
        self._counted |= counted
        self._listed |= {k: d for k, d in counted.items() if any(each.kernel.listing for each in d.subjects)}
        if self._counted.keys() - self._latest.keys() and _is_sound(report):
            self._counted = {key: each for key, each in self._counted.items() if key in self._latest}
            self._listed = {key: each for key, each in self._listed.items() if key in self._latest}
        if counted:
            self._note_saved(report, counted, snapshot)

    def home_of(self, key: str) -> tuple[Path, str] | None:
        """For another file's kernel, that file and the kernel's key there."""
        found = self._latest.get(key) or self._counted.get(key)
        return (found.span.path, found.subjects[0].kernel.name) if found and not found.subjects[0].listed else None

    def _picked(self, key: str) -> str | None:
        home = self.home_of(key)
        return self.chosen_in(home[0]).get(home[1]) if home else self.chosen.get(key)

    def _signatures(self, definition: Definition) -> tuple[str, ...]:
        is_preview = any(each.kernel.preview for each in definition.subjects)
        whole = self._counted.get(definition.key, definition) if is_preview else definition
        return tuple(each.kernel.signature for each in whole.subjects)

    def shown(self, source: Source, report: Report | None, *, listing: bool = False) -> list[ShownKernel]:
        """`report` is that of the present text. With `listing`, figures count only once the machine code is read."""
        earlier = self._listed if listing else self._counted
        found = []
        for key, latest in (earlier | self._latest).items():
            picked, definition = self._picked(key), latest
            subject = latest.choose(picked)
            present = subject if latest.report is report else None
            is_ready = subject.kernel.listing if listing else subject.kernel.binary
            is_other = (
                subject.kernel.preview and picked != subject.kernel.signature and picked in self._signatures(latest)
            )
            if (is_other or not is_ready) and key in earlier and earlier[key].report is not report:
                definition = earlier[key]
                subject = definition.choose(picked)
            move, stale = Move(definition.report.source, source), definition.report is not report
            is_picked = subject.kernel.signature == picked
            found.append(
                ShownKernel(definition, subject, move, stale, present, self._signatures(definition), is_picked)
            )
        return [each for each in found if each.present or _survives(each)]

    def saved(self, shown: ShownKernel) -> Kernel | None:
        """The same kernel, as it was compiled for the same target from the text that is on disk."""
        old = self._saved.get(shown.definition.key)
        if old is None or not _is_saved(old.report.source):
            return None
        kernel = old.choose(shown.kernel.signature).kernel
        alike = kernel.signature == shown.kernel.signature or len(old.subjects) == len(shown.definition.subjects) == 1
        return kernel if alike and kernel.binary and kernel.target.arch == shown.kernel.target.arch else None


def _survives(shown: ShownKernel) -> bool:
    """Whether the kernel's name still stands in the text."""
    if not shown.subject.listed:
        return True
    return shown.line is not None and shown.kernel.span.text in shown.move.new.line_span(shown.line).text


def nearest(shown: list[ShownKernel], line: int) -> ShownKernel | None:
    """The kernel that holds a line, or else one that the line is compiled into, or else the closest."""

    def distance(each: ShownKernel) -> tuple[bool, bool, float]:
        inlined = each.kernel.listing and (each.move.new.path, line) in each.kernel.listing.by_place
        away = float("inf") if each.line is None else abs(each.line - line)
        return not each.holds(line), not inlined, away

    return min(shown, key=distance, default=None)
