"""A bounded folder of compressed files. One that cannot be used only costs time."""

from __future__ import annotations

import contextlib
import gzip
import os
import zlib
from pathlib import Path

from kernelsight.toolchain.files import replace_bytes


class Shelf:
    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._unchecked = limit

    def get(self, key: str) -> bytes | None:
        """gzip's checksum tells a damaged file."""
        with contextlib.suppress(OSError, EOFError, zlib.error):
            content = gzip.decompress((self._folder / key).read_bytes())
            with contextlib.suppress(OSError):
                os.utime(self._folder / key)
            return content
        return None

    def put(self, key: str, content: bytes) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            replace_bytes(self._folder / key, packed := gzip.compress(content, 1))
            self._unchecked += len(packed)
            self._trim()

    def _trim(self) -> None:
        """Delete the files that were used longest ago, once enough has been written to make looking worthwhile."""
        if self._unchecked < self._limit // 16:
            return
        self._unchecked = total = 0
        files = sorted(((path.stat(), path) for path in self._folder.iterdir()), key=lambda each: -each[0].st_mtime)
        for status, path in files:
            total += max(status.st_size, status.st_blksize)
            if total > self._limit:
                path.unlink(missing_ok=True)
