"""Plans the compiles of `cupy.RawKernel` and `cupy.RawModule`."""

from __future__ import annotations

import ast
import asyncio
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kernelsight.agent.messages.cupy import CupyRequest
from kernelsight.frontends.api import Build, Compiler, Context, Outcome, Settled
from kernelsight.frontends.cuda_cpp import flags
from kernelsight.frontends.cuda_cpp.guard import compile_guarded
from kernelsight.frontends.cuda_cpp.kernels import Entry, Reader
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.cupy.edits import CupyDialect, Host
from kernelsight.frontends.python_host import unparsed
from kernelsight.launches.python import arrays, strings
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.operators import items
from kernelsight.launches.python.trace import arguments, dimensions, part_span, trace
from kernelsight.launches.python.values import Symbol, is_known, why_unknown
from kernelsight.model.jobs import AgentJob, NvccJob
from kernelsight.model.kernel import Kernel, Launch
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.text import without_comments
from kernelsight.syntax.python.module import PythonSyntaxError

CONSTRUCTORS = {"RawKernel", "RawModule"}
FILE = Path("/kernelsight/kernel.cu")
MAX_VARIANTS = 4
"""How many different sources are compiled for one place that makes a kernel."""


def _watches(name: str) -> bool:
    return name.partition(".")[0] == "cupy" and name.rpartition(".")[2] in CONSTRUCTORS


def _launch(event: Symbol) -> Launch:
    """`kernel(grid, block, args, shared_mem=...)`."""
    node = event.site.node if event.site else None
    written = dict(zip(("grid", "block", "args"), getattr(node, "args", ()), strict=False))
    written |= {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ())}
    listed = written.get("args")
    return Launch(
        event.span,
        arguments(
            event.argument(2, "args"), event.site, listed.elts if isinstance(listed, ast.Tuple | ast.List) else []
        ),
        dimensions(event.argument(0, "grid")),
        dimensions(event.argument(1, "block")),
        arrays.as_int(event.keywords.get("shared_mem") or 0),
        *(part_span(event.site, written.get(name)) for name in ("grid", "block", "shared_mem")),
    )


def _launches(
    made: Sequence[Symbol], events: Sequence[Symbol], _declared: Declared | None, entry: Entry
) -> list[Launch]:
    found = []
    for event in events:
        callee = event.parts[0]
        name = callee.argument(1, "name") if callee in made else None
        if callee.op == "call" and callee.parts[0].name == "get_function" and callee.parts[0].parts[0] in made:
            name = callee.argument(0, "name")
        if isinstance(name, str) and name.partition("<")[0].rpartition("::")[2] == entry.name:
            found.append(_launch(event))
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class RawBuild:
    reader: Reader
    name_expressions: Sequence[str]
    translate_cucomplex: bool
    label: str

    @property
    def kernels(self) -> Sequence[Kernel]:
        return self.reader.kernels or [Kernel(self.label, self.reader.anchor, self.reader.target)]

    def _job(self, unit: Unit) -> AgentJob:
        request = CupyRequest(
            arch=self.reader.target.arch,
            source=unit.texts[FILE],
            file=str(FILE),
            options=list(unit.flags),
            name_expressions=list(self.name_expressions),
            translate_cucomplex=self.translate_cucomplex,
        )
        return AgentJob("cupy", json.dumps(request))

    async def run(self, compiler: Compiler) -> Outcome:
        unit, target = self.reader.unit, self.reader.target
        # NVRTC gives no remarks on loops, so nvcc is the probe here too.
        taken = "".join(f"\nauto* kernelsight_{at} = &{name};" for at, name in enumerate(self.name_expressions))
        probe = NvccJob(
            FILE, ((FILE, unit.texts[FILE] + taken),), tuple(flags.sift(unit.flags, Path("/"))[0]), target.arch, "probe"
        )
        guarded = await compile_guarded(compiler, unit, target, self._job, probe)
        return await asyncio.to_thread(self.reader.outcome, guarded)


def _build(made: Sequence[Symbol], run: Interpreter, context: Context) -> Build:
    """`made` holds constructions that are all alike."""
    first = made[0]
    assert first.site
    single = first.callee.endswith("RawKernel")
    anchor = part_span(first.site, getattr(first.site.node, "func", None)) or first.site.span
    name = first.argument(1, "name") if single else None
    label = str(name) if isinstance(name, str) else first.callee.rpartition(".")[2]
    given = {
        "source": first.argument(0, "code"),
        "options": first.argument(2 if single else 9, "options", ()),
        "name expressions": first.keywords.get("name_expressions") or (),
    }
    for what, value in given.items():
        if not is_known(value) or (what == "source") != isinstance(value, str):
            reason = "it loads compiled code" if value is None else f"its {what} cannot be read: {why_unknown(value)}"
            return Settled([Kernel(label, anchor, context.target, reason=reason)])
    options, names = ([str(each) for each in items(given[what]) or ()] for what in ("options", "name expressions"))
    unit = Unit(FILE, {FILE: without_comments(strings.mapped(given["source"]))}, tuple(options))
    reader = Reader(
        unit,
        context.target,
        anchor,
        owns=lambda span: True,
        launches=partial(_launches, made, run.events),
        dialect=partial(CupyDialect, unit, context.snapshot, host=Host(run, made)),
        uninstantiated="no entry of `name_expressions` instantiates this template",
    )
    return RawBuild(reader, names, first.keywords.get("translate_cucomplex") is True, label)


def plan(source: Source, context: Context) -> Sequence[Build]:
    if source.path.suffix != ".py" or not any(word in source.text for word in CONSTRUCTORS):
        return []
    try:
        run = trace(source, context.snapshot, _watches, CONSTRUCTORS)
    except PythonSyntaxError as error:
        return unparsed(source, context, error, r"__global__\s+void\s+(\w+)")
    sites: dict[ast.AST, dict[str, list[Symbol]]] = {}
    for event in run.events:
        if _watches(event.callee) and event.site and event.site.source == source:
            # Sources that differ in fractions alone compile alike, so the first stands for them all.
            known = is_known(event.argument(0, "code"))
            variant = re.sub(r"\d+\.\d+", "0.0", repr((event.parts[1:], event.keywords))) if known else ""
            sites.setdefault(event.site.node, {}).setdefault(variant, []).append(event)
    return [
        _build(variants[variant], run, context)
        for variants in sites.values()
        for variant in [each for each in variants if each or len(variants) == 1][:MAX_VARIANTS]
    ]
