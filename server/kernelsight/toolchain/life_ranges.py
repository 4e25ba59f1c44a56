"""Asks nvdisasm which registers are live. It cannot print that together with the inline chain."""

from __future__ import annotations

from kernelsight.model.jobs import ToolError
from kernelsight.toolchain import scratch, tools
from kernelsight.toolchain.process import Limits, run

_last: dict[bytes, str] = {}


async def life_ranges(cubin: bytes, limits: Limits) -> str:
    """The last answer is kept, as most edits and all of a file's kernels share a cubin. Raises ToolError."""
    if cubin not in _last:
        with scratch.folder() as folder:
            file = folder / "kernel.cubin"
            file.write_bytes(cubin)
            finished = await run([tools.find("nvdisasm"), "-c", "-lrm", "count", file], limits)
        if finished.status:
            raise ToolError(f"nvdisasm failed: {finished.output.strip()[:200]}")
        _last.clear()
        _last[cubin] = finished.output
    return _last[cubin]
