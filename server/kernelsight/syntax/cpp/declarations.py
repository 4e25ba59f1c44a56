"""An index of what some CUDA C++ texts declare outside functions, by unqualified name."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.syntax.cpp.macros import Macro
from kernelsight.syntax.cpp.text import DIRECTIVE, Syntax, blank, find, masked, parse, words

_CONTAINERS = {"translation_unit", "namespace_definition", "declaration_list", "linkage_specification", "ERROR"}
_CONTAINERS |= {"template_declaration", "field_declaration_list", "enum_specifier", "enumerator_list"}
_RECORDS = ("struct_specifier", "class_specifier", "union_specifier")
_ARGUMENTS = r"\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ATTRIBUTES = re.compile(
    rf"\b(?:__align__|alignas|__maxnreg__|__cluster_dims__|_Pragma|C10_LAUNCH_BOUNDS_\d){_ARGUMENTS}"
)
_QUALIFIERS = re.compile(
    rf"""\b(?:__launch_bounds__|__attribute__|__align__|_Pragma){_ARGUMENTS}|extern\s*"C"(?!\s*{{)
      |\b(?:static|inline|__(?:global|device|host|forceinline|noinline|inline|restrict)(?:__)?)\b""",
    re.VERBOSE,
)
_TORCH_QUALIFIERS = "C10_(?:HOST_DEVICE|DEVICE|ALWAYS_INLINE|RESTRICT)|__grid_constant__"

_MATH_H = {"M_PI": math.pi, "M_PI_2": math.pi / 2, "M_PI_4": math.pi / 4, "M_1_PI": 1 / math.pi, "M_2_PI": 2 / math.pi}
_MATH_H |= {"M_E": math.e, "M_LN2": math.log(2), "M_LN10": math.log(10), "M_LOG2E": math.log2(math.e)}
_MATH_H |= {"M_SQRT2": math.sqrt(2), "M_SQRT1_2": math.sqrt(0.5), "M_2_SQRTPI": 2 / math.sqrt(math.pi)}
"""The doubles of <math.h>, which is not read."""


class Declarator(NamedTuple):
    """`*name[4] = value`, taken apart."""

    name: Syntax | None
    pointers: int
    reference: bool
    extents: list[Syntax | None]
    value: Syntax | None
    parameters: Syntax | None


def take_apart(node: Syntax | None) -> Declarator:
    pointers, reference, value, parameters = 0, False, None, None
    extents: list[Syntax | None] = []
    while node and node.type.endswith("_declarator"):
        pointers += "pointer" in node.type
        reference |= "reference" in node.type
        value = value or node.child_by_field_name("value")
        parameters = node.child_by_field_name("parameters") or parameters
        if "array" in node.type:
            extents.insert(0, node.child_by_field_name("size"))
        inner = [child for child in node.named_children if child.type.endswith(("declarator", "identifier"))]
        node = node.child_by_field_name("declarator") or (inner[-1] if inner and "array" not in node.type else None)
    return Declarator(node, pointers, reference, extents, value, parameters)


def parameter_name(parameter: Syntax) -> Syntax | None:
    """Of a template."""
    if "type_parameter" in parameter.type:
        return next((child for child in parameter.named_children if child.type == "type_identifier"), None)
    return take_apart(parameter.child_by_field_name("declarator")).name


def last_name(node: Syntax) -> Syntax:
    """`c` in `a::b<int>::c<4>`."""
    while inner := node.child_by_field_name("name") or (
        node.type == "field_expression" and node.child_by_field_name("field")
    ):
        node = inner
    return node


@dataclass(frozen=True)
class Declared:
    unit: MappedText
    node: Syntax
    """The whole declaration or definition."""
    declarator: Declarator
    scope: tuple[str, ...]
    """The namespaces and classes around it."""
    member: bool = False
    """It stands inside a class."""

    def __hash__(self) -> int:
        return hash((id(self.unit), self.node.id))

    @property
    def name_node(self) -> Syntax:
        assert self.declarator.name
        return last_name(self.declarator.name)

    @property
    def name(self) -> str:
        return self.unit[self.name_node.start_byte : self.name_node.end_byte]

    @property
    def span(self) -> Span | None:
        return self.unit.locate(self.name_node.start_byte, self.name_node.end_byte)

    @property
    def body(self) -> Syntax | None:
        return self.node.child_by_field_name("body")

    @property
    def outer(self) -> Syntax:
        """With its `template <...>` or `extern "C"`."""
        node = self.node
        while node.parent and node.parent.type in ("template_declaration", "linkage_specification"):
            node = node.parent
        return node

    @property
    def template(self) -> Syntax | None:
        """Its own list of template parameters."""
        parent = self.node.parent
        return parent.child_by_field_name("parameters") if parent and parent.type == "template_declaration" else None

    @property
    def parameters(self) -> list[Syntax]:
        listed = self.declarator.parameters.named_children if self.declarator.parameters else []
        return [each for each in listed if each.type.endswith("parameter_declaration") and words(each) != "void"]

    @cached_property
    def qualifiers(self) -> frozenset[str]:
        """The words before its name."""
        start = self.node.start_byte
        hidden = re.search(
            r"[\w \t]*\n?[ \t]*\Z", self.unit[max(0, start - 80) : start]
        )  # macros that the parser skipped
        return frozenset(
            re.findall(r"\w+", (hidden[0] if hidden else "") + " " + self.unit[start : self.name_node.start_byte])
        )

    @property
    def owner(self) -> tuple[str, ...]:
        """Its scope, with the qualifiers of its name."""
        written = re.sub(r"<.*?>", "", words(self.declarator.name)).split("::")[:-1]
        return (*self.scope, *written)


class Alias(NamedTuple):
    text: str
    scope: tuple[str, ...]
    member: bool


class Record(NamedTuple):
    """The definition of a class, or of one of its specialisations."""

    unit: MappedText
    scope: tuple[str, ...]
    """With its own name."""
    template: Syntax | None


class Declarations:
    """A name may have several entries, as both sides of an undecided `#if` are read. Users take that as not knowing."""

    def __init__(
        self, units: Iterable[MappedText], defines: Mapping[str, str] | None = None, live: Iterable[str] | None = None
    ) -> None:
        """`live` holds each text with what `#if` leaves out blanked."""
        self.units = list(units)
        self.functions: dict[str, list[Declared]] = defaultdict(list)
        """Prototypes and explicit instantiations too."""
        self.variables: dict[str, list[Declared]] = defaultdict(list)
        """Members and enumerators too."""
        self.aliases: dict[str, list[Alias]] = defaultdict(list)
        self.records: dict[str, list[Record]] = defaultdict(list)
        self.instantiated: list[tuple[MappedText, Syntax]] = []
        """The name in each explicit instantiation of a function or a class."""
        self.macros: dict[str, list[Macro]] = defaultdict(list)
        self.function_macros: dict[str, list[Macro]] = defaultdict(list)
        texts = list(live or self.units)
        for unit, text in zip(self.units, texts, strict=True):
            self._read_macros(unit, text)
        self.macros.update({name: [Macro(text)] for name, text in (defines or {}).items()})
        self.macros.update({name: [Macro(repr(value))] for name, value in _MATH_H.items() if name not in self.macros})
        for unit, text in zip(self.units, texts, strict=True):
            self._read(unit, self._plain(text))

    def bodies(self, name: str) -> list[str]:
        """What a macro of either kind may stand for."""
        return [macro.text for table in (self.macros, self.function_macros) for macro in table.get(name, ())]

    def words_behind(self, words: Iterable[str]) -> set[str]:
        """The words that these bring in where they are macros, at any depth."""
        found: set[str] = set()
        pending = list(words)
        for name in pending:
            for macro in (*self.macros.get(name, ()), *self.function_macros.get(name, ())):
                fresh = macro.words - found
                found |= fresh
                pending += fresh
        return found

    def spellings(self, *marks: str) -> set[str]:
        """Some words, and the macros that hold one of them."""
        found = set(marks)
        held = {
            name: set(re.findall(r"\w+", " ".join(self.bodies(name)))) for name in (*self.macros, *self.function_macros)
        }
        while more := {name for name, words in held.items() if name not in found and words & found}:
            found |= more
        return found

    @cached_property
    def kernels(self) -> list[Declared]:
        """The definitions of `__global__` functions."""
        marks = self.spellings("__global__")
        found = (each for overloads in self.functions.values() for each in overloads)
        return [each for each in found if each.body and each.qualifiers & marks]

    def _read_macros(self, unit: MappedText, text: str) -> None:
        for found in DIRECTIVE.finditer(masked(text, strings=False)):
            if found[1] == "define" and (parts := re.match(r"\s*(\w+)(?:\(([^)]*)\))?(.*)", found[2], re.DOTALL)):
                body = " ".join(re.sub(r"\\\r?\n", " ", parts[3]).split())
                parameters = tuple(re.findall(r"\w+|\.\.\.", parts[2] or ""))
                table = self.macros if parts[2] is None else self.function_macros
                table[parts[1]].append(Macro(body, unit, found.start(2) + parts.start(1), parameters))

    def _only_qualifies(self, name: str, depth: int = 0) -> bool:
        rest = (word for body in self.bodies(name) for word in _QUALIFIERS.sub(" ", body).split())
        return bool(self.bodies(name)) and depth < 4 and all(self._only_qualifies(word, depth + 1) for word in rest)

    def _plain(self, text: str) -> str:
        """Without what misleads the grammar: macros' definitions, attributes, and macros that stand for qualifiers."""
        code = masked(text)
        hidden = [found.span() for found in DIRECTIVE.finditer(code)]
        hidden += (found.span() for found in _ATTRIBUTES.finditer(code))
        names = [name for name in set(re.findall(r"\w+", code)) & self.macros.keys() if self._only_qualifies(name)]
        hidden += (found.span() for found in re.finditer(rf"\b(?:{'|'.join([*names, _TORCH_QUALIFIERS])})\b", code))
        return blank(text, hidden)

    def _read(self, unit: MappedText, text: str) -> None:
        pending: list[tuple[Syntax, tuple[str, ...], bool]] = [(parse(text), (), False)]
        while pending:
            node, scope, member = pending.pop()
            name = node.child_by_field_name("name")
            inner = node.children if node.type in _CONTAINERS or node.type in _RECORDS else []
            if name and (node.type == "namespace_definition" or node.type in _RECORDS):
                scope = (*scope, *words(name).partition("<")[0].split("::"))
            if node.type in _RECORDS and node.child_by_field_name("body"):
                template = node.parent.child_by_field_name("parameters") if node.parent else None
                scope, member = scope if name else (*scope, _typedef_name(node)), True
                self.records[scope[-1]].append(Record(unit, scope, template))
            if node.type == "template_instantiation":
                self.instantiated += (
                    (unit, each) for each in islice(find(node, "template_function", "template_type"), 1)
                )
            elif node.type == "alias_declaration":
                generic = node.parent is not None and node.parent.type == "template_declaration"
                self.aliases[words(name)].append(
                    Alias("" if generic else words(node.child_by_field_name("type")), scope, member)
                )
            elif node.type == "enumerator":
                declarator = Declarator(name, 0, False, [], node.child_by_field_name("value"), None)
                enum = node.parent.parent if node.parent else None
                own = (*scope, words(enum.child_by_field_name("name"))) if enum else scope
                scoped = re.match(r"enum (?:class|struct)\b", words(enum))
                self.variables[words(name)] += (
                    Declared(unit, node, declarator, each, member or each == own)
                    for each in [own] + [scope] * (not scoped)
                )
            elif not inner:
                self._declare(unit, node, scope, member)
                inner = [kind] if (kind := node.child_by_field_name("type")) else []
            pending += ((child, scope, member) for child in reversed(inner))

    def _declare(self, unit: MappedText, node: Syntax, scope: tuple[str, ...], member: bool) -> None:
        specifier = node.child_by_field_name("type")
        for declarator in map(take_apart, node.children_by_field_name("declarator")):
            if declarator.name is None:
                continue
            if node.type == "type_definition":
                defined = specifier is not None and specifier.child_by_field_name("body") is not None
                base = (
                    words(specifier.child_by_field_name("name")) or _typedef_name(specifier)
                    if defined and specifier
                    else words(specifier)
                )
                kind = "" if declarator.extents or declarator.parameters else base + "*" * declarator.pointers
                if kind != words(declarator.name):
                    self.aliases[words(declarator.name)].append(Alias(kind, scope, member))
            else:
                value = declarator.value or node.child_by_field_name("default_value")
                declared = Declared(unit, node, declarator._replace(value=value), scope, member)
                (self.functions if declarator.parameters else self.variables)[declared.name].append(declared)


def _typedef_name(record: Syntax) -> str:
    """`P` in `typedef struct {...} P;`."""
    named = record.parent is not None and record.parent.type == "type_definition"
    return words(take_apart(record.parent.child_by_field_name("declarator")).name) if named and record.parent else "?"
