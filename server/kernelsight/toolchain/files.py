"""Changing small files that other processes read and change too."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for our turn with a folder. The lock is on the folder itself, so it leaves no file behind."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # NFS locks only what is open for writing
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def replace_bytes(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, never a part. The file's mode and any link to it stay."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".kernelsight-") as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def replace_text(path: Path, text: str) -> None:
    replace_bytes(path, text.encode())
