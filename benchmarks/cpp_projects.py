"""Says how many kernels of some CUDA C++ folders have counts, why the others have none, and what was found."""

from __future__ import annotations

import argparse
import asyncio
import re
import time
from collections import Counter
from pathlib import Path

from kernelsight.cli.sources import find_sources
from kernelsight.engine.engine import Engine
from kernelsight.engine.report import Stage
from kernelsight.model.snapshot import Snapshot


async def survey(options: argparse.Namespace) -> None:
    """A template is one kernel, and has counts if any of its instantiations does."""
    engine = Engine({"arch": "sm_90", "flags": options.flag, "timeout": 900})
    engine.other_files = False
    tally = Counter[str]()
    for source in find_sources(options.paths, Snapshot(), engine.overrides):
        if source.path.suffix == ".py" or "__global__" not in source.text or re.search(options.skip, str(source.path)):
            continue
        began = time.time()
        report = await engine.analyse(source, Snapshot(), until=Stage.CHECKED if options.rules else Stage.COMPILED)
        kernels = {each.span: each for each in sorted(report.kernels, key=lambda each: each.binary is not None)}
        counted = [each for each in kernels.values() if each.binary]
        tally.update({"kernels": len(kernels), "with counts": len(counted)})
        tally["from a slice"] += sum(bool(each.recipe and each.recipe.without_headers is not None) for each in counted)
        tally.update(f"{each.rule} ({each.severity})" for each in report.findings)
        instantiations = sum(each.binary is not None for each in report.kernels)
        seconds = time.time() - began
        print(
            f"{source.path.name}: {len(counted)} of {len(kernels)}, {instantiations} in all, {seconds:.0f} s",
            flush=True,
        )
        for kernel in (each for each in kernels.values() if not each.binary):
            print(f"  {kernel.name}: {kernel.reason}")
        for finding in (each for each in report.findings if each.serious):
            print(f"  line {finding.span.line + 1}: {finding.rule}: {finding.message}", flush=True)
    await engine.close()
    print("; ".join(f"{name}: {count}" for name, count in tally.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    parser.add_argument("--flag", action="append", help="for nvcc, as in --flag=-Iinclude")
    parser.add_argument("--skip", default="$^", help="a pattern of the paths to leave out")
    parser.add_argument("--rules", action="store_true", help="run the rules too, which takes far longer")
    asyncio.run(survey(parser.parse_args()))
