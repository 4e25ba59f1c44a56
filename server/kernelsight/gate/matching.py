"""Finds each kernel and finding among the earlier ones, though lines, names and files have changed."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar, get_args

from kernelsight.binary.figures import figures_of
from kernelsight.gate.earlier import EarlierFinding, EarlierKernel
from kernelsight.gate.keys import squeezed
from kernelsight.model.budgets import Figures
from kernelsight.model.findings import TOOL_ERROR, Finding, Severity
from kernelsight.model.kernel import Kernel, SameFault, without_parameters
from kernelsight.model.machine import family
from kernelsight.model.results import FileResult
from kernelsight.model.snapshot import Snapshot
from kernelsight.rules import compile_error

T = TypeVar("T")
_RANK = {severity: at for at, severity in enumerate(get_args(Severity))}


def _by(key: Callable[[T], Hashable], items: Iterable[T]) -> defaultdict[Hashable, list[T]]:
    found = defaultdict[Hashable, list[T]](list)
    for item in items:
        found[key(item)].append(item)
    return found


def _renamed(text: str, old: str, new: str) -> str:
    return text if old == new else re.sub(rf"\b{re.escape(old)}\b", lambda _: new, text)


def _arguments(signature: str) -> Counter[str]:
    """The words of its template arguments, or else of its types."""
    return Counter(re.findall(r"\w+", without_parameters(signature) or signature))


def _distance(before: Figures | None, after: Figures | None) -> float:
    if before is None or after is None:
        return 0 if before is after else math.inf
    return sum(abs(math.log(new / old)) for old, new in zip(before[:2], after[:2], strict=True) if old and new)


def _paired(earlier: Sequence[EarlierKernel], kernels: Sequence[Kernel]) -> list[EarlierKernel | None]:
    """For the instantiations of one name and target.

    One whose signature is new takes one that is gone: with its arguments if any has them, and the nearest figures.
    """
    if not earlier:
        return [None] * len(kernels)
    signatures = {each: _renamed(each.signature, each.name, kernels[0].name) for each in earlier}
    queues = {signature: deque(same) for signature, same in _by(signatures.__getitem__, earlier).items()}

    def take(kernel: Kernel, unchanged: bool) -> EarlierKernel | None:
        queue = queues.get(kernel.signature, deque())
        found = next((each for each in queue if not unchanged or each.figures == figures_of(kernel)), None)
        if found:
            queue.remove(found)
        return found

    # A notebook may define a name again, above or below the definition that it had.
    exact = [take(each, unchanged=True) if each.span.cell else None for each in kernels]
    exact = [found or take(each, unchanged=False) for each, found in zip(kernels, exact, strict=True)]
    gone = {each: _arguments(signatures[each]) for queue in queues.values() for each in queue}

    def nearest(kernel: Kernel) -> EarlierKernel | None:
        own, figures, name = _arguments(kernel.signature), figures_of(kernel), without_parameters(kernel.signature)
        if figures is None:  # the loss of counts is what matters
            return max(gone, key=lambda each: each.figures is not None, default=None)
        same = [each for each in gone if name and without_parameters(signatures[each]) == name]
        alike = same or [each for each, words in gone.items() if words <= own or own <= words]
        return min(alike or gone, key=lambda each: _distance(each.figures, figures), default=None)

    return [found or nearest(kernel) for kernel, found in zip(kernels, exact, strict=True)]


def _shape(code: str | None) -> str:
    """The same when names and numbers change."""
    return re.sub(r"[\w.]+", "x", code or "")


def _identity(finding: EarlierFinding, *texts: str | None) -> Hashable:
    """A compile error is known by its words too, as any number of them may be shown at one `#include`."""
    words = re.sub("[0-9]+", "", finding.message) if finding.rule == compile_error.NAME else ""
    return finding.kernel, finding.rule, finding.aspect, words, *(squeezed(each or "") for each in texts)


def _known(
    earlier: Sequence[EarlierFinding], findings: Sequence[EarlierFinding], targets: Collection[str]
) -> set[EarlierFinding]:
    """Each earlier finding excuses one that is no worse, and on no more `targets`. The closest matches go first."""
    passes: list[Callable[[EarlierFinding], Hashable]] = [
        lambda each: _identity(each, each.code, each.line),
        lambda each: _identity(each, each.code),
        lambda each: _identity(each, _shape(each.code), _shape(each.line)),
    ]

    def excuses(old: EarlierFinding, new: EarlierFinding) -> bool:
        has_spread = old.targets and not set(map(family, new.targets or targets)) <= set(map(family, old.targets))
        return _RANK[old.severity] <= _RANK[new.severity] and not has_spread

    uncoded = {(_identity(each), each.severity) for each in earlier if each.code is None}  # excuse all of their kind
    left, known = list(earlier), {each for each in findings if (_identity(each), each.severity) in uncoded}
    for identity in passes:
        alike = _by(identity, sorted(left, key=lambda each: -_RANK[each.severity]))
        for finding in (each for each in findings if each not in known):
            same = alike[identity(finding)]
            if match := next((each for each in same if excuses(each, finding)), None):
                same.remove(match)
                known.add(finding)
        left = [each for same in alike.values() for each in same]
    return known


def _marked(finding: Finding, known: Sequence[bool]) -> Finding:
    """`known` is for its own place, and then for each other that it stands for."""
    if not known[0] or all(known):
        return replace(finding, known=all(known))
    others = (each for each in finding.related if isinstance(each, SameFault))
    new = [each.span for each, old in zip(others, known[1:], strict=True) if not old]
    lines = ", ".join(dict.fromkeys(str(each.shown_line) for each in new))
    return replace(
        finding, known=False, message=f"{finding.message} This place is old, but that on line {lines} is new."
    )


class Matcher:
    """It takes one file at a time, so that each can be reported as it ends."""

    def __init__(self, kernels: Sequence[EarlierKernel], findings: Sequence[EarlierFinding], now: Snapshot) -> None:
        self._snapshot = now
        self._kernels = _by(lambda each: (each.path, each.name), kernels)
        self._names = _by(lambda each: each.path, kernels)
        self._homes = _by(lambda each: each.name, kernels)
        self._files = _by(lambda path: path.name, {each.path for each in kernels})
        self._findings = _by(lambda each: each.path, findings)

    def _has_left(self, kernel: EarlierKernel) -> bool:
        """Whether its file is gone, or defines it no longer: it may still declare or launch it."""
        source = self._snapshot.peek(kernel.path)
        name = re.escape(kernel.name)
        definition = rf"\bdef\s+{name}\b|\b{name}\s*\((?:[^;(){{}}]|\([^()]*\))*\)\s*\{{|[\"']{name}[\"']"
        return source is None or not re.search(definition, source.plain)

    def _origins(self, result: FileResult) -> dict[str, tuple[Path, str]]:
        """For each kernel that there was before, the file and the name that it had."""
        path = result.source.path.resolve()
        names, before = {each.name for each in result.kernels}, {each.name for each in self._names[path]}
        origins = {name: (path, name) for name in names & before}
        for name in names - before:
            if moved := next(filter(self._has_left, self._homes[name]), None):
                origins[name] = moved.path, name
        homes = {path, *(home for home, _ in origins.values()), *self._gone_files(path.name)}
        taken = set(origins.values())
        lost = [each for home in sorted(homes) for each in self._names[home] if (home, each.name) not in taken]
        lost = [each for each in lost if each.path == path or self._has_left(each)]
        for kernel in (each for each in result.kernels if each.name not in origins and each.binary):
            if twin := next((each for each in lost if each.figures == figures_of(kernel)), None):
                origins[kernel.name] = twin.path, twin.name
                lost = [each for each in lost if (each.path, each.name) != (twin.path, twin.name)]
        added, left = names - origins.keys(), {(each.path, each.name) for each in lost}
        if len(added) == len(left) == 1:
            origins[added.pop()] = left.pop()
        return origins

    def _gone_files(self, name: str) -> list[Path]:
        return [path for path in self._files.get(name, ()) if not self._snapshot.peek(path)]

    def kernels(self, result: FileResult) -> list[EarlierKernel | None]:
        """What each of a file's kernels was."""
        origins, found = self._origins(result), dict[int, EarlierKernel | None]()
        for same in _by(lambda each: (each.name, each.target.arch), result.kernels).values():
            earlier = [
                each
                for each in self._kernels[origins.get(same[0].name)]
                if family(each.arch) == family(same[0].target.arch)
            ]
            found.update(zip(map(id, same), _paired(earlier, same), strict=True))
        return [found[id(each)] for each in result.kernels]

    def with_known(self, result: FileResult) -> FileResult:
        """With each finding marked as known or not."""
        path, origins = result.source.path.resolve(), self._origins(result)
        homes = {path, *(home for home, _ in origins.values() if not self._snapshot.peek(home))}
        earlier = [each for home in homes for each in self._findings[home] if not each.kernel]
        for name, (home, old) in origins.items():
            rename = partial(_renamed, old=old, new=name)
            earlier += (
                replace(each, kernel=name, code=each.code and rename(each.code), line=each.line and rename(each.line))
                for each in self._findings[home]
                if each.kernel == old
            )
        # A finding in a shared function was reported once, for whichever kernel came first.
        shared = {
            (each.span.path.resolve(), each.kernel) for each in result.findings if each.span.path != result.source.path
        }
        earlier += (replace(each, kernel=name) for file, name in shared for each in self._findings[file])
        now = [EarlierFinding.of(each.span.path, each) for each in result.findings]
        known = _known(
            [each for each in earlier if each.rule != TOOL_ERROR],
            [each for own in now for each in own],
            {each.target.arch for each in result.kernels},
        )
        marked = (
            _marked(finding, [each in known for each in own]) for finding, own in zip(result.findings, now, strict=True)
        )
        return replace(result, findings=tuple(marked))
