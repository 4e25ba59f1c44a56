"""Keeps what crashes again and again from being started at every keystroke."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from kernelsight.model.jobs import ToolError, ToolMissingError

TRIES = 3
"""Failures in a row before the first pause."""
FIRST_SECONDS, LONGEST_SECONDS = 5, 300
MAX_REMEMBERED = 256


class _Streak(NamedTuple):
    failures: int
    time: float
    why: str

    @property
    def pause(self) -> int:
        return 0 if self.failures < TRIES else min(FIRST_SECONDS << (self.failures - TRIES), LONGEST_SECONDS)


class Backoff:
    """Each failure past the first few doubles the pause, and one success ends it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._streaks: dict[Hashable, _Streak] = {}

    def refusal(self, key: Hashable) -> str | None:
        """Why this is not to be tried now, if it is not."""
        streak = self._streaks.get(key)
        if streak is None or self._clock() >= streak.time + streak.pause:
            return None
        return f"it failed {streak.failures} times in a row, and is left alone for {streak.pause} s: {streak.why}"

    def failed(self, key: Hashable, why: str) -> None:
        before = self._streaks.pop(key, None)
        self._streaks[key] = _Streak(before.failures + 1 if before else 1, self._clock(), why)
        if len(self._streaks) > MAX_REMEMBERED:
            del self._streaks[next(iter(self._streaks))]

    def succeeded(self, key: Hashable) -> None:
        self._streaks.pop(key, None)

    @contextlib.contextmanager
    def attempt(self, key: Hashable) -> Iterator[None]:
        """Counts a ToolError of the block as a failure, and raises one instead of entering it during a pause."""
        if refusal := self.refusal(key):
            raise ToolError(refusal)
        try:
            yield
        except ToolMissingError:
            raise  # nothing crashed, and the cure must take effect at once
        except ToolError as error:
            self.failed(key, str(error))
            raise
        self.succeeded(key)
