"""Joins the kernels of a cubin to their definitions in the source. The cubin decides which kernels there are."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from kernelsight.binary.cubin import read_kernels
from kernelsight.binary.ptx.text import source_lines
from kernelsight.binary.remarks import read_remarks
from kernelsight.binary.symbols import without_file_prefix
from kernelsight.frontends.api import Dialect, Outcome, Subject
from kernelsight.frontends.cuda_cpp import instances
from kernelsight.frontends.cuda_cpp.compiler_warnings import Warnings
from kernelsight.frontends.cuda_cpp.errors import Error, read_errors
from kernelsight.frontends.cuda_cpp.guard import TOO_LARGE_TO_WAIT, Guarded
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import Result, ToolError
from kernelsight.model.kernel import Kernel, Launch
from kernelsight.model.machine import Binary, Target
from kernelsight.model.text import Span
from kernelsight.model.tree import Function
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.names import Resolver, template_parameters
from kernelsight.syntax.cpp.outline import outline
from kernelsight.syntax.cpp.text import split_arguments, words
from kernelsight.toolchain.demangle import demangle


class Entry(NamedTuple):
    """A kernel's symbol, made readable."""

    scope: tuple[str, ...]
    name: str
    template: tuple[str, ...]
    parameters: str

    @property
    def instantiation(self) -> str:
        return "::".join((*self.scope, self.name)) + (f"<{', '.join(self.template)}>" if self.template else "")


def _opening(text: str, pair: str) -> int:
    """Where the brackets that end a text open."""
    depth = 0
    for at in range(len(text) - 1, -1, -1):
        depth += (text[at] == pair[1]) - (text[at] == pair[0])
        if depth == 0:
            return at
    return len(text)


@lru_cache(maxsize=4096)
def read_entry(symbol: str) -> Entry:
    symbol = without_file_prefix(symbol)
    text = re.sub(r"\(anonymous namespace\)::|\b_INTERNAL_\w+::|\[abi:\w+\]", "", demangle(symbol))
    at = _opening(text, "()") if text.endswith(")") else len(text)
    text, parameters = text[:at], text[at:]
    at = _opening(text, "<>") if text.endswith(">") else len(text)
    *scope, name = text[:at].rpartition(" ")[2].split("::")
    return Entry(tuple(scope), name, tuple(split_arguments(text[at + 1 : -1])), parameters)


def _lower(unit: Unit, declared: Declared, template: Sequence[str]) -> Function:
    resolver = Resolver(unit.declarations)
    return resolver.function(declared, resolver.spelt_arguments(template))


@dataclass(frozen=True)
class Reader:
    """Reads the compiles of one unit, for one open file."""

    unit: Unit
    target: Target
    anchor: Span
    """Where, in the open file, goes what has no place of its own."""
    owns: Callable[[Span], bool]
    """Whether a kernel that is defined here is to be listed."""
    launches: Callable[[Declared | None, Entry], Sequence[Launch]]
    dialect: Callable[[Declared], Dialect]
    uninstantiated: str
    """Why a template has no counts."""
    pinnable: bool = False
    """Whether `kernelsight: instantiate` comments are read."""
    unlisted: bool = False
    """Whether to return the kernels of the user's other files too, unlisted."""

    def _pending(self, declared: Declared) -> Kernel:
        extent = declared.unit.extent(declared.outer.start_byte, declared.outer.end_byte)
        signature = words(declared.declarator.parameters)
        return Kernel(declared.name, declared.span or self.anchor, self.target, extent, signature)

    @property
    def defined(self) -> list[Declared]:
        return [each for each in self.unit.declarations.kernels if self.owns(each.span or self.anchor)]

    @property
    def kernels(self) -> list[Kernel]:
        return [self._pending(each) for each in self.defined] + self._unindexed

    @cached_property
    def _unindexed(self) -> list[Kernel]:
        """Kernels that `#if` excludes, or that the parser could not read."""
        known, found = {each.span for each in self.defined}, []
        for path, text in self.unit.texts.items():
            for item in outline(text) if "__global__" in text else ():
                span = text.locate(item.name_at, item.name_at + len(item.function))
                head = item.code[: max(0, item.name_at - item.start)]
                if item.body is None or "__global__" not in head or not span or span in known or not self.owns(span):
                    continue
                excluded = self.unit.live[path][item.name_at] == " "
                if not (excluded and any(each.name == item.function for each in self.defined)):
                    reason = "`#if` excludes it with these flags" if excluded else None
                    found.append(
                        Kernel(item.function, span, self.target, text.extent(item.start, item.end), reason=reason)
                    )
        return found

    def _subject(self, declared: Declared, template: Sequence[str] = ()) -> Subject:
        return Subject(self._pending(declared), self.dialect(declared), partial(_lower, self.unit, declared, template))

    def outcome(self, guarded: Guarded, errors: Sequence[Error] | None = None) -> Outcome:
        """`errors` are those to show, where not all are."""
        result = guarded.result
        if not result.cubin:
            return self._failed(result, errors)
        subjects, missing = [], dict.fromkeys(self.defined)
        for declared, subject in self._compiled(guarded):
            if declared:
                missing.pop(declared, None)
            subjects.append(subject)
        left_out = "the compiler left it out: it is unused, or `#if` excludes it"
        for declared in missing:
            why = self.uninstantiated if template_parameters(declared) else left_out
            subject = replace(self._subject(declared), pins=instances.pin_proposals(declared) if self.pinnable else ())
            subjects.append(subject.updated(reason=why, compiler=result.compiler))
        for kernel in self._unindexed:
            if not any(kernel.span.touches(each.kernel.span) for each in subjects):
                subjects.append(Subject(replace(kernel, reason=kernel.reason or left_out)))
        return Outcome(subjects)

    def _failed(self, result: Result, errors: Sequence[Error] | None) -> Outcome:
        problems = read_errors(result, self.unit, self.kernels, self.anchor, errors)
        if not problems:
            raise ToolError(f"{result.compiler} failed and named no error: {' '.join(result.log.split())[-200:]!r}")
        reason = f"it does not compile (line {problems[0].span.shown_line}: {problems[0].message.rstrip('.')})"
        if problems[0].span == self.anchor and problems[0].elsewhere:
            name, line = problems[0].elsewhere
            reason = f"it does not compile (in {name}, line {line}: {problems[0].detail.rstrip('.')})"
        subjects = [Subject(replace(each, reason=each.reason or reason)) for each in self._unindexed]
        for declared in self.defined:
            launches = tuple(self.launches(declared, Entry(declared.scope, declared.name, (), "")))
            subject = replace(self._subject(declared), problems=tuple(problems))
            subjects.append(subject.updated(reason=reason, compiler=result.compiler, launches=launches))
        return Outcome(subjects, problems)

    def _definition(self, entry: Entry, line: Span | None) -> Declared | None:
        named = [each for each in self.unit.declarations.functions.get(entry.name, ()) if each.body]

        def holds(declared: Declared) -> bool:
            extent = declared.unit.extent(declared.outer.start_byte, declared.outer.end_byte)
            return line is not None and any(span.touches(line) for span in extent)

        return next(
            filter(holds, named),
            named[0]
            if len(named) == 1 and line and named[0] in self.unit.declarations.kernels and named[0].scope == entry.scope
            else None,
        )

    def _compiled(self, guarded: Guarded) -> Iterator[tuple[Declared | None, Subject]]:
        result = guarded.result
        lines, locate = source_lines(result.ptx), self.unit.locator(result)
        remarks, warnings = read_remarks(result.log, locate), Warnings(result, self.unit)
        for symbol, binary in read_kernels(result.cubin, result.log, self.target.capability[0], result.ptx).items():
            entry = read_entry(symbol)
            line = next((self.unit.line(result, *first) for first in lines.get(symbol, ())[:1]), None)
            declared = self._definition(entry, line)
            place = (declared.span or self.anchor) if declared else line
            if place is None or not (self.unlisted or self.owns(place)):
                continue  # a library's own kernel, or another file's
            subject = self._subject(declared, entry.template) if declared else Subject(self._behind_macro(entry, place))
            pinned = self.pinnable and instances.is_pinned(self.unit, entry.name, entry.template)
            subject = replace(subject, locate=locate, listed=self.owns(place)).updated(
                signature_source="pinned" if pinned else "declared",
                signature=(entry.instantiation if entry.template or entry.scope else "")
                + (entry.parameters or subject.kernel.signature),
                launches=tuple(self.launches(declared, entry)),
                compiler=result.compiler,
                binary=binary,
                loops=remarks.get(symbol, ()),
                warnings=warnings.of(symbol, place, " ".join(entry.template)),
            )
            yield declared, self._with_estimates(subject, binary, guarded) if guarded.estimates else subject

    def spared(self, guarded: Guarded) -> list[str]:
        """The symbols of the kernels that have no true counts only as another's loop was kept from unrolling."""
        result = guarded.result
        binaries = read_kernels(result.cubin, result.log, self.target.capability[0], result.ptx)
        locate, blank = self.unit.locator(result), Kernel("", self.anchor, self.target)
        judged = {
            symbol: self._with_estimates(Subject(replace(blank, binary=binary), locate=locate), binary, guarded).kernel
            for symbol, binary in binaries.items()
        }
        return [
            symbol
            for symbol, kernel in judged.items()
            if not kernel.binary and all(each.amount < TOO_LARGE_TO_WAIT for each in kernel.loops)
        ]

    def _behind_macro(self, entry: Entry, line: Span) -> Kernel:
        for kernel in self._unindexed:
            if kernel.name == entry.name and any(span.touches(line) for span in kernel.extent):
                return replace(kernel, reason=None)
        named = re.search(rf"\b{re.escape(entry.name)}\b", line.text)
        span = Span(line.source, line.start + named.start(), line.start + named.end()) if named else line
        return Kernel(entry.name, span, self.target, (line,))

    def _with_estimates(self, subject: Subject, binary: Binary, guarded: Guarded) -> Subject:
        """A device function may be unrolled before it is inlined: its loops count for each kernel that holds them."""
        lines = source_lines(binary.ptx)
        places = {subject.locate(*line) for line in lines.get(binary.symbol, ())}
        loops = tuple(
            each
            for symbol, found in guarded.estimates.items()
            for each in found
            if symbol == binary.symbol or (f".entry {symbol}(" not in binary.ptx and each.place in places)
        )
        if not places & guarded.tamed and not any(each.place in guarded.tamed for each in loops):
            return subject.updated(loops=subject.kernel.loops + loops)
        largest = max(loops, key=lambda each: each.amount, default=None)
        if largest and largest.amount >= TOO_LARGE_TO_WAIT:
            line = subject.kernel.span.shown_line_at(largest.place)
            reason = f"its loop on line {line} unrolls so far that the compile would take minutes"
        else:
            reason = "it shares a loop with another instantiation, whose compile would take minutes"
        return subject.updated(binary=None, loops=loops, reason=reason)
