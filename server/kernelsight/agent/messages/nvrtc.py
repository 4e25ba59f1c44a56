"""The messages of the NVRTC agent."""

from __future__ import annotations

from typing import NotRequired, TypedDict


class NvrtcRequest(TypedDict):
    arch: str
    source: str
    headers: dict[str, str]
    """Texts, by the very name that they are included under."""
    options: list[str]
    file: NotRequired[str]
    """For a program of the user's own, its name. Without one it is a slice, all of which is device code."""
    name_expressions: NotRequired[list[str]]
