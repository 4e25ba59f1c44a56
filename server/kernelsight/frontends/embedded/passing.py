"""How a launch passes the very number that used to be formatted into its kernel."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.embedded.fields import Field
from kernelsight.frontends.embedded.formatting import Formatting
from kernelsight.frontends.embedded.number_types import Literals
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.hostcode.numbers import Kind, Numbers
from kernelsight.frontends.python_names import is_primary
from kernelsight.model.tree import FLOAT32, UNKNOWN, Type
from kernelsight.syntax.cpp import types
from kernelsight.syntax.python.module import parse_expression
from kernelsight.syntax.python.scopes import Scopes

_SUFFIX = re.compile(r"[uUlL]*|(?:\.0*)?[fF]?")
_WHOLE, _FRACTION = ("1", "5000000000"), ("0.5",)


def limits(kind: Type, value: str, power: str) -> str:
    """That a type holds a value. `power` is the operator to write."""
    if kind.kind == "uint":
        return f"0 <= {value} < 2{power}{kind.bits}"
    bound = f"2{power}{kind.bits - 1}"
    return f"-({bound}) <= {value} < {bound}" if power == "**" else f"-{bound} <= {value} < {bound}"


@dataclass(frozen=True)
class FormattedNumber:
    modules: Modules
    field: Field
    formattings: Sequence[Formatting]
    before: str
    after: str
    """The rest of the literal, on either side of the field."""
    texts: Collection[str | None]
    """What the field became in the constructions in view. None is a text that is not known."""

    @cached_property
    def _given(self) -> list[tuple[Scopes, ast.expr, ast.expr]]:
        """Each expression that fills the field, between its file and the place where it stands."""
        return [(each.file, parse_expression(f"({each.expression})"), each.node) for each in self.formattings]

    @cached_property
    def _marked_kinds(self) -> set[Kind]:
        numbers = Numbers(self.modules)
        return {kind for each in self._given for kind in numbers.kinds(*each)}

    @property
    def _kinds(self) -> set[Kind]:
        return self._marked_kinds - {"numpy"}

    @property
    def _composed(self) -> bool:
        return bool(self.before) or not _SUFFIX.fullmatch(self.after)

    def check(self) -> None:
        if self.field.spec[-1:] in ("x", "X", "o", "b", "c", "%", "n") or re.search(r"[{,_]", self.field.spec):
            raise RefusedError(f"`{self.field.span.text}` does not write a plain decimal number")
        whole = re.fullmatch(r"\d*[uUlL]*", self.before + self.after)
        if whole and (self.before.startswith("0") or (not self.before and re.match(r"\D*0\d+d?$", self.field.spec))):
            raise RefusedError("with a zero before it, the number is octal")

    @cached_property
    def _known(self) -> list[str]:
        """The texts, unless host code may give others."""
        texts = [each for each in self.texts if each is not None]
        missed = "fraction" in self._kinds and all(re.fullmatch(r"\s*[-+]?\d+", each) for each in texts)
        return [] if None in self.texts or "unseen" in self._kinds or missed else texts

    @property
    def whole(self) -> bool:
        """Whether the field surely becomes a whole number."""
        spec = self.field.spec
        return spec.endswith(("d", ".0f")) or (self._kinds == {"whole"} and not self.field.rounds)

    @cached_property
    def literals(self) -> Literals:
        spec = self.field.spec
        fraction = spec[-1:].lower() in ("e", "f") or (self._kinds == {"fraction"} and not self.field.rounds)
        texts = self._known or (_WHOLE if self.whole else _FRACTION if fraction else _WHOLE + _FRACTION)
        found = [types.literal(f"{self.before}{each.strip()}{self.after}") for each in texts]
        kinds = frozenset(kind for kind, _ in found if kind != UNKNOWN)
        if not kinds or (self._known and any(kind == UNKNOWN for kind, _ in found)):
            raise RefusedError("what is formatted in is not always a number")
        negative = not self._known or any((value or 0) < 0 for _, value in found)
        return Literals(kinds, bool(self._known), negative, self._kinds <= {"whole", "unseen"})

    @property
    def _is_builtin(self) -> bool:
        """Whether the value is one of Python's own numbers, whose text reads back as the value itself."""
        return self._marked_kinds <= {"whole", "fraction"} or (bool(self._known) and "text" not in self._kinds)

    def _survives_rounding(self) -> bool:
        values = [self.modules.constant(*each) for each in self._given]
        return all(isinstance(each, int | float) and float(format(each, self._rounding)) == each for each in values)

    @property
    def _rounding(self) -> str:
        """The part of the format that decides the value."""
        found = re.search(r"(\.\d+)?[a-zA-Z]?$", self.field.spec)
        return found[0] if found else ""

    def converted(self, kind: Type, value: str) -> str:
        """From the text of the expression that was formatted, that of the number which the compiler read."""
        if self._composed:
            spec = "" if self.field.spec == "s" else self.field.spec
            if re.search(r"[\"{}\\\n]", value) or (self.field.style == "%" and spec and not self.whole):
                raise RefusedError("the field is only a part of a number")
            value = f"int({value})" if spec.endswith("d") and self._kinds != {"whole"} else value
            text = f'f"{self.before}{{{value}{f":{spec}" if spec else ""}}}{self.after.rstrip("uUlLfF")}"'
            return f"{'int' if all(each.integer for each in self.literals.types) else 'float'}({text})"
        if self.field.rounds and not self._survives_rounding():
            if digits := re.fullmatch(r"(?:\.(\d+))?[fF]", self._rounding):
                return f"round({value if self._is_builtin else f'float({value})'}, {digits[1] or 6})"
            return f'float(format({value}, "{self._rounding}"))'
        if self.field.spec.endswith("d") and self.field.style == "%" and self._kinds != {"whole"}:
            return f"int({value})"
        if "text" in self._kinds:
            return f"{'int' if kind.integer else 'float'}({value})"
        if self.field.spec == "s" and not self._is_builtin and not kind.integer and kind != FLOAT32:
            return f"float(str({value}))"  # of a NumPy float32, `str` gives fewer digits than a double holds
        return value

    def condition(self, kind: Type, value: str, integer_class: str) -> str:
        """That the literal would have been of this type."""
        if self.field.rounds and not self.whole:
            raise RefusedError(f"`{self.field.span.text}` may give a whole number or a fraction")
        number = self.converted(kind, value)
        plain = is_primary(number) or (re.fullmatch(r"[\w\s.+*/%-]+", number) and " if " not in number)
        test = limits(kind, number if plain else f"({number})", "**")
        return test if self.whole or number != value else f"isinstance({value}, (int, {integer_class})) and {test}"
