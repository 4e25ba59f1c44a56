"""Finds pairs of accesses of one cell by different threads, of which one writes, with nothing to order them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernelsight.dryrun.costs import WARP
from kernelsight.dryrun.doubts import (
    COMMON,
    DATA,
    LOADED,
    OPAQUE,
    ORDER,
    SCALAR,
    UNDEFINED,
    Doubt,
    Lanes,
    basis_of,
    spread,
    union,
    without,
)
from kernelsight.dryrun.racy_reads import RacyReads
from kernelsight.dryrun.sample import Sample
from kernelsight.dryrun.sites import Touch
from kernelsight.model.dry_run import Event, Fault, FaultKind

_READ, _WRITE, _ATOMIC = range(3)
_ACTIONS = {"read": _READ, "write": _WRITE, "atomic": _ATOMIC}
_UNKNOWN_PATH = OPAQUE | ORDER | UNDEFINED
_UNKNOWN_ADDRESS = _UNKNOWN_PATH | SCALAR | COMMON
_CROWDED = 16
"""Updates under a condition on the data must outnumber an array's cells so many times to be sure to collide."""


class Record(NamedTuple):
    touch: Touch
    barriers: int
    """How many came before it."""
    meetings: int
    """The same, with those of warps."""
    values: Lanes
    """Of a store: equal where the lanes store the same."""
    doubt: Doubt
    """Of those values."""


def _ends(keys: Lanes, among: Lanes, rank: Lanes, asked: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Those of `asked` whose key some of `among` have, and for each the least and the greatest of those by `rank`."""
    order = among[np.lexsort((rank[among], keys[among]))]
    ordered, wanted = keys[order], keys[asked]
    first = np.minimum(np.searchsorted(ordered, wanted), len(order) - 1)
    found = ordered[first] == wanted
    last = np.searchsorted(ordered, wanted[found], side="right") - 1
    return asked[found], order[first[found]], order[last]


class _Entries:
    """One array's accesses, with an entry for each lane and cell. An entry's number tells its time."""

    def __init__(self, records: Sequence[Record], sample: Sample) -> None:
        self._records, self._sample = records, sample
        self.memory = records[0].touch.region.memory
        self._grain = min(each.touch.site.width for each in records)
        self._spans = [each.touch.site.width // self._grain for each in records]
        sizes = [len(each.touch.lanes) * span for each, span in zip(records, self._spans, strict=True)]
        self.record = np.arange(len(records)).repeat(sizes)
        self.lane = self._column([each.touch.lanes for each in records])
        self.cell = np.concatenate(
            [
                e.touch.offsets // self._grain + at
                for e, span in zip(records, self._spans, strict=True)
                for at in range(span)
            ]
        )
        if self.memory.space == "shared":
            self.cell = self.cell * len(sample.blocks) + sample.slot[self.lane]
        self.action = self._of_records([_ACTIONS[each.touch.site.action] for each in records])

    def _column(self, parts: Sequence[Lanes]) -> Lanes:
        return np.concatenate([part for part, span in zip(parts, self._spans, strict=True) for _ in range(span)])

    def _doubts(self, parts: Sequence[Doubt]) -> Lanes:
        return self._column([spread(part, len(e.touch.lanes)) for part, e in zip(parts, self._records, strict=True)])

    def _of_records(self, values: Sequence[int]) -> Lanes:
        return np.array(values)[self.record]

    @cached_property
    def address_doubt(self) -> Lanes:
        return self._doubts([each.touch.doubt for each in self._records])

    @cached_property
    def control(self) -> Lanes:
        return self._doubts([each.touch.control for each in self._records])

    @cached_property
    def value_doubt(self) -> Lanes:
        return self._doubts([each.doubt for each in self._records])

    @cached_property
    def value(self) -> Lanes:
        nothing = np.zeros(self._sample.size, np.uint64)
        return self._column([nothing[: len(e.touch.lanes)] if e.values is None else e.values for e in self._records])

    @cached_property
    def strong(self) -> Lanes:
        return self._of_records([each.touch.site.strong for each in self._records])

    @cached_property
    def _adds(self) -> Lanes:
        return self._of_records([each.touch.site.adds for each in self._records])

    @cached_property
    def mark(self) -> Lanes:
        return self._of_records([each.touch.site.mark for each in self._records])

    @cached_property
    def _own_writes(self) -> tuple[Lanes, Lanes]:
        """For each entry, the first and the last in which its thread writes the same cell; -1 if there is none."""
        every = np.arange(len(self.cell))
        first, last = np.full(len(every), -1), np.full(len(every), -1)
        found, first[found], last[found] = _ends(self.cell << 13 | self.lane, every[self.action != _READ], every, every)
        return first, last

    @cached_property
    def _before_atomics(self) -> Lanes:
        """The marks of loads that may only test whether an atomic is needed, or give a swap its first try."""
        last = self._own_writes[1]
        followed = (self.action == _READ) & (last > np.arange(len(last))) & (self.action[last] == _ATOMIC)
        return np.unique(self.mark[followed])

    def pairs(self, keys: Lanes, who: Lanes, usable: Lanes) -> tuple[Lanes, Lanes]:
        """Entries that write, and others with the same key and another `who`."""
        writers, others = [usable[:0]], [usable[:0]]
        actions = self.action[usable]
        for writes, asked in (
            (usable[actions == _WRITE], usable),
            (usable[actions == _ATOMIC], usable[actions == _READ]),
        ):
            if len(writes) and len(asked):
                found, *ends = _ends(keys, writes, who, asked)
                for end in ends:
                    apart = who[end] != who[found]
                    writers.append(end[apart])
                    others.append(found[apart])
        return np.concatenate(writers), np.concatenate(others)

    def scopes(self) -> Iterator[tuple[FaultKind, Lanes, Lanes]]:
        """Keys that are equal where nothing orders two accesses, and who makes each: a warp, a block or a lane."""
        sample, warp = self._sample, self.lane // WARP
        barriers = self._of_records([each.barriers for each in self._records])
        meetings = self._of_records([each.meetings for each in self._records])
        slot, cell = sample.slot[self.lane], self.cell - self.cell.min()
        yield "race", (cell * (barriers.max() + 1) + barriers) * len(sample.blocks) + slot, warp
        if self.memory.space == "global":
            yield "race", cell, slot
        yield "warp race", (cell * (meetings.max() + 1) + meetings) * (sample.size // WARP) + warp, self.lane

    def _must_collide(self, writer: Lanes) -> Lanes:
        """Whether more threads of the launch update the array than it has cells."""
        if self.memory.size is None:
            return np.zeros(len(writer), bool)
        threads = np.array([self._sample.weights[each.touch.lanes].sum() for each in self._records])[
            self.record[writer]
        ]
        return threads > self.memory.size // self._grain * np.where(self.control[writer] & LOADED, _CROWDED, 1)

    def is_before_atomic(self, writer: Lanes, other: Lanes) -> Lanes:
        return (self.action[writer] == _ATOMIC) & np.isin(self.mark[other], self._before_atomics)

    def is_of_one_cell(self, entry: int) -> bool:
        touch = self._records[self.record[entry]].touch
        return bool(self.control[entry] & LOADED) and len(touch.lanes) > 2 and not np.ptp(touch.offsets)

    def judged(self, writer: Lanes, other: Lanes) -> tuple[Lanes, Lanes]:
        """Which pairs are races for nearly any data, and which are two updates of one cell."""
        reads, same = self.action[other] == _READ, self.value[writer] == self.value[other]
        first, last = (each[other] for each in self._own_writes)
        by_atomic = self.action[writer] == _ATOMIC
        harmless = self.strong[writer] & self.strong[other] | (self.action[other] == _WRITE) & same
        harmless |= reads & ~by_atomic & (first >= 0) & (first < other) & (self.value[first] == self.value[writer])
        before_atomic = self.is_before_atomic(writer, other)
        harmless |= before_atomic & ~self._adds[writer]
        varies = self.value_doubt[writer] != 0
        update = reads & ~by_atomic & (last > other) & (self.action[last] == _WRITE) & varies

        chosen = [self.control[each] & LOADED != 0 for each in (writer, other)]
        scattered = [self.address_doubt[each] & DATA != 0 for each in (writer, other)]
        conditional, indexed = chosen[0] | chosen[1], scattered[0] | scattered[1]
        if self.memory.space == "global":
            likely = np.where(
                indexed,
                update & scattered[0] & scattered[1] & self._must_collide(writer),
                ~conditional | update | before_atomic,
            )
        else:
            two_stores = self.action[other] == _WRITE
            raises_flag = reads & chosen[0] & ~varies & (other < writer)
            by_index = (scattered[0] ^ scattered[1]) & ~two_stores & ~conditional
            by_condition = ~(two_stores & chosen[0] & chosen[1]) & ~raises_flag
            likely = update | np.where(indexed, by_index, by_condition)
        return likely & ~harmless, update

    def doubt(self, writer: Lanes, other: Lanes) -> Lanes:
        doubt = self.address_doubt[writer] | self.address_doubt[other] | self.control[writer] | self.control[other]
        values_may_agree = (self.action[other] == _WRITE) & (self.value_doubt[writer] | self.value_doubt[other] != 0)
        return doubt | np.where(values_may_agree, np.uint32(DATA), np.uint32(0))

    def offset(self, entry: Lanes) -> Lanes:
        cell = self.cell[entry] // len(self._sample.blocks) if self.memory.space == "shared" else self.cell[entry]
        return cell * self._grain

    def event(self, entry: int) -> Event:
        site = self._records[self.record[entry]].touch.site
        return self._sample.event(site.mark, self.lane[entry], site.action, self.offset(entry), self._grain)


def search(records: Sequence[Record], sample: Sample, reads: RacyReads) -> Iterator[Fault]:
    """One fault for each pair of marks. The records are of one array, and for shared memory of one barrier interval."""
    entries = _Entries(records, sample)
    usable = np.arange(len(entries.cell))
    if any(union(e.touch.doubt) & _UNKNOWN_ADDRESS or union(e.touch.control) & _UNKNOWN_PATH for e in records):
        unknown = entries.address_doubt & _UNKNOWN_ADDRESS
        if entries.memory.space == "global":  # an index that comes from data is judged by the number of cells alone
            unknown = np.where(entries.address_doubt & DATA, without(unknown, SCALAR), unknown)
        usable = usable[(unknown == 0) & (entries.control & _UNKNOWN_PATH == 0)]
    if not len(entries.pairs(entries.cell, entries.lane, usable)[0]):
        return
    for kind, keys, who in entries.scopes():
        writer, other = entries.pairs(keys, who, usable)
        if not len(writer):
            continue
        racing, update = entries.judged(writer, other)
        writer, other, update = writer[racing], other[racing], update[racing]
        doubt = entries.doubt(writer, other)
        reads.add(entries.memory, entries.mark[other], entries.lane[other], entries.offset(other))
        order = np.lexsort((other, ~update, entries.action[other] != _READ, doubt != 0))
        marks = (entries.mark[writer] << 24 | entries.mark[other])[order]
        for at in order[np.sort(np.unique(marks, return_index=True)[1])]:
            first, second = (entries.event(each) for each in sorted((writer[at], other[at])))
            yield Fault(kind, basis_of(int(doubt[at])), first, second, entries.memory)._replace(
                update=bool(update[at]),
                one_cell=entries.is_of_one_cell(writer[at]),
                before_atomic=bool(entries.is_before_atomic(writer[at], other[at])),
            )
