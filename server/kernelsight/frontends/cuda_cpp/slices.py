"""Cuts a unit down to its device code. What is cut is blanked, so that lines stay where they were."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kernelsight.frontends.cuda_cpp import absent, instances
from kernelsight.frontends.cuda_cpp.errors import Error
from kernelsight.frontends.cuda_cpp.instances import Instance
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.mapped import MappedText
from kernelsight.syntax.cpp.outline import Item, outline
from kernelsight.syntax.cpp.text import DIRECTIVE, blank

_WORD = re.compile(r"[A-Za-z_]\w*")
_MARKS = ("__global__", "__device__", "__constant__", "__managed__", "__shared__")


class Part(NamedTuple):
    path: Path
    item: Item


class Slice:
    """Starts without the host functions that device code does not name, and loses more with each error."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.missing: dict[str, None] = {}
        """The headers that were not found."""
        self.lacking: dict[str, str] = {}
        """For each name whose declaration was cut for an error, what the declaration needed."""
        self.refused: dict[Instance, str] = {}
        """Instantiations that did not compile, with the error."""
        self.casualties: dict[Part, str] = {}
        """What was cut for an error, with what it needed."""
        self._causes: dict[str, Error] = {}
        """For each name whose declaration was cut, the error that it was cut for."""
        self._marks = unit.declarations.spellings(*_MARKS)
        self._tail = len(unit.texts[unit.main].lines.starts) + 1

    @cached_property
    def wanted(self) -> list[Instance]:
        return instances.launched(self.unit)

    def _is_device(self, item: Item) -> bool:
        head = item.code[: item.body - item.start] if item.body is not None else item.code
        if item.body is None and item.function:  # a macro may define a kernel
            return not self._marks.isdisjoint(_WORD.findall(head))
        marked = not self._marks.isdisjoint(_WORD.findall(head)) or instances.PIN in head
        return marked or "__global__" in item.code

    def _words(self, item: Item) -> set[str]:
        """Those that device code may reach through it."""
        if not item.members:
            return set(_WORD.findall(item.code))
        reached = (each for each in item.members if self._is_device(each) or not each.function or each.body is None)
        return set(_WORD.findall(item.code[: (item.body or 0) - item.start])).union(*map(self._words, reached))

    @cached_property
    def _unreached(self) -> list[Part]:
        waiting: dict[str, list[Part]] = {}
        names = [word for each in self.wanted for word in _WORD.findall(each.name or "")]
        for path, items in self.unit.outlines.items():
            for item in items:
                cuttable = item.function and not self._is_device(item) and not re.search(r"\bconstexpr\b", item.code)
                if cuttable and (item.body is not None or item.function not in self.unit.declarations.function_macros):
                    waiting.setdefault(item.function, []).append(Part(path, item))
                else:
                    names += self._words(item)
        seen = {"operator", "main"}
        for name in names:
            if name not in seen:
                seen.add(name)
                names += (word for part in waiting.pop(name, ()) for word in self._words(part.item))
                names += _WORD.findall(" ".join(self.unit.declarations.bodies(name)))
        return [part for parts in waiting.values() for part in parts]

    def cut(self) -> Unit:
        """The unit as it is to be compiled now."""
        gone, texts = [*self._unreached, *self.casualties], {}
        for path, text in self.unit.texts.items():
            ranges = [each for part in gone if part.path == path for each in self._code_of(part)]
            texts[path] = MappedText(blank(text, ranges), text.pieces)
        lines = (
            instances.reference(f"kernelsight_{at}", each.name, each.kernel.scope)
            if each.name and each not in self.refused and each.kernel.name not in self.lacking
            else "\n"
            for at, each in enumerate(self.wanted)
        )
        texts[self.unit.main] = MappedText.concat([texts[self.unit.main], "\n", *lines])
        return replace(self.unit, texts=texts)

    def _code_of(self, part: Part) -> Iterator[tuple[int, int]]:
        """An item's text, less the preprocessor lines in it."""
        done = part.item.start
        for found in DIRECTIVE.finditer(self.unit.texts[part.path], done, part.item.end):
            if found[1] != "pragma":
                yield done, found.start()
                done = found.end()
        yield done, part.item.end

    def _parts_at(self, path: Path, line: int) -> list[Part]:
        """A method stands for itself, and any other member for its whole class, whose layout must not change."""
        start, end = self.unit.texts[path].lines.bounds(line - 1)

        def within(items: Sequence[Item]) -> Iterator[Item]:
            for item in (each for each in items if each.start <= end and start < each.end):
                methods = list(within(item.members))
                yield from methods if methods and all(each.function for each in methods) else [item]

        # An installed header's macro may have switched on code that was taken to be left out.
        items = list(within(self.unit.outlines[path])) or list(within(outline(self.unit.texts[path])))
        return [Part(path, item) for item in items]

    def _blamed(self, error: Error) -> list[Part]:
        """The declarations at the innermost of the user's lines that lead to an error."""
        places = (place for place in error.places if place[0] in self.unit.texts)
        return next((self._parts_at(*place) for place in places), [])

    def is_in_host_code(self, error: Error) -> bool:
        """Types and constants may be device code's too."""
        parts = [part for place in error.places if place[0] in self.unit.texts for part in self._parts_at(*place)]
        blamed = [part.item for part in self._blamed(error)]
        shared = any(not item.function or "constexpr" in item.code.partition("(")[0] for item in blamed)
        device = any(self._is_device(part.item) for part in parts)
        return bool(blamed) and not device and (not shared or absent.removed_api(error) is not None)

    def _instance_of(self, error: Error) -> Instance | None:
        """The instantiation that is at fault itself: its name fails, or its kernel asserts against it."""
        places = error.places if "static assertion" in error.message else error.places[:1]
        rows = (line - self._tail - 1 for path, line in places if path == self.unit.main)
        return next((self.wanted[row] for row in rows if 0 <= row < len(self.wanted)), None)

    def _need(self, error: Error) -> str | None:
        """What an error shows to be missing, if this machine is at fault."""
        name, index = absent.undefined_name(error), self.unit.declarations
        header = absent.supplier(
            error, self.missing, [*index.functions, *index.variables, *index.macros, *index.aliases]
        )
        return f"`{name}` from `{header}`" if header and name not in self.lacking else self.lacking.get(name or "")

    def narrow(self, errors: Sequence[Error]) -> list[Error]:
        """Cut what these errors show cannot be compiled here. Returns those that are faults of device code."""
        before = len(self.casualties)
        for error in errors:
            if (need := self._need(error)) and (instance := self._instance_of(error)):
                self.refused.setdefault(instance, f"it needs {need}")
            elif need:
                self._lose_all(self._blamed(error), error, need)
        # A missing name upsets the parser, so the other errors of such a round are not believed.
        doubtful = len(self.casualties) > before
        faults = []
        for error in errors:
            parts = [part for part in self._blamed(error) if part not in self.casualties]
            if instance := self._instance_of(error):
                self.refused.update({} if doubtful or instance in self.refused else {instance: error.message})
            elif parts and not any(self._is_device(part.item) for part in parts):
                self._lose_all([part for part in parts if part.item.function or not doubtful], error, "")
            elif parts or not self._blamed(error):
                faults.append(self._causes.get(absent.undefined_name(error) or "", error))
        return faults

    def _lose_all(self, parts: Sequence[Part], error: Error, need: str) -> None:
        for part in (each for each in parts if each not in self.casualties):
            names = _declared_by(part.item)
            self.casualties[part] = need
            self.lacking.update(dict.fromkeys(names, need) if need else {})
            self._causes.update(dict.fromkeys(names, error))
            # Or a call would go to another overload, or to the primary template, and give other numbers.
            if need and self._stands_in_body(part, error) and "__global__" not in part.item.code:
                outlines = self.unit.outlines.items()
                others = (Part(path, each) for path, items in outlines for each in items if each.function in names)
                self.casualties.update(dict.fromkeys(others, need))

    def _stands_in_body(self, part: Part, error: Error) -> bool:
        name, item = absent.undefined_name(error) or "", part.item
        head = item.code[: (item.body or item.end) - item.start]
        return item.function not in ("", "operator") and name not in _WORD.findall(head)


def _declared_by(item: Item) -> list[str]:
    if item.function:
        return [item.function]
    head = item.code if item.body is None else f"{item.code[: item.body - item.start]};{item.code.rpartition('}')[2]}"
    return re.findall(r"(\w+)\s*(?:[;,\[]|:(?!:)|=[^;]*)", head)
