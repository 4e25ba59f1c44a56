"""Tells whether two cubins hold the same kernel. Their bytes cannot: they hold names, lines and temporary paths."""

from __future__ import annotations

import hashlib
import io
from functools import lru_cache

from elftools.elf.elffile import ELFFile


@lru_cache(maxsize=64)
def machine_code_digest(cubin: bytes, symbol: str) -> str:
    """Of a kernel's instructions, those of the functions that it may call, and the constants that they may read."""
    sections = {section.name: section for section in ELFFile(io.BytesIO(cubin)).iter_sections()}
    functions = [name.removeprefix(".text.") for name in sections if name.startswith(".text.")]
    callable_ones = [name for name in functions if f".nv.constant0.{name}" not in sections]  # kernels' parameters
    parts = [sections[f".text.{symbol}"].data(), *sorted(sections[f".text.{name}"].data() for name in callable_ones)]
    constants = sections[".nv.constant3"].data() if ".nv.constant3" in sections else b""
    return hashlib.sha256(b"".join(parts) + constants).hexdigest()


def instruction_bytes(cubin: bytes, symbol: str) -> bytes:
    """A kernel's own section, with the helpers that ptxas put there."""
    return bytes(ELFFile(io.BytesIO(cubin)).get_section_by_name(f".text.{symbol}").data())
