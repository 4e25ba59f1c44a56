"""Keeps Python's full garbage collections, which stop everything for a tenth of a second, for when nothing waits."""

from __future__ import annotations

import gc

RARELY = 300
"""Collections of the middle generation between full ones, while the server is busy."""
WORTHWHILE = 10


def defer() -> None:
    """Call it once all is imported: what exists by then is never looked at again."""
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], RARELY)


def catch_up() -> None:
    if gc.get_count()[2] >= WORTHWHILE:
        gc.collect()
