"""What, besides its own input, decides a job's result: the tools, and the environment that they read."""

from __future__ import annotations

import os
import zlib
from functools import cache
from pathlib import Path

from kernelsight.model.jobs import AgentJob, CutJob, DisassemblyJob, DryRunJob, Job
from kernelsight.toolchain import interpreters, tools
from kernelsight.toolchain.process import AGENT_FOLDER

_VARIABLES = ("CUDA_", "NUMBA_", "CUPY_", "NVCC_", "CPATH", "CPLUS_INCLUDE_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")


@cache
def _own_code(folder: Path, *patterns: str) -> list[int]:
    """Checksums of the code of ours that runs a job."""
    return sorted(zlib.crc32(file.read_bytes()) for pattern in patterns for file in folder.glob(pattern))


async def _programs(name: str) -> object:
    """Any of them may be the one for a job's target. The first may be a script, whose time says nothing."""
    installed = tools.installed(name)
    return [repr(tools.edition(each)) for each in installed], installed and await tools.version(installed[0])


async def identity(job: Job) -> str:
    """Raises ToolError if a tool does not run, or there is no host compiler."""
    if isinstance(job, DryRunJob):
        return repr(_own_code(AGENT_FOLDER.parent, "dryrun/*.py", "binary/ptx/*.py", "model/dry_run.py"))
    if isinstance(job, AgentJob):
        found = await interpreters.inspect(job.python)
        used: object = found.version, [str(each) for each in found.packages]
        own = _own_code(AGENT_FOLDER, "*.py", f"{job.library}/**/*.py")
    else:
        if isinstance(job, DisassemblyJob):
            used = await _programs("nvdisasm")
        else:
            host = tools.find_host_compiler()
            used = await _programs("nvcc"), str(host), await tools.version(host)
        own = _own_code(Path(__file__).parent, "nvcc.py", *(["cut/*.py"] if isinstance(job, CutJob) else []))
    return repr((used, own, sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))))
