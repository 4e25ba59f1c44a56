"""Where the programs are."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from kernelsight.model.jobs import ToolError, ToolMissingError
from kernelsight.toolchain import packages
from kernelsight.toolchain.process import Limits, run

HOST_COMPILER_CURE = "sudo apt-get install g++"

_versions: dict[tuple[Path, int], str] = {}


def _homes(*variables: str) -> list[str]:
    return [f"{home}/bin" for home in map(os.environ.get, variables) if home]


def _folders(name: str) -> Iterator[str | Path]:
    """The user's own nvcc comes first, as their build uses it. The wheel's nvdisasm does, as it is the newest."""
    own = [*_homes("CUDA_PATH", "CUDA_HOME"), *os.get_exec_path()]
    wheels = [f"{folder}/nvidia/cu{packages.NEWEST_CUDA}/bin" for folder in sys.path]
    yield from (*wheels, *own) if name == "nvdisasm" else (*own, *wheels)
    yield from (*_homes("CONDA_PREFIX"), f"{sys.prefix}/bin")
    yield from sorted(Path("/usr/local").glob("cuda*/bin"), key=lambda each: (each.parent.name == "cuda", each))[::-1]
    for cuda in sorted(packages.TARGETS, reverse=True):
        yield packages.spare_toolkit(cuda) / "bin"


def installed(name: str) -> list[Path]:
    """Every program of this name, the preferred one first. A relative folder could be the workspace's."""
    found: dict[Path, Path] = {}
    for program in (f"{folder}/{name}" for folder in _folders(name)):
        if program.startswith("/") and os.access(program, os.X_OK):
            with contextlib.suppress(OSError):
                found.setdefault(Path(program).resolve(strict=True), Path(program))
    return list(found.values())


def find(name: str) -> Path:
    """The preferred one, whatever the target."""
    if programs := installed(name):
        return programs[0]
    raise ToolMissingError(f"{name} was not found; `kernelsight doctor` gives the command that installs it")


def find_host_compiler() -> Path:
    """nvcc preprocesses with it, even for device code alone."""
    chosen = os.environ.get("NVCC_CCBIN")  # a program, or the folder that holds one
    found = (shutil.which(chosen) or shutil.which("g++", path=chosen)) if chosen else shutil.which("g++")
    if not found:
        why = "nvcc needs a host C++ compiler, and g++ was not found"
        raise ToolMissingError(f"{why}; install it with: {HOST_COMPILER_CURE}")
    return Path(found)


def edition(program: Path) -> tuple[Path, int]:
    """It changes when the program is replaced."""
    return program, program.stat().st_ctime_ns


async def version(program: Path) -> str:
    key = edition(program)
    if key not in _versions:
        finished = await run([program, "--version"], Limits())
        found = re.search(r"\bV(\d+\.\d+\.\d+)", finished.output) or re.search(r"(\d+\.\d+\.\d+)", finished.output)
        if finished.status or not found:
            raise ToolError(f"{program} does not run: `--version` printed {finished.output.strip()[:120]!r}")
        _versions[key] = found[1]
    return _versions[key]
