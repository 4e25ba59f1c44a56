"""Macros, and the nodes whose meaning is that of their expansion."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from kernelsight.model.mapped import MappedText
from kernelsight.model.tree import Node, Variable
from kernelsight.syntax.cpp.text import masked

MAX_EXPANSION = 20_000
MAX_CALLS = 300
BARE = "bare "
"""Starts the qualifier of a macro whose body is an operation without parentheses; the operator follows."""
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_FREE_NAME = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*")
_CALL = re.compile(r"\b(\w+)\s*\(")
_PART = re.compile(r'"(?:\\.|[^"\\])*"|\s*##\s*|#\s*\w+|\w+')


class Macro(NamedTuple):
    text: str
    unit: MappedText | None = None
    """None for one from the command line."""
    at: int = 0
    """Where its name stands."""
    parameters: tuple[str, ...] = ()

    @property
    def words(self) -> set[str]:
        """The names that its text takes from where it is used."""
        return set(_FREE_NAME.findall(masked(self.text))) - set(self.parameters)

    def expand(self, arguments: Sequence[str]) -> str | None:
        given = dict(zip(self.parameters, arguments, strict=False))
        if self.parameters[-1:] == ("...",):
            given["__VA_ARGS__"] = ", ".join(arguments[len(self.parameters) - 1 :])
        elif len(arguments) != len(self.parameters):
            return None
        text = _PART.sub(
            lambda part: "" if "##" in part[0] else '""' if part[0][0] == "#" else given.get(part[0], part[0]),
            self.text,
        )
        return text if len(text) <= MAX_EXPANSION else None


@dataclass(eq=False, repr=False)
class Expanded(Node):
    """A macro's call, or an operation that a macro without parentheses may regroup. Its children are not its value."""

    expansion: Node | None = None
    bare: str | None = None
    """The outermost operator of an expansion that has no parentheses around it."""


def escape(variables: Iterable[Variable]) -> None:
    """An expansion that could not be read may write what it names."""
    for variable in variables:
        variable.escapes |= variable.value is None


def macro_arguments(text: str) -> list[str]:
    """The arguments in `(a, b)`, split as the preprocessor does: only parentheses protect a comma."""
    parts, depth, start = [], 0, 1
    for found in re.finditer(r"[(),]", masked(text)):
        depth += (found[0] == "(") - (found[0] == ")")
        if depth == (found[0] == ",") and found[0] != "(":
            parts.append(text[start : found.start()].strip())
            start = found.end()
    return [] if parts == [""] else parts


def expanded(text: str, macros: Mapping[str, Sequence[Macro]]) -> str:
    """Some code with the calls of macros replaced, as far as each has one definition."""
    at, budget = 0, MAX_CALLS
    while budget and (call := _CALL.search(text, at)):
        at, definitions = call.end(), macros.get(call[1], ())
        if len({each.text for each in definitions}) != 1:
            continue
        depths = accumulate((each == "(") - (each == ")") for each in masked(text[at - 1 :]))
        end = next((at + offset for offset, depth in enumerate(depths) if depth == 0), None)
        body = definitions[0].expand(macro_arguments(text[at - 1 : end])) if end else None
        if body is not None and call[1] not in definitions[0].words and len(text) < 10 * MAX_EXPANSION:
            text, at, budget = f"{text[: call.start()]}{body} {text[end:]}", call.start(), budget - 1
    return text


def is_grouped(text: str) -> bool:
    """Whether one pair of parentheses holds all of a text."""
    depths = accumulate((character == "(") - (character == ")") for character in text[:-1])
    return all(depths)


def bare_operator(node: Node) -> str | None:
    """The outermost operator of a macro's text, where no parentheses keep it from the code around it."""
    if node.grouped:
        return None
    if isinstance(node, Expanded):
        return node.bare
    marks = node.variable.qualifiers if node.variable else ()
    return next((mark.removeprefix(BARE) for mark in marks if mark.startswith(BARE)), None)


def _strength(op: str) -> int:
    """`?:`, and an operator that is not known, bind least."""
    return next((at for at, level in enumerate(_LEVELS) if op in level.split()), -1)


def may_regroup(op: str, left: Node, right: Node, reassociate: bool = True) -> bool:
    """Whether an operand is a macro whose text may bind to `op` more tightly than within itself.

    With `reassociate`, `a * (b * c)` counts as `a * b * c`, though a float may round and an int overflow otherwise.
    """
    before, after = bare_operator(left), bare_operator(right)
    safe_left = before is None or _strength(before) >= _strength(op)
    safe_right = after is None or _strength(after) > _strength(op) or (reassociate and after == op == "*")
    return not (safe_left and safe_right)
