"""The numbers that Python formats into CUDA source, and where the kernel reads them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.embedded.fields import literal_around, read_field
from kernelsight.frontends.embedded.launching import PythonLaunches
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.launches.python.values import Site, Symbol, is_known
from kernelsight.model.mapped import MappedText, Piece
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax.python.scopes import scopes_of

_NUMBER = re.compile(r" *[-+]?[\d.]+(?:[eE][-+]?\d+)? *")
_LITERAL = re.compile(r"[\d.](?:[eE][-+]|[\w.])*")
_DEFINED_AS = re.compile(rf"[ \t=({{]*[-+]?{_LITERAL.pattern}[ \t)}}]*(?:;|$)", re.MULTILINE)
_POSITIONAL = re.compile(r"%[^(].*|\{(?:[!:].*)?\}")


class Hole(NamedTuple):
    span: Span
    """The field in the Python string."""
    uses: Sequence[Node]
    """Where the kernel reads the number."""
    constant: Variable | None
    """The macro or constant that it defines, if it does not stand in the code itself."""
    literals: Sequence[Node] = ()
    """The text of each C++ literal that it is a part of."""
    before: str = ""
    after: str = ""
    """The rest of that literal."""
    refusal: str = ""
    """Why the literal cannot be taken apart."""

    @property
    def rounds(self) -> bool:
        return re.search(r"\.\d+[efg]?\}?$|%[efg]$|:[efg]\}$", self.span.text) is not None


def _numbers(text: MappedText, start: int, end: int) -> list[Piece]:
    return [p for p in text.between(start, end) if p.kind == "hole" and _NUMBER.fullmatch(text[p.start : p.end])]


def _in_literal(text: MappedText, start: int, end: int, use: Node, constant: Variable | None) -> Iterator[Hole]:
    """The fields in the first literal between two offsets."""
    if (digits := _LITERAL.search(text, start, end)) is None:
        return
    pieces = _numbers(text, *digits.span())
    for piece in pieces:
        first, last = min(piece.start, digits.start()), max(piece.end, digits.end())
        refusal = "the number is made of several fields" if len(pieces) > 1 else ""
        if constant and text[start:first].rstrip("( ").endswith("-"):
            refusal = f"`{constant.name}` is worked out from it"
        elif not constant and text[first:start].strip() and use.parent:  # the parser took its sign for an operator
            use = use.parent
            refusal = refusal if use.kind == "unary" else "its sign is an operator"
        literal = Node("other", text, first, last)
        yield Hole(piece.span, [use], constant, [literal], text[first : piece.start], text[piece.end : last], refusal)


def _holes_at(node: Node) -> Iterator[Hole]:
    constant = node.variable if node.variable and node.variable.role in ("macro", "global") else None
    if constant and (name := constant.declaration):
        alone = _DEFINED_AS.match(name.unit, name.end)
        yield from _in_literal(name.unit, *alone.span(), node, constant) if alone else ()
    elif node.kind == "number" and not node.implied and not node.text.startswith(("sizeof", "'")):
        yield from _in_literal(node.unit, node.start, node.end, node, None)


def holes(program: Function) -> list[Hole]:
    found: dict[Span, Hole] = {}
    for hole in (each for node in program.nodes() for each in _holes_at(node)):
        first = found.get(hole.span, hole._replace(uses=[], literals=[]))
        literals = {(id(each.unit), each.start): each for each in (*first.literals, *hole.literals)}
        found[hole.span] = first._replace(uses=[*first.uses, *hole.uses], literals=list(literals.values()))
    # A field that a loop fills with several numbers for one source is no value of the kernel.
    return [hole for hole in found.values() if len({each.text for each in hole.literals}) == 1]


def _same_value(one: Span, other: Span) -> bool:
    """Whether two fields are alike, and stand in one literal."""
    if one == other or one.source != other.source or one.text != other.text or _POSITIONAL.fullmatch(one.text):
        return one == other
    if not one.is_python:
        return True
    file = scopes_of(one.source)
    try:
        return literal_around(file, one) is literal_around(file, other)
    except RefusedError:
        return False


def alike(found: Sequence[Hole]) -> list[list[Hole]]:
    """The holes in groups that one parameter can stand for."""
    groups: list[list[Hole]] = []
    for hole in found:
        form = hole.constant, hole.before, hole.after
        same = (group for group in groups if (group[0].constant, group[0].before, group[0].after) == form)
        if group := next((each for each in same if _same_value(each[0].span, hole.span)), None):
            group.append(hole)
        else:
            groups.append([hole])
    return groups


def also_fixed(hole: Hole, found: Sequence[Hole], texts: Iterable[MappedText]) -> bool:
    """Whether the same value is also formatted in where it is no number of the kernel's code, as in a name."""
    numbers = {each.span for each in found}
    fields = (piece.span for text in texts for piece in text.pieces if piece.kind == "hole")
    return any(span not in numbers and _same_value(span, hole.span) for span in fields)


def values_at(hole: Span, constructions: Sequence[Symbol]) -> set[str | None]:
    """What a field became in each construction. None stands for a value that is not known."""
    found: set[str | None] = set()
    for call in constructions:
        texts = [each for each in (*call.parts[1:], *call.keywords.values()) if isinstance(each, MappedText)]
        filled = {text[p.start : p.end] for text in texts for p in text.pieces if p.span == hole}
        # A helper that builds any source also makes kernels that have no such field.
        found |= filled or (set() if is_known((call.parts[1:], call.keywords)) else {None})
    return found


def formatted(hole: Span, site: Site, fields: Sequence[Span]) -> tuple[str, list[Edit]]:
    """The Python expression behind a field, and the edits that stop formatting it. `fields` holds all, in order."""
    modules = Modules(Snapshot({each.path: each for each in (hole.source, site.source)}), site.source.path)
    file = modules.file(hole.source)
    field = read_field(hole, file.span(literal_around(file, hole)))
    found = list(PythonLaunches(modules, hole, "", sole=True).filling(field).formattings.values())
    if len(found) != 1:
        raise RefusedError("it is not clear which value is formatted into it")
    shared = any(each != hole and _same_value(each, hole) for each in fields)
    return found[0].expression, [] if shared else list(found[0].removal)
