"""Compiles each instantiation of some projects alone, and compares its machine code with nvcc's of the whole file."""

from __future__ import annotations

import argparse
import asyncio
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median

from kernelsight.binary.cubin import read_kernels
from kernelsight.binary.identity import instruction_bytes
from kernelsight.engine import analysis
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.jobs.compiler import JobCompiler, Runner
from kernelsight.frontends.api import Context
from kernelsight.frontends.cuda_cpp.alone import cut_job
from kernelsight.frontends.cuda_cpp.kernels import read_entry
from kernelsight.frontends.cuda_cpp.plan import NvccBuild
from kernelsight.model.kernel import Kernel
from kernelsight.model.machine import Target
from kernelsight.model.snapshot import Snapshot

TARGET = Target("sm_90", "setting")


async def compare(build: NvccBuild, kernel: Kernel, compiler: JobCompiler, times: list[float]) -> tuple[str, str]:
    whole, began = kernel.binary, time.monotonic()
    unit = next(each.unit for each in build.readers if each.unit.main == kernel.recipe.main)
    result = await compiler.run(cut_job(unit, kernel.recipe, [whole.symbol]))
    times.append(time.monotonic() - began)
    found = read_kernels(result.cubin, result.log, TARGET.capability[0]).values() if result.cubin else ()
    alone = next((each for each in found if read_entry(each.symbol) == read_entry(whole.symbol)), None)
    if alone is None:
        return "not taken", " | ".join([each for each in result.log.splitlines() if "error" in each][:3]) or result.log
    if (alone.resources, alone.instructions) != (whole.resources, whole.instructions):
        return "other counts", f"{whole.instructions}, {whole.resources}; alone {alone.instructions}, {alone.resources}"
    if instruction_bytes(alone.cubin, alone.symbol) != instruction_bytes(whole.cubin, whole.symbol):
        return "other bytes, same counts", ""
    return "same bytes", ""


async def project(folder: Path, options: argparse.Namespace) -> None:
    runner, tally, times = Runner(), Counter(), []
    turns = asyncio.Semaphore(min(runner.workers, 4))

    async def file(path: Path) -> None:
        snapshot = Snapshot()
        context = Context(snapshot, settings_for(path, snapshot, {"flags": options.flag, "timeout": 600}), TARGET)
        compiler = JobCompiler(runner, context.settings)
        async with turns:
            for build in analysis.plan(snapshot.read(path), context):
                by_definition = {}
                for subject in (await analysis.compile_build(build, compiler)).subjects:
                    if subject.kernel.binary and subject.kernel.recipe:
                        by_definition.setdefault(subject.kernel.span, []).append(subject.kernel)
                kernels = [k for each in by_definition.values() for k in each[:: -(-len(each) // options.most)]]
                verdicts = await analysis.together(compare(build, each, compiler, times) for each in kernels)
                for kernel, (verdict, why) in zip(kernels, verdicts, strict=True):
                    tally[verdict] += 1
                    if verdict != "same bytes":
                        print(f"{path.name}: {kernel.name} {kernel.signature[:40]}: {verdict}: {why}", file=sys.stderr)

    paths = sorted(folder.rglob("*.cu*")) if folder.is_dir() else [folder]
    await analysis.together(file(path) for path in paths if path.suffix in (".cu", ".cuh"))
    taken = tally.total() - tally["not taken"]
    same = f"{tally['same bytes']} ({tally['same bytes'] / max(taken, 1):.1%}) have nvcc's bytes"
    print(f"{folder.name}: {taken} of {tally.total()} are taken; {same}; {tally['other counts']} have other counts")
    print(f"  median {median(times or [0]):.2f} s, queueing included", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--flag", action="append", help="for nvcc, as in --flag=-Iinclude")
    parser.add_argument("--most", type=int, default=10**6, help="instantiations of one template, evenly spread")
    arguments = parser.parse_args()
    for each in arguments.projects:
        asyncio.run(project(each.resolve(), arguments))
