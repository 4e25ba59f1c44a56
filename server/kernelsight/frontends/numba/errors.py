"""numba's errors, cut down to what they say."""

from __future__ import annotations

import re
from collections.abc import Mapping

from kernelsight.agent.messages import Position
from kernelsight.agent.messages.numba import NumbaError
from kernelsight.model.kernel import Problem, Related
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_NOISE = ("Failed in ", "During:", "File ", "Pass ")


def locate(position: Position, units: Mapping[str, MappedText]) -> Span | None:
    file, line, column, end_line, end_column = position
    text = units[file]
    return text.locate(text.lines.offset_of_byte(line - 1, column), text.lines.offset_of_byte(end_line - 1, end_column))


def summary(message: str) -> str:
    text = _COLOUR.sub("", message)
    if call := re.search(r"No implementation of function .*? found for signature:\s*>>> (\w+)\((.*)\)", text):
        return f"numba has no `{call[1]}` for the types ({call[2]})."
    if late := re.search(r"ptxas (?:.*?; )?(?:error|fatal)\s*: (.*)", text):
        return re.sub(r"'_Z\w+'", "of this kernel", late[1]) + "."
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.strip().startswith(_NOISE)]
    return (lines[0][:300] if lines else "numba failed and gave no message").rstrip(".:") + "."


def read_error(error: NumbaError, units: Mapping[str, MappedText], fallback: Span) -> Problem:
    """At the innermost place in the open file, with the rest of the chain of calls as related places."""
    chain = [span for position in error["chain"] if (span := locate(position, units))]
    own = next((span for span in chain if span.path == fallback.path), fallback)
    related = (
        Related(span, "called from here" if at else "the error is here") for at, span in enumerate(chain) if span != own
    )
    return Problem(own, summary(error["message"]), tuple(related))
