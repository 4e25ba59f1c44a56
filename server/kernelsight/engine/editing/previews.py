"""Counts for the kernel that is being edited, ahead of the true ones. They are labelled, and for editors only."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from kernelsight.engine import analysis
from kernelsight.engine.editing.focus import Focus
from kernelsight.engine.editing.versions import PreviousVersion
from kernelsight.frontends.api import Build, Compiler, Context, PreviewedBuild
from kernelsight.model.kernel import Kernel
from kernelsight.model.snapshot import Snapshot

MAX_BUILDS = 2
_NOTE = "Preview: this kernel was compiled before the rest of its file was read, which can change its counts."


def is_preview(kernel: Kernel) -> bool:
    return kernel.preview


async def by_nvrtc(build: Build, edited: Sequence[Kernel], before: PreviousVersion, compiler: Compiler) -> list[Kernel]:
    """Nothing for a build that is not nvcc's."""
    if not isinstance(build, PreviewedBuild):
        return []
    return await build.preview(edited, [each.symbol for each in before.kernels], compiler)


def _edited(part: Focus, context: Context) -> list[tuple[Build, list[Kernel]]]:
    snapshot = Snapshot(context.snapshot.overlays | {part.source.path: part.source})
    found = [
        (build, [kernel for kernel in build.kernels if any(span.touches(part.edit) for span in kernel.extent)])
        for build in analysis.plan(part.source, replace(context, snapshot=snapshot))
    ]
    return [each for each in found if each[1]]


async def of_part(part: Focus, before: PreviousVersion, context: Context, compiler: Compiler) -> list[Kernel]:
    """In Python these are mostly the very jobs that the whole file gives, which then run only once."""

    async def compiled(build: Build, edited: list[Kernel]) -> list[Kernel]:
        if isinstance(build, PreviewedBuild):
            return await by_nvrtc(build, edited, before, compiler)
        kernels = (subject.kernel for subject in (await analysis.compile_build(build, compiler)).subjects)
        return [replace(each, notes=(_NOTE, *each.notes), preview=True) for each in kernels if each.binary]

    builds = await asyncio.to_thread(_edited, part, context)
    found = await analysis.together(compiled(*each) for each in builds[:MAX_BUILDS])
    return [kernel for kernels in found for kernel in kernels]
