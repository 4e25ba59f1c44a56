"""Picks the errors of CUDA source that stay, whatever types and numbers were assumed for it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from kernelsight.frontends.cuda_cpp.errors import parse_errors
from kernelsight.model.jobs import Result
from kernelsight.model.kernel import Problem
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.syntax.cpp.text import masked

_UNDEFINED = re.compile(r'identifier "(\w+)" is undefined')
_SYNTAX = re.compile(r'expected an? "[;)\]]"|unrecognized token|missing closing quote')
_BY_TYPE = re.compile(r"^_|half|float16|complex|^type_", re.IGNORECASE)
"""Names that CuPy defines, or includes a header for, with some argument types only."""


def _unclosed_brace(text: MappedText, anchor: Span) -> Problem | None:
    """The compiler names no line for it, or one far below."""
    code, opened = masked(text), []
    if code.count("{") <= code.count("}") or re.search(r"(?m)^\s*#\s*(?:el|define.*[{}])", code):
        return None
    for brace in re.finditer(r"[{}]", code):
        if brace[0] == "{":
            opened.append(brace.start())
        else:
            del opened[-1:]
    span = text.locate(opened[-1], opened[-1] + 1)
    return Problem(span or anchor, "A `}` is missing: the source ends inside a block.", lasting=True)


def with_lasting(problems: Sequence[Problem], result: Result, text: MappedText, anchor: Span) -> list[Problem]:
    """The problems of a compile that failed. Nothing lasts after an error that may itself come from an assumption."""
    if unclosed := _unclosed_brace(text, anchor):
        return [unclosed]
    errors = parse_errors(result)
    if not problems or not errors:
        return list(problems)
    first, name = problems[0], _UNDEFINED.search(errors[0].message)
    holes = {piece.span.line for piece in text.pieces if piece.kind == "hole" and piece.span.path == first.span.path}
    is_undefined = name is not None and name[1] == first.span.text and not _BY_TYPE.search(name[1])
    is_syntax = _SYNTAX.search(errors[0].message) is not None and holes.isdisjoint(
        (first.span.line, first.span.line - 1)
    )
    return [replace(first, lasting=is_undefined or is_syntax), *problems[1:]]
