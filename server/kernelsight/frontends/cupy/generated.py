"""Plans the compiles of `cupy.ElementwiseKernel` and `cupy.ReductionKernel`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kernelsight.agent.messages.cupy import Generated, GenerateRequest
from kernelsight.frontends.api import Build, Compiler, Context, NoCompile, Outcome, Subject
from kernelsight.frontends.cupy.assembly import assemble
from kernelsight.frontends.cupy.compiling import Code, ask
from kernelsight.frontends.cupy.edits import Host
from kernelsight.frontends.cupy.elementwise_launch import with_geometry
from kernelsight.frontends.cupy.parameters import BadParameterError, Parameters, read_parameters
from kernelsight.frontends.cupy.signatures import (
    KEYWORDS,
    Call,
    Signature,
    distinct,
    first_that_compiles,
    is_plain_keyword,
    must_compile,
    read_pin,
    recorded_calls,
)
from kernelsight.frontends.embedded import options
from kernelsight.frontends.embedded.definitions import Definition
from kernelsight.frontends.embedded.text import unit_of
from kernelsight.frontends.outcomes import failure, noted
from kernelsight.frontends.reasons import PIN_SIGNATURE, reason
from kernelsight.frontends.signatures.precedence import most_trusted
from kernelsight.launches.python import arrays
from kernelsight.launches.python.certainty import judged
from kernelsight.launches.python.dtypes import DTYPES
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.trace import arguments
from kernelsight.launches.python.values import Symbol
from kernelsight.model.kernel import Kernel, Launch, Problem, SignatureSource
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.syntax import directives
from kernelsight.syntax.cpp.text import without_comments

_INSIDE, _OUTSIDE = ("operation", "map_expr"), ("loop_prep", "after_loop", "reduce_expr", "post_map_expr")
_ELEMENTWISE_BLOCK = 128
_CUB = "CuPy runs this reduction through CUB, in blocks of {} threads. Other sizes, axes or layouts get other code."


def _reduces(definition: Definition) -> bool:
    return definition.constructor == "ReductionKernel"


def _pending(definition: Definition, context: Context) -> Kernel:
    name = definition.text("name")
    written = name.locate(0, len(name))
    span = written if written and definition.site.span.contains(written) else definition.anchor
    default = "reduce_kernel" if _reduces(definition) else "kernel"
    return Kernel(str(name) or default, span, context.target, (definition.site.span,), notes=definition.notes)


def _first_line(definition: Definition) -> Span:
    """The line above which a comment on this kernel stands."""
    source, line = definition.site.source, definition.site.span.line
    while line and source.line_span(line - 1).text.endswith("\\"):
        line -= 1
    return source.line_span(line)


@dataclass(frozen=True)
class GeneratedBuild:
    definition: Definition
    parameters: Parameters
    candidates: Sequence[Signature]
    run_of_host: Interpreter
    context: Context

    @property
    def kernels(self) -> Sequence[Kernel]:
        return [self.candidates[0].label(_pending(self.definition, self.context))]

    async def _compile(self, compiler: Compiler, made: Generated, folders: Sequence[str], pending: Kernel) -> Outcome:
        definition = self.definition
        texts = {name: text for name, text in definition.given.items() if isinstance(text, MappedText)}
        text, respelt = assemble(made["source"], texts, self.parameters.each, definition.anchor)
        flags = [*folders, *(each for each in made["options"] if not each.startswith("-I"))]
        host = Host(self.run_of_host, definition.made)
        code = Code(unit_of(text, flags, self.context.snapshot), self.context, definition.anchor, host, respelt=respelt)
        outcome = await code.run(compiler, [pending])
        subject = outcome.subjects[-1] if outcome.problems else _own_subject(outcome.subjects, pending.name)
        passed = subject.kernel.name[-1] if made.get("cub") and subject.kernel.name[:-1].endswith("_pass") else ""
        block = (made["block"],) if "block" in made else None
        subject = subject.updated(
            name=pending.name,
            span=pending.span,
            extent=(*pending.extent, *(each for each in subject.kernel.extent if not pending.extent[0].contains(each))),
            signature=pending.signature + (f" pass {passed}" if passed else ""),
            signature_source=pending.signature_source,
            launches=tuple(replace(each, block=block or each.block) for each in pending.launches),
            notes=(*pending.notes, *subject.kernel.notes),
        )
        return Outcome([noted(subject, [_CUB.format(made["block"])] if made.get("cub") else [])], outcome.problems)

    async def _attempt(self, compiler: Compiler, signature: Signature, cub: bool = True) -> Outcome:
        given = dict(self.definition.given)
        kept, notes = options.sift(given.pop("options", ()), "nvrtc", self.definition.anchor.path)
        pending = signature.label(_pending(self.definition, self.context))
        pending = replace(pending, notes=(*pending.notes, *notes))
        given |= {"name": pending.name, "options": kept}
        request = GenerateRequest(
            task="reduction" if _reduces(self.definition) else "elementwise",
            definition={"identity": None} | given if _reduces(self.definition) else given,
            operands=signature.operands,
            keywords=dict(signature.keywords),
            cub=cub,
        )
        details = await ask(compiler, self.context, request)
        if "error" in details:
            why = reason(f"CuPy refuses it: {details['error']}", pending.span, PIN_SIGNATURE)
            return Outcome([Subject(replace(pending, reason=why))])
        folders, subjects = [each for each in kept if each.startswith("-I")], list[Subject]()
        for made in details["generated"]:
            outcome = await self._compile(compiler, made, folders, pending)
            if outcome.problems and made.get("cub") and not signature.sized:
                # CuPy's renaming for CUB breaks some sound expressions, and the real launches may never take that way.
                return await self._attempt(compiler, signature, cub=False)
            if outcome.problems:
                return outcome
            subjects += outcome.subjects
        return Outcome(subjects)

    async def run(self, compiler: Compiler) -> Outcome:
        attempt = partial(self._attempt, compiler)
        outcome = await first_that_compiles(self.candidates, attempt, _first_line(self.definition))
        return self.definition.judged(outcome)


def _own_subject(subjects: Sequence[Subject], name: str) -> Subject:
    """A preamble may define kernels too. CUB's functions have `cub_` and a pass in their names."""
    return next((each for each in subjects if each.kernel.name == name), subjects[-1])


def _as_written(parameters: Parameters, event: Symbol) -> Launch:
    reduces = parameters.reduces
    given = [*event.parts[1:], *([event.keywords["out"]] if event.keywords.get("out") is not None else [])]
    nodes = getattr(event.site.node, "args", []) if event.site else []
    block = None if reduces else arrays.as_int(event.keywords.get("block_size", _ELEMENTWISE_BLOCK))
    launch = Launch(event.span, arguments(given, event.site, nodes), block=(block,) if block else None)
    return with_geometry(launch, parameters.each, arrays.as_int(event.keywords.get("size")))


def _read_call(event: Symbol, parameters: Parameters) -> Call:
    named = {name: value for name, value in event.keywords.items() if name in KEYWORDS and value is not None}
    keywords = {name: value for name, value in named.items() if is_plain_keyword(value)}
    if "size" in named:
        keywords["size"] = arrays.as_int(named["size"]) or 0
    launch = judged(event, partial(_as_written, parameters))
    return Call(launch, keywords, certain=not event.doubted and must_compile(launch) and len(keywords) == len(named))


def _candidates(
    definition: Definition, parameters: Parameters, run: Interpreter, pinned: list[Call]
) -> list[list[Signature]]:
    """For each signature to show, the ones to try."""
    made, reduces = set(definition.made), _reduces(definition)
    calls = [_read_call(event, parameters) for event in run.events if event.parts[0] in made]
    calls = [each for each in calls if len(each.launch.arguments or ()) in (0, *parameters.counts)]
    telling = [each for each in calls if each.launch.arguments is not None or each.launch.certain]
    sources: dict[SignatureSource, list[Call]] = {
        "pinned": pinned,
        "recorded": recorded_calls(definition.recorded),
        "launch": telling,
    }
    source, found = most_trusted(
        {
            source: distinct(filter(None, (parameters.decided(each, source) for each in listed)), sizes=reduces)
            for source, listed in sources.items()
        }
    )
    unlaunched = Call(Launch(None), {})
    if source == "pinned":
        found = [replace(each, launches=tuple(call.launch for call in calls)) for each in found]
    elif declared := parameters.decided(unlaunched, "declared"):  # no type is generic: launches give only shapes
        found = [replace(each, source="declared") for each in found or [declared]]
    return [[each] for each in found] or [parameters.guesses(pinned or calls or [unlaunched])]


def builds(definition: Definition, run: Interpreter, context: Context) -> Iterator[Build]:
    pending = _pending(definition, context)
    try:
        listed = [
            each for name in ("in", "out") for each in read_parameters(definition.text(f"{name}_params"), name == "out")
        ]
    except BadParameterError as error:
        span = error.span if error.span and error.span.path == pending.span.path else definition.anchor
        problem = Problem(span, str(error))
        yield NoCompile([replace(pending, reason=failure(problem))], [] if definition.assumptions else [problem])
        return
    if odd := next((each for each in listed if not each.generic and each.kind not in DTYPES), None):
        why = f"the type `{odd.kind}` of `{odd.name}` is not a plain dtype"
        yield NoCompile([replace(pending, reason=reason(why, odd.span or pending.span, "use NumPy's name of one"))])
        return
    # A preamble has names of its own, which say nothing of the parameters.
    inside, outside = ("\n".join(without_comments(definition.text(n)) for n in each) for each in (_INSIDE, _OUTSIDE))
    parameters = Parameters(listed, f"{inside}\n{outside}", outside, _reduces(definition))
    line = _first_line(definition)
    pins = [read_pin(each, parameters.counts) for each in directives.above(line, line.line, "signature")]
    yield from (NoCompile([], [each]) for each in pins if isinstance(each, Problem))
    for candidates in _candidates(definition, parameters, run, [each for each in pins if isinstance(each, Call)]):
        yield GeneratedBuild(definition, parameters, candidates, run, context)
