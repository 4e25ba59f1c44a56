"""Applies verified fixes, in memory and then to disk."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

from kernelsight.engine.engine import Engine
from kernelsight.model.findings import Fix
from kernelsight.model.snapshot import Snapshot, load, notebook_file
from kernelsight.model.text import Source
from kernelsight.toolchain.files import replace_bytes

MAX_ROUNDS = 100


async def fix_all(
    engine: Engine, path: Path, snapshot: Snapshot, rules: list[str] | None
) -> tuple[Snapshot, list[Fix]]:
    """One fix at a time, since each was verified alone: the next is verified on the result of the last.

    With no rules named, the fixes that can change results are left out.
    """
    applied: list[Fix] = []
    while len(applied) < MAX_ROUNDS and (source := snapshot.read(path)):
        fix = await engine.first_fix(source, snapshot, rules)
        if fix is None:
            break
        snapshot = snapshot.edited(fix.edits)
        applied.append(fix)
    return snapshot, applied


def as_stored(source: Source) -> Source:
    """The text that its file would have: for a notebook, the JSON on disk with these cells. Raises OSError."""
    if not source.cells:
        return source
    try:
        return Source(source.path, notebook_file(source.path).with_module(source.text))
    except ValueError:
        raise OSError(f"{source.path} changed while it was being checked") from None


def write(old: Source, new: Source) -> None:
    """Replace a file in one step, keeping its BOM, its mode and any link to it. Raises OSError."""
    path = new.path.resolve()
    if load(new.path).text != old.text:
        raise OSError(f"{new.path} changed while it was being checked")
    if not os.access(path, os.W_OK):
        raise PermissionError(f"{new.path} is read-only")
    encoding = "utf-8-sig" if path.read_bytes().startswith(codecs.BOM_UTF8) else "utf-8"
    replace_bytes(path, as_stored(new).text.encode(encoding, "surrogateescape"))
