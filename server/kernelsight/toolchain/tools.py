"""Where the programs are."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from cuda import pathfinder

from kernelsight.model.jobs import ToolError, ToolMissingError
from kernelsight.toolchain.process import Limits, run

HOST_COMPILER_CURE = "sudo apt-get install g++"
PACKAGES = {
    "nvcc": ("cuda-toolkit[nvcc,cccl,cudart]==13.*",),
    "nvdisasm": ("nvidia-cuda-nvdisasm",),
    "numba": ("numba-cuda[cu13]", "numpy<2.5"),
    "mlir": ("numba-cuda-mlir[cu13]",),
    "nvrtc": ("cuda-bindings", "nvidia-cuda-nvrtc"),
    "cupy": ("cupy-cuda13x", "cuda-toolkit[nvrtc,cudart]==13.*"),
}

_versions: dict[tuple[Path, int], str] = {}


def cure(tool: str, python: str = sys.executable) -> str:
    """The command that installs a tool, or a package that is named as pip takes it."""
    return shlex.join([python, "-m", "pip", "install", *PACKAGES.get(tool, (tool,))])


def _of_toolkit(name: str) -> str | None:
    home = os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME")
    return (home and shutil.which(name, path=Path(home, "bin"))) or shutil.which(name)


def find(name: str) -> Path:
    """The user's own nvcc comes first, as their build uses it. The wheel's nvdisasm does: it reads any cubin."""
    own, wheel = _of_toolkit(name), pathfinder.find_nvidia_binary_utility(name)
    found = (wheel or own) if name == "nvdisasm" else (own or wheel)
    if not found:
        raise ToolMissingError(f"{name} was not found; install it with: {cure(name)}")
    return Path(found)


def find_host_compiler() -> Path:
    """nvcc preprocesses with it, even for device code alone."""
    chosen = os.environ.get("NVCC_CCBIN")  # a program, or the folder that holds one
    found = (shutil.which(chosen) or shutil.which("g++", path=chosen)) if chosen else shutil.which("g++")
    if not found:
        why = "nvcc needs a host C++ compiler, and g++ was not found"
        raise ToolMissingError(f"{why}; install it with: {HOST_COMPILER_CURE}")
    return Path(found)


async def version(program: Path) -> str:
    key = program, program.stat().st_mtime_ns
    if key not in _versions:
        finished = await run([program, "--version"], Limits())
        found = re.search(r"\bV(\d+\.\d+\.\d+)", finished.output) or re.search(r"(\d+\.\d+\.\d+)", finished.output)
        if finished.status or not found:
            raise ToolError(f"{program} does not run: `--version` printed {finished.output.strip()[:120]!r}")
        _versions[key] = found[1]
    return _versions[key]
