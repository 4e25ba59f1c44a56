"""The nvcc command of a Makefile."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kernelsight.frontends.cuda_cpp import flags
from kernelsight.frontends.cuda_cpp.builds.command import UNKNOWN, Command, common, shell_words
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source

MAX_DEPTH = 12
MAX_CHARACTERS = 100_000
_ASSIGNMENT = re.compile(r"(?:(?:override|export)\s+)*([\w.-]+)\s*(:{0,3}=|[+?!]=)\s*(.*)")
_REFERENCE = re.compile(r"\$(?:\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)|\{([^{}]*)\}|(.))")
_COMPILER = re.compile(r"(?:.*/)?nvcc")


class _Recipe(NamedTuple):
    prerequisites: str
    line: str


class _Reading:
    def __init__(self, folder: Path, snapshot: Snapshot) -> None:
        self.folder, self.snapshot = folder, snapshot
        self.values = {"CURDIR": str(folder), "PWD": str(folder)}
        self.recipes: list[_Recipe] = []
        self._perhaps: dict[str, list[str]] = {}
        self._budget = MAX_CHARACTERS

    def expanded(self, text: str, depth: int = 0) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2] or found[3] or ""
            self._budget -= 1
            if name.upper() in ("NVCC", "CUDACXX"):  # its place is often found by a shell
                given = self.expanded(self.values.get(name, ""), depth + 1) if depth < MAX_DEPTH else ""
                return " ".join(["nvcc", *given.split()[1:]])
            if depth > MAX_DEPTH or self._budget < 0 or not re.fullmatch(r"[\w.-]+", name):
                return UNKNOWN
            return self.expanded(self.values.get(name, ""), depth + 1)[:MAX_CHARACTERS]

        return _REFERENCE.sub(value, text)

    def _holds(self, word: str, rest: str) -> bool | None:
        """As in a plain `make`, with no variable given."""
        if word.endswith("def"):
            text = self.values.get(rest.strip(), "")
            return None if text == UNKNOWN else bool(text) == (word == "ifdef")
        sides = re.fullmatch(r"\(([^,]*),([^,]*)\)", self.expanded(rest.strip()))
        if sides is None or UNKNOWN in sides[0]:
            return None
        return (sides[1].strip() == sides[2].strip()) == (word == "ifeq")

    def _assign(self, name: str, sign: str, text: str, sure: bool, is_else: bool) -> None:
        if sign == "+=":
            self.values[name] = f"{self.values.get(name, '')} {text if sure else UNKNOWN}"
        elif sign != "?=" or name not in self.values:
            text = self.expanded(text) if ":" in sign else text
            self.values[name] = text if sure and sign != "!=" else UNKNOWN
            if not sure and is_else and (other := self._perhaps.pop(name, None)):  # what both branches give holds
                self.values[name] = " ".join(word if word in other else UNKNOWN for word in text.split())
            elif not sure:
                self._perhaps[name] = text.split()

    def read(self, source: Source, depth: int = 0) -> None:
        groups: list[list[bool | None]] = []  # for each open conditional, whether each branch so far is taken
        prerequisites: str | None = None
        text = re.sub(r"\\\r?\n[ \t]*", " ", source.plain.lstrip("\f"))
        for written in re.sub(r"(?ms)^define\b.*?^endef", "", text).splitlines():
            line = re.sub(r"(?<!\\)#.*", "", written).strip()
            branch = re.fullmatch(r"(else\b)?\s*(?:(ifn?(?:def|eq))\b(.*))?", line) if line else None
            taken = [group[-1] for group in groups]
            if branch:
                groups += [] if branch[1] and groups else [[]]
                holds = self._holds(branch[2], branch[3]) if branch[2] else True
                groups[-1].append(False if True in groups[-1] else None if holds and None in groups[-1] else holds)
            elif line == "endif":
                groups = groups[:-1]
            elif False in taken or not line:
                continue
            elif written.startswith("\t") and prerequisites is not None:
                self.recipes.append(_Recipe(prerequisites, line.lstrip("@-+")))
            elif assignment := _ASSIGNMENT.fullmatch(line):
                self._assign(
                    assignment[1],
                    assignment[2],
                    assignment[3],
                    all(taken),
                    all(taken[:-1]) and groups[-1:] == [[None, None]],
                )
                prerequisites = None
            elif included := re.fullmatch(r"[-s]?include\s+(.*)", line):
                for name in self.expanded(included[1]).split() if all(taken) and depth < 4 else ():
                    if UNKNOWN not in name and (
                        other := self.snapshot.read(Path(os.path.normpath(self.folder / name)))
                    ):
                        self.read(other, depth + 1)
            elif ":" in line:
                prerequisites = line.rpartition(":")[2]

    def commands(self) -> Iterator[tuple[list[str], list[str]]]:
        """Of each run of nvcc: its arguments, and all the words that may name its input."""
        for recipe in self.recipes:
            for command in re.split(r"&&|;|\|", self.expanded(recipe.line)):
                words = shell_words(command)
                at = next((at for at, word in enumerate(words[:3]) if _COMPILER.fullmatch(word)), None)
                if at is not None and words[0] != "echo":
                    inputs = [*words, *self.expanded(recipe.prerequisites).split()]
                    yield list(flags.one_word_each(words[at + 1 :])), inputs


def command_for(path: Path, makefile: Source, snapshot: Snapshot) -> Command | None:
    """The first command that names the file, or else what those have in common that may compile it."""
    folder = makefile.path.parent
    reading = _Reading(folder, snapshot)
    reading.read(makefile)
    commands = list(reading.commands())
    named = [
        words for words, inputs in commands if any(os.path.normpath(folder / each) == str(path) for each in inputs)
    ]
    by_pattern = [words for words, inputs in commands if any("%" in e and e.endswith(path.suffix) for e in inputs)]
    of_others = [words for words, inputs in commands if any(each.endswith(".cu") for each in inputs)]
    chosen = named[:1] or by_pattern[:1] or of_others or [words for words, _ in commands]
    return Command(common(chosen), folder, makefile.path) if chosen else None
