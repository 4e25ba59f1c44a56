"""Compiles CUDA C++ that a Python file holds or generates, and places the outcome in that file."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from kernelsight.agent.messages.cupy import CompileRequest, Details, PrepareRequest
from kernelsight.frontends.api import Compiler, Context, Outcome
from kernelsight.frontends.cuda_cpp import flags
from kernelsight.frontends.cuda_cpp.guard import compile_guarded
from kernelsight.frontends.cuda_cpp.kernels import Entry, Reader
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.cupy.edits import CupyDialect, Host
from kernelsight.frontends.embedded import name_expressions
from kernelsight.frontends.embedded.lasting import with_lasting
from kernelsight.frontends.embedded.placing import nul_character, placed_kernel, placed_outcome
from kernelsight.frontends.embedded.text import FILE
from kernelsight.frontends.outcomes import noted
from kernelsight.frontends.python_host import choose_python, run_agent
from kernelsight.model.jobs import AgentJob, Job, NvccJob
from kernelsight.model.kernel import Kernel, Launch
from kernelsight.model.text import Span
from kernelsight.syntax.cpp.declarations import Declared

_GENERATED = {FILE.name: "the code that CuPy generates", "__nv_name_map": "`name_expressions`"}
_CUCOMPLEX = re.compile(r'#[ \t]*include[ \t]*[<"]cuComplex\.h[>"]')


async def ask(compiler: Compiler, context: Context, request: Mapping[str, object]) -> Details:
    return cast(Details, (await run_agent(compiler, context, "cupy", request))[0].details)


@dataclass(frozen=True)
class Code:
    """One compile of CuPy's."""

    unit: Unit
    context: Context
    anchor: Span
    host: Host
    launches: Callable[[Declared | None, Entry], Sequence[Launch]] = lambda _declared, _entry: ()
    backend: str = "nvrtc"
    name_expressions: Sequence[str] = ()
    translate_cucomplex: bool = False
    jitify: bool = False
    respelt: Mapping[str, str] = field(default_factory=dict)
    """What stands in the unit to make generated code plain for the rules, and what the compiler gets in its place."""

    @property
    def reader(self) -> Reader:
        return Reader(
            self.unit,
            self.context.target,
            self.anchor,
            owns=lambda span: True,
            launches=self.launches,
            dialect=lambda declared: CupyDialect(self.unit, self.context.snapshot, declared, host=self.host),
            uninstantiated=name_expressions.UNINSTANTIATED,
        )

    def _source(self, unit: Unit) -> str:
        text = str(unit.texts[FILE])
        for plain, real in self.respelt.items():
            text = text.replace(plain, real)
        return text

    def _nvrtc_job(self, unit: Unit, python: str) -> Job:
        request = CompileRequest(
            task="compile",
            arch=self.context.target.arch,
            source=self._source(unit),
            file=str(FILE),
            headers={str(path): text for path, text in unit.texts.items() if path != FILE},
            options=list(unit.flags),
            name_expressions=list(self.name_expressions),
            translate_cucomplex=self.translate_cucomplex,
            jitify=self.jitify,
        )
        return AgentJob("cupy", json.dumps(request), python)

    def _nvcc_job(self, unit: Unit, options: Sequence[str], before: str = "", after: str = "") -> NvccJob:
        text = self._source(unit)
        text = _CUCOMPLEX.sub("#include <cupy/cuComplex_bridge.h>", text) if self.translate_cucomplex else text
        texts = {**unit.texts, FILE: f"{before}\n#line 1\n{text}{after}"}
        files = tuple((path, str(each)) for path, each in texts.items())
        return NvccJob(FILE, files, tuple(flags.sift(options, Path("/"))[0]), self.context.target.arch)

    async def _job_maker(self, compiler: Compiler, python: str) -> Callable[[Unit], Job]:
        if self.backend != "nvcc":
            return lambda unit: self._nvrtc_job(unit, python)
        given = list(self.unit.flags)
        request = PrepareRequest(task="prepare", options=given, translate_cucomplex=self.translate_cucomplex)
        (added,) = (await ask(compiler, self.context, request))["generated"]
        options = [each for each in added["options"] if "ftz=" not in each] + ["-ftz=true"]
        return lambda unit: self._nvcc_job(unit, options, added["source"])

    async def run(self, compiler: Compiler, pending: Sequence[Kernel]) -> Outcome:
        """`pending` stands in where the text is so broken that it shows no kernel."""
        if refused := nul_character(self.unit.texts[FILE], self.anchor):
            return placed_outcome(refused, pending, self.anchor, _GENERATED, self.placed)
        python, notes = await choose_python(compiler, self.context, "cupy")
        job_of = await self._job_maker(compiler, python)
        # NVRTC gives no remarks on loops, so nvcc is the probe here too.
        taken = name_expressions.references(self.name_expressions)
        probe = job_of(self.unit)
        probe = probe if isinstance(probe, NvccJob) else self._nvcc_job(self.unit, self.unit.flags, after=taken)
        guarded = await compile_guarded(compiler, self.unit, self.context.target, job_of, replace(probe, stage="probe"))
        outcome = await asyncio.to_thread(self.reader.outcome, guarded)
        if not guarded.result.cubin:
            problems = with_lasting(outcome.problems, guarded.result, self.unit.texts[FILE], self.anchor)
            outcome = replace(outcome, problems=problems)
        outcome = placed_outcome(outcome, pending, self.anchor, _GENERATED, self.placed)
        return replace(outcome, subjects=[noted(each, notes) for each in outcome.subjects])

    def placed(self, kernel: Kernel) -> Kernel:
        """Only a raw kernel has a place of its own: the others are named and placed by their constructors."""
        if self.host.is_raw:
            return replace(placed_kernel(kernel, self.anchor), passing="bytes")
        return replace(kernel, passing="generated")
