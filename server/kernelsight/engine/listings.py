"""Gives kernels their listings. One whose code is unchanged keeps its listing, wherever its lines have moved."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from kernelsight.binary.opcodes import mix
from kernelsight.binary.ptx.text import line_marks
from kernelsight.binary.sass import read_listing
from kernelsight.engine.jobs import store
from kernelsight.frontends.api import Compiler, Subject
from kernelsight.model.jobs import DisassemblyJob
from kernelsight.model.machine import Binary, Instruction, Listing
from kernelsight.model.text import Place
from kernelsight.toolchain.identity import identity


class _Wanted(NamedTuple):
    subject: Subject
    binary: Binary
    key: str
    """Empty if there is no PTX to tell its lines by."""
    places: list[Place]
    """The user's lines, in the order in which the PTX first marks them. A kept listing has numbers in this list."""


def _wanted(subject: Subject, binary: Binary, tool: str) -> _Wanted:
    locate, numbers = cache(subject.locate), dict[Place | None, int]({None: -1})
    marks = line_marks(binary.ptx, binary.symbol)
    pattern = [numbers.setdefault(locate(*mark), len(numbers)) for mark in marks]
    lost = [a[1] == b[1] for a, b in pairwise(marks)]  # ptxas drops a step to the same line number of another file
    key = store.key(tool, subject.kernel.target.arch, binary.symbol, binary.digest, pattern, lost) if marks else ""
    return _Wanted(subject, binary, key, list(filter(None, numbers)))


def _recalled(wanted: _Wanted) -> Listing | None:
    if not wanted.key or (kept := store.get(wanted.key)) is None:
        return None
    chains = [tuple(wanted.places[number] for number in chain) for chain in kept[0]]
    return Listing(tuple(Instruction._make((*head, chains[chain], *tail)) for head, chain, tail in kept[1]))


def _read(wanted: _Wanted, disassembly: str) -> Listing:
    listing = read_listing(disassembly, wanted.binary.symbol, wanted.subject.locate)
    chains, numbers = dict[tuple[Place, ...], int](), {place: at for at, place in enumerate(wanted.places)}
    rows = [(each[:4], chains.setdefault(each.places, len(chains)), each[5:]) for each in listing.instructions]
    if wanted.key and all(place in numbers for chain in chains for place in chain):
        store.put(wanted.key, ([[numbers[place] for place in chain] for chain in chains], rows))
    return listing


def disassembly_job(binaries: Sequence[Binary]) -> DisassemblyJob:
    """Of some kernels of one cubin."""
    return DisassemblyJob(binaries[0].cubin, tuple(sorted({number for each in binaries for number in each.functions})))


async def with_listings(subjects: Sequence[Subject], compiler: Compiler) -> list[Subject]:
    """The subjects are of one cubin. nvdisasm lists only those that are new. Raises ToolError."""
    tool = await identity(DisassemblyJob(b""))

    def recall() -> list[tuple[_Wanted, Listing | None]]:
        wanted = (_wanted(each, each.kernel.binary, tool) for each in subjects if each.kernel.binary)
        return [(each, _recalled(each)) for each in wanted]

    found, disassembly = await asyncio.to_thread(recall), ""
    if missing := [wanted.binary for wanted, listing in found if listing is None]:
        disassembly = (await compiler.run(disassembly_job(missing))).log

    def finish() -> list[Subject]:
        listings = ((wanted.subject, listing or _read(wanted, disassembly)) for wanted, listing in found)
        return [subject.updated(listing=listing, mix=mix(listing.instructions)) for subject, listing in listings]

    return await asyncio.to_thread(finish)
