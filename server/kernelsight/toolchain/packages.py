"""What there is to install for each major version of CUDA, and the commands that install it."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

import platformdirs

OLDEST_CUDA, NEWEST_CUDA = 12, 13
OLDEST_MINOR = 4
PROGRAMS = ("nvcc", "nvdisasm")
LIBRARIES = ("numba", "cupy", "mlir")
NUMPY = "numpy<2.5"
"""numba-cuda fails to import beside NumPy 2.5."""

_CAPABILITIES = {
    12: (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 120, 121),
    13: (75, 80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121),
}
_FIRST_WITH_SUFFIX = {"": 0, "a": 90, "f": 100}
TARGETS = {
    cuda: {f"sm_{each}{suffix}" for each in known for suffix, first in _FIRST_WITH_SUFFIX.items() if each >= first}
    for cuda, known in _CAPABILITIES.items()
}
"""Of the newest release of each. It only chooses a cure: a tool that is installed is asked what it knows."""

CONDA_PROGRAMS = ("cuda-version=12.9", "cuda-nvcc-impl", "cuda-nvdisasm")
"""NVIDIA has no wheel of CUDA 12's nvcc or nvdisasm, so these come from conda-forge."""


def requirements(tool: str, cuda: int, minor: int | None = None) -> tuple[str, ...]:
    """For pip, and empty if it has none. `minor` keeps an environment's CUDA at the release that it has."""
    release = f"=={cuda}.*" if minor is None else f"=={cuda}.{minor}.*"
    if cuda == OLDEST_CUDA and (minor or 0) < OLDEST_MINOR:
        release = f">={cuda}.{OLDEST_MINOR},<{cuda + 1}"
    compiler = "nvcc" if cuda == 12 else "nvvm"
    return {
        "nvcc": (f"cuda-toolkit[nvcc,cccl,cudart]{release}",) if cuda > 12 else (),
        "nvdisasm": (f"nvidia-cuda-nvdisasm=={cuda}.*",) if cuda > 12 else (),
        "numba": (f"numba-cuda[cu{cuda}]>=0.30,<0.31", f"cuda-toolkit[{compiler},nvjitlink]{release}", NUMPY),
        "mlir": (f"numba-cuda-mlir[cu{cuda}]>=0.6,<0.7",),
        "nvrtc": (f"cuda-bindings=={cuda}.*", f"cuda-toolkit[nvrtc,cccl,cudart]{release}"),
        "cupy": (f"cupy-cuda{cuda}x>=13.6,<14.4", f"cuda-toolkit[nvrtc,cudart]{release}"),
    }[tool]


def spare_folder(cuda: int) -> Path:
    """Where `kernelsight install` puts tools, apart from every environment of the user's."""
    return platformdirs.user_data_path("kernelsight") / f"cuda{cuda}"


def spare_python(cuda: int) -> Path:
    return spare_folder(cuda) / "python" / "bin" / "python"


def spare_toolkit(cuda: int) -> Path:
    return spare_folder(cuda) / "toolkit"


def pip_command(python: str, wanted: Iterable[str]) -> str:
    return shlex.join([python, "-m", "pip", "install", *wanted])


def spare_command(tool: str, cuda: int) -> str:
    """It always brings nvcc and nvdisasm."""
    library = [tool] if tool in LIBRARIES else []
    return shlex.join([sys.executable, "-m", "kernelsight", "install", "--cuda", str(cuda), *library])
