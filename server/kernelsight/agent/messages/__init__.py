"""What the server and an agent say to each other: one line of JSON each way."""

from __future__ import annotations

from typing import Any, NotRequired, TypedDict

Position = tuple[str, int, int, int, int]
"""A file, then line (from 1), column (in UTF-8 bytes), end line and end column, as in Python's `ast`."""


class Greeting(TypedDict, total=False):
    """Sent once, when the library is imported or has failed to be."""

    compiler: str
    error: str


class TargetQuestion(TypedDict):
    """Any agent answers it by a test compile. The reply's details have `known`."""

    target: str


class Reply(TypedDict, total=False):
    cubin: str
    """Base64."""
    ptx: str
    log: str
    details: dict[str, Any]
    dependencies: list[str]
    fault: str
    """The library failed in a way that says nothing of the user's code."""
    unknown_target: str
    """The compiler refuses this architecture, whatever the code."""
    signal: int
    """The compile was ended by this signal."""


class Step(TypedDict):
    """One step of a slice: a `statement` that the server wrote, or a `function` of the user's to define."""

    statement: NotRequired[str]
    function: NotRequired[str]
    file: NotRequired[str]
    variable: NotRequired[str]
