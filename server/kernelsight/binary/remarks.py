"""What the optimiser said of loops, from `-pass-remarks=loop-unroll`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from kernelsight.binary.sass import Locator
from kernelsight.model.machine import LoopRemark
from kernelsight.model.text import Place
from kernelsight.toolchain.nvcc import PROBE_THRESHOLD

_PRAGMA_THRESHOLD = 32768
_REMARK = re.compile(r"^remark: (.*?):(\d+):\d+:\s+(.*)", re.MULTILINE)
_START = re.compile(r"Starting analysis in (?:nested )?loop\b.*?, in function F\[(.*)\]")


def _expands(size: int, threshold: int, factor: int | None) -> bool:
    """Whether a real compile expands a loop far, given a remark of the probe or of that compile itself.

    Above its threshold it unrolls by the largest power of two that divides the trips and keeps under the threshold:
    by 2,048 for 4,096 trips, but by 16 for 6,000. The estimate is the trips times the body's size, plus two.
    """
    probe = threshold < _PRAGMA_THRESHOLD
    if probe and size <= threshold * (_PRAGMA_THRESHOLD // PROBE_THRESHOLD):
        return True
    body = threshold // factor if factor else threshold * probe
    return body * ((size - 2) & -(size - 2)) >= _PRAGMA_THRESHOLD // 2


def _of_loop(place: Place, text: str) -> Iterator[LoopRemark]:
    """From all that the optimiser said while it looked at one loop."""
    if trips := re.search(r"completely unrolled loop with (\d+)", text):
        yield LoopRemark(place, "unrolled", int(trips[1]))
    if factor := re.search(r"unrolled loop by a factor of (\d+)", text):
        yield LoopRemark(place, "partly unrolled", int(factor[1]))
    if "because loop has a runtime trip count" in text:
        yield LoopRemark(place, "run-time bound")
    failed = re.search(r"estimated unrolled loop size (\d+) exceeds \D*(\d+)", text)
    if failed and 'Loop has "#pragma unroll' in text:
        size, threshold = int(failed[1]), int(failed[2])
        if _expands(size, threshold, int(factor[1]) if factor else None):
            yield LoopRemark(place, "too large", size)


def lacks_estimates(log: str) -> bool:
    """Whether the optimiser unrolled a loop in part, and named neither its function nor its size."""
    return "unrolled loop by a factor" in log and not _START.search(log)


def read_remarks(log: str, locate: Locator) -> dict[str, tuple[LoopRemark, ...]]:
    """The remarks of each function, by symbol."""
    loops: list[tuple[str, str, int, list[str]]] = []
    for file, line, text in _REMARK.findall(log):
        if start := _START.match(text):
            loops.append((start[1], file, int(line), []))
        elif loops:
            loops[-1][3].append(text)
    found: dict[str, dict[LoopRemark, None]] = {}
    locate = cache(locate)
    for symbol, file, line, texts in loops:
        place = locate(file, line)
        found.setdefault(symbol, {}).update(dict.fromkeys(_of_loop(place, "\n".join(texts)) if place else ()))
    return {symbol: tuple(each) for symbol, each in found.items()}
