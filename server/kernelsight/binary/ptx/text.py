"""The lines that each kernel of a PTX module was compiled from."""

from __future__ import annotations

import re
from functools import lru_cache

_PART = re.compile(r"\.(entry|func)\b\s*(?:\([^)]*\)\s*)?([\w$]+)|\.loc\s+(\d+) (\d+)")
_FUNCTION = re.compile(r"\.(?:entry|func)\b\s*(?:\([^)]*\)\s*)?([\w$]+)")
_CALL = re.compile(r"\scall[.\w]*\s+(?:\([^)]*\),\s*)?([\w$]+)")
_DYNAMIC_SHARED = re.compile(r"^\.extern \.shared .*?([\w$]+)\[\]", re.MULTILINE)
_MARK = re.compile(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)")


@lru_cache(maxsize=2)
def file_names(ptx: str) -> dict[str, str]:
    return dict(re.findall(r'\.file\s+(\d+) "(.*?)"(?:,.*)?$', ptx, re.MULTILINE))


@lru_cache(maxsize=8)
def source_lines(ptx: str) -> dict[str, list[tuple[str, int]]]:
    """By symbol: files and lines (from 1), of which the first is where the function is defined."""
    files = file_names(ptx)
    found: dict[str, dict[tuple[str, int], None]] = {}
    lines: dict[tuple[str, int], None] = {}
    for _, symbol, file, line in _PART.findall(ptx):
        if symbol:
            lines = found.setdefault(symbol, {})
        elif line != "0":
            lines[files.get(file, ""), int(line)] = None
    return {symbol: list(each) for symbol, each in found.items()}


@lru_cache(maxsize=2)
def _bodies(ptx: str) -> dict[str, str]:
    parts = _FUNCTION.split(ptx)
    return dict(zip(parts[1::2], parts[2::2], strict=True))  # a definition comes after its declaration


def line_marks(ptx: str, symbol: str) -> list[tuple[str, int]]:
    """Every file and line that is marked in a kernel and in what it calls, in order and with repeats."""
    files, bodies, reached = file_names(ptx), _bodies(ptx), [symbol]
    for name in reached:
        callees = dict.fromkeys(_CALL.findall(bodies.get(name, "")))
        reached += (each for each in callees if each not in reached)
    marks = (mark for name in reached for mark in _MARK.findall(bodies.get(name, "")))
    return [(files.get(file, ""), int(line)) for file, line in marks]


def users_of_dynamic_shared(ptx: str) -> set[str]:
    """The functions that name an array of shared memory without a size."""
    names = _DYNAMIC_SHARED.findall(ptx)
    return {symbol for symbol, body in _bodies(ptx).items() if _names_one_of(body, names)} if names else set()


def _names_one_of(body: str, names: list[str]) -> bool:
    return re.search(rf"(?<![\w$])(?:{'|'.join(map(re.escape, names))})(?![\w$])(?!\[\])", body) is not None
