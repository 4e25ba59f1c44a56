"""Plans the compiles of `cupyx.jit.rawkernel`."""

from __future__ import annotations

import ast
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kernelsight.agent.messages import Position
from kernelsight.agent.messages.cupy import OPEN, Details, TranspileRequest
from kernelsight.frontends.api import Build, Compiler, Context, NoCompile, Outcome, Subject
from kernelsight.frontends.cupy import jit_edits, jit_types
from kernelsight.frontends.cupy.compiling import Code, ask
from kernelsight.frontends.cupy.edits import Host
from kernelsight.frontends.cupy.jit_slice import JitSlice, jit_function
from kernelsight.frontends.cupy.raw import read_launch
from kernelsight.frontends.cupy.signatures import (
    Call,
    Signature,
    distinct,
    first_that_compiles,
    must_compile,
    read_pin,
    recorded_calls,
)
from kernelsight.frontends.embedded.definitions import UnreadableError
from kernelsight.frontends.embedded.text import standing_for, unit_of
from kernelsight.frontends.outcomes import failure
from kernelsight.frontends.reasons import RECORD, reason
from kernelsight.frontends.signatures.precedence import most_trusted
from kernelsight.launches.python.certainty import judged
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.trace import arguments, dimensions, part_span, shared_bytes
from kernelsight.launches.python.values import Symbol
from kernelsight.launches.recording import Recording
from kernelsight.model.kernel import Kernel, Launch, Problem, Related, SignatureSource
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Source, Span
from kernelsight.syntax import directives
from kernelsight.syntax.python.module import definition_span, earlier_namesakes, name_span
from kernelsight.syntax.python.scopes import is_undefined


@dataclass(frozen=True)
class JitBuild:
    kernel: Kernel
    made: Symbol
    slice: JitSlice
    candidates: Sequence[Signature]
    context: Context

    @property
    def kernels(self) -> Sequence[Kernel]:
        return [self.candidates[0].label(self.kernel)]

    def _locate(self, position: Position, first_line: bool = False) -> Span | None:
        file, line, column, end_line, end_column = position
        text = self.slice.texts[int(file)]
        start, end = text.lines.offset_of_byte(line - 1, column), text.lines.offset_of_byte(end_line - 1, end_column)
        return text.locate(start, min(end, text.lines.bounds(line - 1)[1]) if first_line else end)

    def _mapped(self, source: str) -> MappedText:
        """Each line of the C++ leads to the statement that it was made from."""
        parts, span = [], None
        for line in io.StringIO(source):
            if line.lstrip().startswith(OPEN):
                position = line.strip()[1:]
                span = self._locate(json.loads(position), first_line=True) if position else None
            else:
                parts.append(standing_for(line, span) if span else line)
        return MappedText.concat(parts)

    def _rejected(self, kernel: Kernel, details: Details) -> Outcome:
        message = details["error"].partition("\n")[0].rstrip(".")
        if details["refused"]:
            return Outcome([Subject(replace(kernel, reason=reason(message, kernel.span, f"run {RECORD}")))])
        chain = list(filter(None, map(self._locate, details["chain"])))
        span = next((each for each in chain if each.path == kernel.span.path), kernel.span)
        related = [Related(each, "called here" if at else "the error is here") for at, each in enumerate(chain)]
        lasting = any(is_undefined(each) for each in chain[:1])
        problem = Problem(span, f"{message}.", tuple(each for each in related if each.span != span), lasting=lasting)
        return Outcome([Subject(replace(kernel, reason=failure(problem)), problems=(problem,))], [problem])

    async def _attempt(self, compiler: Compiler, signature: Signature) -> Outcome:
        kernel = signature.label(self.kernel)
        request = TranspileRequest(task="jit", functions=self.slice.functions, operands=signature.operands)
        details = await ask(compiler, self.context, request)
        if "error" in details:
            return self._rejected(kernel, details)
        (made,) = details["generated"]
        options = [each for each in made["options"] if not each.startswith("-I")]
        unit = unit_of(self._mapped(made["source"]), options, self.context.snapshot)
        host = Host(self.slice.run, [self.made])
        code = Code(unit, self.context, kernel.span, host, backend=made["backend"], jitify=made["jitify"])
        outcome = await code.run(compiler, [kernel])
        found = next((each for each in outcome.subjects if each.kernel.name == kernel.name), outcome.subjects[-1])
        built = found.kernel
        types = {span: tuple(kinds) for at, kinds in details["types"] if (span := self._locate(at))}
        kernel = replace(kernel, binary=built.binary, compiler=built.compiler, reason=built.reason, types=types)
        kernel = replace(kernel, loops=built.loops, notes=(*kernel.notes, *built.notes))
        function = jit_function(self.made)
        assert function
        dialect, lower = (
            jit_edits.JitDialect(function, self.slice),
            partial(jit_edits.lower, function, self.slice, types),
        )
        return Outcome([Subject(kernel, dialect, lower, found.locate, found.problems)], outcome.problems)

    async def run(self, compiler: Compiler) -> Outcome:
        return await first_that_compiles(self.candidates, partial(self._attempt, compiler), self.kernel.extent[0])


def _subscripted_launch(event: Symbol) -> Launch:
    """`kernel[grid, block](*args)`."""
    index, node = event.parts[0].parts[1], event.site.node if event.site else None
    grid, block = index if isinstance(index, tuple) and len(index) == 2 else (None, None)
    written = getattr(getattr(getattr(node, "func", None), "slice", None), "elts", [])
    return Launch(
        event.span,
        arguments(event.parts[1:], event.site, getattr(node, "args", [])),
        dimensions(grid),
        dimensions(block),
        shared_bytes(event, event.keywords.get("shared_mem")),
        *(part_span(event.site, each) for each in written[:2]),
    )


def _calls(made: Symbol, run: Interpreter) -> Iterator[tuple[Symbol, Call]]:
    for event in run.events:
        callee = event.parts[0]
        if callee is made or (callee.op == "item" and callee.parts[0] is made):
            launch = read_launch(event) if callee is made else judged(event, _subscripted_launch)
            yield event, Call(launch, {}, certain=not event.doubted and must_compile(launch))


def _builds(made: Symbol, run: Interpreter, recording: Recording, context: Context) -> Iterator[Build]:
    function = jit_function(made)
    assert function and isinstance(function.node, ast.FunctionDef)
    node, source = function.node, function.scope.source
    extent, notes = definition_span(source, node), (recording.note,) if recording.note else ()
    kernel = Kernel(node.name, name_span(source, node), context.target, (extent,), notes=notes)
    entries = [each for each in recording.entries if each.kind == "jit" and each.name.rpartition(".")[2] == node.name]
    entries = [each for each in entries if each.earlier_namesakes == earlier_namesakes(source, node)]
    found = list(_calls(made, run))
    constants = {**entries[0].globals, **entries[0].closure} if entries else {}
    cut = JitSlice(run, found[0][0].time if found else None, constants)
    try:
        cut.add(made)
    except UnreadableError as error:
        yield NoCompile([replace(kernel, reason=str(error))])
        return
    count, mode, calls = len(node.args.args), cut.functions[0]["mode"], [call for _, call in found]
    pins = [read_pin(each, [count]) for each in directives.above(extent, kernel.span.line, "signature")]
    yield from (NoCompile([], [each]) for each in pins if isinstance(each, Problem))
    sources: dict[SignatureSource, list[Call]] = {
        "pinned": [each for each in pins if isinstance(each, Call)],
        "recorded": [each for each in recorded_calls(entries) if len(each.launch.arguments or ()) == count],
        "launch": calls,
    }
    origin, chosen = most_trusted(
        {s: distinct(filter(None, (jit_types.decided(c, s, mode) for c in each))) for s, each in sources.items()}
    )
    if origin == "pinned":
        chosen = [replace(each, launches=tuple(call.launch for call in calls)) for each in chosen]
    for candidates in [[each] for each in chosen] or [jit_types.guesses(node, calls, mode, cut.references)]:
        yield JitBuild(kernel, made, cut, candidates, context)


def builds(source: Source, run: Interpreter, recording: Recording, context: Context) -> list[Build]:
    found: dict[object, Build] = {}
    for made in run.events:
        function = jit_function(made)
        if function and function.scope.source == source and made.parts[0].keywords.get("device") is not True:
            for each in _builds(made, run, recording, context):
                same = repr((each.slice.functions, each.candidates[0].operands)) if isinstance(each, JitBuild) else ""
                found.setdefault((function.node, same, bool(each.kernels)), each)
    return list(found.values())
