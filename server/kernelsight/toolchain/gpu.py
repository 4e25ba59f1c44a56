"""Finding the local GPU."""

from __future__ import annotations

import json
import sys
from typing import Any

from kernelsight.model.jobs import ToolError
from kernelsight.model.machine import Target
from kernelsight.toolchain.process import AGENT_FOLDER, Limits, run

DEFAULT_ARCH = "sm_90"


async def _ask_driver() -> dict[str, Any]:
    """A short-lived child asks, so no context or memory stays behind. Empty without a GPU."""
    try:
        finished = await run([sys.executable, "-I", "-S", AGENT_FOLDER / "find_gpu.py"], Limits())
        return dict(json.loads(finished.output.splitlines()[-1]))
    except (ToolError, ValueError, IndexError):
        return {}


async def detect_target() -> Target:
    """The first visible GPU."""
    found = await _ask_driver()
    return Target(found["arch"], "gpu", found["name"]) if found else Target(DEFAULT_ARCH, "default")


async def driver_cuda() -> int | None:
    """The newest major version of CUDA whose code the driver runs."""
    return (await _ask_driver()).get("cuda")
