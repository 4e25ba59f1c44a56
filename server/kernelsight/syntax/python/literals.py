"""Maps the characters of a Python string literal to where they were written.

Before Python 3.12 the parts of an f-string have no reliable positions, so literals are scanned here.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from kernelsight.model.mapped import MappedText, Piece, Quoting
from kernelsight.model.text import Span
from kernelsight.syntax.python.module import parse_expression

_OPENING = re.compile(r"""(?:[\s\\]|#[^\r\n]*)*([A-Za-z]{0,2})('''|\"\"\"|'|")""")
_ESCAPE = r"\\(?:\r\n|[0-7]{1,3}|x..|u....|U........|N\{[^}]*\}|[^{}])"
_STRING = re.compile(r"""'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*\"""", re.DOTALL)


def _field_end(text: str, start: int) -> int:
    """The end of the replacement field that opens at `start`."""
    depth, at = 0, start
    while True:
        if text[at] in "'\"" and (string := _STRING.match(text, at)):
            at = string.end()
            continue
        depth += (text[at] == "{") - (text[at] == "}")
        at += 1
        if depth == 0:
            return at


def _decode(written: str, raw: bool) -> str:
    if written in ("{{", "}}"):
        return written[0]
    if raw or written[0] != "\\":
        return re.sub(r"\r\n?", "\n", written)
    return str(ast.literal_eval(parse_expression(f'"{written}"')))


def scan(literal: Span) -> Iterator[MappedText | Piece]:
    """The parts of one literal or of adjacent ones: their text, and an empty piece for each f-string field."""
    text, at = literal.source.plain, literal.start
    while at < literal.end and (opening := _OPENING.match(text, at, literal.end)):
        prefix, quote, at = opening[1].lower(), opening[2], opening.end()
        raw, formatted = "r" in prefix, "f" in prefix
        quoting = Quoting(quote, raw, "{}" if formatted else "")
        escape = r"\\(?:\r\n|[\\'\"\r\n])" if raw else _ESCAPE
        special = re.compile(rf"{escape}|\r\n?|{quote}" + (r"|\{\{|\}\}|\{" if formatted else ""))
        while found := special.search(text, at, literal.end):
            if plain := text[at : found.start()]:
                yield MappedText(
                    plain, [Piece(0, len(plain), Span(literal.source, at, found.start()), "exact", quoting)]
                )
            at = _field_end(text, found.start()) if found[0] == "{" else found.end()
            written = Span(literal.source, found.start(), at)
            if found[0] == quote:
                break
            if found[0] == "{":
                yield Piece(0, 0, written, "hole", quoting)
            elif decoded := _decode(found[0], raw):
                yield MappedText(decoded, [Piece(0, len(decoded), written, "escape", quoting)])


def fill(hole: Piece, text: str) -> MappedText:
    """What a field became. Text that was itself written in a literal keeps its own map."""
    if isinstance(text, MappedText) and text.pieces:
        return text
    return MappedText(text, [hole._replace(start=0, end=len(text))] if text else [])
