"""The files of C and PTX that a kernel links, and what only the link decides."""

from __future__ import annotations

import io
import os
import re
from dataclasses import replace
from pathlib import Path

from elftools.elf.elffile import ELFFile

from kernelsight.model.machine import Binary
from kernelsight.model.snapshot import Snapshot

TEXT_CLASSES = {".cu": "CUSource", ".ptx": "PTXSource"}
"""These are sent as text, so that unsaved edits count."""
_RESERVED_SHARED = 1024
"""Bytes that the system takes at the start of a kernel's shared section, from sm_90 on."""
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n\0]+)"', re.MULTILINE)


def headers(path: Path, snapshot: Snapshot) -> list[Path]:
    """What a linked source includes by quotes, directly or not. The compiler reads these from disk."""
    found = [path]
    for each in found:
        source = snapshot.read(each)
        names = _INCLUDE.findall(source.plain) if source else []
        included = dict.fromkeys(Path(os.path.normpath(each.parent / name)) for name in names)
        found += [header for header in included if header not in found]
    return found[1:]


def with_shared(binary: Binary, major: int) -> Binary:
    """Without LTO the linker lays out shared memory, so that ptxas's log has none."""
    if binary.resources.shared:
        return binary
    section = ELFFile(io.BytesIO(binary.cubin)).get_section_by_name(f".nv.shared.{binary.symbol}")
    size = max(0, section.data_size - _RESERVED_SHARED * (major >= 9)) if section else 0
    return replace(binary, resources=replace(binary.resources, shared=size))
