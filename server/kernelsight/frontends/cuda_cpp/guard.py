"""Compiles without waiting out a loop that would take minutes to unroll."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from kernelsight.binary.cubin import read_kernels
from kernelsight.binary.remarks import lacks_estimates, read_remarks
from kernelsight.frontends.api import Compiler
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import Job, NvccJob, Result, ToolError
from kernelsight.model.machine import LoopRemark, Target
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Place
from kernelsight.syntax.cpp.library import SYNCHRONISES
from kernelsight.syntax.cpp.text import parse, words

TOO_LARGE_TO_WAIT = 16_000
"""The probe's estimate from which a compile is given up. 11,000 takes about 10 s, and 45,000 about a minute."""
# The probe is a second compile, so it is spared where the first is both quick and small.
PROBE_AFTER_SECONDS = 2.0
CHARACTERS_PER_SECOND = 20_000
"""A compile gets a second more for each so much of the user's text, before it counts as slow."""
PROBE_FROM_INSTRUCTIONS = 1500
ESTIMATING_ARCH = "sm_90"
"""From sm_100 on, the newest toolkits' optimiser gives no sizes. That for this target does, and they are close."""

_PRAGMA = re.compile(r"#[ \t]*pragma[ \t]+unroll\b(?![ \t]*\(?\d\d?\)?[ \t]*$)[^\r\n]*\s*", re.MULTILINE)


class Guarded(NamedTuple):
    result: Result
    estimates: Mapping[str, tuple[LoopRemark, ...]]
    """By symbol, the loops that the probe found too large."""
    tamed: frozenset[Place] = frozenset()
    """Loops that were kept from unrolling in this result. A kernel that holds one has no true counts."""


def _pragmas(text: MappedText, loops: Collection[Place]) -> Iterator[tuple[re.Match[str], Place]]:
    for pragma in _PRAGMA.finditer(text):
        if (loop := text.locate(pragma.end(), pragma.end())) and loop.place in loops:
            yield pragma, loop.place


def _synchronising(unit: Unit, loops: Collection[Place]) -> Iterator[Place]:
    """The optimiser's time grows with the longest run of loads and stores, which a barrier or a shuffle ends."""
    for text in unit.texts.values() if loops else ():
        for pragma, place in _pragmas(text, loops):
            keyword = parse(text).descendant_for_byte_range(pragma.end(), pragma.end() + 1)
            if keyword and SYNCHRONISES.search(words(keyword.parent)):
                yield place


def _tame(text: MappedText, loops: Collection[Place]) -> MappedText:
    parts: list[str] = []
    done = 0
    for pragma, _ in _pragmas(text, loops):
        parts += [text.cut(done, pragma.start()), "#pragma unroll 1"]
        done = pragma.start() + len(pragma[0].rstrip())
    return MappedText.concat([*parts, text.cut(done)]) if parts else text


async def _probe(compiler: Compiler, unit: Unit, job: Job) -> dict[str, tuple[LoopRemark, ...]]:
    try:
        result = await compiler.run(job)
        if isinstance(job, NvccJob) and lacks_estimates(result.log):
            result = await compiler.run(replace(job, arch=ESTIMATING_ARCH))
    except ToolError:
        return {}  # the real compile still has its deadline
    remarks = await asyncio.to_thread(read_remarks, result.log, unit.locator(result))
    return {symbol: tuple(each for each in found if each.kind == "too large") for symbol, found in remarks.items()}


async def compile_guarded(
    compiler: Compiler, unit: Unit, target: Target, job_of: Callable[[Unit], Job], probe: Job
) -> Guarded:
    if not any(_PRAGMA.search(text) for text in unit.texts.values()):
        return Guarded(await compiler.run(job_of(unit)), {})
    started = asyncio.Event()
    real = asyncio.create_task(compiler.run(job_of(unit), started.set))
    real.add_done_callback(lambda _: started.set())
    try:
        await started.wait()
        await asyncio.wait(
            [real], timeout=PROBE_AFTER_SECONDS + sum(map(len, unit.texts.values())) / CHARACTERS_PER_SECOND
        )
        if real.done():
            result = real.result()
            given = result.cubin, result.log, target.capability[0], result.ptx
            kernels = await asyncio.to_thread(read_kernels, *given) if result.cubin else {}
            if all(kernel.instructions < PROBE_FROM_INSTRUCTIONS for kernel in kernels.values()):
                return Guarded(result, {})
        estimates = await _probe(compiler, unit, probe)
        huge = frozenset(
            each.place for found in estimates.values() for each in found if each.amount >= TOO_LARGE_TO_WAIT
        )
        huge -= await asyncio.to_thread(frozenset, _synchronising(unit, huge))
        if real.done() or not huge:
            return Guarded(await real, estimates)
    finally:
        real.cancel()
        await asyncio.gather(real, return_exceptions=True)
    tamed = replace(unit, texts={path: _tame(text, huge) for path, text in unit.texts.items()})
    return Guarded(await compiler.run(job_of(tamed)), estimates, huge)
