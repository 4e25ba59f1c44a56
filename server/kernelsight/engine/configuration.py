"""The settings that hold for a file: the project's, under those of the editor or the command line."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kernelsight.model.settings import HINTS, Settings, SettingsError, unknown
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span
from kernelsight.rules.registry import NAMES

_TABLES = ("rules", "hints", "tolerance")


class Mistake(NamedTuple):
    """A setting that is left out, as it is not valid."""

    origin: str
    message: str
    keys: tuple[str, ...] = ()
    """They lead to it, through its tables."""
    span: Span | None = None
    """None unless it stands in a file."""
    stops_commands: bool = True
    """False for a kind of hint that is not known, as commands show no hints."""

    @property
    def text(self) -> str:
        return f"{self.origin}: {self.message}"


def sifted(values: Mapping[str, Any], origin: str, project: Path | None = None) -> tuple[dict[str, Any], list[Mistake]]:
    """The valid settings, and the others. One bad entry of a table does not cost the rest."""
    valid, mistakes = dict[str, Any](), []

    def is_valid(value: Any, *keys: str) -> bool:
        try:
            Settings().updated({keys[0]: value}, origin, project)
            if keys[0] == "rules" and keys[1:] and keys[1] not in NAMES:
                raise SettingsError(f"there is no rule {unknown(keys[1], NAMES, 'rules')}")
        except SettingsError as error:
            mistakes.append(Mistake(origin, error.problem, keys))
            return False
        if keys[0] == "hints" and keys[1:] and keys[1] not in HINTS:
            message = f"there is no kind of hint {unknown(keys[1], HINTS, 'kinds')}"
            mistakes.append(Mistake(origin, message, keys, stops_commands=False))
        return True

    for name, value in values.items():
        if name in _TABLES and isinstance(value, dict):
            valid[name] = {key: each for key, each in value.items() if is_valid({key: each}, name, key)}
        elif is_valid(value, name):
            valid[name] = value
    return valid, mistakes


def _key_span(source: Source, keys: Sequence[str]) -> Span:
    """The last of some keys, each of which stands after the one before it."""
    span = source.line_span(0)
    text, start = re.sub(r"(?m)^[ \t]*#.*", lambda comment: " " * len(comment[0]), source.plain), 0
    for key in keys:
        if found := re.compile(rf"(?<![\w-]){re.escape(key)}(?=[\"']?\s*[=.\]])").search(text, start):
            span, start = Span(source, *found.span()), found.end()
    return span


def _broken(source: Source, error: tomllib.TOMLDecodeError) -> Mistake:
    """Before Python 3.14, only the error's text has its line."""
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    line = source.line_span(int(place[1]) - 1 if place else len(source.lines.starts) - 1)
    span = Span(source, max(line.start, min(line.start + int(place[2]) - 1, line.end - 1)), line.end) if place else line
    return Mistake(str(source.path), str(error), span=span)


def _of_project(path: Path, snapshot: Snapshot) -> tuple[Settings, list[Mistake]]:
    for file in (folder / name for folder in path.parents for name in ("kernelsight.toml", "pyproject.toml")):
        source = snapshot.read(file)
        if source is None or (file.name == "pyproject.toml" and "kernelsight" not in source.text):
            continue
        try:
            table = tomllib.loads(source.plain.lstrip("\f"))
        except tomllib.TOMLDecodeError as error:
            return Settings(), [_broken(source, error)]
        nested = file.name == "pyproject.toml" or table.keys() == {"tool"}
        tools = table.get("tool")
        own = (tools.get("kernelsight") if isinstance(tools, dict) else None) if nested else table
        if isinstance(own, dict):
            valid, mistakes = sifted(own, str(file), file.parent)
            above = ("kernelsight",) if nested else ()
            placed = [each._replace(span=_key_span(source, above + each.keys)) for each in mistakes]
            return Settings().updated(valid, str(file), file.parent), placed
    return Settings(), []


def valid_settings(path: Path, snapshot: Snapshot, overrides: Mapping[str, Any]) -> tuple[Settings, list[Mistake]]:
    """The nearest file of settings wins whole. What is not valid is left out, and given apart."""
    settings, mistakes = _of_project(path, snapshot)
    valid, more = sifted(overrides, "settings")
    return settings.updated(valid, "settings"), mistakes + more


def settings_for(path: Path, snapshot: Snapshot, overrides: Mapping[str, Any]) -> Settings:
    """Raises SettingsError."""
    settings, mistakes = valid_settings(path, snapshot, overrides)
    if mistake := next((each for each in mistakes if each.stops_commands), None):
        raise SettingsError(mistake.message, mistake.origin)
    return settings
