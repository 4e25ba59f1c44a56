"""Asks nvdisasm which registers are live. It cannot print that together with the inline chain."""

from __future__ import annotations

from kernelsight.toolchain import nvdisasm
from kernelsight.toolchain.process import Limits

_last: dict[bytes, str] = {}


async def life_ranges(cubin: bytes, limits: Limits) -> str:
    """The last answer is kept, as most edits and all of a file's kernels share a cubin. Raises ToolError."""
    if cubin not in _last:
        listing = await nvdisasm.read(cubin, ["-c", "-lrm", "count"], limits)
        _last.clear()
        _last[cubin] = listing
    return _last[cubin]
