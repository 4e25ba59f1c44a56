"""Plans one compile for each signature of a ufunc, and for each dtype that a reduction is given."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from dataclasses import replace

from kernelsight.frontends.api import Build, Context, NoCompile
from kernelsight.frontends.numba.discovery import Dispatcher
from kernelsight.frontends.numba.plan import Planned, Planner
from kernelsight.frontends.numba.signatures import Signature, as_tuple, pins
from kernelsight.frontends.python_host import PythonFrontend
from kernelsight.frontends.reasons import reason
from kernelsight.frontends.signatures.kinds import Kind
from kernelsight.frontends.ufuncs.discovery import Ufunc, kind_of, ufuncs
from kernelsight.frontends.ufuncs.edits import GENERATED, UfuncDialect
from kernelsight.launches.python.dtypes import DTYPES
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.operators import items
from kernelsight.launches.python.values import describe, why_unknown
from kernelsight.launches.recording import Recorded, Recording
from kernelsight.model.kernel import Kernel, Launch
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import name_span

_REDUCING = Launch(None, block=(128,))
_NOTES = {
    "vectorize": "It is compiled as the kernel that `vectorize` builds around it, for contiguous arrays.",
    "guvectorize": "It is compiled as the kernel that `guvectorize` builds around it.",
    "reduce": "It is compiled as the kernel that `cuda.reduce` builds around it, for a contiguous array.",
}


class _UfuncPlanner(Planner):
    def __init__(self, run: Interpreter, context: Context, made: Sequence[Ufunc]) -> None:
        super().__init__(run, context, Recording())
        self.ufuncs = {(found := each.as_dispatcher()).made: (found, each) for each in made}

    def _signatures(self, found: Dispatcher, entry: Recorded | None) -> list[Signature]:
        ufunc = self.ufuncs[found.made][1]
        launches = (_REDUCING,) if ufunc.kind == "reduce" else ()
        if pinned := [Signature(as_tuple(pin.text), "pinned", launches, pin) for pin in pins(found)]:
            return pinned
        if ufunc.kind != "reduce":
            return [Signature(each, "declared", (), ufunc.options.span) for each in items(ufunc.signatures) or ()]
        reduced = (describe(each.argument(0, "arr")) for each in self._run.events if each.parts[0] is ufunc.made)
        dtypes = dict.fromkeys(Kind(each.dtype, 0).spell() for each in reduced if each and each.dtype in DTYPES)
        seen = [Signature(f"({each}, {each})", "launch", launches, certain=False) for each in dtypes]
        return seen or [Signature((Kind(ndim=0),) * 2, "assumed", launches)]

    def _plan(
        self,
        found: Dispatcher,
        entry: Recorded | None,
        signature: Signature,
        kernel: Kernel,
        changing: Collection[str] = (),
        branch: int = 0,
    ) -> Planned:
        ufunc = self.ufuncs[found.made][1]
        notes = tuple(dict.fromkeys((_NOTES[ufunc.kind], *kernel.notes)))
        name = (ufunc.variable or kernel.name) if kernel.span.text == "lambda" else kernel.name
        kernel = replace(kernel, name=name, notes=notes, no_dry_run=GENERATED)
        planned = super()._plan(found, entry, signature, kernel, changing, branch)
        request = planned.build.request | {"wrapper": ufunc.kind, "layout": str(ufunc.layout)}
        dialect = UfuncDialect(self._run, planned.build.dialect.globals)
        return planned._replace(build=replace(planned.build, request=request, dialect=dialect))

    def refusal(self, found: Dispatcher, ufunc: Ufunc) -> str | None:
        place = ufunc.options.span
        if not isinstance(ufunc.layout, str):
            return reason(
                f"its layout cannot be read: {why_unknown(ufunc.layout)}", place, "write it as a plain string"
            )
        if self._signatures(found, None):
            return None
        why = "it has no signature" if items(ufunc.signatures) == [] else "its signatures cannot be read"
        return reason(why, place, "list them in the decorator, or pin one with `# kernelsight: signature (...)`")


def _of_function(made: Sequence[Ufunc], run: Interpreter, context: Context) -> list[Build]:
    planner = _UfuncPlanner(run, context, made)
    refusals = {key: planner.refusal(*pair) for key, pair in planner.ufuncs.items()}
    if usable := [planner.ufuncs[key][0] for key, why in refusals.items() if not why]:
        return planner.builds(usable)
    key, why = refusals.popitem()
    found = planner.ufuncs[key][0]
    name = name_span(found.function.scope.source, found.node)
    return [NoCompile([Kernel(found.node.name, name, context.target, reason=why)])]


def _builds(source: Source, run: Interpreter, context: Context) -> Sequence[Build]:
    by_function: dict[ast.AST, list[Ufunc]] = {}
    builds: list[Build] = []
    for each in ufuncs(run, source):
        if each.function:
            by_function.setdefault(each.function.node, []).append(each)
        elif all(kernel.span != each.anchor for build in builds for kernel in build.kernels):
            why = reason("its function cannot be read", each.anchor, "give it one that the project defines")
            builds.append(NoCompile([Kernel(each.kind, each.anchor, context.target, reason=why)]))
    return [*builds, *(build for made in by_function.values() for build in _of_function(made, run, context))]


_NAMED = r"@[\w.]*(?:vectorize\b(?=[^@]*?[\"']cuda[\"'])|cuda\.reduce\b)[^@]*?\bdef\s+(\w+)"
FRONTEND = PythonFrontend(
    ("vectorize", "cuda.reduce", "cuda.Reduce", "cuda import reduce"),
    lambda name: kind_of(name) is not None,
    {"vectorize", "guvectorize", "reduce", "Reduce"},
    _NAMED,
    _builds,
    requires="cuda",
)
