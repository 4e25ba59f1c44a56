"""The settings that hold for a file: the project's, under those of the editor or the command line."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernelsight.model.settings import Settings, SettingsError
from kernelsight.model.snapshot import Snapshot
from kernelsight.rules.registry import NAMES


def _project_table(path: Path, snapshot: Snapshot) -> tuple[Mapping[str, Any], str, Path | None]:
    for file in (folder / name for folder in path.parents for name in ("kernelsight.toml", "pyproject.toml")):
        source = snapshot.read(file)
        if source is None or (file.name == "pyproject.toml" and "kernelsight" not in source.text):
            continue
        try:
            table = tomllib.loads(source.plain.lstrip("\f"))
        except tomllib.TOMLDecodeError as error:
            raise SettingsError(f"{file}: {error}") from None
        own = table if file.name == "kernelsight.toml" else table.get("tool", {}).get("kernelsight")
        if isinstance(own, dict):
            return own, str(file), file.parent
    return {}, "", None


def settings_for(path: Path, snapshot: Snapshot, overrides: Mapping[str, Any]) -> Settings:
    """The nearest file of settings wins whole. Raises SettingsError."""
    settings = Settings().updated(*_project_table(path, snapshot)).updated(overrides, "settings")
    if unknown := [rule for rule, _ in settings.rules if rule not in NAMES]:
        raise SettingsError(f"settings: there is no rule `{unknown[0]}`; the rules are {', '.join(NAMES)}")
    return settings
