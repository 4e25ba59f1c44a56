"""The command that mends a missing or unusable tool. None mixes two major versions of CUDA in one environment."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence

from kernelsight.model.jobs import ToolMissingError
from kernelsight.toolchain import gpu, interpreters, packages, tools
from kernelsight.toolchain.interpreters import Installation


async def _evident_cuda(python: str) -> int:
    """That of the environment, else that of the active one, else the older of nvcc's and the driver's."""
    for each in filter(None, (python, interpreters.users(None))):
        if release := (await interpreters.inspect(each)).cuda:
            return release[0]
    found = [await gpu.driver_cuda() or packages.NEWEST_CUDA]
    for nvcc in tools.installed("nvcc")[:1]:
        found.append(int((await tools.version(nvcc)).partition(".")[0]))
    return min(found)


async def _cuda_in_use(python: str) -> int:
    """The nearest major version that is supported."""
    return min(max(await _evident_cuda(python), packages.OLDEST_CUDA), packages.NEWEST_CUDA)


async def _cuda_for(arch: str, python: str) -> int | None:
    """The version in use if it knows the target, else another that does."""
    able = [cuda for cuda, known in packages.TARGETS.items() if arch in known]
    in_use = await _cuda_in_use(python)
    return in_use if in_use in able else next(iter(able), None)


async def suits(arch: str, python: str) -> bool:
    """Whether a library that is mended in this environment will know the target."""
    return arch in packages.TARGETS[await _cuda_in_use(python)]


def _with_pip(python: str, found: Installation, wanted: Sequence[str]) -> str | None:
    if not wanted or not found.changeable:
        return None
    command = packages.pip_command(python, wanted)
    return command if "pip" in found.modules else f"{shlex.join([python, '-m', 'ensurepip'])} && {command}"


def _in_environment(tool: str, cuda: int, python: str, found: Installation) -> str | None:
    if found.cuda and found.cuda[0] != cuda:
        return None
    wanted = packages.requirements(tool, cuda, found.cuda[1] if found.cuda else None)
    if found.version_of("cupy"):  # conda's build, or the user's own, which a wheel would overwrite
        wanted = tuple(each for each in wanted if not each.startswith("cupy"))
    return _with_pip(python, found, wanted)


def _no_toolkit_knows(what: str, arch: str) -> ToolMissingError:
    versions = " or ".join(map(str, packages.TARGETS))
    return ToolMissingError(
        f"{what}, and no release of CUDA {versions} is known to compile for {arch}; "
        f"set `arch` to another target, such as --arch {gpu.DEFAULT_ARCH}"
    )


async def missing_program(name: str, arch: str) -> ToolMissingError:
    what = f"{name} was not found"
    if (cuda := await _cuda_for(arch, sys.executable)) is None:
        return _no_toolkit_knows(what, arch)
    command = _in_environment(name, cuda, sys.executable, await interpreters.inspect(sys.executable))
    return ToolMissingError(f"{what}; install it with: {command or packages.spare_command(name, cuda)}")


async def unknown_target(tool: str, arch: str, what: str, python: str = sys.executable) -> ToolMissingError:
    """`what` states the fault. The cure leaves the user's own tools at the versions that they chose."""
    if (cuda := await _cuda_for(arch, python)) is None:
        return _no_toolkit_knows(what, arch)
    return ToolMissingError(f"{what}; add CUDA {cuda}'s tools beside it with: {packages.spare_command(tool, cuda)}")


async def unusable_library(library: str, python: str, error: str) -> ToolMissingError:
    """`error` is what the library raised."""
    found, cuda = await interpreters.inspect(python), await _cuda_in_use(python)
    command = _in_environment(library, cuda, python, found)
    if library == "numba" and "row_stack" in error and found.release_of("numpy") >= (2, 5):
        error = f"numba-cuda cannot be imported beside NumPy {found.version_of('numpy')}"
        command = _with_pip(python, found, [packages.NUMPY])
    if command is None:
        return ToolMissingError(f"{error}; add one that works with: {packages.spare_command(library, cuda)}")
    return ToolMissingError(f"{error}; mend it with: {command}")
