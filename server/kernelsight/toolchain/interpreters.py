"""Which Python is the user's, and what is installed in it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from kernelsight.model.jobs import ToolError
from kernelsight.toolchain.process import Limits, run

OLDEST = (3, 11)
MODULES = {"numba": "numba_cuda", "mlir": "numba_cuda_mlir", "cupy": "cupy"}
"""What an interpreter must have for each agent to run in it."""
TITLES = {"numba": "numba-cuda", "mlir": "numba-cuda-mlir", "cupy": "CuPy"}

_PACKAGES = ("numba", "numpy", "llvmlite", "cupy", "cuda", "nvidia")
# It imports none of the libraries, and nothing from the current folder.
_PROBE = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json, os, sysconfig
managed = sys.prefix == sys.base_prefix and os.path.exists(sysconfig.get_path("stdlib") + "/EXTERNALLY-MANAGED")
changeable = not managed and os.access(sysconfig.get_path("purelib"), os.W_OK)
modules = list(filter(importlib.util.find_spec, sys.argv[1:]))
print(json.dumps([sys.version_info[:2], sys.prefix, sys.path, modules, changeable]))
"""
# The names of pip's and conda's records that tell a release of CUDA, and those that tell only its major version.
_RELEASE = re.compile(r"(?:nvidia_cuda_(?:nvrtc|runtime)(?:_cu\d+)?|cuda-version)-(\d+)\.(\d+)")
_MAJOR = re.compile(r"cupy_cuda(\d\d)|nvidia_\w+_cu(\d\d)-")


@dataclass(frozen=True)
class Installation:
    version: tuple[int, ...]
    prefix: str
    folders: tuple[Path, ...]
    modules: tuple[str, ...]
    packages: tuple[Path, ...] = ()
    """The compiler packages' metadata folders, whose names hold their versions."""
    changeable: bool = True
    """Whether pip may install there."""

    def version_of(self, package: str) -> str:
        """Empty if it is not installed."""
        names = (path.stem.partition("-") for path in self.packages)
        return next((version for name, _, version in names if name == package), "")

    def release_of(self, package: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version_of(package))))

    @property
    def cuda(self) -> tuple[int, int | None] | None:
        """The version of CUDA that its packages are for, and of several the oldest. The minor may not be evident."""
        names = [each.name for each in (*self.packages, *Path(self.prefix, "conda-meta").glob("cuda-version-*"))]
        releases = [(int(found[1]), int(found[2])) for name in names if (found := _RELEASE.match(name))]
        majors = [int(found[1] or found[2]) for name in names if (found := _MAJOR.match(name))]
        if (major := min([*majors, *(each for each, _ in releases)], default=None)) is None:
            return None
        return major, min((minor for each, minor in releases if each == major), default=None)


_known: dict[str, tuple[Installation, list[int]]] = {}


def _stamps(folders: tuple[Path, ...]) -> list[int]:
    """Installing or removing a package changes its folder's time."""
    stamps = []
    for folder in folders:
        with contextlib.suppress(OSError):
            stamps.append(folder.stat().st_mtime_ns)
    return stamps


def last_seen(python: str) -> Installation | None:
    return _known[python][0] if python in _known else None


async def inspect(python: str) -> Installation:
    """As it is now. Raises ToolError if the program is not a Python that runs."""
    if python in _known and _known[python][1] == _stamps(_known[python][0].folders):
        return _known[python][0]
    finished = await run([python, "-c", _PROBE, *MODULES.values(), "pip"], Limits(120))
    try:
        version, prefix, path, modules, changeable = json.loads(finished.output.splitlines()[-1])
    except (ValueError, TypeError, IndexError):
        raise ToolError(f"{python} does not run as Python 3: {finished.output.strip()[:120]!r}") from None
    found = Installation(tuple(version), prefix, tuple(map(Path, path)), tuple(modules), changeable=changeable)
    stamps = _stamps(found.folders)
    listed = (each for folder in found.folders for each in sorted(folder.glob("*.dist-info")))
    found = replace(found, packages=tuple(each for each in listed if each.name.startswith(_PACKAGES)))
    _known[python] = found, stamps
    return found


def users(setting: str | None) -> str | None:
    """Links are not followed, since an environment's Python is one."""
    if setting:
        if found := shutil.which(os.path.expanduser(setting)):  # noqa: PTH111, as Path raises for an unknown user
            return str(Path(found).absolute())
        raise ToolError(f"the `python` setting names {setting}, which is not a program")
    prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    return next(filter(None, (shutil.which("python", path=Path(each, "bin").absolute()) for each in prefixes)), None)


async def choose(setting: str | None, library: str) -> tuple[str, tuple[str, ...]]:
    """The interpreter for a library's agent, and a note if that is not the user's. Raises ToolError."""
    python = users(setting)
    if python is None or python == sys.executable or library not in MODULES:
        return sys.executable, ()
    found = await inspect(python)
    if found.prefix == sys.prefix:
        return sys.executable, ()
    if found.version >= OLDEST and MODULES[library] in found.modules:
        return python, ()
    why = f"has no {TITLES[library]}" if found.version >= OLDEST else "is older than Python {}.{}".format(*OLDEST)
    return sys.executable, (f"Compiled with Kernelsight's own {TITLES[library]}, as {python} {why}.",)
