"""Decides which argument types a kernel is compiled for."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import NamedTuple

from kernelsight.frontends.numba.discovery import Dispatcher, annotated_types, read_launch
from kernelsight.frontends.numba.launch_types import LaunchTypes
from kernelsight.frontends.signatures.buffers import merged
from kernelsight.frontends.signatures.kinds import Kind, spell_signature
from kernelsight.frontends.signatures.pins import pin_edit
from kernelsight.frontends.signatures.precedence import most_trusted
from kernelsight.frontends.signatures.usage import Use
from kernelsight.launches.python.dtypes import DTYPES
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol, Value
from kernelsight.launches.recording import Recorded
from kernelsight.model.findings import Proposal
from kernelsight.model.kernel import Launch, Problem, Related, SignatureSource
from kernelsight.model.text import Span
from kernelsight.syntax import directives
from kernelsight.syntax.python.module import definition_span, name_span, parameters, parse_expression

MAX_SIGNATURES = 8
MAX_PARTIAL = 16
"""How many launches whose types are not all known are looked into."""


class Signature(NamedTuple):
    value: Value
    """As `cuda.jit` takes it. For assumed types, a `Kind` for each parameter with what is known of it."""
    source: SignatureSource
    launches: tuple[Launch, ...]
    span: Span | None = None
    """Where it is written."""
    certain: bool = True
    """Whether the program fails if the kernel does not compile for it."""
    elsewhere: Sequence[Sequence[Use]] = ()
    """For assumed types, what other kernels do with each argument."""

    @property
    def told(self) -> int:
        """For assumed types, how much of them is known."""
        return _told(self.value) if self.source == "assumed" else 0


def pins(kernel: Dispatcher) -> list[Span]:
    source = kernel.function.scope.source
    return list(
        directives.above(definition_span(source, kernel.node), name_span(source, kernel.node).line, "signature")
    )


def pinning(definition: Span, name: str, signature: str) -> Proposal:
    return Proposal(f"Pin the argument types of {name}: {signature}", (pin_edit(definition, signature),))


def as_tuple(text: str) -> str:
    """`(float32[:])` is meant as a tuple of one."""
    try:
        parsed = parse_expression(text)
    except (SyntaxError, ValueError):
        return text
    return text if isinstance(parsed, ast.Tuple) or not text.startswith("(") else f"({ast.unparse(parsed)},)"


def _fits(kernel: Dispatcher, launch: Launch) -> bool:
    return launch.arguments is not None and len(launch.arguments) == len(parameters(kernel.node))


def miscounted(kernel: Dispatcher) -> list[Problem]:
    """Launches in the kernel's own file that pass too many arguments, or too few."""
    spec, name = kernel.node.args, name_span(kernel.function.scope.source, kernel.node)
    most = len(parameters(kernel.node))
    problems = []
    for event in () if spec.vararg else kernel.launches:
        launch = read_launch(event)
        written = launch.arguments is not None and not event.keywords and all(each.span for each in launch.arguments)
        count = len(launch.arguments or ())
        if "caught" in launch.guards:
            continue
        if written and launch.span and launch.span.path == name.path and not 0 <= most - count <= len(spec.defaults):
            message = f"`{name.text}` takes {most} argument{'s' * (most != 1)}, but this launch passes {count}."
            problems.append(Problem(launch.span, message, (Related(name, f"`{name.text}` is defined here"),)))
    return list(dict.fromkeys(problems))


def _declared(run: Interpreter, kernel: Dispatcher, launches: tuple[Launch, ...]) -> list[Signature]:
    declared = kernel.signature
    if declared is None and kernel.library == "mlir" and kernel.options.keywords.get("annotations_as_signatures", True):
        declared = tuple(annotated_types(run, kernel.function).values()) or None
    listed = declared if isinstance(declared, list) else [] if declared is None else [declared]
    return [Signature(each, "declared", launches, kernel.options.span) for each in listed]


def _kinds(event: Symbol) -> tuple[Kind, ...]:
    return tuple(map(Kind.of, event.parts[1:]))


def _must_compile(event: Symbol, launch: Launch) -> bool:
    """Whether a launch has its types for certain, or by a default, and nothing guards it against them."""
    twins = event.event.twins if event.event else ()
    agreed = bool(twins) and all(_kinds(each) == _kinds(event) for each in twins)
    return (agreed or bool(launch.rests_on)) and launch.guards.isdisjoint(("caught", "types"))


def _told(kinds: tuple[Kind, ...]) -> int:
    fields = (field for kind in kinds for field in (kind.dtype, kind.ndim, kind.layout))
    return sum(field is not None for field in fields) + sum(_told(kind.items or ()) for kind in kinds)


def _with_axes(kinds: tuple[Kind, ...], kernel: Dispatcher, types: LaunchTypes) -> tuple[Kind, ...]:
    """An array that is made with a size which is not known has as many axes as the kernel subscripts."""
    sized = [kind.ndim is None and bool(kind.dtype and kind.layout) for kind in kinds]
    if not any(sized):
        return kinds
    triples = zip(kinds, sized, types.uses_of(kernel.made), strict=True)
    return tuple(replace(kind, ndim=use.ndim) if is_open and use.ndim else kind for kind, is_open, use in triples)


def signatures(
    run: Interpreter,
    kernel: Dispatcher,
    entry: Recorded | None,
    types: LaunchTypes | None = None,
    declared: bool = True,
) -> list[Signature]:
    """Those of the most trusted source, or else one with what is known of each parameter.

    `declared` is False where the decorator's signature cannot be worked out.
    """
    types = types or LaunchTypes(run)
    seen = {event: read_launch(event) for event in kernel.launches}
    recorded = tuple(each for each in (entry.likely_launches if entry else ()) if _fits(kernel, each))
    launches = tuple(dict.fromkeys((*recorded, *seen.values())))
    known = {event: _kinds(event) for event, launch in seen.items() if _fits(kernel, launch)}
    spelled = {event: spell_signature(kinds) for event, kinds in known.items()}

    def having(signature: str | None) -> tuple[Launch, ...]:
        """A launch whose types are not known may have any signature."""
        return tuple(dict.fromkeys(seen[event] for event in seen if spelled.get(event) in (signature, None)))

    noted = tuple(map(Kind.of_argument, recorded[0].arguments or ())) if recorded else ()
    partial = [event for event, text in spelled.items() if text is None][-MAX_PARTIAL:]
    likely = [(event, _with_axes(kinds, kernel, types)) for event in partial for kinds in types.possible(event)]
    texts = [*spelled.items(), *((event, spell_signature(kinds)) for event, kinds in likely)]
    complete = list(dict.fromkeys(text for _, text in texts if text))[:MAX_SIGNATURES]
    first = {text: seen[event].span for event, text in reversed(texts)}
    needed = {text for event, text in spelled.items() if _must_compile(event, seen[event])}
    found: dict[SignatureSource, list[Signature]] = {
        "pinned": [Signature(as_tuple(pin.text), "pinned", launches, pin) for pin in pins(kernel)],
        "declared": _declared(run, kernel, launches) if declared else [],
        "launch": [
            Signature(as_tuple(each), "launch", (*recorded, *having(each)), first[each], each in needed)
            for each in complete
        ],
    }
    if entry and entry.signature and recorded:
        found["recorded"] = [Signature(entry.signature, "recorded", (*recorded, *having(spell_signature(noted))))]
    if chosen := most_trusted(found)[1]:
        return chosen
    noted = tuple(kind if kind.dtype in DTYPES else replace(kind, dtype=None) for kind in noted)
    nothing = (Kind(),) * len(parameters(kernel.node))
    told = sorted((noted or nothing, *(kinds for _, kinds in likely)), key=_told, reverse=True)
    together = tuple(reduce(merged, each) for each in zip(*told, strict=True))
    others = [list(chain(*each)) for each in zip(*map(types.elsewhere, partial), strict=True)]
    return [Signature(together, "assumed", launches, elsewhere=others)]
