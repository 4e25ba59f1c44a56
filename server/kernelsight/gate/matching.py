"""Finds each kernel and finding among the earlier ones, though lines, names and files have changed."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar, get_args

from kernelsight.gate.earlier import EarlierFinding, EarlierKernel
from kernelsight.gate.keys import squeezed
from kernelsight.model.findings import TOOL_ERROR, Finding, Severity
from kernelsight.model.kernel import Kernel, SameFault
from kernelsight.model.moves import common_start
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


def _paired(earlier: Sequence[EarlierKernel], kernels: Sequence[Kernel]) -> list[EarlierKernel | None]:
    """For the instantiations of one name and target. One that is new takes the most alike of those that are gone."""
    if not earlier:
        return [None] * len(kernels)
    signatures = {each: _renamed(each.signature, each.name, kernels[0].name) for each in earlier}
    queues = {signature: deque(same) for signature, same in _by(signatures.__getitem__, earlier).items()}
    exact = [queue.popleft() if (queue := queues.get(each.signature)) else None for each in kernels]
    gone = [each for queue in queues.values() for each in queue]
    return [
        found or max(gone, key=lambda each: common_start(signatures[each], kernel.signature), default=None)
        for kernel, found in zip(kernels, exact, strict=True)
    ]


def _identity(finding: EarlierFinding, *texts: str | None) -> Hashable:
    """A compile error is known by its words too, as any number of them may be shown at one `#include`."""
    words = re.sub("[0-9]+", "", finding.message) if finding.rule == compile_error.NAME else ""
    return finding.kernel, finding.rule, words, *(squeezed(each or "") for each in texts)


def _known(earlier: Sequence[EarlierFinding], findings: Sequence[EarlierFinding]) -> set[EarlierFinding]:
    """Each earlier finding excuses one that is no more severe. The closest matches go first."""
    passes: list[Callable[[EarlierFinding], Hashable]]
    passes = [lambda each: _identity(each, each.code, each.line), lambda each: _identity(each, each.code)]
    uncoded = {(_identity(each), each.severity) for each in earlier if each.code is None}  # excuse all of their kind
    left, known = list(earlier), {each for each in findings if (_identity(each), each.severity) in uncoded}
    for identity in passes:
        alike = _by(identity, sorted(left, key=lambda each: -_RANK[each.severity]))
        for finding in (each for each in findings if each not in known):
            same = alike[identity(finding)]
            if match := next((each for each in same if _RANK[each.severity] <= _RANK[finding.severity]), None):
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
    lines = ", ".join(dict.fromkeys(str(each.line + 1) for each in new))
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
        added, lost = names - origins.keys(), before - names
        if len(added) == len(lost) == 1:
            origins[added.pop()] = path, lost.pop()
        return origins

    def kernels(self, result: FileResult) -> list[EarlierKernel | None]:
        """What each of a file's kernels was."""
        origins, found = self._origins(result), dict[int, EarlierKernel | None]()
        for same in _by(lambda each: (each.name, each.target.arch), result.kernels).values():
            earlier = [each for each in self._kernels[origins.get(same[0].name)] if each.arch == same[0].target.arch]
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
        now = [EarlierFinding.of(path, each) for each in result.findings]
        known = _known([each for each in earlier if each.rule != TOOL_ERROR], [each for own in now for each in own])
        marked = (
            _marked(finding, [each in known for each in own]) for finding, own in zip(result.findings, now, strict=True)
        )
        return replace(result, findings=tuple(marked))
