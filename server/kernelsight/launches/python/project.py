"""Which imports are the user's own, and which other files may launch a file's kernels."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from kernelsight.launches.python.values import Module
from kernelsight.model import cells
from kernelsight.model.snapshot import Awaited, Snapshot, project_root
from kernelsight.model.text import Source

LIBRARIES = tuple(
    "numpy numba numba_cuda_mlir cupy cupyx.jit cupy_backends torch pycuda cuda.core cuda.tile triton".split()
)
"""Known by name, and never read, even from a file that is part of one."""


def is_library(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names or any(f"{name}.".startswith(f"{n}.") for n in LIBRARIES)


def may_import(user: Source, module: Path, names: Iterable[str]) -> bool:
    """By one of its names or its folders', or as the package that `from . import` takes from."""
    is_inside = module.name == "__init__.py" and module.parent in user.path.parents and "from ." in user.text
    return is_inside or any(name in user.text for name in names)


class Project:
    def __init__(self, snapshot: Snapshot, path: Path) -> None:
        self.snapshot, self._path = snapshot, path
        self.trees: dict[Path, tuple[Source, ast.Module]] = {}
        """The files that any reading has parsed. All readings share their nodes."""
        self._sources: dict[Module, Source | None] = {}
        self._suffixes = (".py",) if path.suffix == cells.SUFFIX else (".py", cells.SUFFIX)
        """Of the files that may use this one. No notebook imports another."""
        self._root = project_root(path)
        self._package = self._top_package(path)
        self._folder = self._root or self._package
        folders = [self._package.parent if self._package else path.parent, path.parent]
        self._search = list(dict.fromkeys(folders + ([self._root, self._root / "src"] if self._root else [])))

    def _top_package(self, path: Path) -> Path | None:
        top = None
        for folder in path.parents:
            if not self.snapshot.read(folder / "__init__.py"):
                break
            top = folder
        return top

    def source(self, module: Module) -> Source | None:
        if module not in self._sources:
            read, location = self.snapshot.read, module.location
            self._sources[module] = read(location / "__init__.py") or read(Path(f"{location}.py"))
        return self._sources[module]

    def exists(self, module: Module) -> bool:
        return bool(self.source(module)) or any(
            p.suffix == ".py" for p in self.snapshot.files(module.location, deep=False)
        )

    def find(self, name: str, level: int, importer: Path) -> Module | str:
        """The user's module that an import names, or else the library's dotted name."""
        parts = name.split(".") if name else []
        if level:
            location = importer.parents[min(level, len(importer.parents)) - 1].joinpath(*parts)
            top = self._top_package(importer)
            name = ".".join(location.relative_to(top.parent).parts) if top and location.is_relative_to(top) else ""
            return name if name.startswith(LIBRARIES) and is_library(name) else Module(location)
        for folder in () if is_library(name) else (*self._search, importer.parent):
            # What is installed beside an installed package is not the user's.
            foreign = folder.name == "site-packages" and folder / parts[0] != self._package
            if not foreign and self.exists(Module(folder / parts[0])):
                return Module(folder.joinpath(*parts))
        return name

    def mentioning(self, names: Iterable[str]) -> list[Source]:
        """The project's other files that import something and hold one of these names."""
        stems = {self._path.stem, self._path.parent.name}
        found = [
            source
            for source in self.awaiting(names)
            if source.path != self._path and may_import(source, self._path, stems)
        ]
        return [source for each in found if (source := self.snapshot.read(each.path))]

    def awaiting(self, names: Iterable[str]) -> list[Source]:
        """The project's files that hold one of these names. One that comes to hold any outdates the analysis."""
        words = frozenset(names)
        folder = self._folder or self._path.parent
        self.snapshot.awaited.add(Awaited(folder, self._folder is not None, self._suffixes, words))
        return self._holding(words)

    def folders_of(self, path: Path) -> list[Path]:
        """The folders by whose names an import may lead to a file."""
        return [path.parent, *(each for each in path.parents if self._folder in (each, *each.parents))]

    def holding(self, text: str, pattern: str) -> list[Source]:
        """The project's files that match a pattern, of those that hold some text as whole words."""
        found = [s for s in self._holding([text]) if text in s.text and re.search(pattern, s.text, re.MULTILINE)]
        return [source for each in found if (source := self.snapshot.read(each.path))]

    def _holding(self, words: Iterable[str]) -> list[Source]:
        return list(filter(None, map(self.snapshot.peek, self.snapshot.holding(self._paths, words))))

    @cached_property
    def _paths(self) -> list[Path]:
        paths = self.snapshot.files(self._folder or self._path.parent, deep=self._folder is not None)
        return [path for path in paths if path.name.endswith(self._suffixes)]
