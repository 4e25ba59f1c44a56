"""The messages of the NVRTC agent."""

from __future__ import annotations

from typing import TypedDict


class NvrtcRequest(TypedDict):
    arch: str
    source: str
    headers: dict[str, str]
    """Texts, by the very name that they are included under."""
    options: list[str]
