"""The files of C and PTX that a kernel links."""

from __future__ import annotations

import os
import re
from pathlib import Path

from kernelsight.model.snapshot import Snapshot

TEXT_CLASSES = {".cu": "CUSource", ".ptx": "PTXSource"}
"""These are sent as text, so that unsaved edits count."""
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
