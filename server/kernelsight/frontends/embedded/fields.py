"""A field of a Python string that a value is formatted into: `{gain:.3f}`, `%d`, `$gain`, or a word to replace."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from typing import Literal

from kernelsight.frontends.api import RefusedError
from kernelsight.model.mapped import MappedText, Piece
from kernelsight.model.text import Span
from kernelsight.syntax.python import literals
from kernelsight.syntax.python.scopes import Scopes

Style = Literal["f-string", "%", "format", "Template", "replace"]

_PATTERNS: dict[Style, re.Pattern[str]] = {
    "%": re.compile(r"%%|%(?:\((?P<key>[^)]*)\))?(?P<spec>[-#0 +]*\d*(?:\.\d+)?[a-zA-Z])"),
    "format": re.compile(r"\{\{|\}\}|\{(?P<key>[^{}!:]*)(?P<spec>[^{}]*)\}"),
    "Template": re.compile(r"\$\$|\$\{?(?P<key>[A-Za-z_]\w*)(?P<spec>)\}?"),
}


@dataclass(frozen=True)
class Field:
    span: Span
    style: Style
    key: str
    """An f-string's expression, a name, a number, or nothing."""
    spec: str
    """As `format` takes it. `s` stands for the text that `str` gives."""
    keys: tuple[str, ...] = ()
    """Of each field in the same literal."""
    index: int = 0
    """Its own place among those."""
    escapes: bool = False
    """The literal has `%%` or its like, and so must still be formatted when it has no field."""

    @property
    def rounds(self) -> bool:
        return self.spec[-1:].lower() in ("e", "f", "g") or "." in self.spec


def literal_around(file: Scopes, span: Span) -> ast.expr:
    """Adjacent literals are one."""
    strings = (node for node in file.nodes if isinstance(node, ast.JoinedStr | ast.Constant))
    found = next((n for n in strings if n.lineno <= span.line + 1 and file.span(n).contains(span)), None)
    if found is None:
        raise RefusedError(f"the source on line {span.shown_line} of {span.path.name} is not written in one string")
    return found


def _spec(written: str) -> str:
    """From `!r:>8` and the like."""
    conversion, _, spec = written.partition(":")
    return "s" if conversion else spec


def _of_f_string(span: Span) -> Field:
    inner, depth = span.text[1:-1], 0
    for found in re.finditer(r"""'[^']*'|"[^"]*"|!=|.""", inner, re.DOTALL):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if depth == 0 and found[0] in ("!", ":"):
            return Field(span, "f-string", inner[: found.start()].strip(), _spec(inner[found.start() :]))
    return Field(span, "f-string", inner.strip(), "")


def read_field(span: Span, literal: Span | None) -> Field:
    """`literal` is None for a field in a file that Python reads."""
    parts = list(literals.scan(literal)) if literal else [MappedText.of(span.source)]
    if any(isinstance(part, Piece) and part.span == span for part in parts):
        return _of_f_string(span)
    text = MappedText.concat(part if isinstance(part, str) else " " for part in parts)
    for style, pattern in _PATTERNS.items():
        matches = list(pattern.finditer(text))
        fields = [found for found in matches if found["spec"] is not None]
        for index, found in enumerate(fields):
            if text.locate(*found.span()) == span:
                spec = {"%": re.sub(r"[iu]$", "d", re.sub(r".*[ra]$", "s", found["spec"])), "Template": "s"}
                keys = tuple(each["key"] or "" for each in fields)
                escapes = len(fields) < len(matches)
                return Field(span, style, keys[index], spec.get(style) or _spec(found["spec"]), keys, index, escapes)
    return Field(span, "replace", span.text, "s", (span.text,) * text.count(span.text))
