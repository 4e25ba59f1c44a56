"""Decides which argument types a kernel is compiled for."""

from __future__ import annotations

import ast
from typing import NamedTuple

from kernelsight.frontends.numba.discovery import Dispatcher, read_launch, spell_type
from kernelsight.launches.python.values import Value
from kernelsight.model.kernel import Launch, SignatureSource
from kernelsight.model.text import Span
from kernelsight.syntax import directives
from kernelsight.syntax.python.module import definition_span, name_span

MAX_SIGNATURES = 8


class Signature(NamedTuple):
    value: Value
    """As `cuda.jit` takes it."""
    source: SignatureSource
    launches: tuple[Launch, ...]
    span: Span | None = None
    """Where it is written."""


def pins(kernel: Dispatcher) -> list[Span]:
    source = kernel.function.scope.source
    return list(
        directives.above(definition_span(source, kernel.node), name_span(source, kernel.node).line, "signature")
    )


def _as_tuple(text: str) -> str:
    """`(float32[:])` is meant as a tuple of one."""
    try:
        parsed = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return text
    return text if isinstance(parsed, ast.Tuple) or not text.startswith("(") else f"({text},)"


def signatures(kernel: Dispatcher) -> list[Signature]:
    """From the first source that has any: pinned, declared, then launches."""
    launches = tuple(dict.fromkeys(map(read_launch, kernel.launches)))
    if pinned := pins(kernel):
        return [Signature(_as_tuple(pin.text), "pinned", launches, pin) for pin in pinned]
    if (declared := kernel.signature) is not None:
        span = kernel.options.span
        return [
            Signature(each, "declared", launches, span)
            for each in (declared if isinstance(declared, list) else [declared])
        ]
    found: dict[str, list[Launch]] = {}
    for launch in launches:
        types = [spell_type(argument) for argument in launch.arguments or ()]
        if launch.arguments is not None and None not in types:
            found.setdefault(f"({''.join(f'{each}, ' for each in types)})", []).append(launch)
    return [Signature(text, "launch", tuple(each), each[0].span) for text, each in found.items()][:MAX_SIGNATURES]
