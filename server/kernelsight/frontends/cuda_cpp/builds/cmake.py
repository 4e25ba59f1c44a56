"""The CUDA flags of the `CMakeLists.txt` files from a project's root down to a file, with options at their defaults."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelsight.frontends.cuda_cpp.builds.command import UNKNOWN, Command, common, shell_words
from kernelsight.model.recent import recent
from kernelsight.model.text import Source

MAX_CHARACTERS = 100_000
_TOKEN = re.compile(r'#\[(=*)\[.*?\]\1\]|#[^\n]*|[()]|(?:"(?:\\.|[^"\\])*"|\\.|[^\s()#"\\])+', re.DOTALL)
_VARIABLE = re.compile(r"\$(ENV)?\{([^${}]*)\}")
_GENERATOR = re.compile(r"\$<([^<>:]*):([^<>]*)>")
_HAS_CUDA = re.compile(r"CUDA(?:Toolkit)?_FOUND|CMAKE_CUDA_COMPILER|UNIX|LINUX")
_SCOPES = ("PRIVATE", "PUBLIC", "INTERFACE", "SYSTEM", "BEFORE", "AFTER")
_BLOCKS = ("function", "macro", "foreach", "while")
_LISTS = {"compile_options": "", "compile_definitions": "-D", "definitions": "", "include_directories": "-I"}


@recent(32)
def _calls(source: Source) -> list[tuple[str, list[str]]]:
    calls: list[tuple[str, list[str]]] = []
    depth, name = 0, ""
    for token in (each[0] for each in _TOKEN.finditer(source.plain) if each[0][0] != "#"):
        depth -= token == ")" and depth > 0
        if depth:
            calls[-1][1].append(token)
        elif token == "(":
            calls.append((name.lower(), []))
        depth, name = depth + (token == "("), token
    return calls


def _blocks_naming(path: Path, calls: Sequence[tuple[str, list[str]]]) -> set[int]:
    """The `if`s whose first branch lists a file. They hold wherever that is compiled."""
    found, around = set[int](), list[int | None]()
    for at, (name, words) in enumerate(calls):
        if name in ("endif", "else", "elseif"):
            around[-1:] = [] if name == "endif" else [None]
        elif name == "if":
            around.append(at)
        elif any(word.strip('"').rpartition("/")[2] == path.name for word in words):
            found.update(each for each in around if each is not None)
    return found


def _generated(found: re.Match[str]) -> str:
    """One generator expression, for CUDA as nvcc compiles it."""
    kind, text = found[1], found[2]
    if kind in ("COMPILE_LANGUAGE", "COMPILE_LANG_AND_ID"):
        return str(int("CUDA" in text.split(",")))
    return text if kind in ("1", "BUILD_INTERFACE") else "" if kind in ("0", "INSTALL_INTERFACE") else UNKNOWN


def _architectures(names: Sequence[str]) -> list[str]:
    return [f"-arch=sm_{found[0]}" for name in names if (found := re.match(r"\d+[af]?", name))]


class _Reading:
    def __init__(self, path: Path, root: Path) -> None:
        self.path, self.folder = path, root
        self.values = dict.fromkeys(("CMAKE_SOURCE_DIR", "PROJECT_SOURCE_DIR"), str(root))
        self.values |= dict.fromkeys(("WIN32", "MSVC", "APPLE", "CMAKE_CUDA_FLAGS", "CUDA_NVCC_FLAGS"), "")
        self.everywhere: list[str] = []
        self.targets: dict[str, list[str]] = defaultdict(list)
        self.owners: list[str] = []
        """The targets that list the file."""
        self.others: set[str] = set()
        """Those that list all their files, or that belong to a folder above."""

    def _expanded(self, word: str) -> str:
        word = re.sub(r"\\(.)", r"\1", word[1:-1] if word.startswith('"') else word)
        for _ in range(4):
            word = _VARIABLE.sub(lambda e: UNKNOWN if e[1] else self.values.get(e[2], UNKNOWN), word)[:MAX_CHARACTERS]
        return word

    def _items(self, words: Sequence[str]) -> list[str]:
        text = ";".join(words)
        for _ in range(4):
            text = _GENERATOR.sub(_generated, text)
        return [each for each in re.sub(r"\$<[^>]*>+", UNKNOWN, text).split(";") if each]

    def _holds(self, words: Sequence[str]) -> bool | None:
        if words[:1] == ["NOT"] and "AND" not in words and "OR" not in words:
            return None if (inner := self._holds(words[1:])) is None else not inner
        if len(words) == 2 and words[0] == "DEFINED":
            return None if self.values.get(words[1]) == UNKNOWN else words[1] in self.values
        if len(words) != 1:
            return None
        value = "ON" if _HAS_CUDA.fullmatch(words[0]) else self.values.get(words[0], UNKNOWN)
        return None if UNKNOWN in value else value.upper() not in ("", "0", "OFF", "NO", "FALSE", "N")

    def _assign(self, name: str, words: list[str], sure: bool) -> None:
        if name == "option" and words:
            self.values.setdefault(words[0], (words[2:] or ["OFF"])[0] if sure else UNKNOWN)
        elif name == "set" and words and not ("CACHE" in words and self.values.get(words[0])):
            value = ";".join(words[1 : words.index("CACHE") if "CACHE" in words else None])
            grows = value.startswith(before := self.values.get(words[0], UNKNOWN))
            self.values[words[0]] = value if sure else f"{before};{UNKNOWN}" if grows else UNKNOWN
        elif name in ("list", "string") and words[:1] == ["APPEND"] and words[1:]:
            joint = ";" if name == "list" else ""
            added = joint + joint.join(words[2:]) if sure else f";{UNKNOWN}"
            self.values[words[1]] = (self.values.get(words[1], "") + added)[:MAX_CHARACTERS]
        elif name == "file" and words[1:]:
            self.values[words[1]] = UNKNOWN

    def _flags(self, kind: str, items: Sequence[str]) -> Iterator[str]:
        for item in (each for each in items if each not in _SCOPES):
            if kind == "include_directories":
                yield f"-I{self.folder / item}"
            elif _LISTS[kind]:
                yield "-D" + item.removeprefix("-D")
            else:
                yield from shell_words(item.removeprefix("SHELL:"))

    def _describe(self, name: str, items: list[str]) -> None:
        kind = re.sub(r"^(?:cuda_)?(?:add_|target_)?", "", name)
        if kind in ("executable", "library", "sources") and items:
            if any(os.path.normpath(self.folder / each) == str(self.path) for each in items[1:]):
                self.owners.append(items[0])
            elif kind != "sources" and items[1:] and not any(UNKNOWN in each for each in items[1:]):
                self.others.add(items[0])
        elif kind in _LISTS and name.startswith("target_") and items:
            self.targets[items[0]] += self._flags(kind, items[1:])
        elif kind in _LISTS:
            self.everywhere += self._flags(kind, items)
        elif kind == "compile_features" and items:
            self.targets[items[0]] += (f"-std=c++{each[-2:]}" for each in items if each.startswith("cuda_std_"))
        elif name in ("set_target_properties", "set_property") and items[1:]:
            target = self.targets[items[1] if items[0] == "TARGET" else items[0]]
            for at, item in enumerate(items[:-1]):
                target += _architectures(items[at + 1 :]) if item == "CUDA_ARCHITECTURES" else []
                target += [f"-std=c++{items[at + 1]}"] if item == "CUDA_STANDARD" else []
                target += ["-rdc=true"] if items[at : at + 2] == ["CUDA_SEPARABLE_COMPILATION", "ON"] else []

    def read(self, source: Source) -> None:
        self.folder = source.path.parent
        self.others.update(self.targets)
        self.values |= dict.fromkeys(("CMAKE_CURRENT_SOURCE_DIR", "CMAKE_CURRENT_LIST_DIR"), str(self.folder))
        groups: list[list[bool | None]] = []  # for each open block, whether each branch so far is taken
        needed = _blocks_naming(self.path, _calls(source))
        for at, (name, written) in enumerate(_calls(source)):
            words = list(map(self._expanded, written))
            taken = [group[-1] for group in groups]
            if at in needed:
                groups.append([True])
            elif name == "if" or name in _BLOCKS:
                groups.append([self._holds(words) if name == "if" else None if name in _BLOCKS[2:] else False])
            elif name in ("else", "elseif") and groups:
                holds = True if name == "else" else self._holds(words)
                groups[-1].append(False if True in groups[-1] else None if holds and None in groups[-1] else holds)
            elif name.removeprefix("end") in ("if", *_BLOCKS):
                groups = groups[:-1]
            elif False not in taken:
                self._assign(name, words, all(taken))
                if name == "project":
                    self.values["PROJECT_SOURCE_DIR"] = str(self.folder)
                    self.values["PROJECT_NAME"] = "".join(words[:1])
                if all(taken):
                    self._describe(name, self._items(words))

    def words(self) -> list[str]:
        found = shell_words(
            " ".join(self.values[name] for name in ("CMAKE_CUDA_FLAGS", "CUDA_NVCC_FLAGS")).replace(";", " ")
        )
        found += _architectures(self.values.get("CMAKE_CUDA_ARCHITECTURES", "").split(";"))
        found += [f"-std=c++{self.values['CMAKE_CUDA_STANDARD']}"] if "CMAKE_CUDA_STANDARD" in self.values else []
        possible = self.owners[:1] or [name for name in self.targets if name not in self.others]
        return found + self.everywhere + (common(self.targets[name] for name in possible) if possible else [])


def command_for(path: Path, lists: Sequence[Source]) -> Command | None:
    """`lists` are in order, the outermost first."""
    if not any(re.search(r"(?i)cuda|\.cu\b", each.plain) for each in lists):
        return None
    reading = _Reading(path, lists[0].path.parent)
    for source in lists:
        reading.read(source)
    return Command(reading.words(), lists[-1].path.parent, lists[-1].path)
