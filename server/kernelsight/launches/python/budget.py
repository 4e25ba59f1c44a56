"""What a reading of host code may cost. A step is about the time of one expression, or 256 bytes that are kept."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from kernelsight.model.snapshot import Cancelled

# In all, for a statement of a module, and for a call that leads to no kernel.
TOTAL_STEPS = 1_000_000
STATEMENT_STEPS = 200_000
HELPER_STEPS = 20_000
CALLING_STATEMENT_STEPS = 30_000
"""For a statement of another file that may launch the kernels."""
QUICK_STEPS = 1_000
"""For a loop that launches nothing, until a kernel turns out to need its result."""
QUICK_LENGTH = 1 << 16
"""The same for the length of a sequence that an operator makes."""
ITEMS_MADE, ITEMS_SCANNED, CHARACTERS = 32, 256, 128
"""How many of each a step pays for."""


class _OutOfStepsError(Exception):
    pass


class _Running(threading.local):
    budget: Budget | None = None


_running = _Running()


def charge(steps: int) -> None:
    """Count work on plain data against the reading that this thread is in, if any."""
    if steps and _running.budget:
        _running.budget.spend(steps)


def charge_for(made: object) -> None:
    if isinstance(made, str | bytes):
        charge(len(made) // CHARACTERS + len(getattr(made, "pieces", ())) // 4)
    elif isinstance(made, tuple | list | dict | set | frozenset):
        charge(len(made) // ITEMS_MADE)


class Budget:
    def __init__(self, cancelled: threading.Event) -> None:
        self._cancelled = cancelled
        self.steps = 0
        self._limit, self._reserve = TOTAL_STEPS, 0

    def spend(self, steps: int = 1) -> None:
        """Raises Cancelled."""
        if self._cancelled.is_set():
            raise Cancelled
        self.steps += steps
        if self.steps > self._limit and _running.budget is self:
            raise _OutOfStepsError

    @property
    def is_low(self) -> bool:
        """Whether what is left should go to reading the rest of the block roughly."""
        return self.steps > self._limit - self._reserve

    @contextlib.contextmanager
    def within(self, allowed: int) -> Iterator[None]:
        """Give up on the block, silently, when it has used its steps."""
        outer, reserve, running = self._limit, self._reserve, _running.budget
        granted = self._limit = min(outer, self.steps + allowed)
        self._reserve, _running.budget = max((granted - self.steps) // 4, reserve - (outer - granted)), self
        try:
            yield
        except (_OutOfStepsError, RecursionError):
            pass
        finally:
            self._limit = min(outer + self._limit - granted, TOTAL_STEPS)
            self._reserve, _running.budget = reserve, running

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """A module's top level is not charged to whatever happens to need it first."""
        limit, reserve, start, running = self._limit, self._reserve, self.steps, _running.budget
        self._limit, self._reserve, _running.budget = TOTAL_STEPS, 0, None
        try:
            yield
        finally:
            self._limit, self._reserve = min(limit + self.steps - start, TOTAL_STEPS), reserve
            _running.budget = running
