"""Holds the dry run's sectors per request and wavefronts against Nsight Compute's counters. It needs a GPU.

    python benchmarks/dry_run_nsight.py SOURCE [--flag=FLAG]... [--integers 4096,4096] [--kernels REGEX] -- COMMAND...

COMMAND runs a program that you have built from SOURCE, the file that defines the kernels. Each kernel's first launch is
compared. Its grid and block are the profiler's, and `--integers` are its integer arguments, in order. It exits 1 if
sectors per request, or wavefronts without replays, are off by more than 10%.
"""

from __future__ import annotations

import argparse
import ast
import asyncio
import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kernelsight.engine.dry_running import with_dry_runs
from kernelsight.engine.engine import Engine
from kernelsight.engine.jobs.compiler import JobCompiler
from kernelsight.engine.report import Stage
from kernelsight.frontends.api import Outcome, Subject
from kernelsight.frontends.layouts import layout
from kernelsight.model.dry_run import DryRun
from kernelsight.model.kernel import Launch
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot

SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum"
REQUESTS = "l1tex__t_requests_pipe_lsu_mem_global_op_{}.sum"
WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{}.sum"
OWN_WAVEFRONTS = "memory_l1_wavefronts_shared"
"""Those that the instructions ask for. The counters above also have the replays that other traffic in L1 causes."""
ACTIONS = {"ld": "read", "st": "write"}
WITH_REPLAYS = {action: f"Wavefronts of {action}s, with replays" for action in ACTIONS.values()}
Counters = dict[str, str]


def profile(command: list[str], kernels: str, launches: int) -> dict[str, Counters]:
    """The first launch of each kernel, by its symbol."""
    metrics = ",".join(each.format(op) for each in (SECTORS, REQUESTS, WAVEFRONTS) for op in ACTIONS)
    metrics += f",{OWN_WAVEFRONTS}"
    options = ["--csv", "--page=raw", "--print-units=base", "--print-kernel-base=mangled", f"--metrics={metrics}"]
    options += [f"--kernel-name=regex:{kernels}", f"--launch-count={launches}", "--kill=yes"]
    with tempfile.NamedTemporaryFile("r") as log:
        subprocess.run(["ncu", *options, f"--log-file={log.name}", *command], stdout=subprocess.DEVNULL, check=False)
        lines = Path(log.name).read_text().splitlines()
    rows = [row for row in csv.DictReader(each for each in lines if each.startswith('"')) if row["ID"]]
    if not rows:
        sys.exit("ncu profiled no kernel:\n" + "\n".join(lines))
    return {row["Kernel Name"]: row for row in reversed(rows)}


def as_launched(subject: Subject, counters: Counters, integers: list[int]) -> Subject:
    launch = Launch(None, None, ast.literal_eval(counters["Grid Size"]), ast.literal_eval(counters["Block Size"]), None)
    given = iter(integers)
    fields = tuple(
        tuple(each._replace(value=next(given, None)) if each.kind == "integer" else each for each in parameter)
        for parameter in layout(subject.kernel, launch)
    )
    return subject.updated(launches=(replace(launch, fields=fields),))


def figures(run: DryRun, counters: Counters) -> Iterator[tuple[str, float, float]]:
    """A name, the dry run's figure, and the GPU's."""
    for op, action in ACTIONS.items():
        sectors, requests, wavefronts = (
            float(counters[each.format(op)].replace(",", "")) for each in (SECTORS, REQUESTS, WAVEFRONTS)
        )
        own = [each for each in run.accesses if each.action == action]
        if requests:
            far = [each for each in own if each.memory.space == "global"]
            ours = sum(each.cost for each in far) / (sum(each.requests for each in far) or 1)
            yield f"Sectors per {action} request", ours, sectors / requests
        if wavefronts:
            yield WITH_REPLAYS[action], sum(e.cost for e in own if e.memory.space == "shared"), wavefronts
    if wavefronts := float(counters[OWN_WAVEFRONTS].replace(",", "")):
        yield "Wavefronts without replays", sum(e.cost for e in run.accesses if e.memory.space == "shared"), wavefronts


async def compare(options: argparse.Namespace, profiled: dict[str, Counters]) -> list[float]:
    engine, snapshot, ratios = Engine({"flags": options.flag, "arch": options.arch}), Snapshot(), []
    source = snapshot.read(options.source.resolve()) or sys.exit(f"{options.source} cannot be read")
    print("| Kernel | Figure | Dry run | Nsight Compute | Ratio |\n|---|---|---|---|---|")
    try:
        for subject in (await engine.analyse(source, snapshot, until=Stage.CHECKED)).subjects:
            if subject.kernel.binary and (counters := profiled.get(subject.kernel.binary.symbol)):
                launched = Outcome([as_launched(replace(subject, listed=True), counters, options.integers)])
                outcome, _ = await with_dry_runs(launched, JobCompiler(engine.runner, Settings()))
                for name, ours, real in figures(outcome.subjects[0].kernel.dry_runs[0][1], counters):
                    ratios += [] if name in WITH_REPLAYS.values() else [ours / real]
                    print(f"| `{subject.kernel.name}` | {name} | {ours:,.1f} | {real:,.1f} | {ours / real:.2f} |")
    finally:
        await engine.close()
    return ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("command", nargs="+")
    parser.add_argument("--flag", action="append", default=[], help="for nvcc, such as --flag=-ICommon")
    parser.add_argument("--arch", help="by default, the GPU's")
    parser.add_argument("--integers", type=lambda text: list(map(int, text.split(","))), default=[])
    parser.add_argument("--kernels", default=".")
    parser.add_argument("--launches", type=int, default=1000, help="to profile before the program is ended")
    options = parser.parse_args()
    profiled = profile(options.command, options.kernels, options.launches)
    if not (ratios := asyncio.run(compare(options, profiled))):
        sys.exit(f"{options.source} has none of the kernels that ran: {', '.join(profiled)}")
    return int(any(abs(each - 1) > 0.1 for each in ratios))


if __name__ == "__main__":
    sys.exit(main())
