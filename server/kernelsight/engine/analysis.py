"""From a snapshot to machine code: plan, compile and disassemble."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Coroutine, Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar

from kernelsight.engine.listings import with_listings
from kernelsight.frontends.api import Build, Compiler, Context, Outcome, Subject
from kernelsight.frontends.registry import FRONTENDS
from kernelsight.model.crashes import crashed
from kernelsight.model.jobs import ToolError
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
    subjects, by_cubin = list(outcome.subjects), dict[bytes, list[int]]()
    for at, subject in enumerate(subjects):
        if subject.kernel.binary:
            by_cubin.setdefault(subject.kernel.binary.cubin, []).append(at)

    async def of_cubin(numbers: list[int]) -> None:
        given = [subjects[at] for at in numbers]
        try:
            listed = await with_listings(given, compiler)
        except ToolError as error:
            listed = [replace(each, kernel=each.kernel.failed(Failure.of(error))) for each in given]
        for at, subject in zip(numbers, listed, strict=True):
            subjects[at] = subject

    await together(map(of_cubin, by_cubin.values()))
    return replace(outcome, subjects=subjects)


async def compile_some(
    path: Path, names: Collection[str], context: Context, compiler: Compiler, signatures: Collection[str] = ()
) -> tuple[list[Outcome], set[str]]:
    """Compile the builds of a file that hold the kernels with some keys. Also gives the keys that were left out.

    Where the builds have all of `signatures`, those with only others are left out too.
    """
    source = context.snapshot.read(path)
    builds = await asyncio.to_thread(plan, source, context) if source else []
    held = [{kernel.signature for kernel in build.kernels if kernel.key in names} for build in builds]
    exact = bool(signatures) and set(signatures) <= set().union(*held)
    wanted = [
        not build.kernels or (not own.isdisjoint(signatures) if exact else bool(own))
        for build, own in zip(builds, held, strict=True)
    ]
    outcomes = await together(compile_build(build, compiler) for build in compress(builds, wanted))
    return outcomes, {
        kernel.key for build, taken in zip(builds, wanted, strict=True) if not taken for kernel in build.kernels
    }
