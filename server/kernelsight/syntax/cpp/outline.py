"""Splits a text into its declarations by brackets alone, so that no macro or unknown type can mislead it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from kernelsight.syntax.cpp.text import DIRECTIVE, blank, masked

_MARK = re.compile(r"[{}();]")
_OPEN_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[^=]*|extern\s*)")
_ATTRIBUTE = r"(?:__launch_bounds__|__attribute__|__align__|alignas|__maxnreg__|__cluster_dims__|decltype|__declspec)"
_NOISE = re.compile(rf"\b{_ATTRIBUTE}\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[\[.*?\]\]|<[^<>;{{}}]*>")
_RECORD = re.compile(r"\b(?:struct|class|union)\b")
_MACRO_CALL = re.compile(r"\s*[A-Z][A-Z\d_]*\s*\(")
_ALONE = re.compile(r"[ \t]*\n\s*[^\s{;:]")


class Item(NamedTuple):
    """One declaration at namespace or class scope."""

    start: int
    end: int
    code: str
    """Its text without literals and preprocessor lines."""
    function: str = ""
    """Its name, if it reads as a function or as the call of a macro."""
    name_at: int = 0
    body: int | None = None
    """Where its braces open."""
    members: tuple[Item, ...] = ()


def _plain(head: str) -> str:
    """The head of a declaration with attributes and template arguments blanked."""
    while (shorter := _NOISE.sub(lambda found: " " * len(found[0]), head)) != head:
        head = shorter
    return head


def _function_name(head: str) -> re.Match[str] | None:
    before = re.match(r"[^=(]*?\b(operator)\b|[^=(]*?\b(\w+)\s*\(", _plain(head))
    return None if not before or re.match(r"\s*(?:typedef|using|static_assert)\b", head) else before


def _item(code: str, start: int, end: int, body: int | None, depth: int) -> Item:
    start = end - len(code[start:end].lstrip())
    head = code[start : end if body is None else body]
    if named := _function_name(head):
        group = named.lastindex or 0
        return Item(start, end, code[start:end], named[group], start + named.start(group), body)
    record = body is not None and depth < 8 and _RECORD.search(_plain(head)) and "=" not in _plain(head)
    members = (
        tuple(_items(code, body + 1, code.rfind("}", body, end), depth + 1)) if record and body is not None else ()
    )
    return Item(start, end, code[start:end], body=body, members=members)


def _items(code: str, start: int, end: int, level: int = 0) -> Iterator[Item]:
    depth, body = 0, None
    for found in _MARK.finditer(code, start, end):
        mark, at = found[0], found.start()
        if depth == 0 and (mark == "}" or (mark == "{" and _OPEN_SCOPE.fullmatch(code, start, at))):
            start, body = at + 1, None
            continue
        if mark == "{" and depth == 0 and body is None:
            body = at
        depth = max(0, depth + (mark in "{(") - (mark in "})"))
        if depth == 0 and (
            mark == ";"
            or (mark == "}" and _function_name(code[start:body]) and not re.match(r"\s*[,{]", code[at + 1 : at + 80]))
            or (mark == ")" and body is None and _MACRO_CALL.match(code, start) and _is_whole_call(code, start, at))
        ):
            yield _item(code, start, at + 1, body, level)
            start, body = at + 1, None
    if level == 0 and code[start:end].strip():
        yield _item(code, start, end, body, level)


def _is_whole_call(code: str, start: int, close: int) -> bool:
    return _ALONE.match(code, close + 1) is not None and "__" not in code[start:close].partition("(")[0]


def _rival_branches(code: str) -> Iterator[tuple[int, int]]:
    """Each `#else` or `#elif` that opens or closes a bracket again, as the branch before it did."""
    starts: list[int | None] = []
    for directive in DIRECTIVE.finditer(code):
        if directive[1].startswith("if"):
            starts.append(None)
        elif starts and directive[1].startswith(("el", "endif")):
            if (start := starts.pop()) is not None:
                branch = code[start : directive.start()]
                if branch.count("{") != branch.count("}") or branch.count("(") != branch.count(")"):
                    yield start, directive.start()
            starts += [] if directive[1] == "endif" else [directive.end()]


def outline(text: str) -> list[Item]:
    """Namespaces are looked through."""
    code = masked(text)
    code = blank(code, [*(found.span() for found in DIRECTIVE.finditer(code)), *_rival_branches(code)])
    return list(_items(code, 0, len(code)))
