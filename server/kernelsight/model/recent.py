"""Memoises what is read from texts. Unlike `lru_cache`, it does not fill up with the versions that typing leaves."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

KEPT_EDITS, KEPT_SECONDS = 4, 2.0
"""An entry is dropped once it has gone unused for both this many edits and this long."""


class _Entry(NamedTuple):
    value: Any
    edit: int
    time: float


_tables: list[dict[Hashable, _Entry]] = []
_lock = threading.Lock()
_edits = 0


class _Memo(Generic[P, T]):
    def __init__(self, size: int, function: Callable[P, T]) -> None:
        self._size, self.__wrapped__ = size, function
        self._table: dict[Hashable, _Entry] = {}
        _tables.append(self._table)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        """Threads that ask at once all get the same object."""
        key = args, *kwargs.items()
        found = self._table.get(key)
        value: T = found.value if found else self.__wrapped__(*args, **kwargs)
        with _lock:
            value = found.value if (found := self._table.pop(key, None)) else value
            self._table[key] = _Entry(value, _edits, time.monotonic())
            if len(self._table) > self._size:
                del self._table[next(iter(self._table))]
        return value


def recent(size: int) -> Callable[[Callable[P, T]], _Memo[P, T]]:
    return lambda function: _Memo(size, function)


def note_edit() -> None:
    global _edits
    with _lock:
        _edits += 1
        before = time.monotonic() - KEPT_SECONDS
        for table in _tables:
            for key in [key for key, each in table.items() if each.edit < _edits - KEPT_EDITS and each.time < before]:
                del table[key]
