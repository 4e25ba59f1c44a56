"""Work for a child process, and what came of it. A job holds all its input, so it is its own cache key."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kernelsight.model.dry_run import Setup


@dataclass(frozen=True)
class NvccJob:
    main: Path
    files: tuple[tuple[Path, str], ...]
    """Text that stands in for these files on disk. `main` is among them."""
    flags: tuple[str, ...]
    arch: str
    stage: Literal["cubin", "probe"] = "cubin"
    """The probe stops at PTX and caps unrolling: it yields remarks, never counts."""


@dataclass(frozen=True)
class CutJob:
    """A few kernels of a file, compiled from only the declarations that they reach."""

    whole: NvccJob
    references: str
    """C++ that names those kernels."""
    edited: tuple[str, ...] = ()
    """Host functions that must compile too."""
    redeclared: tuple[str, ...] = ()
    """Functions whose users must compile too."""


@dataclass(frozen=True)
class AgentJob:
    library: str
    """The package of `kernelsight.agent` that serves the job."""
    request: str
    """JSON, of a request type in `kernelsight.agent.messages`."""
    python: str = sys.executable


@dataclass(frozen=True)
class DisassemblyJob:
    cubin: bytes
    functions: tuple[int, ...] = ()
    """By their numbers in the symbol table. With none, all are listed."""


@dataclass(frozen=True)
class DryRunJob:
    setup: Setup


Job = NvccJob | CutJob | AgentJob | DisassemblyJob | DryRunJob


@dataclass(frozen=True)
class Result:
    """A compiler's answer. With no cubin it rejected the code, and `log` or `details` says why."""

    log: str = ""
    cubin: bytes = field(default=b"", repr=False)
    ptx: str = field(default="", repr=False)
    compiler: str = ""
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)
    dependencies: tuple[Path, ...] = ()
    """Files that the compiler read from disk, beyond the toolkit's."""


class ToolError(Exception):
    """A tool is missing, crashed or passed a limit. The code is not known to be at fault."""


class ToolMissingError(ToolError):
    """Installing something mends it. The message has the command."""
