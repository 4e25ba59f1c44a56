"""Tells which kernels an edit reaches, without planning the file."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from kernelsight.model.kernel import Kernel
from kernelsight.model.moves import Move, common_start
from kernelsight.model.text import Source, Span
from kernelsight.syntax.cpp.outline import outline
from kernelsight.syntax.cpp.text import masked
from kernelsight.syntax.python.module import PythonSyntaxError, parse

MIN_KERNELS = 10
"""A file with fewer is read about as quickly as a part of it."""
MAX_CHARACTERS = 300_000
"""In a longer file, finding the part would itself take too long."""


class _Item(NamedTuple):
    """A definition at the top of a file."""

    span: Span
    name: str
    words: frozenset[str]
    kernel: bool


class Focus(NamedTuple):
    source: Source
    """With spaces in place of the other kernels, so that every position stays."""
    edit: Span


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))


def _python_items(source: Source, kernels: Collection[str]) -> Iterator[_Item]:
    for node in parse(source).body:
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        span = Span(source, source.lines.starts[first - 1], source.line_span((node.end_lineno or first) - 1).end)
        if isinstance(node, ast.FunctionDef):
            yield _Item(span, node.name, _words(span.text), node.name in kernels)
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            words = _words(span.text)
            yield _Item(span, node.targets[0].id, words, not words.isdisjoint(kernels))


def _cpp_items(source: Source, kernels: Collection[str]) -> Iterator[_Item]:
    for item in outline(source.plain):
        if item.function:
            yield _Item(Span(source, item.start, item.end), item.function, _words(item.code), item.function in kernels)


def _code(source: Source) -> list[str]:
    return (re.sub("#.*", "", source.plain) if source.holds_python else masked(source.plain, False)).split()


def _users(items: Collection[_Item], names: set[str]) -> set[str]:
    """These names, and those of all that lead to them."""
    while more := {item.name for item in items if not names.isdisjoint(item.words)} - names:
        names = names | more
    return names


def changed(old: Source, new: Source) -> Span:
    """From the first character that differs to the last."""
    start = common_start(old.text, new.text)
    tail = common_start(old.text[start:][::-1], new.text[start:][::-1])
    return Span(new, start, len(new.text) - tail)


def _without(source: Source, spans: Iterable[Span]) -> Source:
    parts, done = [], 0
    for span in (each for each in spans if each.start >= done):
        parts += [source.text[done : span.start], re.sub(r"[^\r\n]+", lambda run: " " * len(run[0]), span.text)]
        done = span.end
    return Source(source.path, "".join(parts) + source.text[done:])


def focus(old: Source, new: Source, kernels: Collection[str]) -> Focus | None:
    """The file cut down to the edited kernel. None unless the code of just one of many was edited."""
    if len(kernels) < MIN_KERNELS or len(new.text) > MAX_CHARACTERS or _code(old) == _code(new):
        return None
    try:
        items = list((_python_items if new.holds_python else _cpp_items)(new, kernels))
    except PythonSyntaxError:
        return None
    edit = changed(old, new)
    edited = next((item for item in items if item.kernel and item.span.contains(edit)), None)
    if edited is None:
        return None
    kept = _users(items, {edited.name}) | edited.words
    dropped = _users(items, {item.name for item in items if item.kernel} - kept) - kept
    return Focus(_without(new, [item.span for item in items if item.name in dropped]), edit) if dropped else None


def reached(move: Move, kernels: Sequence[Kernel]) -> list[Kernel]:
    """Of a C++ file's kernels, at their new places, those whose code the changes reach.

    A change outside all functions may reach any kernel. It may also change which instantiations there are, so
    it is not taken to reach a template.
    """
    if _code(move.old) == _code(move.new):
        return []
    names, outside = set[str](), list[Span]()
    for change in move.changes:
        holders = {each.name for each in kernels if any(span.contains(change) for span in each.extent)}
        names |= holders
        outside += [] if holders else [change]
    if outside and len(move.new.text) <= MAX_CHARACTERS:
        items = list(_cpp_items(move.new, ()))
        for change in outside:
            item = next((each for each in items if each.span.contains(change)), None)
            if item is None and masked(change.source.plain, False)[change.start : change.end + 1].strip():
                names |= {each.name for each in kernels if "<" not in each.signature.partition("(")[0]}
            elif item and item.name not in names:
                names |= _users(items, {item.name})
    return [each for each in kernels if each.name in names]
