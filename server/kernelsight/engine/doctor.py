"""Tries every tool, and says how to mend what is missing."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Awaitable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kernelsight.engine.analysis import together
from kernelsight.model.jobs import NvccJob, ToolError
from kernelsight.model.machine import Target
from kernelsight.model.settings import Settings
from kernelsight.toolchain import interpreters, libraries, nvcc, programs, tools
from kernelsight.toolchain.agents import AgentPool
from kernelsight.toolchain.gpu import detect_target
from kernelsight.toolchain.process import Limits

_LIMITS = Limits(Settings.timeout, Settings.memory)
_KERNEL = "#include <cuda_fp16.h>\n__global__ void test() {}"


class Diagnosis(NamedTuple):
    tool: str
    works: bool
    text: str


async def _program(path: Path) -> str:
    return f"{await tools.version(path)} at {path}"


async def _host_compiler() -> str:
    return await _program(tools.find_host_compiler())


async def _nvdisasm(arch: str) -> str:
    return await _program(await programs.for_target("nvdisasm", arch))


async def _nvcc(arch: str) -> str:
    found = await _program(await programs.for_target("nvcc", arch))
    path = Path("/kernelsight/doctor.cu")
    result = await nvcc.compile_with_nvcc(NvccJob(path, ((path, _KERNEL),), (), arch), _LIMITS)
    if not result.cubin:
        raise ToolError(f"{found} cannot compile an empty kernel: {json.dumps(result.log.strip()[:300])}")
    return found


async def _library(agents: AgentPool, python: str | None, library: str, arch: str) -> str:
    choice = await libraries.choose(partial(agents.run, limits=_LIMITS), python, library, arch)
    if choice.replaces_broken:
        raise ToolError(choice.notes[0])
    return " ".join((f"{choice.compiler} in {choice.python}", *(f"({note})" for note in choice.notes)))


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


async def diagnose(python: str | None = None, arch: str | None = None) -> list[Diagnosis]:
    """The arguments are the settings of those names."""
    target, agents = Target(arch, "setting") if arch else await detect_target(), AgentPool()
    attempts = {
        "nvcc": _nvcc(target.arch),
        "host compiler": _host_compiler(),
        "nvdisasm": _nvdisasm(target.arch),
        "numba-cuda": _library(agents, python, "numba", target.arch),
        "CuPy": _library(agents, python, "cupy", target.arch),
    }
    if await _has_mlir(python):
        attempts["numba-cuda-mlir"] = _library(agents, python, "mlir", target.arch)
    try:
        return [
            Diagnosis("target", True, target.describe()),
            *await together(_diagnose(*each) for each in attempts.items()),
        ]
    finally:
        await agents.close()
