"""Cuts a unit down to its device code. What is cut is blanked, so that lines stay where they were."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from kernelsight.frontends.cuda_cpp import absent, instances, torch_headers
from kernelsight.frontends.cuda_cpp.errors import Error
from kernelsight.frontends.cuda_cpp.host_code import PLACEHOLDER, HostCode, Patch
from kernelsight.frontends.cuda_cpp.instances import Instance
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.mapped import MappedText
from kernelsight.syntax.cpp.outline import Item, outline
from kernelsight.syntax.cpp.text import DIRECTIVE, blank

_WORD = re.compile(r"[A-Za-z_]\w*")
_DECLARED = re.compile(
    r"(?:\b(?!return\b|__)\w+[ \t]+[*&]*|[{,]\s*)(\w+)\b(?=\s*[=;,{})>\[]|\s*:[^:])|(?:define|namespace)\s+(\w+)"
)
"""A word that stands where it may be declared: after a keyword or a type, in a list, or as a macro's name."""
_MARKS = ("__global__", "__device__", "__constant__", "__managed__", "__shared__")


class Part(NamedTuple):
    path: Path
    item: Item


class Slice:
    """Starts without the host functions that device code does not name, and loses more with each error.

    With `host`, the functions that lead to a kernel template stay too. Without, the launches are read by us.
    """

    def __init__(self, unit: Unit, host: HostCode | None = None) -> None:
        self.unit, self.host = unit, host
        self.stands_in = False
        """Whether PyTorch's types are our own declarations."""
        self.altered: set[str] = set()
        """The host's classes and variables that hold a placeholder."""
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

    def refers_to(self, instance: Instance) -> bool:
        """Whether it is ours to ask for, as the host code that is left may not."""
        return self.host is None or not instance.kernel.template or instance.kernel.name in self.host.doubtful

    @property
    def progress(self) -> tuple[int, ...]:
        """It changes whenever the next cut would differ."""
        return self._losses, len(self.refused)

    @property
    def lost_device_code(self) -> bool:
        return bool(self.refused) or any(self._is_device(part.item) for part in self.casualties)

    @property
    def _losses(self) -> int:
        return len(self.casualties) + (len(self.host.patches) if self.host else 0)

    @cached_property
    def _device_names(self) -> set[str]:
        """Every name that device code may reach, through functions, types, variables and macros."""
        waiting: dict[str, list[Item]] = {}
        names: list[str] = []
        for item in (item for items in self.unit.outlines.values() for item in items):
            if self._is_device(item) or any(map(self._is_device, item.members)):
                names += (*self._words(item), *_declared_by(item))
            plain_function = item.function and item.body is not None and "constexpr" not in item.code
            for name in () if plain_function else _declared_by(item):
                waiting.setdefault(name, []).append(item)
        seen = {"operator", "main"}
        for name in names:
            if name not in seen:
                seen.add(name)
                names += (word for item in waiting.pop(name, ()) for word in self._words(item))
                names += self.unit.declarations.words_behind([name])
        return seen - {"operator", "main"}

    @property
    def device_code_uses_torch(self) -> bool:
        return any(torch_headers.NAMES.match(f"{name}::") for name in self._device_names)

    def _is_hosts_alone(self, item: Item) -> bool:
        if self._is_device(item) or (item.function and "constexpr" in item.code[: item.name_at - item.start]):
            return False
        if item.function and self.host and self.host.leads_to_a_template(item):
            return True  # though a parameter of a kernel may have its name
        return self._device_names.isdisjoint(_declared_by(item))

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
            for before, item in pairwise([Item(0, 0, ""), *items]):
                cuttable = item.function and not self._is_device(item) and not re.search(r"\bconstexpr\b", item.code)
                # A macro on the line above a prototype may be its attribute.
                cuttable = cuttable and not (item.body is None and before.code.endswith(")"))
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

    @cached_property
    def _left_out(self) -> tuple[list[Part], list[Patch]]:
        """The functions that go, and the bodies of those that the host code which stays only calls."""
        if self.host is None:
            return self._unreached, []
        waiting = dict.fromkeys(self._unreached)
        items = [item for items in self.unit.outlines.values() for item in items if item.members]
        kept = [each for each in waiting if self.host.leads_to_a_template(each.item)]
        codes = [each.code for each in (*items, *(part.item for part in kept))]
        waiting, bodies = {each: None for each in waiting if each not in kept}, []
        while codes:
            named = self.host.mentions(" ".join(codes)) | {"operator"}
            called, codes = [each for each in waiting if each.item.function in named], []
            for part in called:
                del waiting[part]
                if body := self.host.emptied(*part):
                    bodies.append(body)
                else:
                    codes.append(part.item.code)
        return list(waiting), bodies

    def _text_of(self, path: Path) -> MappedText:
        unused, bodies = self._left_out
        gone = [(part.item.start, part.item.end) for part in (*unused, *self.casualties) if part.path == path]
        patches = self.host.in_force(path, bodies) if self.host else []
        patches = [each for each in patches if not any(start <= each.start < end for start, end in gone)]
        whole = self.unit.texts[path]
        ranges = [each for start, end in (*gone, *(p[1:3] for p in patches)) for each in _code_in(whole, start, end)]
        text, parts, done = MappedText(blank(whole, ranges), whole.pieces), list[str](), 0
        for patch in patches:
            parts += [text.cut(done, patch.start), patch.text]
            done = patch.start
        return MappedText.concat([*parts, text.cut(done)]) if parts else text

    def cut(self) -> Unit:
        """The unit as it is to be compiled now."""
        texts = {path: self._text_of(path) for path in self.unit.texts}
        lines = (
            instances.reference(f"kernelsight_{at}", each.name, each.kernel.scope)
            if each.name and self.refers_to(each) and each not in self.refused and each.kernel.name not in self.lacking
            else "\n"
            for at, each in enumerate(self.wanted)
        )
        texts[self.unit.main] = MappedText.concat([texts[self.unit.main], "\n", *lines])
        return replace(self.unit, texts=texts)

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

    def is_left_to_includer(self, error: Error) -> bool:
        """Whether a name is undefined that a header may take for granted: a macro, or one outside all bodies."""
        name = absent.undefined_name(error)
        if not name or absent.misspelt(name, self._declared_words):
            return False
        heads = (part.item.code[: (part.item.body or part.item.end) - part.item.start] for part in self._blamed(error))
        return (name.isupper() and len(name) > 1) or any(name in _WORD.findall(head) for head in heads)

    def is_in_device_code(self, error: Error) -> bool:
        return any(not self._is_hosts_alone(part.item) for part in self._blamed(error))

    def _instance_of(self, error: Error) -> Instance | None:
        """The instantiation that is at fault itself: its name fails, or its kernel asserts against it."""
        own = "static assertion" in error.message or self._is_about_stand_in(error)
        places = error.places if own else error.places[:1]
        rows = (line - self._tail - 1 for path, line in places if path == self.unit.main)
        return next((self.wanted[row] for row in rows if 0 <= row < len(self.wanted)), None)

    def _need(self, error: Error) -> str | None:
        """What an error shows to be missing, if this machine is at fault."""
        name, index = absent.undefined_name(error), self.unit.declarations
        header = absent.supplier(
            error, self.missing, [*index.functions, *index.variables, *index.macros, *index.aliases]
        )
        if name in self.lacking:
            return self.lacking[name]
        if header:
            return _from(name or "", header)
        if not name and (foreign := self._foreign_name_at(error)):
            return foreign
        return torch_headers.LACKING if self._is_about_stand_in(error) else None

    @cached_property
    def _declared_words(self) -> set[str]:
        words = {a or b for text in self.unit.texts.values() for a, b in _DECLARED.findall(text)}
        stand_ins = ("at", "c10", "torch") if self.stands_in else ()
        return {*words, *self.unit.declarations.macros, *self.unit.declarations.records, *stand_ins}

    def _foreign_name_at(self, error: Error) -> str | None:
        """A syntax error is no fault where its declaration, up to its line, has a name from a missing header."""
        for part in self._blamed(error):
            line = next(line for path, line in error.places if path == part.path)
            code = part.item.code[: self.unit.texts[part.path].lines.bounds(line - 1)[1] - part.item.start]
            macros = (body for word in set(_WORD.findall(code)) for body in self.unit.declarations.bodies(word))
            name = absent.foreign_name(" ".join([code, *sorted(macros)]), self._declared_words)
            if name and (header := absent.supplier_of_unknown(name, self.missing)):
                return _from(name, header)
        return None

    def _is_about_stand_in(self, error: Error) -> bool:
        arguments = re.findall(r"\[with .*|(?:argument|operand) types are.*", error.rest)
        said = " ".join([error.message, *arguments])
        return PLACEHOLDER in said or (self.stands_in and torch_headers.NAMES.search(said) is not None)

    def _without_echoes(self, errors: Sequence[Error]) -> list[Error]:
        """In a host function that lacks a name, the other errors may follow from that, and wait for the next round."""
        if self.host is None:
            return list(errors)
        first = [each for each in errors if absent.undefined_name(each) or "has no member" in each.message]
        upset = {part for each in first for part in self._blamed(each) if self._is_hosts_alone(part.item)}
        return [each for each in errors if each in first or upset.isdisjoint(self._blamed(each))]

    def _mend_host_code(self, error: Error, earlier: set[Patch]) -> bool:
        """An instantiation that fails for no fault of its kernel is mended at the statement that asks for it."""
        if self.host is None:
            return False
        places = [place for place in error.places if place[0] in self.unit.texts]
        for path, line in places if self._is_about_stand_in(error) else places[:1]:
            parts = self._parts_at(path, line)
            if token := error.token if (path, line) == error.places[0] else None:
                parts = [each for each in parts if token in _WORD.findall(each.item.code)] or parts
            if parts and all(self._is_hosts_alone(each.item) for each in parts):
                if parts[0].item.body is None and parts[0].item.function in self.unit.declarations.function_macros:
                    name = absent.undefined_value(error) or ""
                    taken = name.rpartition("::")[2] in {*self._device_names, *self.lacking}
                    return self.host.mend_macro(*parts[0], None if taken else name, earlier)
                mended = [self.host.mend(path, each.item, line, token, earlier) for each in parts]
                self.altered.update(
                    name for each in parts if not each.item.function for name in _declared_by(each.item)
                )
                return all(mended)
        return False

    def narrow(self, errors: Sequence[Error]) -> list[Error]:
        """Cut what these errors show cannot be compiled here. Returns those that are faults of device code."""
        before, earlier = self._losses, {*self.host.patches, *self._left_out[1]} if self.host else set()
        errors = [each for each in self._without_echoes(errors) if not self._mend_host_code(each, earlier)]
        for error in errors:
            if (need := self._need(error)) and (instance := self._instance_of(error)):
                self.refused.setdefault(instance, f"it needs {need}")
            elif need:
                self._lose_all([*self._blamed(error), *self._declared_with(error)], error, need)
        # A missing name upsets the parser, so the other errors of such a round are not believed.
        doubtful = self._losses > before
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

    def _taking(self, name: str) -> Iterator[Part]:
        """The functions with a name in their heads. Once it is undefined, each would upset the parser in its turn."""
        use = re.compile(rf"(?<![\w:.]){re.escape(name)}\b")
        for path, items in self.unit.outlines.items():
            for item in (each for each in items if each.function):
                if use.search(item.code[: (item.body or item.end) - item.start]):
                    yield Part(path, item)

    def _declared_with(self, error: Error) -> list[Part]:
        name = absent.undefined_name(error)
        if not name or name in self._declared_words or "has no member" in error.message:
            return []
        return [each for each in self._taking(name) if self._is_device(each.item)]

    def _lose_users(self, record: str, need: str) -> None:
        """Of a class that is cut. Host code that instantiates kernels is patched instead."""
        users = [each for each in self._taking(record) if not (self.host and self.host.leads_to_a_template(each.item))]
        hosts = [each for each in users if not self._is_device(each.item)]
        self.casualties.update({each: need for each in hosts if each not in self.casualties})

    def _lose_all(self, parts: Sequence[Part], error: Error, need: str) -> None:
        for part in (each for each in parts if each not in self.casualties):
            names = _declared_by(part.item)
            self.casualties[part] = need
            if self.host and not self._is_device(part.item):
                self.host.lose(part.item.code)
            self.lacking.update(dict.fromkeys(names, need) if need else {})
            self._causes.update(dict.fromkeys(names, error))
            for record in names if part.item.members and need else ():
                self._lose_users(record, need)
            # Or a call would go to another overload, or to the primary template, and give other numbers.
            if need and self._stands_in_body(part, error) and "__global__" not in part.item.code:
                outlines = self.unit.outlines.items()
                others = (Part(path, each) for path, items in outlines for each in items if each.function in names)
                self.casualties.update(dict.fromkeys(others, need))

    def _stands_in_body(self, part: Part, error: Error) -> bool:
        name, item = absent.undefined_name(error) or "", part.item
        head = item.code[: (item.body or item.end) - item.start]
        return item.function not in ("", "operator") and name not in _WORD.findall(head)


def _from(name: str, header: str) -> str:
    return f"`{name}` from {header}" if header == absent.INCLUDER else f"`{name}` from `{header}`"


def _code_in(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A range, less the preprocessor lines in it."""
    for found in DIRECTIVE.finditer(text, start, end):
        if found[1] != "pragma":
            yield start, found.start()
            start = found.end()
    yield start, end


def _declared_by(item: Item) -> list[str]:
    if item.function:
        return [item.function]
    head = item.code if item.body is None else f"{item.code[: item.body - item.start]};{item.code.rpartition('}')[2]}"
    if pointer := re.match(r"[^=(]*\(\s*\*\s*(\w+)\s*\)\s*\(", head):  # to a function, whose parameters have names too
        return [pointer[1]]
    return re.findall(r"(\w+)\s*(?:[;,\[]|:(?!:)|=[^;]*)", head)
