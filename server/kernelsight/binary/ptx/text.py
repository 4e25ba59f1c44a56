"""The lines that each kernel of a PTX module was compiled from."""

from __future__ import annotations

import re
from functools import lru_cache

_PART = re.compile(r"\.(entry|func)\b\s*(?:\([^)]*\)\s*)?([\w$]+)|\.loc\s+(\d+) (\d+)")


@lru_cache(maxsize=8)
def source_lines(ptx: str) -> dict[str, list[tuple[str, int]]]:
    """By symbol: files and lines (from 1), of which the first is where the function is defined."""
    files = dict(re.findall(r'\.file\s+(\d+) "(.*?)"(?:,.*)?$', ptx, re.MULTILINE))
    found: dict[str, dict[tuple[str, int], None]] = {}
    lines: dict[tuple[str, int], None] = {}
    for _, symbol, file, line in _PART.findall(ptx):
        if symbol:
            lines = found.setdefault(symbol, {})
        elif line != "0":
            lines[files.get(file, ""), int(line)] = None
    return {symbol: list(each) for symbol, each in found.items()}
