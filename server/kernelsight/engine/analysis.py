"""From a snapshot to machine code: plan, compile and disassemble."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Coroutine, Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar

from kernelsight.binary.sass import read_listing
from kernelsight.frontends.api import Build, Compiler, Context, Outcome, Subject
from kernelsight.frontends.registry import FRONTENDS
from kernelsight.model.crashes import crashed
from kernelsight.model.jobs import DisassemblyJob, ToolError
from kernelsight.model.kernel import Failure
from kernelsight.model.text import Source

T = TypeVar("T")


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run concurrently. Nothing is left running when this returns, fails or is cancelled."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in work]
    return [task.result() for task in tasks]


def plan(source: Source, context: Context) -> list[Build]:
    return [build for frontend in FRONTENDS for build in frontend(source, context)]


async def compile_build(build: Build, compiler: Compiler) -> Outcome:
    """What goes wrong is in the outcome."""
    try:
        return await build.run(compiler)
    except ToolError as error:
        return Outcome([Subject(kernel.failed(Failure.of(error))) for kernel in build.kernels])
    except Exception as error:
        if not build.kernels:
            raise
        crash = crashed("compiling", build.kernels[0].span, error, build.kernels[0].name)
        unchecked = [Subject(replace(kernel, reason="Kernelsight itself failed")) for kernel in build.kernels]
        return Outcome(unchecked, crashes=[crash])


async def disassemble(outcome: Outcome, compiler: Compiler) -> Outcome:
    subjects = []
    for subject in outcome.subjects:
        if binary := subject.kernel.binary:
            try:
                text = (await compiler.run(DisassemblyJob(binary.cubin))).log
                subject = subject.updated(
                    listing=await asyncio.to_thread(read_listing, text, binary.symbol, subject.locate)
                )
            except ToolError as error:
                subject = replace(subject, kernel=subject.kernel.failed(Failure.of(error)))
        subjects.append(subject)
    return replace(outcome, subjects=subjects)


async def compile_some(
    path: Path, names: Collection[str], context: Context, compiler: Compiler
) -> tuple[list[Outcome], set[str]]:
    """Compile the builds of a file that hold some kernels. Also gives the names of the kernels that were left out."""
    source = context.snapshot.read(path)
    builds = await asyncio.to_thread(plan, source, context) if source else []
    wanted = [not build.kernels or any(kernel.name in names for kernel in build.kernels) for build in builds]
    outcomes = await together(compile_build(build, compiler) for build in compress(builds, wanted))
    return outcomes, {
        kernel.name for build, taken in zip(builds, wanted, strict=True) if not taken for kernel in build.kernels
    }
