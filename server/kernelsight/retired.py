"""Names of earlier releases that Kernelsight itself no longer uses. `moved.py` serves them from where they were."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from typing import Any

from kernelsight.engine.editing.previews import NOTE as NOTE
from kernelsight.engine.editing.previews import labelled
from kernelsight.engine.editing.versions import PreviousVersion
from kernelsight.frontends.api import Build, Compiler
from kernelsight.frontends.cuda_cpp.cuts import cut_job
from kernelsight.frontends.cuda_cpp.guard import Guarded
from kernelsight.frontends.cuda_cpp.kernels import Reader, read_entry
from kernelsight.model.kernel import Kernel, Recipe
from kernelsight.toolchain import interpreters, packages

HEAD_START_SECONDS = 0.005
PREVIEW = "Preview:"
MAX_KERNELS = 8
MAX_ROUNDS = 3
PACKAGES = {
    tool: packages.requirements(tool, packages.NEWEST_CUDA)
    for tool in (*packages.PROGRAMS, *packages.LIBRARIES, "nvrtc")
}


def cure(tool: str, python: str = sys.executable) -> str:
    """The command that installs a tool, or a package that is named as pip takes it."""
    if tool not in PACKAGES:
        return packages.pip_command(python, [tool])
    found = interpreters.last_seen(python)
    cuda = found.cuda[0] if found and found.cuda else packages.NEWEST_CUDA
    wanted = packages.requirements(tool, cuda)
    return packages.pip_command(python, wanted) if wanted else packages.spare_command(tool, cuda)


async def preview(
    reader: Reader, edited: Sequence[Kernel], symbols: Collection[str], compiler: Compiler
) -> list[Kernel]:
    """The edited kernels, compiled alone. `symbols` are those of the last build that compiled."""
    names = {each.name for each in edited or reader.kernels}
    wanted = [symbol for symbol in symbols if read_entry(symbol).name in names]
    if not 0 < len(wanted) <= MAX_KERNELS:
        return []
    result = await compiler.run(cut_job(reader.unit, Recipe(reader.unit.main), wanted))
    subjects = reader.outcome(Guarded(result, {})).subjects if result.cubin else ()
    return [labelled(each.kernel) for each in subjects if each.kernel.binary and each.kernel.name in names]


async def by_nvrtc(build: Build, edited: Sequence[Kernel], before: PreviousVersion, compiler: Compiler) -> list[Kernel]:
    """Nothing for a build that is not nvcc's."""
    readers: Any = getattr(build, "readers", None)
    return await preview(readers[0], edited, [each.symbol for each in before.kernels], compiler) if readers else []
