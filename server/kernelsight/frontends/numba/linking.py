"""The files of C and PTX that a kernel links, and what only the link decides."""

from __future__ import annotations

import io
import os
from dataclasses import replace
from pathlib import Path

from elftools.elf.elffile import ELFFile

from kernelsight.frontends.cuda_cpp.includes import walk_includes
from kernelsight.model.machine import Binary
from kernelsight.model.mapped import MappedText
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source

TEXT_CLASSES = {".cu": "CUSource", ".ptx": "PTXSource"}
"""These are sent as text, so that unsaved edits count."""
_RESERVED_SHARED = 1024
"""Bytes that the system takes at the start of a kernel's shared section, from sm_90 on."""


def headers(path: Path, snapshot: Snapshot) -> list[Path]:
    """What a linked source includes by quotes, directly or not. The compiler reads these from disk."""
    source, asked = snapshot.read(path), list[Path]()

    def find(name: str, quoted: bool, includer: Path) -> Source | None:
        if not quoted or "\0" in name:
            return None
        asked.append(Path(os.path.normpath(includer.parent / name)))
        return snapshot.read(asked[-1])

    if source:
        walk_includes(path, MappedText.of(source), find, as_on_disk=lambda _name: True)
    return [each for each in dict.fromkeys(asked) if each != path]


def with_shared(binary: Binary, major: int) -> Binary:
    """Without LTO the linker lays out shared memory, so that ptxas's log has none."""
    if binary.resources.shared:
        return binary
    section = ELFFile(io.BytesIO(binary.cubin)).get_section_by_name(f".nv.shared.{binary.symbol}")
    size = max(0, section.data_size - _RESERVED_SHARED * (major >= 9)) if section else 0
    return replace(binary, resources=replace(binary.resources, shared=size))
