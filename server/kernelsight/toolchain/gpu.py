"""Finding the local GPU."""

from __future__ import annotations

import sys

from kernelsight.model.jobs import ToolError
from kernelsight.model.machine import Target
from kernelsight.toolchain.agents import AGENT_FOLDER
from kernelsight.toolchain.process import Limits, run

DEFAULT_ARCH = "sm_90"


async def detect_target() -> Target:
    """The first visible GPU. A short-lived child asks the driver, so no context or memory stays behind."""
    try:
        finished = await run([sys.executable, "-I", "-S", AGENT_FOLDER / "find_gpu.py"], Limits())
    except ToolError:
        return Target(DEFAULT_ARCH, "default")
    arch, _, device = finished.output.strip().partition(" ")
    return Target(arch, "gpu", device) if arch.startswith("sm_") else Target(DEFAULT_ARCH, "default")
