"""One kernel, compiled for each of the common architectures."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from kernelsight.engine import analysis
from kernelsight.engine.jobs.compiler import JobCompiler
from kernelsight.frontends.api import Context
from kernelsight.model.kernel import Kernel
from kernelsight.model.machine import Target, family
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source

ARCHITECTURES = {
    "sm_75": "T4, RTX 20",
    "sm_80": "A100",
    "sm_86": "A10, RTX 30",
    "sm_89": "L4, L40, RTX 40",
    "sm_90": "H100, H200",
    "sm_100": "B200",
    "sm_120": "RTX 50",
}


async def _compiled(kernel: Kernel, source: Source, context: Context, compiler: JobCompiler) -> Kernel:
    if context.target.arch == kernel.target.arch:
        return kernel
    builds = await asyncio.to_thread(analysis.plan, source, context)
    builds = [each for each in builds if not each.kernels or any(k.key == kernel.key for k in each.kernels)]
    outcomes = await analysis.together(analysis.compile_build(build, compiler) for build in builds)
    same = [each.kernel for outcome in outcomes for each in outcome.subjects if each.kernel.span == kernel.span]
    found = next((each for each in same if each.signature == kernel.signature), None)
    if found and found.target.capability != context.target.capability:
        return replace(found, target=context.target, binary=None, listing=None, reason=f"it needs {found.target.arch}")
    if found and found.binary:
        return found
    errors = (problem.message for outcome in outcomes for problem in outcome.problems)
    reason = next(errors, None) or next((each.reason for each in same if each.reason), "it is not compiled there")
    return replace(kernel, target=context.target, binary=None, listing=None, reason=reason)


async def across(kernel: Kernel, source: Source, snapshot: Snapshot, compiler: JobCompiler) -> list[Kernel]:
    """Oldest first, with the kernel's own target among them."""
    archs = {family(arch): arch for arch in (*ARCHITECTURES, kernel.target.arch)}
    targets = [Target(arch, "setting") for arch in archs.values()]
    return await analysis.together(
        _compiled(kernel, source, Context(snapshot, compiler.settings, target), compiler)
        for target in sorted(targets, key=lambda target: target.capability)
    )
