"""Gathers the user's headers that a file includes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.mapped import MappedText
from kernelsight.model.snapshot import Snapshot, project_root
from kernelsight.model.text import Source, Span
from kernelsight.syntax.cpp.text import includes, without_comments

MAX_HEADERS = 400


def _discover(name: str, includer: Path, snapshot: Snapshot) -> Path | None:
    """The include folder, nearest to a file, under which its project holds a header."""
    root = project_root(includer)
    holders = [path for path in snapshot.files(root) if str(path).endswith(f"/{name}")] if root else []
    nearest = max(holders, key=lambda path: (len(os.path.commonpath([path, includer])), -len(path.parts)), default=None)
    return Path(str(nearest).removesuffix(name)) if nearest else None


def gather(source: Source, flags: Sequence[str], snapshot: Snapshot) -> Unit:
    """Folders that the flags lack are added to them."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    texts = {source.path: without_comments(MappedText.of(source))}
    included_at: dict[Path, Span] = {}
    pending, added = [source.path], []
    for includer in pending:
        for found in includes(texts[includer]):
            name = found[2]
            searched = [includer.parent] * (found[1] == '"') + folders
            header = next(filter(None, (snapshot.read(Path(os.path.normpath(each / name))) for each in searched)), None)
            if header is None and "." in name and (folder := _discover(name, includer, snapshot)):
                folders.append(folder)
                added.append(f"-I{folder}")
                header = snapshot.read(folder / name)
            if header and header.path not in texts and len(texts) <= MAX_HEADERS:
                texts[header.path] = without_comments(MappedText.of(header))
                pending.append(header.path)
                if span := included_at.get(includer) or texts[includer].locate(found.start(1), found.end()):
                    included_at[header.path] = span
    return Unit(source.path, texts, (*flags, *added), included_at)
