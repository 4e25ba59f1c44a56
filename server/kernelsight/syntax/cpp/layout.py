"""What `sizeof` gives on 64-bit Linux. A class with bases, bit fields, virtual methods or packing has no known size."""

from __future__ import annotations

import re
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from kernelsight.model.tree import Type, Variable
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import take_apart
from kernelsight.syntax.cpp.text import Syntax, masked, words

if TYPE_CHECKING:
    from kernelsight.syntax.cpp.lowering import Lowering

MAX_DEPTH = 4
_ALIGNED = re.compile(r"\b(?:alignas|__align__|aligned)\s*\(((?:[^()]|\([^()]*\))*)\)")
_UNMODELLED = re.compile(r"\b(?:virtual|packed|no_unique_address)\b|#")
_COMPLEX = {"cuComplex": "float2", "cuFloatComplex": "float2", "cuDoubleComplex": "double2"}


class Layout(NamedTuple):
    size: int
    alignment: int


def _rounded(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _asked_alignment(at: Lowering, text: str) -> int | None:
    values = [at.resolver.expression(found[1], at) for found in _ALIGNED.finditer(masked(text))]
    known = [each.value for each in values if each and isinstance(each.value, int)]
    return max([1, *known]) if len(known) == len(values) else None


def _fields(at: Lowering, field: Syntax, depth: int) -> list[Layout | None]:
    """Those that one declaration adds to a class."""
    specifier, written = field.child_by_field_name("type"), field.children_by_field_name("declarator")
    if any(each.type == "bitfield_clause" for each in field.children) or specifier is None:
        return [None]
    if any(words(each) in ("static", "constexpr") for each in field.children):
        return []
    defined = specifier.child_by_field_name("body") is not None
    if not written:
        return [_of_class(at, specifier, depth)] if defined and not specifier.child_by_field_name("name") else []
    found: list[Layout | None] = []
    for declarator in map(take_apart, written):
        if declarator.parameters and "(*" not in "".join(words(field).split()):
            continue
        if declarator.pointers or declarator.reference:
            element: Layout | None = Layout(8, 8)
        else:
            element = _of_class(at, specifier, depth) if defined else of_type(at, at.type_of(words(specifier)), depth)
        extents = [each and at.expression(each).value for each in declarator.extents]
        counts = [each for each in extents if isinstance(each, int)]
        plain = element and len(counts) == len(extents) and not (declarator.pointers and "(" in words(field))
        found.append(Layout(element.size * prod(counts), element.alignment) if element and plain else None)
    return found


def _of_class(at: Lowering, specifier: Syntax, depth: int) -> Layout | None:
    body, text = specifier.child_by_field_name("body"), at.unit[specifier.start_byte : specifier.end_byte]
    has_bases = any(each.type == "base_class_clause" for each in specifier.children)
    if not body or body.type != "field_declaration_list" or body.has_error or has_bases:
        return None
    after = at.unit[specifier.end_byte : specifier.end_byte + 200].partition(";")[0]
    if _UNMODELLED.search(masked(text + after)):
        return None
    size, done = 0, body.start_byte
    alignment = _asked_alignment(at, at.unit[specifier.start_byte : done] + after)
    for field in body.named_children:
        # The parser has not seen the attributes, which may so stand before what it takes for the field.
        nested = (field.child_by_field_name("type") or field).child_by_field_name("body")
        asked = _asked_alignment(at, at.unit[done : nested.start_byte if nested else field.end_byte])
        done = field.end_byte
        if field.type == "declaration" and field.child_by_field_name("type"):
            return None  # a macro, perhaps
        for each in _fields(at, field, depth + 1) if field.type == "field_declaration" else ():
            if each is None or asked is None or alignment is None:
                return None
            start = 0 if specifier.type == "union_specifier" else _rounded(size, max(each.alignment, asked))
            size, alignment = max(size, start + each.size), max(alignment, each.alignment, asked)
    return Layout(_rounded(size, alignment), alignment) if size and alignment else None


def of_type(at: Lowering, kind: Type, depth: int = 0) -> Layout | None:
    if kind.kind == "array":
        return Layout(8, 8)
    name = kind.name.partition("<")[0].rpartition("::")[2].strip()
    declarations = at.resolver.declarations
    if name not in declarations.records:
        kind = Type("other", name=_COMPLEX[name]) if name in _COMPLEX else kind
        size, element = types.size_of(kind), types.vector_element(kind)
        return Layout(size, element.bits // 8 if kind.name.endswith("3") else min(size, 16)) if size else None
    members = (each for found in declarations.variables.values() for each in found if each.scope[-1:] == (name,))
    member = next((each for each in members if each.node.type == "field_declaration"), None)
    specifier = member.node.parent.parent if member and member.node.parent else None
    packs = any(re.search(r"pragma\W+pack\b", unit) for unit in declarations.units if "pack" in unit)
    if member is None or specifier is None or len(declarations.records[name]) > 1 or depth > MAX_DEPTH or packs:
        return None
    return _of_class(at.resolver.members_of(member, kind), specifier, depth)


def size_of(at: Lowering, written: str) -> int | None:
    """Of a type, of a variable, or of what a variable points to or holds."""
    found = re.fullmatch(r"(\*?)\s*(\w+)((?:\s*\[[^\[\]]*\])*)", written)
    variable = (at.names.get(found[2]) or at.resolver.outer(found[2], at.scope, at.record)) if found else None
    if found and isinstance(variable, Variable) and variable.role != "macro":
        steps, kind = len(found[1]) + found[3].count("["), variable.type
        shape = (variable.shape if variable.role != "parameter" else (None, *variable.shape[1:]))[steps:]
        shape = () if variable.role == "parameter" and not steps else shape
        for _ in range(steps + len(shape)):
            kind = kind.element or Type("other")
    else:
        extents = [at.resolver.expression(each, at) for each in re.findall(r"\[([^\[\]]*)\]", written)]
        shape = tuple(each.value if each and isinstance(each.value, int) else None for each in extents)
        kind = at.type_of(written.partition("[")[0])
    layout = of_type(at, kind)
    return layout.size * prod(filter(None, shape)) if layout and all(shape) else None
