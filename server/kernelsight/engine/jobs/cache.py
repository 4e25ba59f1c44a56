"""Results of jobs, in memory and on disk, both bounded. A folder that cannot be used only costs time."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import hashlib
import json
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import platformdirs

from kernelsight.engine.jobs.shelf import Shelf
from kernelsight.model.jobs import DisassemblyJob, Job, Result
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
        self._shelf = Shelf(platformdirs.user_cache_path("kernelsight") / "results", DISK_BYTES)
        self._memory: OrderedDict[str, _Entry] = OrderedDict()
        self._held = 0
        self._lock = threading.Lock()
        self._asking: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def key(self, job: Job) -> str:
        """Raises ToolError if the job's tool is missing."""
        content = (
            job.cubin + bytes(str(job.functions), "ascii") if isinstance(job, DisassemblyJob) else ascii(job).encode()
        )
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
        self._shelf.put(key, text)

    def _read(self, key: str) -> _Entry | None:
        if (text := self._shelf.get(key)) is None:
            return None
        with contextlib.suppress(ValueError, TypeError):
            fields, stamps = json.loads(text)
            result = Result(**fields)
            result = replace(
                result, cubin=base64.b64decode(result.cubin), dependencies=tuple(map(Path, result.dependencies))
            )
            return _Entry(result, stamps, len(text))
        return None

    def _remember(self, key: str, entry: _Entry) -> None:
        with self._lock:
            old = self._memory.pop(key, None)
            self._memory[key] = entry
            self._held += entry.size - (old.size if old else 0)
            while len(self._memory) > 1 and self._held > MEMORY_BYTES:
                self._held -= self._memory.popitem(last=False)[1].size
