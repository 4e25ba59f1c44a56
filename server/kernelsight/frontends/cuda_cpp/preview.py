"""Early counts for the kernel that is being edited: NVRTC compiles it alone while nvcc compiles the whole file.

NVRTC takes code that nvcc rejects, and its counts can differ. So a preview is labelled, and gives no error or finding.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace

from kernelsight.frontends.api import Compiler
from kernelsight.frontends.cuda_cpp import instances, jobs
from kernelsight.frontends.cuda_cpp.errors import parse_errors
from kernelsight.frontends.cuda_cpp.guard import Guarded
from kernelsight.frontends.cuda_cpp.instances import Instance
from kernelsight.frontends.cuda_cpp.kernels import Reader, read_entry
from kernelsight.frontends.cuda_cpp.slices import Part, Slice
from kernelsight.model.jobs import Job, ToolError
from kernelsight.model.kernel import Kernel
from kernelsight.syntax.cpp.declarations import Declared

PREVIEW = "Preview:"
"""What the note of every preview starts with."""
NOTE = f"{PREVIEW} NVRTC compiled this kernel alone. nvcc has not confirmed it, and its counts can differ."
MAX_KERNELS = 8
"""With more instantiations than this, a preview would be no quicker than nvcc."""
MAX_ROUNDS = 3


def _instances(kernels: Sequence[Declared], symbols: Collection[str]) -> list[Instance]:
    """Host code is cut, so a template gets the instantiations that nvcc gave it last."""
    found = []
    for kernel in kernels:
        entries = (read_entry(symbol) for symbol in symbols if kernel.name in symbol) if kernel.template else ()
        names = [f"{each.name}<{', '.join(each.template)}>" for each in entries if each.name == kernel.name]
        found += [Instance(kernel, name) for name in (names if kernel.template else [kernel.name])]
    return found


def _slice(reader: Reader, wanted: list[Instance]) -> Slice:
    cut = Slice(reader.unit)
    cut.wanted = wanted
    others = {each.name for each in reader.unit.declarations.kernels} - {each.kernel.name for each in wanted}
    for path, items in reader.unit.outlines.items():
        unwanted = (item for item in items if item.function in others or instances.PIN in item.code)
        cut.casualties |= {Part(path, item): "" for item in unwanted}
    return cut


def _job(cut: Slice) -> Job:
    return jobs.slice_for_nvrtc((), cut.cut(), quick=True)


def _read(reader: Reader, wanted: Sequence[Instance], guarded: Guarded) -> list[Kernel]:
    spans = {each.kernel.span for each in wanted}
    subjects = replace(reader, owns=spans.__contains__, unlisted=False).outcome(guarded).subjects
    return [replace(each.kernel, notes=(NOTE,), loops=(), preview=True) for each in subjects if each.kernel.binary]


async def preview(
    reader: Reader, edited: Sequence[Kernel], symbols: Collection[str], compiler: Compiler
) -> list[Kernel]:
    """Nothing where NVRTC cannot compile them. `symbols` are those of the last build that compiled.

    Where no kernel's own text was edited, the edit may reach any. It may also have changed template arguments.
    """
    spans = {each.span for each in edited}
    chosen = [each for each in reader.defined if (each.span in spans if edited else not each.template)]
    wanted = _instances(chosen, symbols)
    if not 0 < len(wanted) <= MAX_KERNELS:
        return []
    cut = await asyncio.to_thread(_slice, reader, wanted)
    try:
        for _ in range(MAX_ROUNDS):
            result = await compiler.run(await asyncio.to_thread(_job, cut))
            if result.cubin:
                return await asyncio.to_thread(_read, reader, wanted, Guarded(result, {}))
            before = len(cut.casualties)
            await asyncio.to_thread(cut.narrow, parse_errors(result))
            if len(cut.casualties) == before:
                break
    except ToolError:
        pass  # nvcc needs no NVRTC
    return []
