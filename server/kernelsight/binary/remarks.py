"""What the optimiser said of loops, from `-pass-remarks=loop-unroll`."""

from __future__ import annotations

import re
from functools import cache

from kernelsight.binary.sass import Locator
from kernelsight.model.machine import LoopRemark
from kernelsight.toolchain.nvcc import PROBE_THRESHOLD

_PRAGMA_THRESHOLD = 32768
_REMARK = re.compile(r"^remark: (.*?):(\d+):\d+:\s+(.*)", re.MULTILINE)


def _real_threshold(threshold: int) -> int:
    """The size up to which a real compile unrolls in full, from the threshold in a remark, which may be the probe's."""
    return threshold if threshold >= _PRAGMA_THRESHOLD else threshold * (_PRAGMA_THRESHOLD // PROBE_THRESHOLD)


def _expansion(size: int, threshold: int, factor: int) -> int:
    """The size to report for a loop that even a real compile does not unroll in full.

    It then unrolls by the largest power of two that divides the trips and keeps under its threshold: by 2,048 for
    4,096 trips, but by 16 for 6,000. The estimate is the trips times the body's size, plus two.
    """
    reached = threshold // factor * ((size - 2) & -(size - 2))
    return size if reached >= _PRAGMA_THRESHOLD // 2 else 0


def read_remarks(log: str, locate: Locator) -> dict[str, tuple[LoopRemark, ...]]:
    """The remarks of each function, by symbol."""
    found: dict[str, list[LoopRemark]] = {}
    remarks: list[LoopRemark] = []
    asked = False
    over: tuple[int, int] | None = None
    locate = cache(locate)
    for file, line, text in _REMARK.findall(log):
        if start := re.match(r"Starting analysis in loop, in function F\[(.*)\]", text):
            remarks, asked, over = found.setdefault(start[1], []), False, None
        elif (place := locate(file, int(line))) is None:
            continue
        elif text.startswith('Loop has "#pragma unroll'):
            asked = True
        elif amount := re.match(r"completely unrolled loop with (\d+)", text):
            remarks.append(LoopRemark(place, "unrolled", int(amount[1])))
        elif amount := re.match(r"unrolled loop by a factor of (\d+)", text):
            if over and (size := _expansion(*over, int(amount[1]))):
                remarks.append(LoopRemark(place, "too large", size))
            remarks.append(LoopRemark(place, "partly unrolled", int(amount[1])))
        elif asked and (amount := re.match(r"Failed : estimated unrolled loop size (\d+) exceeds \D*(\d+)", text)):
            size, threshold = int(amount[1]), int(amount[2])
            over = (size, threshold) if size > _real_threshold(threshold) else None
            remarks += [] if over else [LoopRemark(place, "too large", size)]
        elif "because loop has a runtime trip count" in text:
            remarks.append(LoopRemark(place, "run-time bound"))
    return {symbol: tuple(dict.fromkeys(each)) for symbol, each in found.items()}
