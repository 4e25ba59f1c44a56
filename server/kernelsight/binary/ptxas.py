"""The causes of ptxas's errors."""

from __future__ import annotations

import re

from kernelsight.model.kernel import MemoryLimit

_TOO_MUCH = re.compile(r"too much (shared|global constant) data \((0x[0-9a-f]+) bytes, (0x[0-9a-f]+) max")


def memory_limit(log: str) -> MemoryLimit | None:
    found = _TOO_MUCH.search(log)
    if found is None:
        return None
    return MemoryLimit("shared" if found[1] == "shared" else "constant", int(found[2], 16), int(found[3], 16))
