"""Asks each installed nvcc and nvdisasm what it accepts, and picks one for a target."""

from __future__ import annotations

import re
from pathlib import Path

from kernelsight.toolchain import cures, scratch, tools
from kernelsight.toolchain.process import Limits, run

_targets: dict[tuple[Path, int], set[str]] = {}
_annotates: dict[tuple[Path, int], bool] = {}


async def knows(program: Path, arch: str) -> bool:
    """Each lists its targets in its help. One that lists none is left to say what is wrong when it is run."""
    key = tools.edition(program)
    if key not in _targets:
        with scratch.folder() as folder:
            finished = await run([program, "--help"], Limits(), cwd=folder)
        listed = re.findall(r"'(?:sm_|SM)(\d+[af]?)'", finished.output)
        if not listed:
            return True
        _targets[key] = {f"sm_{each}" for each in listed}
    return arch in _targets[key]


async def for_target(name: str, arch: str) -> Path:
    """The first program of this name that knows the target. Raises ToolError."""
    installed = tools.installed(name)
    if not installed:
        raise await cures.missing_program(name, arch)
    for program in installed:
        if await knows(program, arch):
            return program
    raise await cures.unknown_target(name, arch, f"{name} {await tools.version(installed[0])} does not know {arch}")


async def annotates(nvcc: Path) -> bool:
    """Whether its ptxas can mark spills in the machine code, as it does from CUDA 12.5 on."""
    key = tools.edition(nvcc)
    if key not in _annotates:
        with scratch.folder() as folder:
            (folder / "empty.ptx").touch()
            command = [str(nvcc), "-cubin", "-Xptxas=-annotate,--version", "empty.ptx"]
            finished = await run(command, Limits(), cwd=folder, env={"TMPDIR": str(folder)})
        _annotates[key] = not (finished.status and "annotate" in finished.output)
    return _annotates[key]
