"""Compiles chosen instantiations without the rest of their file. They are those that an earlier compile gave."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from kernelsight.binary.cubin import read_kernels
from kernelsight.frontends.api import Alone, Compiler, Context, Outcome
from kernelsight.frontends.cuda_cpp.cuts import cut_job, same_instantiation
from kernelsight.frontends.cuda_cpp.guard import Guarded
from kernelsight.frontends.cuda_cpp.plan import reader_for, unit_for
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import CutJob, Result
from kernelsight.model.kernel import Kernel
from kernelsight.model.recent import recent
from kernelsight.model.text import Edit, Source
from kernelsight.syntax.cpp.outline import Item, outline
from kernelsight.syntax.cpp.text import masked

log = logging.getLogger(__name__)
_HARMLESS = re.compile(r"\s*(?:#\s*include\b.*\s*)*")
"""Text that can be put between declarations with no effect on them, once its comments are blanked."""
_MACRO_LINE = re.compile(r"#\s*(?:define|undef|if|el|endif)")


@recent(16)
def _functions(source: Source) -> list[Item]:
    return [item for item in outline(source.plain) if item.function and item.body is not None]


def _checking(job: CutJob, edits: Iterable[Edit]) -> CutJob | None:
    """The job, with what some edits could break. None if that could be anything."""
    edited, redeclared = set[str](), set[str]()
    for edit in edits:
        span = edit.span
        if not span.text and _HARMLESS.fullmatch(masked(edit.text)):
            continue
        item = next((each for each in _functions(span.source) if each.start <= span.start <= span.end < each.end), None)
        if item is None or item.function == "operator" or _MACRO_LINE.search(span.text + edit.text):
            return None
        head = item.code[: item.name_at - item.start]
        if span.start <= (item.body or 0) or "__device__" in head:
            redeclared.add(item.function)
        elif "__global__" not in head:
            edited.add(item.function)
    return replace(job, edited=tuple(sorted(edited | redeclared)), redeclared=tuple(sorted(redeclared)))


def _read(unit: Unit, source: Source, context: Context, result: Result, kernels: Sequence[Kernel]) -> Outcome:
    notes, recipe = {each.name: each.notes for each in kernels}, kernels[0].recipe
    subjects = replace(reader_for(unit, source, context), unlisted=False).outcome(Guarded(result, {})).subjects
    found = [
        each.updated(notes=notes.get(each.kernel.name, ()), recipe=recipe) for each in subjects if each.kernel.binary
    ]
    if recipe and recipe.arch:
        found = [each.updated(target=replace(context.target, arch=recipe.arch)) for each in found]
    return Outcome(found)


async def compile_alone(
    kernels: Sequence[Kernel], context: Context, compiler: Compiler, edits: Sequence[Edit] = ()
) -> Alone | None:
    recipe, symbols = kernels[0].recipe, [each.binary.symbol for each in kernels if each.binary]
    source, main = context.snapshot.read(kernels[0].span.path), recipe and context.snapshot.read(recipe.main)
    if recipe is None or source is None or main is None:
        return None

    def prepare() -> tuple[Unit, CutJob | None]:
        unit, _ = unit_for(main, source, context)
        return unit, _checking(cut_job(unit, recipe, symbols), (each for each in edits if each.span.path in unit.texts))

    unit, job = await asyncio.to_thread(prepare)
    result = await compiler.run(job) if job else Result(log="an edit lies outside the functions")
    if not result.cubin:
        log.debug("%s: %s cannot be compiled alone: %s", source.path, kernels[0].name, result.log.strip()[:300])
        return None
    built = await asyncio.to_thread(read_kernels, result.cubin, result.log, kernels[0].target.capability[0], result.ptx)
    binaries = [found for symbol in symbols if (found := same_instantiation(symbol, built))]
    read = partial(_read, unit, source, context, result, kernels)
    return Alone(binaries, read) if len(binaries) == len(kernels) else None
