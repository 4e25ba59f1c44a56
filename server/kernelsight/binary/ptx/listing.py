"""One kernel's part of a PTX module, with the user's lines that each statement came from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kernelsight.binary.ptx.text import file_names
from kernelsight.binary.sass import Locator
from kernelsight.model.text import Place

_START = re.compile(r"(?:\.(?:visible|weak|extern)\s+)*\.(?:entry|func)\b\s*(?:\([^)]*\)\s*)?([\w$]+)")
_LOCATION = re.compile(r"\s*\.loc\s+((\d+) (\d+) \d+)(?:.*inlined_at (\d+ \d+ \d+))?")


class Statement(NamedTuple):
    text: str
    places: tuple[Place, ...]
    """The innermost first, then those that it was inlined into."""


@lru_cache(maxsize=2)
def _functions(ptx: str) -> dict[str, list[str]]:
    """The lines of each function that has a body."""
    found: dict[str, list[str]] = {}
    name, depth = "", 0
    lines: list[str] = []
    for line in ptx.splitlines():
        if depth == 0 and (start := _START.match(line)):
            name, lines = start[1], []
        code = line.partition("//")[0]
        depth += code.count("{") - code.count("}")
        lines.append(line)
        if name and depth == 0 and "}" in code:
            found[name] = lines
        if depth == 0 and ("}" in code or ";" in code):
            name, lines = "", []
    return found


def _statements(lines: list[str], files: dict[str, str], locate: Locator) -> Iterator[Statement]:
    chains: dict[str, tuple[Place, ...]] = {}
    places: tuple[Place, ...] = ()
    for line in lines:
        if location := _LOCATION.match(line):
            own = locate(files.get(location[2], ""), int(location[3]))
            places = chains[location[1]] = ((own,) if own else ()) + chains.get(location[4], ())
        elif line.strip():
            yield Statement(line.expandtabs(4).rstrip(), () if line == "}" else places)


def read_ptx(ptx: str, symbol: str, locate: Locator) -> list[Statement]:
    """The kernel, then the functions that it calls. Nothing if the module does not hold it."""
    functions, files = _functions(ptx), file_names(ptx)
    reached = [symbol] if symbol in functions else []
    found: list[Statement] = []
    for name in reached:
        found += [Statement("", ()), *_statements(functions[name], files, locate)]
        words = dict.fromkeys(re.findall(r"[\w$]+", "\n".join(functions[name])))
        reached += (word for word in words if word in functions and word not in reached)
    return found[1:]
