"""Plans the compiles of a CUDA C++ file. A header is compiled through the `.cu` files that include it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kernelsight.frontends.api import Build, Compiler, Context, Outcome, Subject
from kernelsight.frontends.cuda_cpp import includers, instances, project, targets, torch_headers
from kernelsight.frontends.cuda_cpp.build import compile_unit
from kernelsight.frontends.cuda_cpp.edits import CppDialect
from kernelsight.frontends.cuda_cpp.includes import gather
from kernelsight.frontends.cuda_cpp.kernels import Reader
from kernelsight.frontends.cuda_cpp.opt_ins import with_opt_ins_elsewhere
from kernelsight.frontends.cuda_cpp.options import Options, options_for
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.outcomes import noted
from kernelsight.model.findings import TOOL_ERROR, Finding
from kernelsight.model.jobs import ToolError
from kernelsight.model.kernel import Kernel, Problem
from kernelsight.model.text import Source, Span
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.names import template_parameters
from kernelsight.syntax.cpp.text import masked

SUFFIXES = (".cu", *project.HEADER_SUFFIXES, *project.CPP_SUFFIXES)
MAX_INCLUDERS = 3
"""How many files a header is compiled through."""
MAX_TRIED = 12
_DEFAULTS = "Nothing that is compiled here instantiates it, so its default template arguments are assumed."
_DEVICE_CODE = re.compile(r"\b__(?:global|device)__\b")


def _holds_one(kernel: Declared, problems: Sequence[Problem]) -> bool:
    extent = kernel.unit.locate(kernel.outer.start_byte, kernel.outer.end_byte)
    places = (span for each in problems for span in (each.span, *(related.span for related in each.related)))
    return extent is not None and any(map(extent.touches, places))


@dataclass(frozen=True)
class NvccBuild:
    source: Source
    readers: Sequence[Reader]
    """One for each file that is compiled, the most telling first."""
    options: Options
    python: str | None = None
    """The setting."""

    @property
    def kernels(self) -> Sequence[Kernel]:
        return self.readers[0].kernels

    async def _by_default(self, subjects: Sequence[Subject], compiler: Compiler) -> list[Subject]:
        """Templates that nothing instantiates get their default arguments. No error of theirs is the program's."""
        reader, spans = self.readers[0], {each.kernel.span for each in subjects if each.pins}
        kernels = [each for each in reader.defined if each.span in spans and instances.has_defaults(each)]
        counted: dict[Span, Subject] = {}
        while kernels:
            trial = replace(reader, unit=instances.with_defaults(reader.unit, kernels), unlisted=False)
            try:
                outcome = await compile_unit(trial, compiler, self.options.architectures, self.python)
            except ToolError:
                break
            counted = {each.kernel.span: each for each in outcome.subjects if each.kernel.binary}
            sound = [each for each in kernels if not _holds_one(each, outcome.problems)]
            kernels = sound if len(sound) < len(kernels) else []
        notes = (_DEFAULTS, *self._notes(reader))
        return [
            noted(replace(counted[each.kernel.span], pins=each.pins), notes).updated(signature_source="assumed")
            if each.pins and each.kernel.span in counted
            else each
            for each in subjects
        ]

    def _notes(self, reader: Reader) -> list[str]:
        through = [] if reader.unit.main == self.source.path else [f"Compiled through {reader.unit.main.name}."]
        return [*through, *self.options.notes]

    async def run(self, compiler: Compiler) -> Outcome:
        found: dict[object, Subject] = {}
        problems = list(self.options.problems)
        for reader in self.readers:
            try:
                outcome = await compile_unit(reader, compiler, self.options.architectures, self.python)
            except ToolError as error:
                if self.kernels:
                    raise
                message = f"This file was not checked: {error}."  # with no kernel to say so, it would read as clean
                return Outcome(crashes=[Finding(TOOL_ERROR, "warning", reader.anchor, message)])
            for subject in outcome.subjects:
                key = subject.kernel.span, subject.kernel.name, subject.kernel.signature
                if key not in found or (subject.kernel.binary and not found[key].kernel.binary):
                    found[key] = noted(subject, self._notes(reader))
            # What is wrong in the includer alone is shown there.
            problems += (
                each for each in outcome.problems if reader.unit.main == self.source.path or each.span != reader.anchor
            )
        compiled = {each.kernel.span for each in found.values() if each.kernel.binary}
        subjects = [
            each
            for each in found.values()
            if not (each.pins and not each.kernel.binary and each.kernel.span in compiled)
        ]
        return Outcome(await self._by_default(subjects, compiler), list(dict.fromkeys(problems)))


def completed(
    unit: Unit, options: Options, context: Context, sources: Sequence[Source], parts: Sequence[Span] = ()
) -> Unit:
    """With its target, and with what the comments of some files, and of parts of others, instantiate."""
    if torch_headers.ALWAYS not in unit.flags and torch_headers.included(unit.texts.values()):
        unit = replace(unit, flags=(torch_headers.ALWAYS, *unit.flags))
    unit = replace(unit, arch=targets.at_first(context.target, options.architectures, unit.texts.values()))
    return instances.with_pins(unit, sources, parts)


def unit_for(main: Source, source: Source, context: Context) -> tuple[Unit, Options]:
    options = options_for(main, source, context)
    unit = gather(main, options.flags, context.snapshot)
    return completed(unit, options, context, list(filter(None, map(context.snapshot.read, unit.texts)))), options


def _is_program(source: Source | None) -> bool:
    return source is not None and re.search(r"\bmain\s*\(", masked(source.plain)) is not None


def _outwards(main: Path, inclusions: Mapping[Path, Sequence[Path]], context: Context) -> list[Path]:
    """A file and the CUDA files that seem to include it, the outermost first. One with a `main` stands alone."""
    chain, tops = [main], []
    for path in chain:
        above = () if _is_program(context.snapshot.peek(path)) else inclusions[path]
        chain += (each for each in above if each not in chain)
        tops += [] if above else [path]
    compiled = project.compiled_among(chain, main, context.snapshot)
    return [*sorted(compiled, key=lambda path: path not in tops)[:MAX_INCLUDERS], main]


def _through_includers(source: Source, context: Context) -> Iterator[tuple[Unit, Options]]:
    """Files that use what the header defines come first."""
    snapshot = context.snapshot
    inclusions = project.inclusions(source.path, snapshot)
    mains = list(filter(None, map(snapshot.peek, project.compiled_among(inclusions, source.path, snapshot))))
    headers = (path for path in inclusions if path != source.path and path.suffix in project.HEADER_SUFFIXES)
    users = includers.users(source, list(filter(None, map(snapshot.peek, headers))), mains)
    count, covered = 0, set[Path]()
    for main in [*users, *(each for each in mains if each not in users)][:MAX_TRIED]:
        if count and (count == MAX_INCLUDERS or main not in users):
            return
        outwards = () if main.path in covered else _outwards(main.path, inclusions, context)
        units = (unit_for(each, source, context) for each in map(context.snapshot.read, outwards) if each)
        if found := next((each for each in units if {source.path, main.path} <= each[0].reached), None):
            yield found
            unit, count = found[0], count + 1
            covered |= unit.reached
            own = [each for each in unit.declarations.kernels if each.unit is unit.texts[source.path]]
            if own and not any(map(template_parameters, own)):
                return  # another file would give the same kernels


def reader_for(unit: Unit, source: Source, context: Context, with_others: bool = True) -> Reader:
    return Reader(
        unit,
        replace(context.target, arch=unit.arch or context.target.arch),
        anchor=Span(source, 0, source.line_span(0).end),
        owns=lambda span: span.path == source.path,
        launches=lambda declared, entry: with_opt_ins_elsewhere(
            instances.launches_of(unit, declared, entry.name, entry.template), entry.name, unit, context.snapshot
        ),
        dialect=partial(CppDialect, unit, context.snapshot),
        uninstantiated="nothing instantiates this template; a `kernelsight: instantiate` comment can",
        pinnable=True,
        unlisted=with_others and context.other_files and _has_device_functions(unit, source),
    )


def _has_device_functions(unit: Unit, source: Source) -> bool:
    marks = unit.declarations.spellings("__device__")
    return not marks.isdisjoint(re.findall(r"\w+", unit.texts[source.path]))


def _may_hold_kernels(source: Source) -> bool:
    if source.path.suffix in project.HEADER_SUFFIXES:
        return source.path.suffix == ".cuh" or _DEVICE_CODE.search(source.text) is not None
    return project.is_compiled_as_cuda(source)


def _may_be_included(source: Source, context: Context) -> bool:
    """The search is made on a branch, so that a file which nothing includes does not rest on every other file."""
    if source.path.suffix in project.HEADER_SUFFIXES:
        return True
    return not _is_program(source) and bool(project.including(source.path, context.snapshot.branch()))


def plan(source: Source, context: Context) -> list[Build]:
    """Some projects include `.cu` files as they do headers."""
    if not _may_hold_kernels(source):
        return []
    units = list(_through_includers(source, context)) if _may_be_included(source, context) else []
    units = units or [unit_for(source, source, context)]
    readers = [reader_for(unit, source, context) for unit, _ in units]
    if not any(_DEVICE_CODE.search(text) for text in readers[0].unit.texts.values()):
        return []
    return [NvccBuild(source, readers, units[0][1], context.settings.python)]


def kernel_headers(source: Source, context: Context) -> list[Path]:
    """The project's headers that hold kernels of a `.cu` file."""
    if not project.is_compiled_as_cuda(source):
        return []
    unit = gather(source, options_for(source, source, context).flags, context.snapshot)
    headers = (path for path in unit.texts if path != source.path and path.suffix in SUFFIXES)
    return [path for path in headers if "__global__" in masked(unit.texts[path]) and path in unit.reached]


def configuration(source: Source, context: Context) -> object:
    if not _may_hold_kernels(source):
        return None
    options = options_for(source, source, context)
    unit = gather(source, options.flags, context.snapshot)
    torch = torch_headers.included(unit.texts.values()) and torch_headers.installed(context.settings.python)
    found = project.find_root(source.path), _may_be_included(source, context), torch
    return unit.flags, list(unit.texts), options.notes, options.architectures, found
