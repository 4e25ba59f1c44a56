"""The messages of the CuPy agent. Generating a kernel's source and compiling it are separate requests."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict

from . import Position

OPEN, MIDDLE, CLOSE = "\x01", "\x02", "\x03"
"""Generated source holds each of the user's strings as OPEN, the argument's name, MIDDLE, the string, CLOSE.

Transpiled source has lines of OPEN and a JSON position, or of OPEN alone, that say where the next lines come from.
"""


class CompileRequest(TypedDict):
    task: Literal["compile"]
    arch: str
    source: str
    file: str
    """The name that errors and line tables give the source."""
    headers: dict[str, str]
    """Text that stands in for these files on disk."""
    options: list[str]
    name_expressions: list[str]
    translate_cucomplex: bool
    jitify: bool


class PrepareRequest(TypedDict):
    """Asks what CuPy puts before a source, and which options it adds. The answer's details are a `Generated`."""

    task: Literal["prepare"]
    options: list[str]
    translate_cucomplex: bool


class Operand(TypedDict):
    dtype: str
    shape: NotRequired[list[int]]
    """Absent for a scalar."""
    strides: NotRequired[list[int]]


class GenerateRequest(TypedDict):
    task: Literal["elementwise", "reduction"]
    definition: dict[str, Any]
    """The arguments of the constructor."""
    operands: list[Operand]
    """Inputs, then outputs. The shape of a reduction's output follows from the inputs."""
    keywords: dict[str, Any]
    """Those of the call."""
    cub: bool
    """Whether CuPy may choose CUB for a reduction."""


class JitFunction(TypedDict):
    source: str
    names: dict[str, tuple[str, Any]]
    """By dotted name: (`data`, a literal), (`library`, a dotted name), (`function`, an index among the functions),
    or (`scalar` or `dtype`, [NumPy's name, a literal])."""
    mode: str
    device: bool


class TranspileRequest(TypedDict):
    task: Literal["jit"]
    functions: list[JitFunction]
    """The kernel first. A position names a function by its index."""
    operands: list[Operand]


class Generated(TypedDict):
    source: str
    options: list[str]
    backend: NotRequired[str]
    jitify: NotRequired[bool]
    block: NotRequired[int]
    cub: NotRequired[bool]


class Details(TypedDict, total=False):
    generated: list[Generated]
    """One for each kernel that a launch runs."""
    types: list[tuple[Position, list[str]]]
    error: str
    chain: list[Position]
    """Where the error arose, then the calls that led there."""
    refused: bool
    """The error is ours: it would take a call that is not made."""


Request = CompileRequest | PrepareRequest | GenerateRequest | TranspileRequest
