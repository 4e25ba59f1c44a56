"""Edits the C++ that took a value for a constant expression, once it is no longer one."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.spelling import remove_line
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node
from kernelsight.syntax import flow
from kernelsight.syntax.cpp.places import conditions_at
from kernelsight.syntax.cpp.text import includes

_OPENING = re.compile(r"\s*(?:#\s*pragma\s+once\s*?\n|#\s*ifndef\s+(\w+)\s*#\s*define\s+\1[ \t]*\n)?\s*")
_CONSTANT_WORDS = re.compile(r"\b(?:static\s+const(?:expr)?|const(?:expr)?\s+static|constexpr(?:\s+const)?)\b")
_ASSERT_HEADERS = ("assert.h", "cassert", "cuda/std/cassert")


def _depends(node: Node, uses: Collection[Node]) -> bool:
    return any(origin in uses for each in node.walk() for origin in flow.origins(each))


def _unrolling(loop: Node, pragma: Node, names: Collection[str], uses: Collection[Node]) -> Iterator[Edit | None]:
    full = not pragma.op and any(_depends(part, uses) for part in loop.children[:3])
    if full or any(word in names for word in re.findall(r"\w+", pragma.op)):
        yield remove_line(pragma)


def _declaration(statement: Node, assignment: Node) -> Iterator[Edit | None]:
    """A local keeps neither `constexpr` nor `static`."""
    words = statement.unit[statement.start : assignment.start]
    if found := _CONSTANT_WORDS.search(words):
        yield statement.unit.edit(statement.start + found.start(), statement.start + found.end(), "const")
    elif re.search(r"\bstatic\b", words):
        raise RefusedError(f"it gives the static `{assignment.children[0].text}` its first value")


def _assertion(node: Node) -> Iterator[Edit | None]:
    """`assert` is a macro, so no comma may stand outside parentheses."""
    text, test = node.unit, node.children[0]
    loose = not test.grouped and (test.kind == "select" or test.op in ("||", "or") or "," in test.text)
    yield text.edit(node.start, text.index("(", node.start) + 1, "assert((" if loose else "assert(")
    if node.children[1:]:
        comma = text.index(",", test.end)
        yield text.edit(comma, comma + 1, ") &&" if loose else " &&")
    elif loose:
        yield text.edit(test.end, test.end, ")")


def _assert_header(unit: Unit, node: Node, nvrtc: bool) -> Iterator[Edit | None]:
    """NVRTC has `assert` built in, and no header for it."""
    span, found = node.span, [each for each in includes(node.unit) if each.start() < node.start]
    if span is None or span.path not in unit.texts or any(each[2] in _ASSERT_HEADERS for each in found):
        return
    plain = [each for each in found if not conditions_at(node.unit, each.start())]
    in_c_style = any(each[2] in ("stdio.h", "stdlib.h", "math.h", "stdint.h") for each in found)
    text = f"#include <{'assert.h' if in_c_style else 'cassert'}>\n"
    text = f"#ifndef __CUDACC_RTC__\n{text}#endif\n" if nvrtc else text
    opening = _OPENING.match(node.unit)
    at = plain[0].start() if plain else opening.end() if opening else 0
    if place := node.unit.locate(at, at + 1):
        line = place.line
        while not plain and line and place.source.line_span(line - 1).text.lstrip().startswith(("//", "/*", "*")):
            line -= 1
        yield place.source.line_span(line).prepend(text if plain else f"{text}\n")


def dependants(unit: Unit, program: Function, uses: Collection[Node], old: str, nvrtc: bool) -> Iterator[Edit | None]:
    nodes = list(program.nodes())
    assignments = [n for n in nodes if n.kind == "assign" and n.parent and n.parent.op == ";" and _depends(n, uses)]
    names = {old, *(each.children[0].text for each in assignments)}
    for node in nodes:
        if node.kind == "loop" and node.detail:
            yield from _unrolling(node, node.detail, names, uses)
        elif node.parent and node in assignments:
            yield from _declaration(node.parent, node)
        elif node.kind == "if" and (found := re.match(r"if(\s+constexpr)\b", node.unit[node.start : node.start + 40])):
            if _depends(node.children[0], uses):
                yield node.unit.edit(node.start + found.start(1), node.start + found.end(1), "")
        elif node.op == "static_assert_declaration" and _depends(node, uses):
            yield from _assertion(node)
            yield from _assert_header(unit, node, nvrtc)
