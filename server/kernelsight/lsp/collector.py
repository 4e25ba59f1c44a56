"""Times Python's full garbage collections, which stop everything: with a large file open, for a tenth of a second."""

from __future__ import annotations

import gc
import time

BUSY_SHARE = 0.005
"""Of the time in which the server has work, they may take this much."""
_NEVER = 1 << 30


class Collector:
    def __init__(self) -> None:
        """Make it once all is imported: what exists by then is never looked at again."""
        gc.freeze()
        gc.set_threshold(*gc.get_threshold()[:2], _NEVER)
        self._due = 0.0

    def tick(self, idle: bool) -> None:
        began = time.monotonic()
        if gc.get_count()[2] and (idle or began >= self._due):
            used = time.thread_time()
            gc.collect()
            self._due = began + (time.thread_time() - used) / BUSY_SHARE
