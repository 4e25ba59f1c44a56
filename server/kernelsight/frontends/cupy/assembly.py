"""Puts the map of the user's strings back into the source that CuPy generated around them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from kernelsight.agent.messages.cupy import CLOSE, MIDDLE, OPEN
from kernelsight.frontends.cupy.parameters import Parameter
from kernelsight.frontends.embedded.text import standing_for
from kernelsight.launches.python import strings
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span

_SLOT = re.compile(f"{OPEN}(\\w+){MIDDLE}(.*?){CLOSE}", re.DOTALL)
_LOOP = "CUPY_FOR(i, _ind.size())"
_PLAIN_LOOP = (
    "for (ptrdiff_t i = (ptrdiff_t)blockIdx.x * blockDim.x + threadIdx.x; i < _ind.size();"
    " i += (ptrdiff_t)blockDim.x * gridDim.x)"
)
_ARRAY = re.compile(r"CArray<(.+?), \d+, \d, \d(?:, \d+)?> (\w+)(?=[,)])")
_EXPANSIONS = {"reduce_expr": r"(?<=\s)_?REDUCE\([\w, ]+\);$", "post_map_expr": r"POST_MAP\(\w+\);$"}


def _own(text: str, name: str, given: Mapping[str, MappedText], parameters: Sequence[Parameter], at: Span) -> str:
    """For CUB, CuPy renames the input and the output."""
    written = given.get(name, MappedText())
    options = [written]
    for parameter in parameters:
        renamed = standing_for("out0" if parameter.output else "in0", parameter.span or at)
        parts = [
            written.cut(*each.span(1)) for each in re.finditer(rf"(?s)(.*?)(?:{re.escape(parameter.name)}|\Z)", written)
        ]
        options += [strings.mapped(strings.join(renamed, parts[: written.count(parameter.name) + 1]))]
    whole = written.locate(0, len(written)) or at
    return next((each for each in options if each == text and each.pieces), standing_for(text, whole))


def _attributed(text: str, places: Mapping[str, Span]) -> MappedText:
    """Generated lines that load a parameter or expand an expression count for it: their last `;` leads there."""
    marks = sorted(
        (found.end() - 1, found.start(), span.start, pattern)
        for pattern, span in places.items()
        for found in re.finditer(pattern, text, re.MULTILINE)
    )
    parts, done = [], 0
    for at, _, _, pattern in marks:
        parts += [text[done:at], standing_for(";", places[pattern])]
        done = at + 1
    return MappedText.concat([*parts, text[done:]])


def assemble(
    source: str, given: Mapping[str, MappedText], parameters: Sequence[Parameter], anchor: Span
) -> tuple[MappedText, dict[str, str]]:
    """The source as the rules read it, and what in it was respelt: the loop's macro, and arrays as pointers."""
    places = {rf"= _raw_{re.escape(each.name)}\[\w+\.get\(\)\];$": each.span for each in parameters if each.span}
    for name, pattern in _EXPANSIONS.items():
        if name in given and (span := given[name].locate(0, len(given[name]))):
            places[pattern] = span
    respelt = {_PLAIN_LOOP: _LOOP}

    def pointer(array: re.Match[str]) -> str:
        plain = f"{array[1]} *  {array[2]}\t"  # white space that sets it apart from the user's own text
        respelt[plain] = array[0]
        return plain

    pieces = _SLOT.split(source)
    parts: list[str] = []
    for at in range(0, len(pieces), 3):
        parts.append(_attributed(_ARRAY.sub(pointer, pieces[at]).replace(_LOOP, _PLAIN_LOOP), places))
        parts += [_own(pieces[at + 2], pieces[at + 1], given, parameters, anchor)] if pieces[at + 1 :] else []
    return MappedText.concat(parts), respelt
