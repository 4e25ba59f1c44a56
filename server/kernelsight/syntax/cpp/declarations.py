"""An index of what some CUDA C++ texts declare outside functions, by unqualified name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.syntax.cpp.text import Syntax, parse, words

_CONTAINERS = {"translation_unit", "namespace_definition", "declaration_list", "linkage_specification", "ERROR"}
_CONTAINERS |= {"template_declaration", "field_declaration_list", "preproc_if", "preproc_ifdef", "preproc_else"}
_CONTAINERS |= {"preproc_elif", "enum_specifier", "enumerator_list"}
_RECORDS = ("struct_specifier", "class_specifier", "union_specifier")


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
        return frozenset(self.unit[self.node.start_byte : self.name_node.start_byte].replace("*", " ").split())


class Macro(NamedTuple):
    text: str
    unit: MappedText | None = None
    """None for one from the command line."""
    name: Syntax | None = None


class Declarations:
    """Both sides of every `#if` are read, so a name may have several entries. Users take that as not knowing."""

    def __init__(self, units: Iterable[MappedText], defines: Mapping[str, str] | None = None) -> None:
        self.units = list(units)
        self.functions: dict[str, list[Declared]] = defaultdict(list)
        """Prototypes and explicit instantiations too."""
        self.variables: dict[str, list[Declared]] = defaultdict(list)
        """Members and enumerators too."""
        self.aliases: dict[str, list[str]] = defaultdict(list)
        self.macros: dict[str, list[Macro]] = defaultdict(list)
        for unit in self.units:
            self._read(unit)
        self.macros.update({name: [Macro(text)] for name, text in (defines or {}).items()})

    @cached_property
    def kernels(self) -> list[Declared]:
        """The definitions of `__global__` functions."""
        marks = {"__global__"} | {
            name for name, each in self.macros.items() if any("__global__" in m.text for m in each)
        }
        found = (each for overloads in self.functions.values() for each in overloads)
        return [each for each in found if each.body and each.qualifiers & marks]

    def _read(self, unit: MappedText) -> None:
        pending: list[tuple[Syntax, tuple[str, ...]]] = [(parse(unit), ())]
        while pending:
            node, scope = pending.pop()
            name = node.child_by_field_name("name")
            inner = node.children if node.type in _CONTAINERS or node.type in _RECORDS else []
            if name and (node.type == "namespace_definition" or node.type in _RECORDS):
                scope = (*scope, *words(name).split("::"))
            if node.type == "preproc_def" and name:
                self.macros[words(name)].append(Macro(words(node.child_by_field_name("value")), unit, name))
            elif node.type == "alias_declaration":
                self.aliases[words(name)].append(words(node.child_by_field_name("type")))
            elif node.type == "enumerator":
                value = node.child_by_field_name("value")
                self.variables[words(name)].append(
                    Declared(unit, node, Declarator(name, 0, False, [], value, None), scope)
                )
            elif not inner:
                self._declare(unit, node, scope)
                inner = [kind] if (kind := node.child_by_field_name("type")) else []
            pending += ((child, scope) for child in reversed(inner))

    def _declare(self, unit: MappedText, node: Syntax, scope: tuple[str, ...]) -> None:
        for declarator in map(take_apart, node.children_by_field_name("declarator")):
            if declarator.name is None:
                continue
            if node.type == "type_definition":
                kind = words(node.child_by_field_name("type")) + "*" * declarator.pointers
                self.aliases[words(declarator.name)].append("" if declarator.extents else kind)
            else:
                value = declarator.value or node.child_by_field_name("default_value")
                declared = Declared(unit, node, declarator._replace(value=value), scope)
                (self.functions if declarator.parameters else self.variables)[declared.name].append(declared)
