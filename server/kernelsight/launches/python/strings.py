"""String operations that keep the source map, so that built-up CUDA source leads back to its literals."""

from __future__ import annotations

import re
import string
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from kernelsight.launches.python.budget import charge
from kernelsight.model.mapped import MappedText, Piece
from kernelsight.syntax.python.literals import fill

MAX_LENGTH = 1 << 22
MAX_PIECES = 100_000
_PERCENT = re.compile(r"%(?:\((?P<key>[^)]*)\))?(?P<spec>[-#0 +]*\d*(?:\.\d+)?[a-zA-Z%])")
_BRACES = re.compile(r"\{\{|\}\}|\{(?P<key>[^{}!:]*)(?:!(?P<conversion>[rsa]))?(?::(?P<spec>[^{}]*))?\}")


def mapped(text: str) -> MappedText:
    return text if isinstance(text, MappedText) else MappedText(text)


def _substitute(template: str, pattern: re.Pattern[str], special: str, value: Callable[[re.Match[str]], str]) -> str:
    if special != "$" and any(character in pattern.sub("", template) for character in special):
        raise ValueError("it has a kind of field that is not worked out")
    text, done, length = mapped(template).doubling(special), 0, 0
    parts: list[str] = []
    for found in pattern.finditer(text):
        hole = next(text.between(*found.span()), None)
        written, result = text.locate(*found.span()), value(found)
        if hole and written:
            kind: Any = "escape" if special and found[0] == result * 2 else "hole"
            result = fill(Piece(0, 0, written, kind, hole.quoting), result)
        parts += [text.cut(done, found.start()), result]
        done, length = found.end(), length + len(result)
        charge(2)
        if length > MAX_LENGTH or len(parts) > MAX_PIECES:
            raise ValueError("the result is too long")
    return MappedText.concat([*parts, text.cut(done)])


def formatted(value: Any, conversion: str | None, spec: str) -> str:
    if re.search(r"\d{6}", spec):
        raise ValueError("the width is too large")
    if isinstance(value, str) and conversion in (None, "s") and not spec:
        return value
    return format(string.Formatter().convert_field(value, conversion), spec)


def percent(template: str, values: Any) -> str:
    positional = iter(values if isinstance(values, tuple) else (values,))

    def value(found: re.Match[str]) -> str:
        if found["spec"] == "%":
            return "%"
        given = values[found["key"]] if found["key"] else next(positional)
        return (
            formatted(given, "s", "") if found["spec"] == "s" else f"%{formatted(found['spec'], None, '')}" % (given,)
        )

    return _substitute(template, _PERCENT, "%", value)


def format_braces(template: str, positional: Sequence[Any], named: Mapping[str, Any]) -> str:
    following = iter(positional)

    def value(found: re.Match[str]) -> str:
        if (key := found["key"]) is None:
            return found[0][0]
        given = next(following) if not key else positional[int(key)] if key.isdigit() else named[key]
        return formatted(given, found["conversion"], found["spec"] or "")

    return _substitute(template, _BRACES, "{}", value)


def substitute_dollars(template: str, named: Mapping[str, Any], safe: bool) -> str:
    def value(found: re.Match[str]) -> str:
        key = found["named"] or found["braced"]
        if found["escaped"] or not key or (safe and key not in named):
            return "$" if found["escaped"] else found[0]
        return formatted(named[key], "s", "")

    return _substitute(template, string.Template.pattern, "$", value)


def replace(text: str, old: str, new: str) -> str:
    return _substitute(text, re.compile(re.escape(old)), "", lambda _: new)


def join(separator: str, parts: Iterable[str]) -> str:
    joined = [each for part in parts for each in (separator, part)][1:]
    charge(len(joined) // 4)
    if sum(map(len, joined)) > MAX_LENGTH or sum(len(mapped(each).pieces) for each in joined) > MAX_PIECES:
        raise ValueError("the result is too long")
    return MappedText.concat(joined)


def strip(text: str, method: str, *characters: str) -> str:
    start = 0 if method == "rstrip" else len(text) - len(text.lstrip(*characters))
    return mapped(text).cut(start, start + len(getattr(text, method)(*characters)))


def dedent(text: str) -> str:
    """Each line of the result is the end of a line of the text."""
    parts, end = [], -1
    charge(text.count("\n"))
    for old, new in zip(text.split("\n"), textwrap.dedent(text).split("\n"), strict=True):
        end += len(old) + 1
        parts.append(mapped(text).cut(end - len(new), end + 1))
    return MappedText.concat(parts)
