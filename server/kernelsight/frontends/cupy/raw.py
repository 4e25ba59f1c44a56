"""Plans the compiles of `cupy.RawKernel` and `cupy.RawModule`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kernelsight.frontends.api import Compiler, Context, Outcome
from kernelsight.frontends.cupy.compiling import Code
from kernelsight.frontends.cupy.definitions import CUPY
from kernelsight.frontends.cupy.edits import Host
from kernelsight.frontends.embedded import name_expressions, options
from kernelsight.frontends.embedded.definitions import Definition, merged
from kernelsight.frontends.embedded.host import launches_among
from kernelsight.frontends.embedded.text import unit_of
from kernelsight.frontends.outcomes import excused
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol
from kernelsight.model.kernel import Kernel, Launch


def read_launch(event: Symbol) -> Launch:
    return CUPY.calling.read(event)


@dataclass(frozen=True)
class RawBuild:
    definition: Definition
    code: Code
    notes: tuple[str, ...]
    shortened: dict[str, str]

    @property
    def kernels(self) -> Sequence[Kernel]:
        found = self.code.reader.kernels or [Kernel(self.definition.label, self.code.anchor, self.code.context.target)]
        return [replace(self.code.placed(each), signature_source=self.definition.signature_source) for each in found]

    async def run(self, compiler: Compiler) -> Outcome:
        outcome = self.definition.described(await self.code.run(compiler, self.kernels), self.notes)
        outcome = name_expressions.with_notes(outcome, self.shortened)
        if self.code.jitify and outcome.problems:
            return excused(outcome, "with Jitify's standard headers but not its search for others", "add `-I`")
        return self.definition.judged(outcome)


def _build(definition: Definition, run: Interpreter, context: Context) -> RawBuild:
    given, host = definition.given, Host(run, definition.made)
    named = host.named_launches()
    named += [(entry.name, launch) for entry in definition.recorded for launch in entry.likely_launches]
    backend = str(given.get("backend", "nvrtc"))
    kept, notes = options.sift(given.get("options", ()), backend, definition.anchor.path)
    names, shortened = name_expressions.chosen(given.get("name_expressions", ()), {name for name, _ in named})
    code = Code(
        unit_of(definition.text("code"), kept, context.snapshot),
        context,
        definition.anchor,
        host,
        partial(launches_among, named),
        backend,
        names,
        translate_cucomplex=bool(given.get("translate_cucomplex")),
        jitify=bool(given.get("jitify")) or "-DCUPY_USE_JITIFY" in kept,
    )
    return RawBuild(definition, code, notes, shortened)


def builds(definitions: Sequence[Definition], run: Interpreter, context: Context) -> Iterator[RawBuild]:
    return (_build(each, run, context) for each in merged(definitions))
