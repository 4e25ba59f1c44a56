"""Compiles some kernels as they would be after edits: alone where that is sound, and else with their whole file."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kernelsight.engine import analysis, cell_edits
from kernelsight.frontends.api import Alone, Compiler, Context, Outcome, Subject
from kernelsight.frontends.registry import COMPILE_ALONE
from kernelsight.model.jobs import ToolError
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Edit, OverlappingEditsError, ordered
from kernelsight.syntax.python.module import is_well_formed

log = logging.getLogger(__name__)
WORTHWHILE = 0.95
"""A later spelling of a fix makes more edits, so it must bring the instructions down to this share to be chosen."""


class Attempt(NamedTuple):
    edits: tuple[Edit, ...]
    kernels: tuple[Kernel, ...]
    """The unedited instantiations to compile."""

    @property
    def names(self) -> set[str]:
        return {each.key for each in self.kernels}

    @property
    def identity(self) -> object:
        return self.edits, tuple((each.key, each.signature) for each in self.kernels)


class Trial(NamedTuple):
    outcomes: Sequence[Outcome] = ()
    """With only the attempt's kernels as subjects, and with their listings."""
    fault: str = ""
    """What the edits break, as a clause."""
    tool_failed: bool = False


def joined(attempts: Iterable[Attempt]) -> Attempt:
    """An edit that several share, such as a new `#include`, is made once."""
    edits, kernels = list[Edit](), list[Kernel]()
    for attempt in attempts:
        made = set(edits)
        edits += (each for each in attempt.edits if each not in made)
        kernels += attempt.kernels
    return Attempt(tuple(edits), tuple(kernels))


def overlap(edits: Iterable[Edit]) -> bool:
    try:
        ordered(edits)
    except OverlappingEditsError:
        return True
    return False


def batches(attempts: Sequence[Attempt]) -> list[list[int]]:
    """The attempts' numbers, in groups that one compile can try: of one unit, and with no kernel in common."""
    groups: list[list[int]] = []

    def fits(attempt: Attempt, group: list[int]) -> bool:
        others = joined(attempts[at] for at in group)
        recipes = {each.recipe for each in (*attempt.kernels, *others.kernels)}
        apart = attempt.names.isdisjoint(others.names)
        return len(recipes) == 1 and None not in recipes and apart and not overlap(joined([others, attempt]).edits)

    for at, attempt in enumerate(attempts):
        if group := next((each for each in groups if fits(attempt, each)), None):
            group.append(at)
        else:
            groups.append([at])
    return groups


def best_first(sizes: Sequence[int | None]) -> list[int]:
    """The numbers of the spellings that compile, given the instructions of each."""
    left, order = {at: size for at, size in enumerate(sizes) if size is not None}, []
    while left:
        best = next(iter(left))
        for at, size in left.items():
            best = at if size < WORTHWHILE * left[best] else best
        order.append(best)
        del left[best]
    return order


def _counts(kernel: Kernel) -> object:
    return kernel.binary and (kernel.binary.instructions, kernel.binary.resources.registers)


def _is_faithful(kernels: Sequence[Kernel], alone: Alone | None) -> bool:
    """Without its other callers, a shared function is sometimes optimised differently."""
    return alone is not None and all(
        _counts(kernel) == _counts(replace(kernel, binary=binary))
        for kernel, binary in zip(kernels, alone.binaries, strict=True)
    )


def _counterpart(kernel: Kernel, subjects: Iterable[Subject]) -> Kernel | None:
    named = [each.kernel for each in subjects if each.kernel.key == kernel.key and each.listed]
    return max(named, key=lambda each: likeness(kernel, each), default=None)


def likeness(old: Kernel, new: Kernel) -> int:
    """An edit may change the parameters of an instantiation, but those come last in its signature."""
    pairs = enumerate(zip(old.signature + "\0", new.signature + "\0", strict=False))
    return next((at for at, (a, b) in pairs if a != b), len(old.signature) + 1)


@dataclass(frozen=True)
class Trials:
    """For one version of one file. The edits of an attempt must not overlap."""

    path: Path
    context: Context
    compiler: Compiler
    early: bool = False
    """The whole file has not been compiled yet, and is not to be."""
    _counted: dict[object, list[Kernel | None]] = field(default_factory=dict)
    _proved: dict[object, tuple[list[Outcome], set[str]]] = field(default_factory=dict)

    def edited(self, edits: Sequence[Edit]) -> Context:
        return replace(self.context, snapshot=self.context.snapshot.edited(edits))

    async def _alone(self, attempt: Attempt, exact: bool, thorough: bool) -> Alone | None:
        """With `exact`, only if the same compile without the edits has the whole file's counts."""
        recipes = {each.recipe for each in attempt.kernels}
        if len(recipes) != 1 or None in recipes:
            return None
        contexts = [self.edited(attempt.edits)] + [self.context] * (exact and not self.early)

        async def compiled(context: Context) -> Alone | None:
            try:
                return await COMPILE_ALONE(attempt.kernels, context, self.compiler, attempt.edits if thorough else ())
            except ToolError:
                return None  # the whole file's compile will say why

        after, *before = await analysis.together(map(compiled, contexts))
        return after if all(_is_faithful(attempt.kernels, each) for each in before) else None

    async def counts(self, attempt: Attempt, exact: bool = False) -> list[Kernel | None]:
        """Each instantiation after the edits, with no listing. Inexact counts serve only to compare spellings."""
        if found := self._counted.get((attempt.identity, exact)):
            return found
        if alone := await self._alone(attempt, exact, thorough=False):
            pairs = zip(attempt.kernels, alone.binaries, strict=True)
            found = [replace(kernel, binary=binary, listing=None) for kernel, binary in pairs]
        elif self.early:
            return [None] * len(attempt.kernels)
        else:
            context, signatures = self.edited(attempt.edits), {each.signature for each in attempt.kernels}
            outcomes, _ = await analysis.compile_some(self.path, attempt.names, context, self.compiler, signatures)
            subjects = [subject for outcome in outcomes for subject in outcome.subjects]
            found = [_counterpart(kernel, subjects) for kernel in attempt.kernels]
        self._counted[attempt.identity, exact] = found
        return found

    async def sizes(self, attempts: Sequence[Attempt]) -> list[int | None]:
        """The instructions of each attempt's one kernel, or None if it does not compile."""
        found: list[int | None] = [None] * len(attempts)

        async def count(group: list[int]) -> None:
            kernels = await self.counts(joined(attempts[at] for at in group))
            if len(group) > 1 and not all(each and each.binary for each in kernels):
                await analysis.together(count([at]) for at in group)
                return
            for at, kernel in zip(group, kernels, strict=True):
                found[at] = kernel.binary.instructions if kernel and kernel.binary else None

        await analysis.together(map(count, batches(attempts)))
        return found

    async def _whole(self, attempt: Attempt) -> tuple[list[Outcome], set[str]]:
        if attempt.identity not in self._proved:
            context = self.edited(attempt.edits)
            self._proved[attempt.identity] = await analysis.compile_some(
                self.path, attempt.names, context, self.compiler
            )
        return self._proved[attempt.identity]

    async def _fault_in(self, path: Path, edits: Sequence[Edit]) -> str:
        """Of another file that the edits change."""

        async def troubles(context: Context) -> Counter[str]:
            source = context.snapshot.read(path)
            if source is None or not is_well_formed(source):
                return Counter(["it cannot be parsed"])
            builds = await asyncio.to_thread(analysis.plan, source, context)
            outcomes = await analysis.together(analysis.compile_build(each, self.compiler) for each in builds)
            lost = (each.kernel for outcome in outcomes for each in outcome.subjects if not each.kernel.binary)
            errors = [each.message for outcome in outcomes for each in outcome.problems]
            errors += (each.message for outcome in outcomes for each in outcome.crashes)
            return Counter([*errors, *(f"`{each.name}` has no counts" for each in lost)])

        after = await troubles(self.edited(edits))
        new = after and after - await troubles(self.context)
        return f"it would break {path.name}: {next(iter(new))}" if new else ""

    async def prove(self, attempt: Attempt, known: Sequence[Kernel]) -> Trial:
        """Compiles all that the edits could break. `known` are the file's kernels without the edits."""
        names = attempt.names
        if fault := cell_edits.objection(attempt.edits, self.path):
            return Trial(fault=fault)
        if alone := await self._alone(attempt, exact=True, thorough=True):
            outcomes = [await asyncio.to_thread(alone.read)]
        elif self.early:
            return Trial(fault="it cannot be compiled alone")
        else:
            outcomes, skipped = await self._whole(attempt)
            kernels = [each.kernel for outcome in outcomes for each in outcome.subjects if each.listed]
            if fault := _loss(known, kernels, skipped, attempt.kernels[0].key):
                return Trial([Outcome(crashes=each.crashes) for each in outcomes], fault, _any_failed(kernels))
        for path in sorted({edit.span.path for edit in attempt.edits} - {self.path}):
            if fault := await self._fault_in(path, attempt.edits):
                return Trial(fault=fault)
        own = (
            replace(outcome, subjects=[each for each in outcome.subjects if each.listed and each.kernel.key in names])
            for outcome in outcomes
        )
        outcomes = await analysis.together(analysis.disassemble(each, self.compiler) for each in own)
        failed = _any_failed(each.kernel for outcome in outcomes for each in outcome.subjects if each.kernel.binary)
        return Trial(outcomes, "its machine code could not be read" if failed else "", failed)


def _any_failed(kernels: Iterable[Kernel]) -> bool:
    return any(each.tool_failed for each in kernels)


def _loss(before: Sequence[Kernel], after: Sequence[Kernel], skipped: set[str], name: str) -> str:
    """Says so if a kernel has gone or lost its counts, or if the one that is being mended has none."""
    lost = Counter(each.key for each in after if not each.binary)
    lost -= Counter(each.key for each in before if not each.binary and each.key != name)
    gone = {name, *(each.key for each in before)} - {each.key for each in after} - (skipped - {name})
    if not lost and not gone:
        return ""
    return next((each.reason for each in after if each.key == name and each.reason), "a kernel would not compile")
