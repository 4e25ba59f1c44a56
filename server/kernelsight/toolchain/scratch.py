"""Temporary folders that go when we do, however we end."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
# Only we hold its standard input open. If we are killed, our compilers may write on for a moment.
_SWEEPER = 'read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }'


@cache
def _root() -> Path:
    root = Path(tempfile.mkdtemp(prefix="kernelsight-"))
    sweeper = subprocess.Popen(
        ["/bin/sh", "-c", _SWEEPER, "kernelsight-sweeper", root],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.defpath},
        start_new_session=True,
    )
    atexit.register(sweeper.communicate)
    return root


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """An empty folder, which leaving the block removes. Raises OSError."""
    if not _root().is_dir():  # the system clears out old temporary files
        _root.cache_clear()
    with tempfile.TemporaryDirectory(dir=_root(), ignore_cleanup_errors=True) as name:
        yield Path(name)


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For work in a folder. A cancel waits for it, or it would write on after the folder's removal."""
    task = asyncio.ensure_future(asyncio.to_thread(work, *args, **kwargs))
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)
