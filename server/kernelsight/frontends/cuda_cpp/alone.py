"""Compiles chosen instantiations without the rest of their file. They are those that an earlier compile gave."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from kernelsight.binary.cubin import read_kernels
from kernelsight.frontends.api import Alone, Compiler, Context, Outcome
from kernelsight.frontends.cuda_cpp import flags, instances, jobs
from kernelsight.frontends.cuda_cpp.guard import Guarded
from kernelsight.frontends.cuda_cpp.kernels import Entry, read_entry
from kernelsight.frontends.cuda_cpp.plan import reader_for, unit_for
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import CutJob, Result
from kernelsight.model.kernel import Kernel, Recipe
from kernelsight.model.machine import Binary
from kernelsight.model.recent import recent
from kernelsight.model.text import Edit, Source
from kernelsight.syntax.cpp.outline import Item, outline
from kernelsight.syntax.cpp.text import masked

log = logging.getLogger(__name__)
_HARMLESS = re.compile(r"\s*(?:#\s*include\b.*\s*)*")
"""Text that can be put between declarations with no effect on them, once its comments are blanked."""
_MACRO_LINE = re.compile(r"#\s*(?:define|undef|if|el|endif)")
_FUNCTION_ADDRESS = re.compile(r"&\((?:.*?\s)??([\w:]+(?:<.*>)?)\(.*\)\)")


def _spelt(argument: str) -> str:
    """A demangled template argument as C++. The address of a function is demangled with its parameters."""
    found = _FUNCTION_ADDRESS.fullmatch(argument)
    return f"&{found[1]}" if found else argument.replace("decltype(nullptr)0", "nullptr")


def _is_overloaded(name: str, texts: Iterable[str]) -> bool:
    definition = re.compile(rf"\bvoid\s[^;{{}}]{{0,200}}?\b{re.escape(name)}\s*\([^;{{}}]*\{{")
    return sum(len(definition.findall(text)) for text in texts if name in text) > 1


def _reference(at: int, entry: Entry, unit: Unit) -> str:
    name = entry.name + (f"<{', '.join(map(_spelt, entry.template))}>" if entry.template else "")
    if entry.parameters and _is_overloaded(entry.name, unit.texts.values()):
        name = f"*static_cast<void (*){entry.parameters}>(&{name})"
    return instances.reference(f"kernelsight_{at}", name, entry.scope)


def cut_job(unit: Unit, recipe: Recipe, symbols: Sequence[str]) -> CutJob:
    """It reads none of the unit's declarations, so it need not wait for them."""
    unit = replace(unit, flags=tuple(flags.settled([*unit.flags, *recipe.added_flags])), arch=recipe.arch or unit.arch)
    whole = jobs.whole(unit) if recipe.without_headers is None else jobs.slice_for_nvcc(recipe.without_headers, unit)
    entries = sorted(set(map(read_entry, symbols)))
    return CutJob(whole, "".join(_reference(at, entry, unit) for at, entry in enumerate(entries)))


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


def _same_instantiation(symbol: str, binaries: Mapping[str, Binary]) -> Binary | None:
    """A static kernel's symbol holds a hash of its file, and an edit may have changed the parameters."""
    wanted = read_entry(symbol)
    alike = {entry: each for name, each in binaries.items() if (entry := read_entry(name))[:3] == wanted[:3]}
    return alike.get(wanted) or (next(iter(alike.values())) if len(alike) == 1 else None)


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
    binaries = [found for symbol in symbols if (found := _same_instantiation(symbol, built))]
    read = partial(_read, unit, source, context, result, kernels)
    return Alone(binaries, read) if len(binaries) == len(kernels) else None
