"""What, besides its own input, decides a job's result: the tools, and the environment that they read."""

from __future__ import annotations

import os
import zlib
from functools import cache
from pathlib import Path

from kernelsight.model.jobs import AgentJob, Job, NvccJob
from kernelsight.toolchain import interpreters, nvcc, tools
from kernelsight.toolchain.agents import AGENT_FOLDER

_VARIABLES = ("CUDA_", "NUMBA_", "CUPY_", "NVCC_", "CPATH", "CPLUS_INCLUDE_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")


@cache
def _own_code(library: str | None) -> list[int]:
    """Checksums of the code of ours that runs a job."""
    agent = [*AGENT_FOLDER.glob("*.py"), *(AGENT_FOLDER / str(library)).rglob("*.py")]
    return sorted(zlib.crc32(file.read_bytes()) for file in (agent if library else [Path(nvcc.__file__)]))


async def identity(job: Job) -> str:
    """Raises ToolError if a tool is missing."""
    if isinstance(job, AgentJob):
        found = await interpreters.inspect(job.python)
        used: object = found.version, [str(each) for each in found.packages]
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
