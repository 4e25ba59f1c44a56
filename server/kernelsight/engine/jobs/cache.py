"""Results of jobs, in memory and on disk, both bounded. A folder that cannot be used only costs time."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import gzip
import hashlib
import json
import os
import time
import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import platformdirs

from kernelsight.model.jobs import DisassemblyJob, Job, Result
from kernelsight.toolchain.files import replace_bytes
from kernelsight.toolchain.identity import identity

MEMORY_BYTES = 2 << 20
DISK_BYTES = 512 << 20


class _Entry(NamedTuple):
    result: Result
    stamps: list[str]
    size: int


def _stamps(paths: Iterable[Path]) -> list[str]:
    def stamp(path: Path) -> str:
        with contextlib.suppress(OSError):
            status = path.stat()
            return f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size}"
        return ""

    return list(map(stamp, paths))


def _changed_since(paths: Iterable[Path], began: float) -> bool:
    for path in paths:
        with contextlib.suppress(OSError):
            if began <= path.stat().st_ctime <= time.time():
                return True
    return False


class Cache:
    def __init__(self) -> None:
        self._folder = platformdirs.user_cache_path("kernelsight") / "results"
        self._memory: OrderedDict[str, _Entry] = OrderedDict()
        self._held = 0
        self._unchecked = DISK_BYTES
        self._asking: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def key(self, job: Job) -> str:
        """Raises ToolError if the job's tool is missing."""
        content = job.cubin if isinstance(job, DisassemblyJob) else ascii(job).encode()
        async with self._asking[type(job), getattr(job, "python", "")]:  # so that a tool is asked its version once
            tools = await identity(job)
        return hashlib.sha256(ascii(tools).encode() + content).hexdigest()

    def get(self, key: str) -> Result | None:
        entry = self._memory.get(key) or self._read(key)
        if entry is None or entry.stamps != _stamps(entry.result.dependencies):
            return None
        self._remember(key, entry)
        return entry.result

    def put(self, key: str, result: Result, began: float = float("inf")) -> None:
        """It is not kept if a file that it read has changed since the job `began`: either version may be in it."""
        stamps = _stamps(result.dependencies)
        if _changed_since(result.dependencies, began):
            return
        fields = vars(result) | {"cubin": base64.b64encode(result.cubin).decode()}
        text = json.dumps([fields, stamps], default=str).encode()
        self._remember(key, _Entry(result, stamps, len(text)))
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            replace_bytes(self._folder / key, packed := gzip.compress(text, 1))
            self._unchecked += len(packed)
            self._trim()

    def _read(self, key: str) -> _Entry | None:
        """gzip's checksum tells a damaged file."""
        with contextlib.suppress(OSError, EOFError, zlib.error, ValueError, TypeError):
            text = gzip.decompress((self._folder / key).read_bytes())
            fields, stamps = json.loads(text)
            result = Result(**fields)
            result = replace(
                result, cubin=base64.b64decode(result.cubin), dependencies=tuple(map(Path, result.dependencies))
            )
            with contextlib.suppress(OSError):
                os.utime(self._folder / key)
            return _Entry(result, stamps, len(text))
        return None

    def _remember(self, key: str, entry: _Entry) -> None:
        old = self._memory.pop(key, None)
        self._memory[key] = entry
        self._held += entry.size - (old.size if old else 0)
        while len(self._memory) > 1 and self._held > MEMORY_BYTES:
            self._held -= self._memory.popitem(last=False)[1].size

    def _trim(self) -> None:
        """Delete the files that were used longest ago, once enough has been written to make looking worthwhile."""
        if self._unchecked < DISK_BYTES // 16:
            return
        self._unchecked = total = 0
        files = sorted(((path.stat(), path) for path in self._folder.iterdir()), key=lambda each: -each[0].st_mtime)
        for status, path in files:
            total += status.st_size
            if total > DISK_BYTES:
                path.unlink(missing_ok=True)
