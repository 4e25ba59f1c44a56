"""Finds a C++ file's project, the folders of its headers, and the files that include a header."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from kernelsight.frontends.cuda_cpp import flags
from kernelsight.model.recent import recent
from kernelsight.model.snapshot import Snapshot, own_folders, project_root
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.text import LAUNCH, includes, masked

HEADER_SUFFIXES = (".cuh", ".h", ".hpp", ".hh", ".hxx", ".inl")
CPP_SUFFIXES = (".cpp", ".cc", ".cxx")
"""Such a file is taken for CUDA if it defines or launches a kernel."""
MAX_SEARCHED = 4000
_BUILD_FILES = ("CMakeLists.txt", "Makefile", "makefile", "GNUmakefile", "meson.build", "compile_commands.json")
_STANDARD = "assert ctype errno float inttypes limits math memory stddef stdint stdio stdlib string time".split()


def find_root(path: Path) -> Path | None:
    """With no mark of a project, the outermost folder with a build file, or a near one with an include folder."""
    folders = list(own_folders(path))
    built = (folder for folder in reversed(folders) if any(os.path.lexists(folder / name) for name in _BUILD_FILES))
    laid_out = (folder for folder in folders[:3] if any(os.path.lexists(folder / name) for name in ("include", "inc")))
    return project_root(path) or next(built, None) or next(laid_out, None)


def nearness(path: Path, to: Path) -> tuple[int, int]:
    """Sorts the nearest first."""
    return -len(os.path.commonpath([path, to])), len(path.parts)


@cache
def _toolkit_folders() -> list[Path]:
    homes = [Path(home) for name in ("CUDA_PATH", "CUDA_HOME") if (home := os.environ.get(name))]
    homes += [*Path("/usr/local").glob("cuda*"), *(home for each in sys.path for home in Path(each).glob("nvidia/cu*"))]
    return [home / folder for home in homes for folder in ("include", "include/cccl")]


@cache
def _system_folders() -> list[Path]:
    patterns = ("include", "local/include", "include/*-linux-gnu", "lib/gcc/*/*/include")
    return [folder for pattern in patterns for folder in Path("/usr").glob(pattern)]


def environment_folders() -> tuple[list[Path], list[Path]]:
    """The include folders that the environment gives the compiler: the user's, and those of system headers."""

    def listed(variable: str) -> list[str]:
        return os.environ.get(variable, "").split(os.pathsep)

    given: list[str] = []
    for variable in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        given += flags.normalised(os.environ.get(variable, "").split(), Path("/"))
    own = [flag.removeprefix("-I") for flag in given if flag.startswith("-I")] + listed("CPATH")
    system = [flag.removeprefix("-isystem=") for flag in given if flag.startswith("-isystem=")]
    system += listed("CPLUS_INCLUDE_PATH")
    return [Path(each) for each in own if each.startswith("/")], [Path(each) for each in system if each.startswith("/")]


def in_toolkit(name: str) -> bool:
    return any(os.path.lexists(folder / name) for folder in _toolkit_folders())


def discover(name: str, quoted: bool, main: Path, snapshot: Snapshot, used: Collection[Path]) -> Path | None:
    """The project's header of this name, unless the toolkit or the system has one.

    One in an include folder that is already `used` comes first, and then the nearest.
    """
    installed = _toolkit_folders() + ([] if quoted else _system_folders())
    if "." not in name or name.removesuffix(".h") in _STANDARD or any(os.path.lexists(f / name) for f in installed):
        return None
    root, ending = find_root(main), "/" + os.path.normpath(name)
    holders = (path for path in (snapshot.named(root, Path(ending).name) if root else ()) if str(path).endswith(ending))
    beside = {folder / name for folder in used}
    return min(holders, key=lambda path: (path not in beside, nearness(path, main)), default=None)


def is_library(header: Path, main: Path) -> bool:
    """Whether a header is installed, and so not the user's to edit."""
    shared = Path(os.path.commonpath([header, main]))
    parts = header.relative_to(shared).parts
    return bool({"site-packages", "dist-packages", "nvidia", "libtorch"} & set(parts)) or (
        shared == Path("/") and parts[0] in ("usr", "opt")
    )


@recent(512)
def _included_names(source: Source) -> frozenset[str]:
    return frozenset(include[2].rpartition("/")[2] for include in includes(source.plain))


def nearby(path: Path, snapshot: Snapshot) -> tuple[Path, ...]:
    """The files of a file's project; with none, those of its folder and of the one above."""
    root = find_root(path)
    near = snapshot.files(root) if root else snapshot.files(path.parent, deep=False)
    if not root and path.parent.parent in own_folders(path):
        near += snapshot.files(path.parent.parent, deep=False)
    return near


def is_compiled_as_cuda(source: Source) -> bool:
    if source.path.suffix not in CPP_SUFFIXES:
        return source.path.suffix == ".cu"
    text = source.plain
    if "__global__" not in text and not LAUNCH.search(text):
        return False
    return re.search(rf"(?<!define )(?<!def )\b__global__\s|{LAUNCH.pattern}[^<;]", masked(text)) is not None


def inclusions(header: Path, snapshot: Snapshot) -> dict[Path, list[Path]]:
    """For a header and each file that seems to lead to it, the files that include that one by its last name."""
    paths = [path for path in nearby(header, snapshot) if path.name.endswith((".cu", *CPP_SUFFIXES, *HEADER_SUFFIXES))]
    if len(paths) > MAX_SEARCHED:
        paths = sorted(paths, key=lambda path: nearness(path, header))[:MAX_SEARCHED]
    found, pending = dict[Path, list[Path]](), [header]
    for path in pending:
        users = filter(None, map(snapshot.peek, snapshot.holding(paths, [path.stem])))
        found[path] = [user.path for user in users if user.path != path and path.name in _included_names(user)]
        pending += (each for each in found[path] if each not in pending)
    return found


def including(header: Path, snapshot: Snapshot) -> list[Path]:
    """The files that seem to include a header, directly or through others."""
    return list(inclusions(header, snapshot))[1:]


def compiled_among(paths: Iterable[Path], header: Path, snapshot: Snapshot) -> list[Path]:
    """Those that nvcc may be run on, the nearest to a header first."""
    sources = (snapshot.peek(path) for path in paths if path != header and path.suffix not in HEADER_SUFFIXES)
    found = (each.path for each in sources if each and is_compiled_as_cuda(each))
    return sorted(found, key=lambda path: nearness(path, header))


def includers(header: Path, snapshot: Snapshot) -> list[Path]:
    """The CUDA files that seem to include a header, nearest first."""
    return compiled_among(including(header, snapshot), header, snapshot)
