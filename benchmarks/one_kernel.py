"""Compiles each instantiation of some projects alone, and compares its machine code with nvcc's of the whole file."""

from __future__ import annotations

import argparse
import asyncio
import re
import sys
from collections import Counter
from pathlib import Path

from kernelsight.binary.cubin import read_kernels
from kernelsight.binary.identity import instruction_bytes
from kernelsight.binary.sass import read_listing
from kernelsight.engine import analysis
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.jobs.compiler import JobCompiler, Runner
from kernelsight.frontends.api import Context
from kernelsight.frontends.cuda_cpp.cuts import cut_job
from kernelsight.frontends.cuda_cpp.kernels import read_entry
from kernelsight.frontends.cuda_cpp.plan import NvccBuild
from kernelsight.model.jobs import DisassemblyJob
from kernelsight.model.kernel import Kernel
from kernelsight.model.machine import Binary, Target
from kernelsight.model.snapshot import Snapshot

TARGET = Target("sm_90", "setting")


async def instructions(binary: Binary, compiler: JobCompiler) -> list[str]:
    """Without labels, and without the slots in the module's table of addresses, which all its kernels share."""
    listing = read_listing((await compiler.run(DisassemblyJob(binary.cubin))).log, binary.symbol, lambda *_: None)
    text = "\n".join(f"{each.text} {each.jump or ''}" for each in listing.instructions)
    text = re.sub(r"(?<=MOV )(R\d+), (?:0x\w+|RZ)(?=(?:.*\n){1,16}.*c\[0x4\]\[\1\])", r"\1", text)
    return re.sub(r"c\[0x4\]\[\w+\]|`\(.*\)", "", text).splitlines()


async def compare(build: NvccBuild, kernel: Kernel, compiler: JobCompiler) -> tuple[str, str]:
    whole = kernel.binary
    if kernel.recipe is None:
        return "not taken", "its file calls through pointers, or only NVRTC compiles it"
    unit = next(each.unit for each in build.readers if each.unit.main == kernel.recipe.main)
    result = await compiler.run(cut_job(unit, kernel.recipe, [whole.symbol]))
    found = read_kernels(result.cubin, result.log, TARGET.capability[0], result.ptx).values() if result.cubin else ()
    alone = next((each for each in found if read_entry(each.symbol) == read_entry(whole.symbol)), None)
    if alone is None:
        return "not taken", " | ".join([each for each in result.log.splitlines() if "error" in each][:3]) or result.log
    if (alone.resources.registers, alone.instructions) != (whole.resources.registers, whole.instructions):
        return "other counts", f"{whole.instructions} instructions; alone {alone.instructions}"
    if instruction_bytes(alone.cubin, alone.symbol) == instruction_bytes(whole.cubin, whole.symbol):
        return "same bytes", ""
    pairs = zip(await instructions(whole, compiler), await instructions(alone, compiler), strict=True)
    return next((("other code", f"{a}; alone {b}") for a, b in pairs if a != b), ("same but for addresses", ""))


async def project(folder: Path, options: argparse.Namespace) -> None:
    runner, tally = Runner(), Counter()
    turns = asyncio.Semaphore(runner.workers)

    async def file(path: Path) -> None:
        snapshot = Snapshot()
        context = Context(snapshot, settings_for(path, snapshot, {"flags": options.flag, "timeout": 600}), TARGET)
        compiler = JobCompiler(runner, context.settings)
        async with turns:
            builds = analysis.plan(snapshot.read(path), context)
            for build in (each for each in builds if each.kernels):
                by_definition = {}
                for subject in (await analysis.compile_build(build, compiler)).subjects:
                    if subject.listed and subject.kernel.binary:
                        by_definition.setdefault(subject.kernel.span, []).append(subject.kernel)
                kernels = [k for each in by_definition.values() for k in each[:: -(-len(each) // options.most)]]
                verdicts = await analysis.together(compare(build, each, compiler) for each in kernels)
                for kernel, (verdict, why) in zip(kernels, verdicts, strict=True):
                    tally[verdict] += 1
                    if why:
                        print(f"{path.name}: {kernel.name} {kernel.signature[:40]}: {verdict}: {why}", file=sys.stderr)

    paths = sorted(folder.rglob("*.cu*")) if folder.is_dir() else [folder]
    await analysis.together(file(path) for path in paths if path.suffix in (".cu", ".cuh"))
    taken = tally.total() - tally["not taken"]
    same = (tally["same bytes"] + tally["same but for addresses"]) / max(taken, 1)
    print(f"{folder.name}: {taken} of {tally.total()} are taken, and {same:.1%} of them have nvcc's code")
    print("  " + "; ".join(f"{verdict}: {count}" for verdict, count in tally.most_common()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--flag", action="append", help="for nvcc, as in --flag=-Iinclude")
    parser.add_argument("--most", type=int, default=10**6, help="instantiations of one template, evenly spread")
    arguments = parser.parse_args()
    for each in arguments.projects:
        asyncio.run(project(each.resolve(), arguments))
