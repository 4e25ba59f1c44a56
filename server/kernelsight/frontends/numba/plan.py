"""Plans one compile for each signature of each `@cuda.jit` kernel."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import cast

from kernelsight.agent.messages.numba import NumbaDetails, NumbaRequest
from kernelsight.binary.cubin import read_kernels
from kernelsight.frontends.api import Build, Compiler, Context, Outcome, Settled, Subject
from kernelsight.frontends.numba import discovery, errors
from kernelsight.frontends.numba.discovery import Dispatcher
from kernelsight.frontends.numba.edits import NumbaDialect
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.numba.signatures import Signature, signatures
from kernelsight.frontends.numba.slicer import Slice, Slicer, UnsliceableError
from kernelsight.frontends.python_host import unparsed
from kernelsight.launches.python import arrays
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.trace import trace
from kernelsight.model.jobs import AgentJob, Result
from kernelsight.model.kernel import Kernel, Problem
from kernelsight.model.text import Place, Source
from kernelsight.syntax.python.module import PythonSyntaxError, definition_span, name_span

TUPLE_TOO_LARGE_TO_WAIT = 4000
"""Entries of a frozen tuple from which no compile is started. 999 take 4 s, and the time grows faster than the size."""
_NO_TYPES = (
    "its argument types are not known; pin them above it, as in `# kernelsight: signature (float32[::1], int64)`"
)


@dataclass(frozen=True)
class NumbaBuild:
    kernel: Kernel
    signature: Signature
    job: AgentJob
    dialect: NumbaDialect

    @property
    def kernels(self) -> Sequence[Kernel]:
        return [self.kernel]

    @property
    def _slice(self) -> Slice:
        return self.dialect.globals.slice

    def _locate(self, file: str, line: int) -> Place | None:
        span = self._slice.units[file].locate_line(line - 1) if file in self._slice.units and line else None
        return span.place if span else None

    def _subject(self, kernel: Kernel, problems: tuple[Problem, ...] = ()) -> Outcome:
        lower = partial(self.dialect.globals.lower, kernel.types)
        return Outcome([Subject(kernel, self.dialect, lower, self._locate, problems)], problems)

    async def run(self, compiler: Compiler) -> Outcome:
        for (_, name), value in self._slice.references.items():
            table = arrays.of_nested(value) if isinstance(value, tuple) else None
            if table and table.shape and prod(filter(None, table.shape)) >= TUPLE_TOO_LARGE_TO_WAIT:
                reason = f"the tuple `{name}` is so large that the compile would take minutes"
                return self._subject(replace(self.kernel, reason=reason))
        return self._read(await compiler.run(self.job))

    def _read(self, result: Result) -> Outcome:
        details, units = cast(NumbaDetails, result.details), self._slice.units
        kernel = replace(
            self.kernel, compiler=result.compiler, signature=details.get("signature", self.kernel.signature)
        )
        if (error := details.get("error")) is None:
            binary = read_kernels(result.cubin, result.log, kernel.target.capability[0], result.ptx)[details["symbol"]]
            types = {span: tuple(kinds) for at, kinds in details["types"] if (span := errors.locate(at, units))}
            return self._subject(replace(kernel, binary=binary, types=types))
        written = self.signature.span if error["stage"] == "signature" else None
        problem = errors.read_error(
            error, units, written if written and written.path == kernel.span.path else kernel.span
        )
        if error["stage"] == "slice" and not error["chain"]:
            return Outcome(
                [Subject(replace(kernel, reason=f"its definitions could not be set up ({problem.message[:-1]})"))]
            )
        reason = f"it does not compile (line {problem.span.line + 1}: {problem.message[:-1]})"
        return self._subject(replace(kernel, reason=reason), (problem,))


def _builds(found: Dispatcher, run: Interpreter, context: Context) -> Iterator[Build]:
    source = found.function.scope.source
    pending = Kernel(
        found.node.name, name_span(source, found.node), context.target, (definition_span(source, found.node),)
    )
    options = signatures(found)
    if not options:
        yield Settled([replace(pending, signature_source="assumed", reason=_NO_TYPES)])
    compiled_at = found.made if found.signature is not None else next(iter(found.launches), None)
    for signature in options:
        text = signature.value if isinstance(signature.value, str) else ""
        kernel = replace(pending, signature=str(text), signature_source=signature.source, launches=signature.launches)
        slicer = Slicer(run, compiled_at.time if compiled_at else None)
        try:
            decorator = slicer.needing("its decorator", found.made.parts[0])
            function = slicer.needing("itself", found.function)
            keywords = slicer.needing("its decorator", found.made.keywords)
            types = slicer.needing("its signature", signature.value)
            cut = slicer.finish()
        except UnsliceableError as error:
            yield Settled([replace(kernel, reason=str(error))])
            return
        request = NumbaRequest(
            arch=context.target.arch,
            steps=cut.steps,
            decorator=f"{decorator}({function}, **{keywords})",
            signature=types,
        )
        yield NumbaBuild(
            kernel, signature, AgentJob("numba", json.dumps(request)), NumbaDialect(run, Globals(found, cut))
        )


def plan(source: Source, context: Context) -> Sequence[Build]:
    if source.path.suffix != ".py" or not ("cuda" in source.text or "jit" in source.text):
        return []
    try:
        run = trace(source, context.snapshot, discovery.JIT.__contains__, {"jit"})
    except PythonSyntaxError as error:
        return unparsed(source, context, error, r"@[\w.]*cuda\.jit\b(?![^@]*?device\s*=\s*True)[^@]*?\bdef\s+(\w+)")
    builds: dict[object, Build] = {}
    for found in discovery.kernels(run, source):
        for build in _builds(found, run, context):
            builds.setdefault((found.node, build.job if isinstance(build, NumbaBuild) else None), build)
    compiled = {build.kernel.span for build in builds.values() if isinstance(build, NumbaBuild)}
    return [
        build for build in builds.values() if isinstance(build, NumbaBuild) or build.kernels[0].span not in compiled
    ]
