"""Waits for the program to import a kernel library, and hooks it then. Other programs pay for nothing more."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from ..messages.record import FOLDER_VARIABLE, REACHED

_HOOKS = {
    "numba.cuda.dispatcher": ("numba_hooks", "install"),
    "cupy": ("cupy_hooks", "install"),
    "cupyx.jit._interface": ("cupy_hooks", "install_jit"),
}


class _Watcher:
    """A finder that finds nothing itself, and has what the others find hooked once it has run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _HOOKS or name in self._asking:  # numba-cuda's finder asks all the others in turn
            return None
        self._asking.add(name)
        try:
            specs = (each.find_spec(name, path, target) for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._asking.discard(name)
        if spec and spec.loader and getattr(spec.loader, "name", None) == name:  # a loader of this module alone
            execute = spec.loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                self.hook(name, module)

            vars(spec.loader)["exec_module"] = execute_and_hook
        return spec

    def hook(self, name: str, module: ModuleType) -> None:
        from .launch_log import open_log

        log = open_log(self._folder)
        with log.guarded(f"hooking {name}"):
            hooks, function = _HOOKS[name]
            getattr(importlib.import_module(f".{hooks}", __package__), function)(module, log)


def start() -> None:
    folder = Path(os.environ[FOLDER_VARIABLE])
    (folder / REACHED).touch()
    sys.meta_path.insert(0, _Watcher(folder))
