"""Finds the declarations and the calls of a C++ function in all of a project."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.cuda_cpp import project
from kernelsight.frontends.cuda_cpp.includes import gather
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.mapped import MappedText
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Span
from kernelsight.syntax.cpp.declarations import Declared, last_name
from kernelsight.syntax.cpp.places import declared_locally, scope_at
from kernelsight.syntax.cpp.text import LAUNCH, Syntax, find, masked, parse, words

MAX_UNITS = 64
_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")
_SOURCES = (*_COMPILED, *project.HEADER_SUFFIXES)
_NO_USE = re.compile(r"(?:\.|->)\s*\Z|\busing\s+[\w:]*\Z")
"""What stands before a member of the same name, or before the name in a `using`."""
_ASKS_ONLY = re.compile(r"\b(?:cudaFunc[SG]et\w+|cudaOccupancy\w+)\s*\([^;()]*(?:\([^;()]*\)[^;()]*)?\Z")
"""Calls that take a kernel and none of its arguments."""
_BY_NAME = re.compile(r"\b(?:cu\w*Get(?:Function|Kernel)|nvrtcAddNameExpression)\b")


def _uneditable(span: Span, name: str) -> RefusedError:
    return RefusedError(f"line {span.shown_line} of {span.path.name} uses `{name}` in a way that cannot be edited")


def _is_kernel(unit: Unit, function: Declared) -> bool:
    return not function.qualifiers.isdisjoint(unit.declarations.spellings("__global__"))


@dataclass(frozen=True)
class Users:
    """The texts that may declare or call a function: those of its compile, and the project's others."""

    unit: Unit
    snapshot: Snapshot
    _gathered: dict[Path, Unit] = field(default_factory=dict, compare=False)

    def unit_of(self, text: MappedText) -> Unit:
        units = (self.unit, *self._gathered.values())
        return next(unit for unit in units if any(text is each for each in unit.texts.values()))

    def compiles(self, unit: Unit, function: Declared) -> bool:
        """Whether a unit holds the very definition."""
        return unit is self.unit or (function.span is not None and function.span.path in unit.texts)

    def _check_other_cells(self, definition: Span, name: str) -> None:
        """A C++ cell may be included, linked or loaded by another, unless that defines the name itself."""
        if definition.is_python:
            return
        source, defines = definition.source, re.compile(rf"\b{name}\s*\((?:[^;(){{}}]|\([^()]*\))*\)\s*\{{")
        own = {piece.span.cell for text in self.unit.texts.values() for piece in text.pieces}
        for cell in (each for each in source.cells if each not in own):
            use = re.compile(rf"\b{name}\b" if cell.language == "cpp" else rf"[\"']{name}[\"'<]")
            found = use.search(source.plain, cell.body, cell.end)
            if found and not defines.search(source.plain, cell.body, cell.end):
                raise _uneditable(Span(source, *found.span()), name)

    def _others(self, own: Declared) -> Iterator[Unit]:
        """A header is read through the files that include it."""
        home = own.span.path if own.span else self.unit.main
        if home.suffix == ".py":
            return
        if own.span and own.span.source.is_notebook:
            self._check_other_cells(own.span, own.name)
            return
        near = (path for path in project.nearby(home, self.snapshot) if path not in self.unit.texts)
        holders = self.snapshot.holding((path for path in near if path.name.endswith(_SOURCES)), [own.name])
        mains: list[Path] = []
        for path in holders:
            mains += [path] if path.name.endswith(_COMPILED) else []
            mains += project.includers(path, self.snapshot) or [path]
        mains = [path for path in dict.fromkeys(mains) if path != self.unit.main]
        if len(mains) > MAX_UNITS:
            raise RefusedError(f"`{own.name}` is named in too many files")
        for source in filter(None, map(self.snapshot.read, mains)):
            if source.path not in self._gathered:
                self._gathered[source.path] = gather(source, self.unit.flags, self.snapshot, self.unit.arch)
            yield self._gathered[source.path]

    def _reaching(self, own: Declared) -> list[Unit]:
        """The units in which its name may mean it. One with a definition of its own is of another program."""
        units, rivals, linked = [self.unit], list[Unit](), list[Unit]()
        for unit in self._others(own):
            self._check_lookups(unit, own.name)
            same = [each for each in unit.declarations.functions.get(own.name, ()) if each.owner == own.owner]
            same = [each for each in same if _is_kernel(unit, each) == _is_kernel(self.unit, own)]
            if self.compiles(unit, own):
                units.append(unit)
            elif any(each.body for each in same):
                rivals += [unit] if any("static" not in each.qualifiers for each in same) else []
                if any(each.span and each.span.path in self.unit.texts for each in same):
                    raise RefusedError(f"{unit.main.name} defines `{own.name}` too")
            elif same and "static" not in own.qualifiers:
                linked.append(unit)
            elif own.name not in unit.declarations.functions:  # its header was not found
                self._check_absent(unit, rf"\b{own.name}\s*(?:<[^;]*?>\s*)?{LAUNCH.pattern}", own.name)
        if rivals and linked:
            raise RefusedError(f"{linked[0].main.name} may mean the `{own.name}` of {rivals[0].main.name}")
        return units + linked

    def _check_absent(self, unit: Unit, pattern: str, name: str) -> None:
        for text in unit.texts.values():
            if (found := re.search(pattern, text)) and (span := text.locate(*found.span())):
                raise _uneditable(span, name)

    def _check_lookups(self, unit: Unit, name: str) -> None:
        """The driver's API finds a kernel by a string, and launches it with an array of addresses."""
        if any(map(_BY_NAME.search, unit.texts.values())):
            self._check_absent(unit, rf'"(?:\w+::|_Z\w*\d)?{name}(?:[A-Z<]\S*)?"', name)

    def of(self, name: str, own: Declared | None = None) -> tuple[list[Declared], list[tuple[MappedText, Syntax]]]:
        """Its declarations and its calls. Any other use, as in a macro or by address, is refused.

        `own` is its definition, which need not be given where it is the only one, or the only kernel, of that name.
        """
        defined = [each for each in self.unit.declarations.functions.get(name, ()) if each.body]
        defined = [each for each in defined if _is_kernel(self.unit, each)] or defined
        if own is None and len(defined) != 1:
            raise RefusedError(f"`{name}` is overloaded")
        own = own or defined[0]
        declared: dict[object, Declared] = {}
        calls: dict[object, tuple[MappedText, Syntax]] = {}
        kernel = _is_kernel(self.unit, own)
        self._check_lookups(self.unit, name)
        for unit in self._reaching(own):
            named = unit.declarations.functions.get(name, ())
            alike = [each for each in named if _is_kernel(unit, each) == kernel]
            same = [each for each in alike if each.owner == own.owner]
            bodies, counts = sum(each.body is not None for each in same), {len(each.parameters) for each in same}
            if bodies > 1 or counts - {len(own.parameters)}:
                raise RefusedError(f"`{name}` is overloaded")
            declared = {each.span or each: each for each in same} | declared
            rivals = [each for each in alike if each not in same]
            for text in unit.texts.values():
                found = _calls(text, own, kernel, named, rivals) if name in text else ()
                calls = {text.locate(c.start_byte, c.end_byte) or c: (text, c) for c in found} | calls
        return list(declared.values()), list(calls.values())


def _means(text: MappedText, call: Syntax, own: Declared, rivals: Sequence[Declared]) -> bool | None:
    """Whether a call is of this function, and not of one in another namespace. None if that cannot be told."""
    function = call.child_by_field_name("function") or call
    written = re.sub(r"\s|<.*>", "", text[function.start_byte : last_name(function).start_byte])
    if function.type == "field_expression":
        return None if own.member and rivals else own.member
    qualifier, scope = tuple(filter(None, written.split("::"))), scope_at(text, call.start_byte)
    owners = {each.owner for each in (own, *rivals)}
    depths = [0] if written.startswith("::") else range(len(scope), -1, -1)
    opened = rivals and re.search(rf"\busing\s+(?:namespace\b(?!\s+std)|[\w:]+::{own.name}\b)", text)
    for depth in depths if qualifier or not opened else ():
        if (*scope[:depth], *qualifier) in owners:
            return (*scope[:depth], *qualifier) == own.owner
    aliased = any(f"namespace {first} =" in text for first in qualifier[:1])
    if not rivals and (not qualifier or own.owner[-len(qualifier) :] == qualifier or aliased):
        return True
    return False if qualifier and qualifier[0] in ("std", "thrust", "cub", "cuda") else None


def _calls(
    text: MappedText, own: Declared, kernel: bool, named: Sequence[Declared], rivals: Sequence[Declared]
) -> Iterator[Syntax]:
    code = masked(text)
    declarations = {each.name_node.start_byte for each in named if each.unit is text}
    calls = {
        last_name(call.child_by_field_name("function") or call).start_byte: call
        for call in find(parse(text), "call_expression")
    }
    for use in re.finditer(rf"\b{re.escape(own.name)}\b", code):
        call, before = calls.get(use.start()), code[max(0, use.start() - 300) : use.start()]
        launch = call is not None and any(child.type == "kernel_call_syntax" for child in call.children)
        if use.start() in declarations or (not launch and declared_locally(text, use.start(), own.name)):
            continue
        if call and words(last_name(call.child_by_field_name("function") or call)) == own.name:
            meant = _means(text, call, own, rivals) if launch == kernel else False
            yield from [call] if meant else []
            if meant is not None:
                continue
        elif _NO_USE.search(before) or (_ASKS_ONLY.search(before) and not own.template):
            continue
        if span := text.locate(*use.span()):
            raise _uneditable(span, own.name)
