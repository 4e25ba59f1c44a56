"""The messages of the CuPy agent."""

from __future__ import annotations

from typing import TypedDict


class CupyRequest(TypedDict):
    arch: str
    source: str
    file: str
    """The name that errors and line tables give the source."""
    options: list[str]
    name_expressions: list[str]
    translate_cucomplex: bool
