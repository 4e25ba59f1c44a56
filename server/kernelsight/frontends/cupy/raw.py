"""Plans the compiles of `cupy.RawKernel` and `cupy.RawModule`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kernelsight.frontends.api import Compiler, Context, Outcome
from kernelsight.frontends.cuda_cpp.kernels import Entry
from kernelsight.frontends.cupy import options
from kernelsight.frontends.cupy.compiling import Code
from kernelsight.frontends.cupy.definitions import Definition
from kernelsight.frontends.cupy.edits import Host
from kernelsight.frontends.cupy.launch import read_launch
from kernelsight.frontends.embedded.text import unit_of
from kernelsight.frontends.outcomes import excused, noted
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol, Value
from kernelsight.model.kernel import Kernel, Launch, SignatureSource
from kernelsight.syntax.cpp.declarations import Declared

MAX_INSTANTIATIONS = 8
"""Of one template. A module that lists every pair of dtypes would take minutes."""


def _launched_name(callee: Symbol, made: Sequence[Symbol]) -> Value:
    if callee in made:
        return callee.argument(1, "name")
    if callee.op == "call" and callee.parts[0].name == "get_function" and callee.parts[0].parts[0] in made:
        return callee.argument(0, "name")
    return None


def _named_launches(definition: Definition, run: Interpreter) -> list[tuple[str, Launch]]:
    named = ((_launched_name(event.parts[0], definition.made), event) for event in run.events)
    found = [(str(name), read_launch(event)) for name, event in named if isinstance(name, str)]
    return found + [(entry.name, launch) for entry in definition.recorded for launch in entry.likely_launches]


def _squeezed(name: str) -> str:
    return "".join(name.split())


def _launches(named: Sequence[tuple[str, Launch]], _declared: Declared | None, entry: Entry) -> list[Launch]:
    """A launch of one instantiation is not one of another. Where the spellings differ, it is left out."""

    def fits(name: str) -> bool:
        base, bracket, template = _squeezed(name).partition("<")
        same = not bracket or not entry.template or template[:-1] == _squeezed(",".join(entry.template))
        return same and base.rpartition("::")[2] == entry.name

    return list(dict.fromkeys(launch for name, launch in named if fits(name)))


def _chosen(names: Sequence[str], launched: set[str]) -> tuple[list[str], dict[str, str]]:
    """The name expressions to compile, those that are launched first, and a note for each template that has more."""
    templates: dict[str, list[str]] = defaultdict(list)
    for name in sorted(dict.fromkeys(names), key=lambda each: each not in launched):
        templates[name.partition("<")[0].rpartition("::")[2].strip()].append(name)
    notes = {
        template: f"{MAX_INSTANTIATIONS} of the {len(each)} instantiations in `name_expressions` are compiled."
        for template, each in templates.items()
        if len(each) > MAX_INSTANTIATIONS
    }
    return [name for each in templates.values() for name in each[:MAX_INSTANTIATIONS]], notes


@dataclass(frozen=True)
class RawBuild:
    definition: Definition
    code: Code
    notes: tuple[str, ...]
    shortened: dict[str, str]

    @property
    def _source(self) -> SignatureSource:
        return "declared" if self.definition.origin == "read" else self.definition.origin

    @property
    def kernels(self) -> Sequence[Kernel]:
        label = str(self.definition.text("name")) or self.definition.constructor
        found = self.code.reader.kernels or [Kernel(label, self.code.anchor, self.code.context.target)]
        return [replace(self.code.placed(each), signature_source=self._source) for each in found]

    async def run(self, compiler: Compiler) -> Outcome:
        outcome = await self.code.run(compiler, self.kernels)
        text = self.definition.text("code")
        statements = tuple(filter(None, [self.definition.site.span, text.locate(0, 1)]))
        subjects = [
            noted(each, [*self.notes, *filter(None, [self.shortened.get(each.kernel.name)])]).updated(
                signature_source=self._source, statements=statements
            )
            for each in outcome.subjects
        ]
        outcome = replace(outcome, subjects=subjects)
        if self.code.jitify and outcome.problems:
            return excused(outcome, "with Jitify's standard headers but not its search for others")
        assumed = " and ".join(self.definition.assumptions)
        return excused(outcome, f"if {assumed}") if assumed else outcome


def _build(definition: Definition, run: Interpreter, context: Context) -> RawBuild:
    given, named = definition.given, _named_launches(definition, run)
    backend = str(given.get("backend", "nvrtc"))
    kept, notes = options.sift(given.get("options", ()), backend, definition.anchor.path)
    names, shortened = _chosen(given.get("name_expressions", ()), {name for name, _ in named})
    code = Code(
        unit_of(definition.text("code"), kept, context.snapshot),
        context,
        definition.anchor,
        Host(run, definition.made),
        partial(_launches, named),
        backend,
        names,
        translate_cucomplex=bool(given.get("translate_cucomplex")),
        jitify=bool(given.get("jitify")) or "-DCUPY_USE_JITIFY" in kept,
    )
    return RawBuild(definition, code, (*definition.notes, *notes), shortened)


def builds(definitions: Sequence[Definition], run: Interpreter, context: Context) -> Iterator[RawBuild]:
    """Places that take different kernels from one source share a compile, as they do in CuPy."""
    shared: dict[object, list[Definition]] = {}
    for each in definitions:
        given = {name: value for name, value in each.given.items() if name != "name"}
        shared.setdefault((repr(given), each.text("code").locate(0, 1)), []).append(each)
    for same in shared.values():
        made, recorded = [m for each in same for m in each.made], [r for each in same for r in each.recorded]
        yield _build(replace(same[0], made=made, recorded=recorded), run, context)
