"""`kernelsight:` comments, which read the same after `#` and `//`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source, Span

_DIRECTIVE = re.compile(r"(?:#|//)[ \t]*kernelsight:[ \t]*([\w-]+)[ \t]*+((?:[^\r\n]*[^ \t\r\n])?)")


class Directive(NamedTuple):
    name: str
    argument: Span


@lru_cache(maxsize=64)
def directives(source: Source) -> tuple[Directive, ...]:
    return tuple(Directive(found[1], Span(source, *found.span(2))) for found in _DIRECTIVE.finditer(source.plain))


def named(source: Source, name: str) -> list[Span]:
    """The arguments of every directive of one name."""
    return [each.argument for each in directives(source) if each.name == name]


def above(definition: Span, name_line: int, name: str) -> Iterator[Span]:
    """The arguments of directives in the comments directly above a definition, or among its decorators."""
    source, first = definition.source, definition.line
    while first > 0 and source.line_span(first - 1).text.lstrip().startswith(("#", "//")):
        first -= 1
    return (argument for argument in named(source, name) if first <= argument.line < name_line)


def of_kernel(kernel: Kernel, name: str) -> list[Span]:
    """Those nearest to its definition come last."""
    outer = (each for statement in kernel.statements for each in above(statement, statement.line, name))
    return list(
        dict.fromkeys([*outer, *above(kernel.extent[0] if kernel.extent else kernel.span, kernel.span.line + 1, name)])
    )
