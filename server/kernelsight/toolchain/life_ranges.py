"""Asks nvdisasm which registers are live. It cannot print that together with the inline chain."""

from __future__ import annotations

import tempfile
from pathlib import Path

from kernelsight.model.jobs import ToolError
from kernelsight.toolchain import tools
from kernelsight.toolchain.process import Limits, run

_last: dict[bytes, str] = {}


async def life_ranges(cubin: bytes, limits: Limits) -> str:
    """The last answer is kept, as most edits and all of a file's kernels share a cubin. Raises ToolError."""
    if cubin not in _last:
        with tempfile.TemporaryDirectory(prefix="kernelsight-") as folder:
            file = Path(folder, "kernel.cubin")
            file.write_bytes(cubin)
            finished = await run([tools.find("nvdisasm"), "-c", "-lrm", "count", file], limits)
        if finished.status:
            raise ToolError(f"nvdisasm failed: {finished.output.strip()[:200]}")
        _last.clear()
        _last[cubin] = finished.output
    return _last[cubin]
