"""Plans the compile of a CUDA C++ file with nvcc."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from kernelsight.frontends.api import Build, Compiler, Context, Outcome
from kernelsight.frontends.cuda_cpp import flags
from kernelsight.frontends.cuda_cpp.edits import CppDialect
from kernelsight.frontends.cuda_cpp.guard import compile_guarded
from kernelsight.frontends.cuda_cpp.includes import gather
from kernelsight.frontends.cuda_cpp.kernels import Entry, Reader
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import NvccJob
from kernelsight.model.kernel import Kernel, Launch, Problem
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.names import Resolver

SUFFIXES = (".cu", ".cuh")


def _launches(unit: Unit, declared: Declared | None, entry: Entry) -> list[Launch]:
    """The launches that may be of this instantiation."""
    resolver = Resolver(unit.declarations)
    wanted, found = resolver.spelt_arguments(entry.template), []
    for node, launch in unit.launch_sites:
        if node.op != entry.name or (declared and len(node.children) - 1 > len(declared.parameters)):
            continue
        explicit = node.detail.children if node.detail else []
        given = resolver.template_arguments(declared, explicit, node.children[1:]) if declared else []
        differs = (
            (a.type.bits and b.type.bits and a.type != b.type)
            if a.op == "type"
            else None not in (a.value, b.value) and a.value != b.value
            for a, b in zip(wanted, given, strict=False)
            if a and b
        )
        found += [] if any(differs) else [launch]
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class NvccBuild:
    reader: Reader
    problems: Sequence[Problem]

    @property
    def kernels(self) -> Sequence[Kernel]:
        return self.reader.kernels

    def _job(self, unit: Unit) -> NvccJob:
        files = tuple((path, str(text)) for path, text in unit.texts.items())
        return NvccJob(unit.main, files, unit.flags, self.reader.target.arch)

    async def run(self, compiler: Compiler) -> Outcome:
        unit = self.reader.unit
        probe = replace(self._job(unit), stage="probe")
        guarded = await compile_guarded(compiler, unit, self.reader.target, self._job, probe)
        outcome = await asyncio.to_thread(self.reader.outcome, guarded)
        return Outcome(outcome.subjects, [*self.problems, *outcome.problems])


def plan(source: Source, context: Context) -> list[Build]:
    if source.path.suffix not in SUFFIXES:
        return []
    given, problems = flags.from_comments(source)
    unit = gather(source, given, context.snapshot)
    if not any("__global__" in text for text in unit.texts.values()):
        return []
    reader = Reader(
        unit,
        context.target,
        anchor=source.line_span(0),
        owns=lambda span: span.path == source.path,
        launches=partial(_launches, unit),
        dialect=partial(CppDialect, unit, context.snapshot),
        uninstantiated="nothing instantiates this template",
    )
    return [NvccBuild(reader, problems)]
