"""What the user may set, and its validation."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kernelsight.model import patterns
from kernelsight.model.budgets import Budget, Tolerance, read_budgets, read_tolerances

HINTS = ("instructions", "types", "loops", "accesses")
_ARCH = re.compile(r"sm_[1-9]\d\d?[af]?")


class SettingsError(ValueError):
    def __init__(self, problem: str, origin: str = "") -> None:
        super().__init__(f"{origin}: {problem}" if origin else problem)
        self.problem = problem


def unknown(name: str, known: Collection[str], plural: str) -> str:
    """A name that is none of some others, and the way out."""
    nearest = difflib.get_close_matches(name, known, 1)
    return f"`{name}`; " + (f"did you mean `{nearest[0]}`?" if nearest else f"the {plural} are {', '.join(known)}")


@dataclass(frozen=True)
class Settings:
    arch: str | None = None
    timeout: float = 90.0
    """Seconds that one compile may take."""
    memory: int = 8192
    """MiB of address space that one compiler process may take."""
    python: str | None = None
    """The user's interpreter."""
    flags: tuple[str, ...] = ()
    """For CUDA C++, from the project's settings: nobody has vouched for them."""
    flags_folder: Path | None = None
    """What the paths in `flags` are relative to."""
    trusted_flags: tuple[str, ...] = ()
    """For CUDA C++, from the user's own editor settings or command line."""
    rules: tuple[tuple[str, str], ...] = ()
    """Rules with another severity, or `off`."""
    hints: tuple[tuple[str, bool], ...] = ()
    """Kinds of inlay hint that are switched on or off."""
    targets: tuple[str, ...] = ()
    """Every architecture that the command line checks. `arch` is the first."""
    exclude: tuple[str, ...] = ()
    budgets: tuple[Budget, ...] = ()
    tolerance: tuple[tuple[str, Tolerance], ...] = ()
    folder: Path | None = None
    """Of the project's file: what the patterns for paths are relative to."""

    def excludes(self, path: Path, is_folder: bool = False) -> bool:
        return patterns.names_path(self.exclude, self.folder, path, is_folder)

    def budget_of(self, name: str, path: Path) -> dict[str, int]:
        """The limits for a kernel. A later budget overrides those of an earlier one."""
        limits: dict[str, int] = {}
        for each in self.budgets:
            in_path = each.path == "*" or patterns.names_path((each.path,), self.folder, path)
            if in_path and patterns.names_kernel([each.kernel], name):
                limits.update(each.limits)
        return limits

    def updated(self, values: Mapping[str, Any], origin: str, project: Path | None = None) -> Settings:
        """These settings with others on top. None and the empty string leave a setting as it is.

        `project` is the folder of the project's file, if they come from one. Such a file may not name a program.
        """
        changes = {}
        for name, value in values.items():
            if name == "tool":
                raise SettingsError("either all settings stand under `[tool.kernelsight]`, or none", origin)
            if name not in _READERS:
                raise SettingsError(f"unknown setting {unknown(name, _READERS, 'settings')}", origin)
            if value is not None and value != "":
                try:
                    changes[name] = _READERS[name](value)
                except ValueError as error:
                    raise SettingsError(f"`{name}` is {value!r}, but must be {error}", origin) from None
        if project and "python" in changes:
            raise SettingsError("`python` names a program, so only the editor or `--python` may set it", origin)
        if "arch" in changes:
            changes |= {"arch": changes["arch"][0], "targets": changes["arch"]}
        if project:
            changes["folder"] = project
        if "flags" in changes:
            changes |= {"flags_folder": project} if project else {"trusted_flags": changes.pop("flags")}
        changes |= {name: getattr(self, name) + changes[name] for name in ("rules", "hints") if name in changes}
        return replace(self, **changes)


def _architectures(value: object) -> tuple[str, ...]:
    listed = [each.strip() for each in value.split(",")] if isinstance(value, str) else value
    if not listed or not isinstance(listed, list) or not all(_ARCH.fullmatch(str(each)) for each in listed):
        raise ValueError("an architecture such as sm_90, or a list of them")
    return tuple(dict.fromkeys(listed))


def _positive(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 2**31:
        raise ValueError("a positive number")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("a string")
    return value


def _words(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise ValueError("a list of strings")
    return tuple(value)


def _path_patterns(value: object) -> tuple[str, ...]:
    words = _words(value)
    try:
        patterns.compiled(words)
    except ValueError:
        raise ValueError("a list of patterns as in a .gitignore") from None
    return words


def _budgets(value: object) -> tuple[Budget, ...]:
    budgets = read_budgets(value)
    _path_patterns([each.path for each in budgets])
    return budgets


def _table(value: object, choices: tuple[object, ...]) -> tuple[tuple[str, Any], ...]:
    if not isinstance(value, dict) or any(each not in choices for each in value.values()):
        raise ValueError(f"a table whose values are among {json.dumps(choices)}")
    return tuple(value.items())


_READERS: dict[str, Callable[[object], Any]] = {
    "arch": _architectures,
    "timeout": _positive,
    "memory": lambda value: int(_positive(value)),
    "python": _text,
    "flags": _words,
    "rules": lambda value: _table(value, ("error", "warning", "information", "hint", "off")),
    "hints": lambda value: _table(value, (True, False)),
    "exclude": _path_patterns,
    "budgets": _budgets,
    "tolerance": read_tolerances,
}
