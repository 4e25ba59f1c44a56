"""Paths as reports show them."""

from __future__ import annotations

from pathlib import Path

from kernelsight.gate.keys import repository_path


def shown(path: Path) -> str:
    """Relative to the working folder, where the file is under it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def published(path: Path) -> str:
    """Relative to the root of its repository, as GitHub needs it."""
    return repository_path(path) or shown(path)
