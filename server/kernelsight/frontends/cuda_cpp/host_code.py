"""Keeps the host code that instantiates kernel templates in a slice, less the parts of it that cannot compile.

The compiler then works out the instantiations itself, through any macro, pointer or wrapper. None of this code is
ever run, so a variable that cannot be declared becomes a placeholder, and a statement that fails is left out.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.syntax.cpp.declarations import take_apart
from kernelsight.syntax.cpp.macros import expanded
from kernelsight.syntax.cpp.outline import Item
from kernelsight.syntax.cpp.text import DIRECTIVE, Syntax, blank, find, parse, words

PLACEHOLDER = "kernelsight_any"
PLACEHOLDER_DEFINITION = f"""
struct {PLACEHOLDER}
#ifdef KERNELSIGHT_TORCH
    : at::Tensor
#endif
{{
    template <class... A> {PLACEHOLDER}(A&&...);
    template <class T> operator T() const;
    template <class... A> {PLACEHOLDER} operator()(A&&...) const;
}};
"""
"""It converts to and from anything, but only on the host and never in a constant expression."""

_WORD = re.compile(r"[A-Za-z_]\w*")
_TEMPLATE_NAME = re.compile(r"(?<![\w.])(?:\w+::)*(\w+)\s*<(?!<)")
_GENERIC = re.compile(r"\b(?:template|auto)\b")


class Patch(NamedTuple):
    """Other text for a range of one of the unit's texts."""

    path: Path
    start: int
    end: int
    text: str


def _head(item: Item) -> str:
    return item.code if item.body is None else item.code[: item.body - item.start]


def _holds(outer: Syntax | None, inner: Syntax) -> bool:
    return outer is not None and outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte


def _closing_angle(code: str, start: int) -> int | None:
    """Where the template arguments that begin at an offset end."""
    angles, parentheses = 1, 0
    for at in range(start, len(code)):
        parentheses += (code[at] == "(") - (code[at] == ")")
        angles += 0 if parentheses else (code[at] == "<") - (code[at] == ">")
        if angles == 0 or parentheses < 0 or code[at] == ";":
            return None if angles else at + 1
    return None


def _leaves(root: Syntax, start: int, end: int) -> Iterator[Syntax]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.start_byte < end and start < node.end_byte:
            pending += reversed(node.children)
            if not node.children:
                yield node


class HostCode:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self.patches: dict[Patch, None] = {}
        self.doubtful: set[str] = set()
        """The kernel templates that may have lost an instantiation with what was left out."""

    def mentions(self, code: str) -> set[str]:
        """The names in some code and behind its macros. A macro that pastes words may make any that starts so."""
        index = self._unit.declarations
        found = set(_WORD.findall(code))
        found |= index.words_behind(found)
        bodies = (body for name in found for body in index.bodies(name) if "##" in body)
        for pasted in [each for body in bodies for each in re.findall(r"\w+(?:\s*##\s*\w+)+", body)]:
            first, *_, last = _WORD.findall(pasted) * 2
            found |= {name for name in index.functions if name.startswith(first) or name.endswith(last)}
        return found

    @cached_property
    def _definitions(self) -> list[tuple[str, bool, set[str]]]:
        """Of each function and class: its name, whether it is a template, and what it mentions."""
        found = []
        for item in (item for items in self._unit.outlines.values() for item in items if item.body is not None):
            record = re.search(r"\b(?:struct|class)\s+(\w+)[^>]*(?:<.*>)?\s*$", _head(item), re.DOTALL)
            if name := item.function or (record and record[1]):
                generic = _GENERIC.search(item.code if item.members else _head(item)) is not None
                found.append((name, generic, self.mentions(item.code)))
        return found

    def _leading(self, only_templates: bool) -> dict[str, set[str]]:
        leads = {each.name: {each.name} for each in self._unit.declarations.kernels if each.template}
        definitions = [each for each in self._definitions if each[1] or not only_templates] if leads else []
        changed = True
        while changed:
            changed = False
            for name, _, named in definitions:
                reached = set[str]().union(*(leads[each] for each in named & leads.keys()))
                if not reached <= leads.get(name, set()):
                    leads[name], changed = leads.get(name, set()) | reached, True
        return leads

    @cached_property
    def _callers(self) -> dict[str, set[str]]:
        """The kernel templates and all that leads to them, each with the kernels that it leads to."""
        return self._leading(only_templates=False)

    @cached_property
    def _templates(self) -> dict[str, set[str]]:
        """Of those, the ones that instantiate nothing unless they are used."""
        return self._leading(only_templates=True)

    def leads_to_a_template(self, item: Item) -> bool:
        return not self.mentions(item.code).isdisjoint(self._callers)

    def lose(self, code: str) -> None:
        """Note that some code is left out."""
        self.doubtful.update(*(self._templates.get(name, ()) for name in self.mentions(code)))

    def emptied(self, path: Path, item: Item) -> Patch | None:
        """A function that is needed only for its declaration, without its body."""
        plain = item.function and not re.search(r"\bauto\b|\)[^()]*(?<!:):(?!:)", _head(item))
        return Patch(path, item.body, item.end, "{}") if plain and item.body is not None else None

    def mend(self, path: Path, item: Item, line: int, token: str | None, earlier: Collection[Patch]) -> bool:
        """Patch the least that may end an error on a line (from 1). It came in spite of the `earlier` patches."""
        if not self.leads_to_a_template(item) and (emptied := self.emptied(path, item)) and emptied not in earlier:
            self.patches[emptied] = None
            if self._unit.texts[path].lines.bounds(line - 1)[0] > emptied.start:
                return True
        text = self._unit.live[path][item.start : item.end]
        root = parse(blank(text, (found.span() for found in DIRECTIVE.finditer(text))))
        start, end = (at - item.start for at in self._unit.texts[path].lines.bounds(line - 1))
        # An error in the arguments of a macro is given the line of its name.
        calls = (each for each in find(root, "call_expression") if start <= each.start_byte < end)
        end = max([end, *(each.end_byte for each in calls if words(each.children[0]).isupper())])
        leaves = list(_leaves(root, start, end))
        macros = [each for each in leaves if token in self.mentions(words(each))]
        mended = False
        for leaf in [each for each in leaves if words(each) == token] or macros or leaves[:1]:
            for node, replacement, lost in self._remedies(leaf):
                patch = Patch(path, item.start + node.start_byte, item.start + node.end_byte, replacement)
                if not any(each == patch or _covers(each, patch) for each in earlier):
                    self.patches[patch], mended = None, True
                    self.lose(lost)
                    break
        return mended

    def mend_macro(self, path: Path, item: Item, lacking: str | None, earlier: Collection[Patch]) -> bool:
        """The functions that a macro defines cannot be patched. A name that they lack is declared, or else they go."""
        choices = []
        if lacking:
            scope, _, last = lacking.rpartition("::")
            text = f"extern {PLACEHOLDER} {last}; "
            choices.append(
                (Patch(path, item.start, item.start, f"namespace {scope} {{ {text}}} " if scope else text), "")
            )
        if kept := self._references(item.code):
            name = f"kernelsight_macro{list(self._unit.texts).index(path)}_{item.start}"
            choices.append((Patch(path, item.start, item.end, f"void {name}() {kept[0]}"), kept[1]))
        for patch, lost in choices:
            if patch not in earlier:
                self.patches[patch] = None
                self.lose(lost)
                return True
        return False

    def _remedies(self, leaf: Syntax) -> Iterator[tuple[Syntax, str, str]]:
        """From the least to the most: a node, the text to put there, and the code that is lost with that."""
        around = [leaf]
        while parent := around[-1].parent:
            around.append(parent)
        # The body of a lambda for the device is a kernel's own code, and goes whole or not at all.
        marks = self._unit.declarations.spellings("__device__")
        on_device = [
            at
            for at, node in enumerate(around)
            if node.type in ("lambda_expression", "ERROR") or _is_statement(node) or node.type == "declaration"
            if not marks.isdisjoint(_WORD.findall(words(node)))
        ]
        for node in around[on_device[0] if on_device else 0 :]:
            yield from self._remedies_at(node, leaf)

    def _remedies_at(self, node: Syntax, leaf: Syntax) -> Iterator[tuple[Syntax, str, str]]:
        kind, code = node.child_by_field_name("type"), words(node)
        declarators = [take_apart(each) for each in node.children_by_field_name("declarator")]
        names = ", ".join(words(each.name) for each in declarators)
        if node.type in ("parameter_declaration", "optional_parameter_declaration"):
            yield node, f"{PLACEHOLDER} {names}" + (" = {}" if "optional" in node.type else ""), ""
        elif (cast := _cast_type(node)) and not _holds(cast, leaf):  # its type may be what a template's is deduced from
            yield node, f"(({words(cast)}){PLACEHOLDER}{{}})", code
        elif node.type == "condition_clause":
            yield node, f"((int){PLACEHOLDER}{{}})", code
        elif node.type == "function_definition":
            body = node.child_by_field_name("body")
            if kind and _holds(kind, leaf):
                yield kind, PLACEHOLDER, ""
            if body and _holds(body, leaf):
                yield body, "{}", words(body)
        elif node.type in ("declaration", "field_declaration") and names:
            local = node.parent is not None and node.parent.type == "compound_statement"
            value = next((each.value for each in declarators if _holds(each.value, leaf)), None)
            if value and not re.search(r"\b(?:auto|constexpr)\b", code.partition("=")[0]):
                yield value, f"({PLACEHOLDER}{{}})", words(value)
            if local and (kept := self._references(code)):
                yield node, f"{kept[0]} {PLACEHOLDER} {names};", kept[1]
            if local or not any(each.parameters for each in declarators):
                yield node, f"{'static ' * code.startswith('static ')}{PLACEHOLDER} {names};", code
        elif _is_statement(node):
            if kept := self._references(code):
                yield node, *kept
            yield node, ";", code

    def _references(self, written: str) -> tuple[str, str] | None:
        """A statement that still instantiates the templates which some code names in full, and the rest of the code."""
        rest = code = expanded(written, self._unit.declarations.function_macros)
        named = dict[str, None]()
        for found in _TEMPLATE_NAME.finditer(code):
            if found[1] in self._templates and (end := _closing_angle(code, found.end())):
                named[code[found.start() : end]] = None
                rest = rest.replace(code[found.start() : end], "")
        # A branch that is discarded instantiates nothing, and the names in a lambda may be its own.
        if not named or re.search(r"\bconstexpr\b|\[[&=]\]", rest):
            return None
        return "{" + "".join(f"{{ auto* kernelsight_kept = &{name}; }}" for name in named) + "}", rest

    def in_force(self, path: Path, more: Collection[Patch] = ()) -> list[Patch]:
        """In order, without those that a wider or a later one replaces."""
        own = (each for each in (*more, *self.patches) if each.path == path)
        latest = {(each.start, each.end, each.text if each.start == each.end else ""): each for each in own}
        found: list[Patch] = []
        for patch in sorted(latest.values(), key=lambda each: (each.start, each.end > each.start, -each.end)):
            if not found or found[-1].end <= patch.start:
                found.append(patch)
        return found


def _cast_type(node: Syntax) -> Syntax | None:
    if (
        node.type == "call_expression"
        and re.match(r"\w+_cast\s*<", words(node))
        and node.children[0].type == "template_function"
    ):
        return next(find(node, "type_descriptor"), None)
    kind = node.child_by_field_name("type") if node.type == "cast_expression" else None
    return kind if "*" in words(kind) else None


def _covers(wider: Patch, patch: Patch) -> bool:
    inside = wider.path == patch.path and wider.start <= patch.start and patch.end <= wider.end
    return inside and wider.end - wider.start > patch.end - patch.start


def _is_statement(node: Syntax) -> bool:
    local = node.type in ("alias_declaration", "type_definition", "static_assert_declaration", "using_declaration")
    if local and node.parent and node.parent.type == "compound_statement":
        return True
    return node.type == "for_range_loop" or (
        node.type.endswith("_statement") and node.type not in ("compound_statement", "case_statement")
    )
