"""What the recorder notes. A recording holds the same shapes, so a change here is a change of its version."""

from __future__ import annotations

from typing import Any, NotRequired, TypedDict

FOLDER_VARIABLE = "KERNELSIGHT_RECORD"
"""Names the folder where a recorded process finds its orders and leaves its notes."""
ORDERS = "orders.json"
REACHED = "reached"
"""A file that any process with the hook in it makes."""


class Orders(TypedDict):
    project: str
    keep: int
    """Bytes of one launch's arrays up to which their contents are kept; 0 keeps none."""


class NotedArgument(TypedDict, total=False):
    dtype: str
    shape: list[int]
    """Empty for a scalar; absent for what is neither a scalar nor an array."""
    layout: str
    strides: list[int]
    """In bytes, where the layout is `A`."""
    python: bool
    value: Any
    """A scalar's value at the first such launch."""
    range: list[int]
    """The least and greatest value of an integer that was not always the same."""
    items: list[Any]
    """The arguments in a tuple."""
    same_as: int
    """The earlier argument that is this very array."""


class NotedLaunch(TypedDict):
    arguments: list[NotedArgument]
    grid: NotRequired[list[int]]
    block: NotRequired[list[int]]
    shared: NotRequired[int]
    keywords: NotRequired[dict[str, Any]]


class NotedKernel(TypedDict):
    """See `launches.recording.Recorded`. Source is a list of lines, each with its line end."""

    kind: str
    name: str
    scope: str
    line: int
    earlier_namesakes: NotRequired[int]
    revision: NotRequired[str]
    signature: NotRequired[str]
    closure: NotRequired[dict[str, Any]]
    globals: NotRequired[dict[str, Any]]
    definition: NotRequired[dict[str, Any]]
    source: NotRequired[list[str]]
    options: NotRequired[list[str]]
    name_expressions: NotRequired[list[str]]
    launches: list[NotedLaunch]


IN_NOTEBOOK = "${kernelsight:notebook}"
"""Stands for the file of code that IPython ran from a cell."""


class NotedCell(TypedDict):
    code: str
    """As IPython compiled it. Empty under `%%time`."""
    inputs: list[str]
    """The cells that have run, as they are written."""


class Note(TypedDict, total=False):
    """One line of a process's notes: a kernel with one launch, or something that went wrong."""

    file: str
    kernel: NotedKernel
    cell: NotedCell
    """That which defines the kernel, where `file` is `IN_NOTEBOOK`."""
    contents: str
    """The folder, beside the notes, that holds the launch's arrays, each under its position."""
    unkept: str
    """Why they were not kept, though that was asked for."""
    trouble: str
