"""How many compilers this machine can run at once."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

BYTES_EACH = 1 << 30
"""What one compiler is expected to take. Small files need a quarter of it, and heavy templates more."""

_LIMITS = {
    Path("/proc/meminfo"): (r"MemAvailable:\s*(\d+) kB", 1024),
    Path("/sys/fs/cgroup/memory.max"): (r"(\d+)", 1),  # a container's own
}


def free_memory() -> list[int]:
    """Bytes, by each limit that applies."""
    found = []
    for path, (pattern, unit) in _LIMITS.items():
        with contextlib.suppress(OSError):
            found += [int(amount) * unit for amount in re.findall(pattern, path.read_text())]
    return found


def workers() -> int:
    return max(1, min([len(os.sched_getaffinity(0)), *(amount // BYTES_EACH for amount in free_memory())]))
