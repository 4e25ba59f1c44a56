"""What, besides its own input, decides a job's result: the tools, and the environment that they read."""

from __future__ import annotations

import json
import os
import zlib
from functools import cache
from pathlib import Path

from kernelsight.model.jobs import AgentJob, Job, NvccJob, ToolError
from kernelsight.toolchain import nvcc, tools
from kernelsight.toolchain.agents import AGENT_FOLDER
from kernelsight.toolchain.process import Limits, run

_VARIABLES = ("CUDA_", "NUMBA_", "CUPY_", "NVCC_", "CPATH", "CPLUS_INCLUDE_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
_PACKAGES = ("numba", "numpy", "llvmlite", "cupy", "cuda", "nvidia")

_installed: dict[str, list[str]] = {}


@cache
def _own_code(library: str | None) -> list[int]:
    """Checksums of the code of ours that runs a job."""
    agent = [*AGENT_FOLDER.glob("*.py"), *(AGENT_FOLDER / str(library)).rglob("*.py")]
    return sorted(zlib.crc32(file.read_bytes()) for file in (agent if library else [Path(nvcc.__file__)]))


async def _packages(python: str) -> list[str]:
    """The compiler packages of an interpreter, by their folders' names, which hold their versions."""
    if python not in _installed:
        finished = await run([python, "-P", "-c", "import json, sys; print(json.dumps(sys.path))"], Limits())
        try:
            folders = [Path(each) for each in json.loads(finished.output.splitlines()[-1])]
        except (ValueError, IndexError):
            raise ToolError(
                f"{python} does not run as Python 3.11 or newer: {finished.output.strip()[:120]!r}"
            ) from None
        found = (
            str(path) for folder in folders for path in folder.glob("*.dist-info") if path.name.startswith(_PACKAGES)
        )
        _installed[python] = sorted(found)
    return _installed[python]


async def identity(job: Job) -> str:
    """Raises ToolError if a tool is missing."""
    if isinstance(job, AgentJob):
        used: object = await _packages(job.python)
    else:
        programs = (
            [tools.find("nvcc"), tools.find_host_compiler()] if isinstance(job, NvccJob) else [tools.find("nvdisasm")]
        )
        used = [(str(program), await tools.version(program)) for program in programs]
    return repr(
        (
            used,
            _own_code(getattr(job, "library", None)),
            sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES)),
        )
    )
