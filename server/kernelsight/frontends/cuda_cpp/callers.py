"""The launches of a kernel in CUDA C++ host code, and what an edit can check before each."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kernelsight.frontends.api import TYPICAL, KernelUses, RefusedError, required
from kernelsight.frontends.assertions import Term, comparisons, in_lines
from kernelsight.frontends.cuda_cpp.users import Users
from kernelsight.frontends.embedded.launching import loaded_by_python
from kernelsight.frontends.hostcode.places import python_uses, raw_parts
from kernelsight.frontends.spelling import line_above
from kernelsight.launches.bounds.polynomials import Polynomial, Quantity
from kernelsight.launches.cpp import LaunchSite, known
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax import flow
from kernelsight.syntax.cpp.declarations import Declared, last_name
from kernelsight.syntax.cpp.names import template_parameters
from kernelsight.syntax.cpp.text import Syntax, find, masked, parse, words

_POSTFIX = ("field_expression", "call_expression", "subscript_expression", "qualified_identifier")
_HARMLESS = re.compile(r"size|numel|length|min|max|dim3|\w+_cast|int|unsigned|size_t|u?int\d+_t|(?i:ceil_?div|div_?up)")


def _is_pure(expression: Syntax) -> bool:
    """Whether it can be evaluated once more."""
    callees = (last_name(each.child_by_field_name("function") or each) for each in find(expression, "call_expression"))
    changes = any(next(find(expression, kind), None) for kind in ("update_expression", "assignment_expression"))
    return not changes and all(_HARMLESS.fullmatch(words(each)) for each in callees)


def _is_fixed(expression: Node) -> bool:
    """Whether its value is the same whoever calls the function around it."""
    pending, seen = [expression], set[Variable]()
    for node in pending:
        for variable in {each.variable for each in node.walk() if each.variable} - seen:
            if variable.role in ("parameter", "template"):
                return False
            seen.add(variable)
            fields = (use.parent for use in variable.uses if use.parent and flow.is_target(use.parent))
            pending += [*variable.sources, *(each.parent for each in fields if each.parent and each.kind == "member")]
    return True


def _limited(site: LaunchSite) -> Launch:
    proved, (sizes, *given) = site.launch.proved, site.node.children
    grid, block = ([*map(_is_fixed, sizes.children), False, False])[:2]
    kept = tuple(
        argument if _is_fixed(node) else Argument(dtype=argument.dtype)
        for argument, node in zip(proved.arguments or (), given, strict=False)
    )
    proof = replace(proved, arguments=kept, grid=proved.grid if grid else None, block=proved.block if block else None)
    return replace(site.launch, proof=proof)


def _assert_header(place: Span) -> list[Edit]:
    """Above the first `#include` that no `#if` holds but the file's guard, or else above the first line of code."""
    source, cell = place.source, place.cell
    if place.is_python:
        return []  # a string that nvcc compiles has `assert` through CUDA's own headers
    text = " " * (cell.body - 1) + source.plain[cell.body - 1 : cell.end] if cell else source.plain
    if re.search(r"#\s*include\s*<(?:cassert|assert\.h)>", text):
        return []
    code = masked(text)
    guard = re.match(r"\s*#\s*(?:pragma\s+once|ifndef\s+(\w+)\s*#\s*define\s+\1\b).*", code)
    directive = re.compile(r"^[ \t]*#\s*(include|if)", re.MULTILINE).search(code, guard.end() if guard else 0)
    first = re.compile(r"\S").search(code, guard.end() if guard else 0)
    beside = directive is not None and directive[1] == "include"
    at = directive.start() if directive and beside else first.start() if first else 0
    line = source.line_span(source.lines.position(at)[0])
    start = line.start + line.text.startswith("\f")  # a BOM stays first
    name = "assert.h" if re.search(r"<std\w+\.h>", text) else "cassert"
    return [Span(source, start, start).replace(f"#include <{name}>\n" + "\n" * (not beside))]


@dataclass(frozen=True)
class CppPlace:
    text: MappedText
    call: Syntax
    span: Span
    sites: Sequence[LaunchSite]
    """One for each instantiation of the host function; none in a file that is no part of the compile."""
    macros: Collection[str]
    """Those that do not stand for a single word."""
    shared: bool = False

    @cached_property
    def launches(self) -> Sequence[Launch]:
        return list(map(_limited, self.sites))

    def numbers(self, position: int) -> Collection[float]:
        values = (known(node) for site in self.sites for node in site.node.children[position + 1 : position + 2])
        return [each for each in values if each is not None]

    def examples(self, position: int) -> Collection[int]:
        given = (node for site in self.sites for node in site.node.children[position + 1 : position + 2])
        negated = (node for node in given if (node.kind, node.op) == ("unary", "-") and known(node) is None)
        return [-TYPICAL for _ in negated]

    def _factor(self, expression: Syntax) -> str:
        simple = ("identifier", "number_literal", "parenthesized_expression", *_POSTFIX)
        return (
            words(expression)
            if expression.type in simple and words(expression) not in self.macros
            else f"({words(expression)})"
        )

    def _extent(self, expression: Syntax, at: int, axis: int) -> str:
        types = {site.node.children[0].children[at].type for site in self.sites}
        if expression.type == "number_literal" or (types and all(each.integer for each in types)):
            return "1" if axis else self._factor(expression)
        is_dim3 = types and all(each.name == "dim3" for each in types)
        return f"{self._factor(expression) if is_dim3 else f'dim3({words(expression)})'}.{'xyz'[axis]}"

    def _term(self, quantity: Quantity) -> Term | None:
        if quantity.kind in ("grid", "block"):
            listed = next((each for each in self.call.children if each.type == "kernel_call_syntax"), None)
            at = ("grid", "block").index(quantity.kind)
        else:
            listed, at = self.call.child_by_field_name("arguments"), quantity.position
        parts = listed.named_children if listed else []
        if at >= len(parts) or not _is_pure(parts[at]) or any("pack_expansion" in each.type for each in parts):
            return None
        if quantity.kind in ("grid", "block"):
            return Term(self._extent(parts[at], at, quantity.axis))
        if parts[at].type == "initializer_list":
            return None
        signed = {site.node.children[at + 1].type.kind for site in self.sites} == {"int"}
        return Term(self._factor(parts[at]) + quantity.member, signed=signed)

    def can_name(self, quantity: Quantity) -> bool:
        if quantity not in self._nameable:
            self._nameable[quantity] = self._term(quantity) is not None
        return self._nameable[quantity]

    @cached_property
    def _nameable(self) -> dict[Quantity, bool]:
        return {}

    def _braced(self, statement: Syntax) -> tuple[Edit | None, Edit | None]:
        """A launch that is the whole body of a loop or a branch needs braces before it can have company."""
        before, owner = statement.prev_sibling, statement.parent
        assert before and owner
        lines, end = self.text.lines, statement.end_byte
        if lines.position(before.end_byte)[0] == lines.position(statement.start_byte)[0]:
            return self.text.edit(before.end_byte, before.end_byte, " {"), self.text.edit(end, end, " }")
        line = self.text[slice(*lines.bounds(lines.position(owner.start_byte)[0]))]
        indent = line[: len(line) - len(line.lstrip(" \t"))]
        return self.text.edit(before.end_byte, before.end_byte, " {"), self.text.edit(end, end, f"\n{indent}}}")

    def asserting(self, conditions: Sequence[Polynomial], why: str) -> list[Edit]:
        statement = self.call.parent
        if statement is None or statement.type != "expression_statement" or statement.parent is None:
            raise RefusedError(f"the launch on line {self.span.shown_line} is not a statement of its own")
        parts = comparisons(conditions, lambda each: self._term(each) or Term("?"), "cpp")
        lines = [f"assert({each});" for each in in_lines(parts, " && ")]
        start = statement.start_byte
        if not self.text[self.text.lines.starts[self.text.lines.position(start)[0]] : start].strip():
            lines.insert(0, f"// {why}")
        edits = [line_above(self.text, start, line) for line in lines]
        if statement.parent.type not in ("compound_statement", "case_statement"):
            opening, closing = self._braced(statement)
            edits = [opening, *edits, closing]
        return [*_assert_header(self.span), *required(edits)]

    def sole_origin(self, position: int) -> Span:
        raise RefusedError("a pointer's type is shared with the code that fills its memory")


@dataclass(frozen=True)
class CppCallers:
    users: Users
    kernel: Declared

    def _place(self, text: MappedText, call: Syntax) -> Iterator[CppPlace]:
        unit = self.users.unit
        sites = [each for each in unit.launch_sites if each.node.unit is text and each.node.start == call.start_byte]
        macros = [
            name for name, each in unit.declarations.macros.items() if not re.fullmatch(r"\s*\w+\s*", each[0].text)
        ]
        if span := text.locate(call.start_byte, call.end_byte):
            yield CppPlace(text, call, span, sites, macros)

    def _loaded(self) -> KernelUses:
        """By Python code that reads the kernel's file."""
        span = self.kernel.span
        found = loaded_by_python(self.users.snapshot, span, self.kernel.name) if span else None
        return python_uses(found.modules, lambda: found.flow.launches, raw_parts) if found else KernelUses(())

    @cached_property
    def uses(self) -> KernelUses:
        try:
            calls, loaded = self.users.of(self.kernel.name, self.kernel)[1], self._loaded()
        except RefusedError as refusal:
            texts, loaded = self.users.unit.texts.values(), KernelUses((), str(refusal))
            calls = [
                (text, call)
                for text in texts
                for call in find(parse(text), "call_expression")
                if words(last_name(call.child_by_field_name("function") or call)) == self.kernel.name
            ]
        own = [place for text, call in calls for place in self._place(text, call)]
        return KernelUses([*own, *loaded.places], loaded.unfollowed)

    def calls_elsewhere(self, helper: Function) -> bool:
        own = {(id(call.unit), call.end - call.grouped) for call in helper.calls}
        try:
            return any((id(text), call.end_byte) not in own for text, call in self.users.of(helper.name)[1])
        except RefusedError:
            return True

    def varying(self, program: Function) -> Collection[Node]:
        """A kernel's template arguments, unless every launch writes the same constants."""
        if not template_parameters(self.kernel):
            return ()
        places, unfollowed = self.uses
        given = {
            tuple((each.value, each.op == "type") for each in site.node.detail.children) if site.node.detail else ()
            for place in places
            if isinstance(place, CppPlace)
            for site in place.sites
        }
        fixed = len(given) == 1 and all(value is not None or is_type for value, is_type in next(iter(given)))
        if fixed and not unfollowed and all(place.launches for place in places):
            return ()
        return [node for node in program.nodes() if node.variable and node.variable.role == "template"]

    def comment(self, program: Function, lines: Sequence[str]) -> list[Edit]:
        unit, start = self.kernel.unit, self.kernel.outer.start_byte
        linkage = re.search(r'extern\s*"C"\s*$', unit[max(0, start - 40) : start])
        start -= len(linkage[0]) if linkage else 0
        line, span = unit.lines.starts[unit.lines.position(start)[0]], unit.locate(start, start + 1)
        if unit[line:start].strip() or not span or span.source.line_span(span.line).text.strip()[0] != unit[start]:
            return required([unit.edit(start, start, f"/* {' '.join(lines)} */ ")])
        return required(line_above(unit, start, f"// {each}") for each in lines)
