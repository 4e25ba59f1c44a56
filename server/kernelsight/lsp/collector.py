"""Times Python's full garbage collections, which stop everything: with a large file open, for a tenth of a second."""

from __future__ import annotations

import gc
import sys

LEAST_GROWTH = 50_000
"""In allocated blocks: a few megabytes."""
_NEVER = 1 << 30


class Collector:
    """While the server has work, it collects only once its objects have doubled."""

    def __init__(self) -> None:
        """Make it once all is imported: what exists by then is never looked at again."""
        gc.freeze()
        gc.set_threshold(*gc.get_threshold()[:2], _NEVER)
        self._frozen = self._live = sys.getallocatedblocks()

    def tick(self, idle: bool) -> None:
        grown = sys.getallocatedblocks() - self._live > max(LEAST_GROWTH, self._live - self._frozen)
        if grown or (idle and gc.get_count()[2]):
            gc.collect()
            self._live = sys.getallocatedblocks()
