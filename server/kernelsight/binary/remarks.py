"""What the optimiser said of loops, from `-pass-remarks=loop-unroll`."""

from __future__ import annotations

import re
from functools import cache

from kernelsight.binary.sass import Locator
from kernelsight.model.machine import LoopRemark

_REMARK = re.compile(r"^remark: (.*?):(\d+):\d+:\s+(.*)", re.MULTILINE)


def read_remarks(log: str, locate: Locator) -> dict[str, tuple[LoopRemark, ...]]:
    """The remarks of each function, by symbol."""
    found: dict[str, list[LoopRemark]] = {}
    remarks: list[LoopRemark] = []
    asked = False
    locate = cache(locate)
    for file, line, text in _REMARK.findall(log):
        if start := re.match(r"Starting analysis in loop, in function F\[(.*)\]", text):
            remarks, asked = found.setdefault(start[1], []), False
        elif (place := locate(file, int(line))) is None:
            continue
        elif text.startswith('Loop has "#pragma unroll'):
            asked = True
        elif amount := re.match(r"completely unrolled loop with (\d+)", text):
            remarks.append(LoopRemark(place, "unrolled", int(amount[1])))
        elif amount := re.match(r"unrolled loop by a factor of (\d+)", text):
            remarks.append(LoopRemark(place, "partly unrolled", int(amount[1])))
        elif asked and (amount := re.match(r"Failed : estimated unrolled loop size (\d+) exceeds", text)):
            remarks.append(LoopRemark(place, "too large", int(amount[1])))
        elif "because loop has a runtime trip count" in text:
            remarks.append(LoopRemark(place, "run-time bound"))
    return {symbol: tuple(dict.fromkeys(each)) for symbol, each in found.items()}
