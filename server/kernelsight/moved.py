"""Keeps the modules and names of earlier releases importable from where they were."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_VIEWS = "charts device_types hints hover lens line_costs loops machine_code markdown page status summary"
_RULE_HELPERS = "blocks divisions index_arrays local_arrays narrowing unrolling"

MODULES = {
    **{f"engine.{name}": f"views.{name}" for name in _VIEWS.split()},
    **{f"engine.{name}": f"engine.editing.{name}" for name in "focus history ignoring previews workspace".split()},
    **{f"rules.{name}": f"rules.support.{name}" for name in _RULE_HELPERS.split()},
    "agent.record.notebook": "agent.record.launch_log",
    "binary.ptx_listing": "binary.ptx.listing",
    "engine.cache": "engine.jobs.cache",
    "engine.compiler": "engine.jobs.compiler",
    "engine.earlier": "engine.editing.versions",
    "engine.measuring": "measuring",
    "engine.recording": "recording",
    "frontends.cuda_cpp.preview": "retired",
    "frontends.cupy.options": "frontends.embedded.options",
    "frontends.cupy.holes": "frontends.embedded.holes",
    "frontends.numba.assumed": "frontends.signatures.guessing",
    "frontends.numba.kinds": "frontends.signatures.kinds",
    "frontends.numba.usage": "frontends.signatures.usage",
}
"""From the old name to the new. A package brings its modules along."""

NAMES = {
    "agent.record.launch_log": {"Notebook": ".LaunchLog", "open_notebook": ".open_log"},
    "binary.ptx": {"source_lines": "binary.ptx.text."},
    "engine.editing.history": {"Shown": ".ShownKernel"},
    "engine.editing.previews": {"by_nvrtc": "retired."},
    "engine.progress": {"HEAD_START_SECONDS": "retired."},
    "engine.verification": {"WORTHWHILE": "engine.trials."},
    "engine.editing.versions": {
        "Before": ".PreviousVersion",
        "Earlier": ".PreviousVersions",
        "Known": ".CompiledKernel",
    },
    "frontends.api": {"Settled": ".NoCompile"},
    "frontends.cupy.compiling": {
        "MAX_HEADERS": "frontends.cuda_cpp.includes.",
        "excused": "frontends.outcomes.",
        "failure": "frontends.outcomes.",
        "unit_of": "frontends.embedded.text.",
    },
    "frontends.cupy.definitions": {
        **dict.fromkeys(("MAX_VARIANTS", "UnreadableError", "anchor_of"), "frontends.embedded.definitions."),
        "standing_for": "frontends.embedded.text.",
    },
    "frontends.cupy.raw": {"MAX_INSTANTIATIONS": "frontends.embedded.name_expressions."},
    "frontends.numba.discovery": {"parameters": "syntax.python.module."},
    "launches.python.interpreter": dict.fromkeys(("TOTAL_STEPS",), "launches.python.budget."),
    "launches.python.statements": dict.fromkeys(
        ("State", "LAUNCH_ROUNDS", "MAX_ROUNDS", "SETTLING_ROUNDS"), "launches.python.control."
    ),
    "toolchain.tools": dict.fromkeys(("PACKAGES", "cure"), "retired."),
    "model.snapshot": dict.fromkeys(("MAX_PROJECT_FILES", "SKIPPED_FOLDERS"), "model.project_index."),
    "views.summary": dict.fromkeys(("ASSUMED_BLOCK", "Block"), "binary.figures."),
}
"""By today's module: the names that it has lost, each with `module.name`. A part that has not changed is empty."""

_PREFIX = "kernelsight."


class _Alias:
    def __init__(self, new: str) -> None:
        self._new = new

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_PREFIX + self._new)


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        own = module.__name__.removeprefix(_PREFIX)

        def old_name(name: str) -> object:
            if name not in NAMES[own]:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            home, _, new = NAMES[own][name].rpartition(".")
            return getattr(importlib.import_module(_PREFIX + (home or own)), new or name)

        vars(module)["__getattr__"] = old_name
        super().exec_module(module)


class Finder:
    """For `sys.meta_path`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, _target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        own = name.removeprefix(_PREFIX)
        package, _, last = own.rpartition(".")
        if own in MODULES or package in MODULES:
            return ModuleSpec(name, _Alias(MODULES.get(own) or f"{MODULES[package]}.{last}"))  # type: ignore[arg-type]
        if own in NAMES and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _WithOldNames(name, spec.origin)
            return spec
        return None
