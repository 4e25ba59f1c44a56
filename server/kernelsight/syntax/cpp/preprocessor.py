"""Which side of each `#if` is compiled, as far as the user's own texts and flags decide it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.text import DIRECTIVE, Syntax, blank, find, masked, parse, words

MAX_DEPTH = 32
_PREDEFINED = dict.fromkeys(("__CUDACC__", "__linux__", "__unix__", "__LP64__"), "1")
_FOREIGN = re.compile(r"_*WIN(?:32|64)_*|_MSC_VER|__APPLE__|__MACOSX|__QNX__|__ANDROID__|__HIP\w*|__CYGWIN__")
# Any other name that the user has not defined is taken to be undefined.
_FROM_ELSEWHERE = re.compile(
    r"__\w*|_[A-Z_]+_SOURCE|_OPENMP|\w*VERSION\w*|(?:M|FLT|DBL|U?INT\d*|CUDART|CUB|THRUST)_\w+"
)
_UNKNOWN = "kernelsight_unknown"


def _evaluate(node: Syntax) -> int | float | None:
    parts = [_evaluate(child) for child in node.named_children]
    op = words(node.child_by_field_name("operator"))
    if node.type == "number_literal":
        return types.literal(words(node))[1]
    if node.type == "parenthesized_expression" and parts:
        return parts[0]
    if node.type == "unary_expression":
        return types.fold_unary(op, parts[0])
    if op == "&&" and 0 in parts:
        return 0
    if op == "||" and any(parts):
        return 1
    return types.fold(op, *parts) if node.type == "binary_expression" and len(parts) == 2 else None


class _Walk:
    def __init__(self, texts: Mapping[Path, str], defines: Mapping[str, str]) -> None:
        self.texts = texts
        self.macros: dict[str, str | None] = {**_PREDEFINED, **defines}
        """None for one that may or may not be defined."""
        self.dead: dict[Path, set[tuple[int, int]]] = {}
        self.own = {name for text in texts.values() for name in re.findall(r"#[ \t]*define[ \t]+(\w+)", text)}
        self.depth = 0

    def _defined(self, name: str) -> str:
        if name in self.macros:
            return _UNKNOWN if self.macros[name] is None else "1"
        if re.search(r"(?i)_(?:h|cuh|hpp)_*$", name):  # a header's guard
            return "0" if name in self.own else _UNKNOWN
        return _UNKNOWN if _FROM_ELSEWHERE.fullmatch(name) and not _FOREIGN.fullmatch(name) else "0"

    def _expanded(self, text: str, budget: list[int]) -> str:
        def value(found: re.Match[str]) -> str:
            budget[0] -= 1
            if found[1] or found[2]:
                return self._defined(found[1] or found[2])
            if budget[0] < 0 or self.macros.get(found[0]) is None:
                return "1" if found[0] == "true" else self._defined(found[0]) if budget[0] >= 0 else _UNKNOWN
            return self._expanded(self.macros[found[0]] or "", budget)

        return re.sub(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))|\b[A-Za-z_]\w*", value, text)

    def _holds(self, word: str, rest: str) -> bool | None:
        test = f"{'!' * word.endswith('ndef')}defined {rest}" if word.endswith("def") else rest
        root = parse(f"int x = ({self._expanded('1' if word == 'else' else test, [100])});")
        found = None if root.has_error else next(find(root, "parenthesized_expression"), None)
        value = found and _evaluate(found)
        return None if value is None else bool(value)

    def _act(self, path: Path, word: str, rest: str, sure: bool) -> None:
        if word == "include":
            header = Path(os.path.normpath(path.parent / rest.strip('"<>')))
            if header in self.texts and self.depth < MAX_DEPTH:
                self.read(header, sure)
        elif word in ("define", "undef") and (named := re.match(r"(\w+)(.*)", rest)):
            self.macros[named[1]] = named[2] if sure else None
            if sure and word == "undef":
                del self.macros[named[1]]

    def read(self, path: Path, sure: bool = True) -> None:
        """A header is read once: what a second reading would add is left out."""
        if path in self.dead:
            return
        self.depth += 1
        dead = self.dead[path] = set()
        groups: list[list[bool | None]] = []  # for each open `#if`, whether each branch so far is taken
        done = 0
        for found in DIRECTIVE.finditer(masked(self.texts[path], strings=False)):
            word, rest = found[1], found[2].replace("\\\n", " ").strip()
            if any(group[-1] is False for group in groups):
                dead.add((done, found.end()))
            done = found.end()
            if word.startswith("if"):
                groups.append([])
            if word.startswith(("if", "el")) and groups:
                group = groups[-1]
                holds = False if True in group else self._holds(word, rest)
                group.append(None if holds and None in group else holds)
            elif word == "endif" and groups:
                groups.pop()
            elif all(group[-1] is not False for group in groups):
                self._act(path, word, rest, sure and all(group[-1] for group in groups))
            if word.startswith(("if", "el", "endif")):
                dead.add(found.span())
        self.depth -= 1


class Preprocessed(NamedTuple):
    texts: dict[Path, str]
    """Each with its conditionals, and the branches that are surely left out, blanked."""
    reached: frozenset[Path]


def preprocess(main: Path, texts: Mapping[Path, str], defines: Mapping[str, str]) -> Preprocessed:
    """Both sides of an undecided `#if` stay. A text that nothing is seen to include is read last."""
    walk = _Walk(texts, defines)
    walk.read(main)
    reached = frozenset(walk.dead)
    for path in texts:
        walk.read(path, sure=False)
    return Preprocessed({path: blank(text, walk.dead[path]) for path, text in texts.items()}, reached)
