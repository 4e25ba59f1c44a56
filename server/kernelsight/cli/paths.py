"""Paths as reports show them."""

from __future__ import annotations

from pathlib import Path


def shown(path: Path) -> str:
    """Relative to the working folder, where the file is under it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
