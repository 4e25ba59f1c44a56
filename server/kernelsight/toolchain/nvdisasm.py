"""Runs an nvdisasm that can read a cubin. CUDA 13's reads none below sm_75, and an old one none of a newer GPU."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path

from kernelsight.model.jobs import ToolError, ToolMissingError
from kernelsight.toolchain import packages, programs, scratch, tools
from kernelsight.toolchain.process import Limits, run

_HEADER = struct.Struct("<8xB39xI")  # EI_ABIVERSION and e_flags
_NEW_FORMAT = 8
"""The ABI version of CUDA 13's cubins, and of CUDA 12's for Blackwell."""

_readers: dict[tuple[int, str], Path] = {}
"""The program that last read a cubin of each format and architecture."""


def _kind(cubin: bytes) -> tuple[int, str]:
    abi, flags = _HEADER.unpack_from(cubin.ljust(_HEADER.size, b"\0"))
    return abi, f"sm_{(flags >> 8 if abi >= _NEW_FORMAT else flags) & 0xFF}"


async def read(cubin: bytes, options: Sequence[str], limits: Limits) -> str:
    """What nvdisasm prints. Raises ToolError."""
    abi, arch = kind = _kind(cubin)
    installed, refusals = tools.installed("nvdisasm"), []
    with scratch.folder() as folder:
        (folder / "kernel.cubin").write_bytes(cubin)
        for program in sorted(installed, key=lambda each: each != _readers.get(kind)):
            finished = await run([program, *options, folder / "kernel.cubin"], limits)
            if not finished.status and ".section" in finished.output:
                _readers[kind] = program
                return finished.output
            refusals.append(finished.output.strip())
    program = await programs.for_target("nvdisasm", arch)
    refusal = refusals[installed.index(program)]
    if "flow analysis is disabled" in refusal:
        cuda = packages.NEWEST_CUDA if abi >= _NEW_FORMAT else packages.OLDEST_CUDA
        why = f"it takes the nvdisasm of CUDA {cuda}, which compiled this kernel"
        raise ToolMissingError(f"{why}; add it with: {packages.spare_command('nvdisasm', cuda)}")
    raise ToolError(f"nvdisasm failed: {refusal[:200]!r}")
