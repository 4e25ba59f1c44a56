"""Numbers that Python formats into CUDA source, and passing them as arguments instead."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelsight.frontends.api import RefusedError
from kernelsight.launches.python.values import Site, Symbol
from kernelsight.model.mapped import MappedText, Piece
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax.python.module import parse, span_of

_NUMBER = re.compile(r"[-+]?[\d.]+(?:e[-+]?\d+)?")


class Hole(NamedTuple):
    span: Span
    """The field in the Python string."""
    uses: Sequence[Node]
    """Where the kernel reads the number."""
    constant: Variable | None
    """The macro or constant that it defines, if it does not stand in the code itself."""

    @property
    def rounds(self) -> bool:
        return re.search(r"\.\d+[efg]?\}?$|%[efg]$|:[efg]\}$", self.span.text) is not None


def _numbers(text: MappedText, start: int, end: int) -> Iterator[Piece]:
    return (p for p in text.between(start, end) if p.kind == "hole" and _NUMBER.fullmatch(text[p.start : p.end]))


def holes(program: Function) -> list[Hole]:
    found: dict[Span, Hole] = {}
    for node in program.nodes():
        constant = node.variable if node.variable and node.variable.role in ("macro", "global") else None
        if constant and (name := constant.declaration):
            line_end = name.unit.lines.bounds(name.unit.lines.position(name.start)[0])[1]
            alone = re.fullmatch(rf"[\s=(]*{_NUMBER.pattern}\w*[\s);]*", name.unit[name.end : line_end])
            pieces = list(_numbers(name.unit, name.end, line_end)) if alone else []
        else:
            literal = node.kind == "number" and not node.implied
            pieces = list(_numbers(node.unit, node.start, node.end)) if literal else []
            node = node.parent if pieces and pieces[0].start < node.start and node.parent else node  # with its sign
        for piece in pieces:
            found[piece.span] = Hole(
                piece.span, [*found.get(piece.span, Hole(piece.span, [], None)).uses, node], constant
            )
    return list(found.values())


def values_at(hole: Span, constructions: Sequence[Symbol]) -> set[str | None]:
    """What a field became in each construction. None stands for a value that is not known."""
    found: set[str | None] = set()
    for call in constructions:
        texts = [each for each in (*call.parts[1:], *call.keywords.values()) if isinstance(each, MappedText)]
        found |= {text[p.start : p.end] for text in texts for p in text.pieces if p.span == hole} or {None}
    return found


def _remove(source_site: Site, items: Sequence[ast.expr], index: int) -> Edit:
    spans = [span_of(source_site.source, each) for each in items]
    if index + 1 < len(spans):
        return Span(source_site.source, spans[index].start, spans[index + 1].start).replace("")
    return Span(
        source_site.source, spans[index - 1].end if index > 1 else spans[index].start, spans[index].end
    ).replace("")


def _formatting(site: Site, kinds: tuple[str, ...]) -> ast.Call | ast.BinOp:
    """The one `%`, `format` or `substitute` in the function, or else the statement, that makes the kernel."""
    statements = (each for each in reversed(parse(site.source).body) if each.lineno <= getattr(site.node, "lineno", 0))
    owner = site.scope.function.node if site.scope and site.scope.function else next(statements)
    found = [
        node
        for node in ast.walk(owner)
        if (isinstance(node, ast.Call) and getattr(node.func, "attr", "") in kinds)
        or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and "%" in kinds)
    ]
    if len(found) != 1:
        raise RefusedError("it is not clear which value is formatted into it")
    return found[0]


def _named(node: ast.Call | ast.BinOp) -> dict[object, ast.expr]:
    """The values that are given by name: as keywords, or in a dictionary that is written out."""
    given = node.right if isinstance(node, ast.BinOp) else next(iter(node.args), node)
    if isinstance(given, ast.Dict):
        return {getattr(key, "value", None): value for key, value in zip(given.keys, given.values, strict=True)}
    return {keyword.arg: keyword.value for keyword in getattr(given, "keywords", None) or getattr(node, "keywords", ())}


def formatted(hole: Span, site: Site, fields: Sequence[Span]) -> tuple[str, list[Edit]]:
    """The Python expression behind a field, and the edits that stop formatting it. `fields` holds all, in order."""
    strings = (node for node in ast.walk(parse(hole.source)) if isinstance(node, ast.JoinedStr))
    if any(span_of(hole.source, node).contains(hole) for node in strings) and hole.text[0] == "{":
        return re.sub(r"(![rsa])?(:[^\]:]*)?$", "", hole.text[1:-1]), []
    node = _formatting(site, {"%": ("%",), "{": ("format",)}.get(hole.text[0], ("substitute", "safe_substitute")))
    key = re.match(r"(?:%\(|\$?\{|\$)([A-Za-z_]\w*)", hole.text)
    if key and (named := _named(node).get(key[1])):
        return span_of(site.source, named).text, []
    items = node.args if isinstance(node, ast.Call) else getattr(node.right, "elts", [node.right])
    if key or len(items) != len(fields) or re.match(r"\{\d", hole.text):
        raise RefusedError("it is not clear which value is formatted into it")
    index = fields.index(hole)
    whole = isinstance(node, ast.BinOp) and len(items) == 1
    edit = (
        span_of(site.source, node.right).replace("()")
        if whole and isinstance(node, ast.BinOp)
        else _remove(site, items, index)
    )
    return span_of(site.source, items[index]).text, [edit]
