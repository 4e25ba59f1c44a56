"""One address space for all memory. Each array lies alone in a wide window, so an address tells its array."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from kernelsight.dryrun.doubts import OPAQUE, UNSET, Doubt, Lanes, StopError, collapsed
from kernelsight.dryrun.integers import UNSIGNED
from kernelsight.dryrun.sample import Sample
from kernelsight.model.dry_run import Memory

WIDE, NARROW = 40, 25
"""The bits of a window: for any array, and for one in shared memory, whose addresses have 32 bits."""
ALLOCATED = 256
"""What an allocation is aligned to."""
MAX_DYNAMIC = 100 << 10
"""The bytes that are kept of dynamic shared memory of an unknown size."""
MAX_KEPT = 8 << 20
"""For all the lanes' copies of one variable."""


class Region:
    """An array. Those in shared and local memory keep what is written to them, and others only if they are filled."""

    def __init__(self, memory: Memory, base: int, alignment: int, sample: Sample) -> None:
        self.memory, self.base, self.alignment = memory, base, alignment
        self.element, self.element_bytes = "", 0
        """Its dtype, if it was passed with one."""
        self.room = MAX_DYNAMIC if memory.size is None else memory.size
        self._stride = -(-self.room // 16) * 16
        owners = {"shared": sample.slot, "local": sample.lanes, "param": sample.lanes}.get(memory.space)
        self._owners = np.zeros_like(sample.lanes) if owners is None else owners
        self._bytes = self._stride * (int(self._owners[-1]) + 1)
        self.keeps = owners is not None and self._bytes <= MAX_KEPT
        self._grain = 4
        """The bytes that share one doubt."""
        self.haze = 0
        """The doubt of all its contents, as stores may have happened that were not run."""
        self.written = False
        self.maybe_written = False
        """Then no part of it is known to be unset."""
        self.counter = 0
        """Where it keeps nothing: how many atomics have updated it."""

    @cached_property
    def data(self) -> Lanes:
        return np.zeros(self._bytes, np.uint8)

    @cached_property
    def _doubts(self) -> Lanes:
        return np.full(self._bytes // self._grain, UNSET, np.uint32)

    @cached_property
    def _starts(self) -> Lanes:
        return self._owners * self._stride

    def fill(self, contents: bytes) -> None:
        self.keeps = self.written = True
        self.data[: len(contents)] = np.frombuffer(contents, np.uint8)
        self._doubts[:] = 0

    def positions(self, lanes: Lanes, offsets: Lanes) -> Lanes:
        """In `data`."""
        return self._starts[lanes] + offsets

    def read(self, positions: Lanes, width: int) -> tuple[Lanes, Doubt]:
        """A value is unset only if all of it is: a structure may be copied with its padding."""
        grains = positions // self._grain
        doubt = unset = self._doubts[grains]
        for step in range(1, width // self._grain):
            more = self._doubts[grains + step]
            doubt, unset = doubt | more, unset & more
        if width > self._grain:
            doubt = np.where((doubt ^ unset) & UNSET, doubt ^ UNSET | OPAQUE, doubt)
        return self.data.view(UNSIGNED[8 * width])[positions // width], collapsed(doubt)

    def write(self, positions: Lanes, value: Lanes, doubt: Doubt) -> None:
        width = value.dtype.itemsize
        if width < self._grain:
            self._doubts, self._grain = self._doubts.repeat(self._grain // width), width
        self.data.view(value.dtype)[positions // width] = value
        grains = positions // self._grain
        for step in range(width // self._grain):
            self._doubts[grains + step] = doubt


def _window(address: Lanes) -> Lanes:
    """Windows of shared memory have negative numbers."""
    wide = address + (1 << WIDE - 1) >> WIDE
    return np.where(wide == 0, -(address + (1 << NARROW - 1) >> NARROW), wide)


class AddressSpace:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._windows: dict[int, Region] = {}
        self._shared = self._others = 0
        self.named: dict[str, Region] = {}

    def __iter__(self) -> Iterator[Region]:
        return iter(self._windows.values())

    def add(self, memory: Memory, alignment: int) -> Region:
        if memory.space == "shared":
            self._shared += 1
            window, base = -self._shared, self._shared << NARROW
            if base >> 31:
                raise StopError("it has too many variables in shared memory")
        else:
            self._others += 1
            window = 2 * self._others + 1  # odd, so that the sum or difference of two pointers is in no window
            base = window << WIDE
        self._windows[window] = Region(memory, base, alignment, self._sample)
        return self._windows[window]

    def at(self, address: int) -> Region | None:
        wide = address + (1 << WIDE - 1) >> WIDE
        return self._windows.get(wide or -(address + (1 << NARROW - 1) >> NARROW))

    def split(self, addresses: Lanes) -> Iterator[tuple[Region, Lanes]]:
        """The regions that some addresses are in, and which are in each."""
        windows = _window(addresses)
        for window in self._windows.keys() & np.unique(windows).tolist():
            yield self._windows[window], windows == window

    def blur(self, stored: Iterable[str], updated: Iterable[str], doubt: int) -> None:
        """Some variables may have had stores, or atomics, that were not run."""
        for region in filter(None, map(self.named.get, stored)):
            region.haze, region.maybe_written = region.haze | doubt, True
        for region in filter(None, map(self.named.get, updated)):
            region.haze |= doubt
