"""Names a macro or a constant of device code in another place, so that it has the same value there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.mapped import MappedText
from kernelsight.model.tree import FLOAT32, Node, Variable
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.macros import Expanded, bare_operator, may_regroup
from kernelsight.syntax.cpp.names import Resolver
from kernelsight.syntax.cpp.places import conditions_at, declared_locally, scope_at
from kernelsight.syntax.cpp.text import masked

_WORD = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_OF_THE_DEVICE = re.compile(r"__CUDA_ARCH\w*|warpSize")


def check_is_value(use: Node) -> None:
    """A macro is text. Refuses a use where that differs from its value."""
    parent, name = use.parent, use.variable.name if use.variable else use.text
    if use.children:
        raise RefusedError(f"`{name}` means something else inside the function")
    if bare_operator(use) is None or parent is None:
        return
    if isinstance(parent, Expanded) and parent.kind == "call":
        regroups = True
    elif parent.kind == "binary":
        regroups = may_regroup(parent.op, parent.children[0], parent.children[1], reassociate=False)
    elif parent.kind == "cast":
        regroups = not parent.text.endswith(")") or parent.grouped
    else:
        regroups = parent.kind in ("unary", "member") or (parent.kind == "other" and not parent.op)
        regroups |= parent.kind == "select" and bare_operator(use) == ""
    if regroups:
        raise RefusedError(f"`{name}` has no parentheses, so `{parent.text}` does not use it as one value")


@dataclass(frozen=True)
class Constant:
    """At namespace or class scope, or a macro."""

    unit: Unit
    variable: Variable

    @cached_property
    def declared(self) -> Declared | None:
        """None for a macro."""
        place = self.variable.declaration
        found = self.unit.declarations.variables.get(self.variable.name, ())
        return next(
            (e for e in found if place and e.unit is place.unit and e.name_node.start_byte == place.start), None
        )

    def _definitions_of(self, word: str) -> Iterator[Node]:
        for text in self.unit.texts.values():
            for found in re.finditer(rf"#[ \t]*define[ \t]+{word}\b(?:\\\n|.)*", masked(text)) if word in text else ():
                yield Node("other", text, *found.span())
        for each in self.unit.declarations.variables.get(word, ()):
            yield Node("other", each.unit, each.node.start_byte, each.node.end_byte)

    @cached_property
    def _closure(self) -> tuple[list[str], list[Node]]:
        names, definitions = [self.variable.name], list[Node]()
        for name in names:
            for definition in self._definitions_of(name):
                definitions.append(definition)
                text = " ".join([definition.text, *conditions_at(definition.unit, definition.start)])
                names += (word for word in dict.fromkeys(_WORD.findall(text)) if word not in names)
        return names, definitions

    @property
    def words(self) -> list[str]:
        """All that its value may depend on, on either side of any `#if`."""
        return self._closure[0]

    @property
    def definitions(self) -> list[Node]:
        """Its own, and those of these words."""
        return self._closure[1]

    @property
    def conditional(self) -> bool:
        """Whether a compiler's option may decide it."""
        return self.variable.declaration is None or any(conditions_at(e.unit, e.start) for e in self.definitions)

    @property
    def enumeration(self) -> str | None:
        """The name of its type, if it is an enumerator of one that has a name."""
        declared = self.declared
        named = declared and declared.node.type == "enumerator" and declared.scope[-1]
        return "::".join(declared.scope) if declared and named else None

    def check_host_has_it(self) -> None:
        name, qualifiers = self.variable.name, self.variable.qualifiers
        if word := next(filter(_OF_THE_DEVICE.fullmatch, self.words), None):
            raise RefusedError(f"`{name}` depends on `{word}`, which host code does not have")
        if qualifiers & {"__device__", "__constant__", "__managed__"} and "constexpr" not in qualifiers:
            raise RefusedError(f"`{name}` is in the device's memory")

    def as_python(self) -> str:
        """Its value, for a launch that cannot name it."""
        text, value = " ".join(each.text for each in self.definitions), self.variable.value
        if any(piece.kind == "hole" for e in self.definitions for piece in e.unit.between(e.start, e.end)):
            raise RefusedError(f"`{self.variable.name}` is worked out from a value that is formatted in")
        # The resolver folds in double precision, which is exact for one float32 but not for arithmetic on it.
        single = re.search(r"[\d.][fF]\b|\bfloat\b", text)
        alone = len(re.findall(r"(?<![\w.])[\d.](?:[eE][-+]|[\w.])*", text)) == 1 and len(self.definitions) == 1
        if value is None or "sizeof" in self.words or (single and not (alone and self.variable.type == FLOAT32)):
            raise RefusedError(f"the exact value of `{self.variable.name}` is not known")
        return repr(bool(value) if self.variable.type.kind == "bool" else value)

    def _is_plain(self, name: str, unit: Unit, text: MappedText, offset: int) -> bool:
        """Whether a name alone is that of the one variable which has it."""
        found, scope = unit.declarations.variables.get(name, ()), scope_at(text, offset)
        owners = {tuple(filter(None, each.scope)) for each in found}
        nearest = min(owners, key=len, default=())
        one = (
            len({(id(each.unit), each.name_node.start_byte) for each in found if "extern" not in each.qualifiers}) <= 1
        )
        return one and scope[: len(nearest)] == nearest and not declared_locally(text, offset, name)

    def _macro_at(self, unit: Unit, text: MappedText, offset: int) -> str | None:
        name, macros = self.variable.name, unit.declarations.macros
        behind = {name, *unit.declarations.words_behind([name])}
        undefining = re.compile(rf"#[ \t]*undef[ \t]+(?:{'|'.join(behind)})\b")
        if any(undefining.search(each, 0, offset if each is text else len(each)) for each in unit.texts.values()):
            return None
        if name not in macros or all(macro.unit is text and macro.at > offset for macro in macros[name]):
            return None
        return name if all(self._is_plain(word, unit, text, offset) for word in behind - macros.keys()) else None

    def _variable_at(self, declared: Declared, unit: Unit, text: MappedText, offset: int) -> str | None:
        name, scope = self.variable.name, tuple(filter(None, declared.scope))
        records = (record for each in scope for record in self.unit.declarations.records.get(each, ()))
        found = unit.declarations.variables.get(name, ())
        if name in unit.declarations.macros or any(record.template for record in records):
            return None
        if all(each.unit is text and each.name_node.start_byte > offset for each in found):
            return None
        return name if self._is_plain(name, unit, text, offset) else "::".join((*(scope or [""]), name))

    def at(self, unit: Unit, text: MappedText, offset: int, with_kernel: bool) -> str:
        """Its spelling at a place. A unit that does not compile the kernel itself must give it the same value."""
        name, declared = self.variable.name, self.declared
        spelling = self._variable_at(declared, unit, text, offset) if declared else self._macro_at(unit, text, offset)
        if spelling and not with_kernel:
            there = Resolver(unit.declarations).outer(name, declared.scope if declared else ())
            same = there and (there.value, there.type) == (self.variable.value, self.variable.type)
            spelling = spelling if same and self.variable.declaration else None
        if spelling is None:
            span = text.locate(offset, offset + 1)
            where = f"line {span.shown_line} of {span.path.name}" if span else "generated code"
            raise RefusedError(f"{where} cannot name `{name}` with the value that it has in the kernel")
        return spelling
