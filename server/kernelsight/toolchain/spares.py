"""Installs the tools of one version of CUDA into a folder of Kernelsight's own."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from kernelsight.model.jobs import ToolError
from kernelsight.toolchain import packages
from kernelsight.toolchain.files import locked
from kernelsight.toolchain.foreground import run_in_foreground
from kernelsight.toolchain.process import AGENT_FOLDER

_CONDA_CLIENT = "py-rattler>=0.20,<1"


def _run(command: Sequence[str | Path], failure: str) -> None:
    if run_in_foreground(list(map(str, command)), {}, lambda: None, 1):
        raise ToolError(failure)


def _pip(cuda: int, wanted: Sequence[str]) -> None:
    command = [str(packages.spare_python(cuda)), "-I", "-m", "pip", "install", "--quiet", "--no-user", *wanted]
    _run(command, "pip failed, or its index could not be reached")


def _install_programs(cuda: int, draft: Path) -> Path:
    """Gives the folder that holds their `bin`."""
    if wheels := [each for name in packages.PROGRAMS for each in packages.requirements(name, cuda)]:
        _pip(cuda, ["--target", str(draft), *wheels])
        return draft / "nvidia" / f"cu{cuda}"
    _pip(cuda, [_CONDA_CLIENT])
    fetch = [str(packages.spare_python(cuda)), "-I", str(AGENT_FOLDER / "conda_install.py"), str(draft)]
    _run([*fetch, *packages.CONDA_PROGRAMS], "conda-forge could not be reached, or lacks them for this machine")
    return draft / "prefix"


def install_spares(cuda: int, libraries: Sequence[str]) -> Path:
    """Gives their folder. The programs appear there whole or not at all. Raises ToolError and OSError."""
    folder, toolkit = packages.spare_folder(cuda), packages.spare_toolkit(cuda)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        environment = packages.spare_python(cuda).parents[1]
        anew = [] if packages.spare_python(cuda).exists() else ["--clear"]  # its Python may have been removed
        _run([sys.executable, "-I", "-m", "venv", *anew, environment], "no environment could be made for them")
        if not all((toolkit / "bin" / name).exists() for name in packages.PROGRAMS):
            print(f"Installing nvcc and nvdisasm of CUDA {cuda}...", flush=True)
            draft = folder / "draft"
            for leftover in (draft, toolkit):
                shutil.rmtree(leftover, ignore_errors=True)
            _install_programs(cuda, draft).rename(toolkit)
            shutil.rmtree(draft)
        if libraries:
            print(f"Installing {' and '.join(libraries)} for CUDA {cuda}...", flush=True)
            _pip(cuda, [each for library in libraries for each in packages.requirements(library, cuda)])
    return folder
