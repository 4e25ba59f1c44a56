"""Tries every tool, and says how to mend what is missing."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from kernelsight.engine.analysis import together
from kernelsight.model.jobs import NvccJob, ToolError
from kernelsight.model.settings import Settings
from kernelsight.toolchain import interpreters, nvcc, tools
from kernelsight.toolchain.agents import AgentPool
from kernelsight.toolchain.gpu import detect_target
from kernelsight.toolchain.process import Limits

_LIMITS = Limits(Settings.timeout, Settings.memory)


class Diagnosis(NamedTuple):
    tool: str
    works: bool
    text: str


async def _program(find: Callable[[], Path]) -> str:
    path = find()
    return f"{await tools.version(path)} at {path}"


async def _nvcc(arch: str) -> str:
    found = await _program(lambda: tools.find("nvcc"))
    path = Path("/kernelsight/doctor.cu")
    result = await nvcc.compile_with_nvcc(NvccJob(path, ((path, "__global__ void test() {}"),), (), arch), _LIMITS)
    if not result.cubin:
        raise ToolError(f"{found} cannot compile an empty kernel: {json.dumps(result.log.strip()[:300])}")
    return found


async def _library(agents: AgentPool, python: str | None, library: str) -> str:
    chosen, notes = await interpreters.choose(python, library)
    return " ".join((f"{await agents.get(library, _LIMITS, chosen).ready()} in {chosen}", *(f"({n})" for n in notes)))


async def _has_mlir(python: str | None) -> bool:
    """It is optional, so its absence needs no mending."""
    with contextlib.suppress(ToolError):
        chosen, _ = await interpreters.choose(python, "mlir")
        return interpreters.MODULES["mlir"] in (await interpreters.inspect(chosen)).modules
    return False


async def _diagnose(tool: str, attempt: Awaitable[str]) -> Diagnosis:
    try:
        return Diagnosis(tool, True, await attempt)
    except ToolError as error:
        return Diagnosis(tool, False, str(error))


async def diagnose(python: str | None = None) -> list[Diagnosis]:
    """`python` is the setting of that name."""
    target, agents = await detect_target(), AgentPool()
    attempts = {
        "nvcc": _nvcc(target.arch),
        "host compiler": _program(tools.find_host_compiler),
        "nvdisasm": _program(lambda: tools.find("nvdisasm")),
        "numba-cuda": _library(agents, python, "numba"),
        "CuPy": _library(agents, python, "cupy"),
    }
    if await _has_mlir(python):
        attempts["numba-cuda-mlir"] = _library(agents, python, "mlir")
    try:
        return [
            Diagnosis("target", True, target.describe()),
            *await together(_diagnose(*each) for each in attempts.items()),
        ]
    finally:
        await agents.close()
