"""The warnings in a log of nvcc or NVRTC, each given to the kernels whose code it is about."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property

from kernelsight.frontends.cuda_cpp.errors import at_caret, sentence
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import Result
from kernelsight.model.kernel import CompilerWarning
from kernelsight.model.text import Span
from kernelsight.syntax.cpp.outline import Item
from kernelsight.toolchain.nvcc import real_path

MAX_WARNINGS = 200
_FRONT_END = re.compile(
    r"^(?P<file>\S.*?)\((?P<line>\d+)\): [wW]arning(?: #(?P<number>\d+)(?:-D)?)?: "
    r"(?P<message>.*)(?P<rest>(?:\n[ \t].*)*)",
    re.MULTILINE,
)
_PTXAS = re.compile(
    r"^ptxas (?:\S+, line (?P<line>\d+); )?(?:warning\s*|info\s*(?=: (?:\(C\d+\)|Potential))): "
    r"(?:\(C(?P<number>\d+)\) )?(?P<message>.*)",
    re.MULTILINE,
)
_PLACE_IN_PTX = re.compile(r"\s*(?:in|for) (?:the )?(?:entry )?(?:function|entry) '?\w+'?|\s*in around line \d+")
_ENTRY = re.compile(r"\.(?:entry|func) (?:\([^()]*\) )?(\w+)")
_WORD = re.compile(r"[A-Za-z_]\w*")
_SUBJECTS = {"wgmma": "wgmma", "GMMA": "wgmma", "setmaxnreg": "setmaxnreg", "minnctapersm": "__launch_bounds__"}
_WITH_NAMES = {20014: 20011, 20015: 20013}
"""Each of these is given twice, the second time with the functions' names."""
_UNUSED_NAMES = {177, 550}
"""A name that is unused, or only set. The rule `dead-code` says so where that loses work."""


class Warnings:
    def __init__(self, result: Result, unit: Unit) -> None:
        self._result, self._unit = result, unit

    @cached_property
    def _functions(self) -> list[tuple[str, Item, Span]]:
        """Those of device code, by name, with their text. A method goes by its class's name too."""
        marks, found = self._unit.declarations.spellings("__global__", "__device__"), []
        for path, items in self._unit.outlines.items():
            for outer, item in ((each, member) for each in items for member in each.members or (each,)):
                head = item.code[: (item.body or item.start) - item.start]
                span = self._unit.texts[path].locate(item.start, item.end)
                if span and item.function and not marks.isdisjoint(_WORD.findall(head)):
                    owner = re.findall(r"\b(?:struct|class)\s+(\w+)", outer.code[: (outer.body or 0) - outer.start])
                    implicit = outer.members and item.function == "operator"
                    found.append((owner[-1] if implicit and owner else item.function, item, span))
        return found

    @cached_property
    def _located(self) -> dict[Item, list[CompilerWarning]]:
        """By the device function that each stands in."""
        found = defaultdict(list)
        for match in list(_FRONT_END.finditer(self._result.log))[:MAX_WARNINGS]:
            text, line = self._unit.texts.get(real_path(self._result, match["file"])), int(match["line"]) - 1
            number = int(match["number"] or 0)
            if text is None or line < 0 or number in _UNUSED_NAMES:
                continue
            if span := at_caret(text, line, match["rest"]) or text.locate_line(line):
                warning = CompilerWarning("nvcc", number, sentence(match["message"]), span)
                for item in {item for _, item, extent in self._functions if extent.touches(span)}:
                    found[item].append(warning)
        for warnings in found.values():
            numbers = {each.number for each in warnings}
            warnings[:] = (each for each in warnings if _WITH_NAMES.get(each.number) not in numbers)
        return found

    def _reached(self, place: Span, template: str) -> list[Item]:
        items = [item for _, item, extent in self._functions if extent.contains(place)]
        seen = set[str]()
        for item in items:
            names = set(_WORD.findall(f"{item.code[(item.body or 0) - item.start :]} {template}"))
            names = (names | self._unit.declarations.words_behind(names)) - seen
            seen |= names
            items += (each for name, each, _ in self._functions if name in names and "__global__" not in each.code)
        return items

    @cached_property
    def _late(self) -> list[tuple[set[str], CompilerWarning]]:
        """Those of ptxas, each with the words among which its kernel's symbol is."""
        found = []
        for match in _PTXAS.finditer(self._result.log):
            named = set(re.findall(r"\w+", match["message"]))
            if match["line"]:
                named = set(_ENTRY.findall("\n".join(self._result.ptx.split("\n")[: int(match["line"])]))[-1:])
            message = sentence(_PLACE_IN_PTX.sub("", match["message"]))
            about = next((each for sign, each in _SUBJECTS.items() if sign in match["message"]), "")
            slower = "Performance" in match["message"] or "ignored" in match["message"]
            found.append((named, CompilerWarning("ptxas", int(match["number"] or 0), message, None, about, slower)))
        return found

    def _holds_instruction(self, symbol: str, words: set[str]) -> bool:
        """Some of ptxas's warnings name no kernel, only the instruction that it ignored."""
        if "setmaxnreg" not in words or any(each in words for each in _ENTRY.findall(self._result.ptx)):
            return False
        return "setmaxnreg" in self._result.ptx.partition(f".entry {symbol}(")[2].partition(".entry ")[0]

    def of(self, symbol: str, place: Span, template: str) -> tuple[CompilerWarning, ...]:
        """`place` is the kernel's name, and `template` the text of its template arguments."""
        own = (
            [each for item in self._reached(place, template) for each in self._located.get(item, ())]
            if self._located
            else []
        )
        own += (each for words, each in self._late if symbol in words or self._holds_instruction(symbol, words))
        return tuple(dict.fromkeys(own))
