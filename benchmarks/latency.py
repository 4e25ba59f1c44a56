"""Times the server from a real LSP client, with the baselines in the same run. See docs/performance.md."""

from __future__ import annotations

import argparse
import asyncio
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import latency_kernels as kernels
from latency_clients import (
    ARCH,
    COUNTS,
    FLAGS,
    SERVER,
    Baseline,
    Editor,
    baseline,
    editing,
    memory,
    nvcc_and_nvdisasm,
    timed,
)
from latency_kernels import Case
from lsprotocol import types

from kernelsight.engine.dry_running import with_dry_runs
from kernelsight.engine.engine import Engine
from kernelsight.engine.jobs.compiler import JobCompiler
from kernelsight.engine.report import Stage
from kernelsight.frontends.api import Outcome
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.rules.registry import OF_DRY_RUNS
from kernelsight.toolchain import tools

# clangd cannot read this toolkit's headers, so it gets only the keywords: less to parse than in real use.
_CLANGD_HEADER = """
#define __global__ __attribute__((global))
struct dim3 { unsigned x, y, z; dim3(unsigned = 1, unsigned = 1, unsigned = 1); };
struct uint3 { unsigned x, y, z; };
extern const __attribute__((device)) uint3 threadIdx, blockIdx, blockDim;
extern "C" int cudaConfigureCall(dim3, dim3, unsigned long = 0, void* = 0);
extern "C" int __cudaPushCallConfiguration(dim3, dim3, unsigned long = 0, void* = 0);
"""


def say(row: str, label: str, text: str) -> None:
    print(f"{row:9} {label:18} {text}", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms"


async def warm_up(editor: Editor, case: Case) -> None:
    for text in (case.text, case.edited()):
        editor.send(case, text)
        await editor.reach(case, "done")


async def timed_edits(editor: Editor, case: Case, edits: int) -> tuple[float, float, str]:
    """Medians to the new counts and to the findings, and how the previews fared."""
    await warm_up(editor, case)
    counts, findings, previews = [], [], []
    for _ in range(edits):
        began = editor.send(case, case.edited())
        at, title = await editor.counts(case)
        counts.append(at - began)
        findings.append((await editor.diagnostics(case))[0] - began)
        await editor.reach(case, "done")
        if title.startswith("Preview"):
            previews.append(COUNTS.findall(title) == COUNTS.findall((await editor.lens(case)).command.title))
    return median(counts), median(findings), f" ({sum(previews)} of {len(previews)} previews right)" * bool(previews)


async def clangd(case: Case, edits: int) -> float:
    folder = case.path.parent / "clangd"
    folder.mkdir()
    (folder / "cuda_runtime.h").write_text(_CLANGD_HEADER)
    (folder / "compile_flags.txt").write_text("-xcuda\n-nocudainc\n-nocudalib\n-I.\n")
    case, times = Case("clangd", folder / case.path.name, case.text, case.kernel), []
    async with editing("clangd", "--log=error", "--background-index=false") as editor:
        for _ in range(edits + 2):
            began = editor.send(case, case.edited())
            at, found = await editor.diagnostics(case)
            assert not found, found
            times.append(at - began)
    return median(times[2:])


def _findings(label: str, seconds: float, base: Baseline) -> None:
    parts = f"warm compile {ms(base.warm)}, nvdisasm {ms(base.nvdisasm)}"
    say(
        "findings",
        label,
        f"{ms(seconds)}; {parts}; one compile and {(seconds - base.warm) / base.nvdisasm:.2f} nvdisasm",
    )


async def edit(options: argparse.Namespace, folder: Path) -> None:
    """New counts and findings, against a fresh process, nvcc and clangd."""
    for case in [*(kernels.small(kind, folder) for kind in options.kinds), *options.real]:
        async with editing(*SERVER) as editor:
            counts, findings, previews = await timed_edits(editor, case, options.edits)
        base = await baseline(case, options.samples)
        real_cuda = case in options.real and case.path.suffix != ".py"
        fresh, what = (base.cold, "nvcc") if real_cuda else (base.cold + base.nvdisasm, "cold compile and nvdisasm")
        say("counts", case.label, f"{ms(counts)}; {what} {ms(fresh)}; {fresh / counts:.1f}x faster{previews}")
        if case.label == "cu" and shutil.which("clangd"):
            checker = await clangd(case, options.edits)
            say("counts", case.label, f"clangd {ms(checker)}; {counts / checker:.2f}x its time")
        _findings(case.label, findings, base)


async def scale(options: argparse.Namespace, folder: Path) -> None:
    """One kernel edited in a file of 50."""
    for kind in options.kinds:
        case = kernels.small(kind, folder, 50)
        async with editing(*SERVER) as editor:
            counts, findings, _ = await timed_edits(editor, case, options.edits)
        base = await baseline(case, options.samples)
        say("counts", f"{kind}, 1 of 50", f"{ms(counts)}; {counts / base.warm:.2f} warm compiles")
        _findings(f"{kind}, 1 of 50", findings, base)


async def fix(options: argparse.Namespace, folder: Path) -> None:
    """The verified fix at the cursor: of a fault that the kernel had before the edit, and of one that the edit made."""
    for kind in (each for each in options.kinds if each in kernels.FIXABLE):
        case, times = kernels.with_fault(kind, folder), {"old fault": [], "new fault": []}
        line = case.text.split(kernels.MARK)[0].count("\n")
        async with editing(*SERVER) as editor:
            await warm_up(editor, case)
            for _ in range(options.edits):
                editor.send(case, re.sub(r"out\[\(i % .*?\]", "out[i]", case.edited()))
                for which in ("new fault", "old fault"):
                    await editor.reach(case, "done")
                    began = editor.send(case, case.edited())
                    times[which].append(await editor.fix(case, line) - began)
        base = await baseline(case, options.samples)
        for which, seconds in ((which, median(each)) for which, each in times.items()):
            compiles = (seconds - base.nvdisasm) / base.warm
            say(
                "fix", f"{kind}, {which}", f"{ms(seconds)}; one nvdisasm and {compiles:.1f} compiles of {ms(base.warm)}"
            )


async def dry(options: argparse.Namespace, folder: Path) -> None:
    """The dry run of an edited kernel, against its warm compile."""
    engine = Engine({"arch": ARCH, "flags": FLAGS, "rules": dict.fromkeys(OF_DRY_RUNS, "off")})
    for case in (kernels.small(kind, folder) for kind in options.kinds):
        times = []
        for _ in range(options.edits + 1):
            case.path.write_text(case.edited())
            snapshot = Snapshot()
            report = await engine.analyse(snapshot.read(case.path), snapshot, until=Stage.CHECKED)
            began = time.monotonic()
            outcome, _ = await with_dry_runs(Outcome(report.subjects), JobCompiler(engine.runner, Settings()))
            times.append(time.monotonic() - began)
            assert all(each.kernel.dry_runs for each in outcome.subjects)
        seconds, base = median(times[1:]), await baseline(case, options.samples)
        say("dry run", case.label, f"{ms(seconds)}; {seconds / base.warm:.2f} warm compiles of {ms(base.warm)}")
    await engine.close()


async def comment(options: argparse.Namespace, folder: Path) -> None:
    """Edits that no kernel sees. Each finished compile would leave a file in the cache."""
    results = folder / "cache" / "kernelsight" / "results"
    async with editing(*SERVER) as editor:
        for case in [*(kernels.small(kind, folder) for kind in options.kinds), *options.real]:
            editor.send(case, case.text)
            await editor.reach(case, "done")
            line, before, times = (await editor.lens(case)).range.start.line, len(list(results.iterdir())), []
            for at in range(1, options.edits + 1):
                unused = f"\ndef unused():\n    return {at}\n" * (case.path.suffix == ".py")
                began = editor.send(case, f"{case.comment} a remark\n" * at + case.text + unused)
                times.append(await editor.reach(case, "checked") - began)
                await editor.reach(case, "done")
                assert (await editor.lens(case)).range.start.line == line + at
            say("comment", case.label, f"{ms(median(times))}; {len(list(results.iterdir())) - before} compiles")


async def requests(options: argparse.Namespace, folder: Path) -> None:
    """Hover, lenses and actions in a file of 5 and in real ones, idle and while they compile."""
    for case in [*(kernels.small(kind, folder, 5) for kind in options.kinds), *options.real]:
        async with editing(*SERVER) as editor:
            await _requests(editor, case, options.edits)


async def _requests(editor: Editor, case: Case, edits: int) -> None:
    await warm_up(editor, case)
    name, line = types.TextDocumentIdentifier(case.path.as_uri()), case.text.split(case.old)[0].count("\n")
    at, client = types.Position(line, 9), editor.client
    asks = {
        "hover": lambda: client.text_document_hover_async(types.HoverParams(name, at)),
        "lens": lambda: editor.lenses(case),
        "actions": lambda: client.text_document_code_action_async(
            types.CodeActionParams(name, types.Range(at, at), types.CodeActionContext([]))
        ),
    }

    async def sample(times: dict[str, list[float]]) -> None:
        for what, ask in asks.items():
            await asyncio.sleep(0.005)
            began = time.monotonic()
            await ask()
            times.setdefault(what, []).append(time.monotonic() - began)

    idle, busy = {}, {}
    for _ in range(30):
        await sample(idle)
    for _ in range(edits):
        editor.send(case, case.edited())
        while not editor.has_reached(case, "done"):
            await sample(busy)
    figures = (f"{k} {ms(quantiles(v, n=100)[98])} (idle {median(idle[k]) * 1e3:.1f})" for k, v in busy.items())
    say("p99", case.label, f"{'; '.join(figures)}; {len(busy['hover'])} samples")


def _checked(path: Path, cache: str, *more: str) -> tuple[float, bytes]:
    command = [*SERVER[:-1], "check", path, "--arch", ARCH, "--format", "json", *(f"--flag={each}" for each in FLAGS)]
    seconds, run = timed([*command, *more], env=os.environ | {"XDG_CACHE_HOME": cache})
    assert run.returncode in (0, 1), run.stderr
    return seconds, run.stdout


async def check(options: argparse.Namespace, folder: Path) -> None:
    """`check` on one core: with an empty cache, against nvcc and nvdisasm, and then again."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    real = [each.path for each in options.real if each.path.suffix == ".cu"]
    for path in [kernels.templates(folder), *real, *(options.project or [Path(__file__).parent / "fixes"])]:
        cache = tempfile.mkdtemp(dir=folder)
        (first, cold), (second, cached) = _checked(path, cache), _checked(path, cache)
        if path.is_file():
            base, (bare, _) = nvcc_and_nvdisasm(path), _checked(path, tempfile.mkdtemp(dir=folder), "--no-fixes")
            ratios = f"{first / base:.1f}x with fixes, {bare / base:.1f}x without"
            say("cold", path.name, f"nvcc and nvdisasm {base:.2f} s; {ratios}")
        same = "the same report" if cold == cached else "ANOTHER REPORT"
        say("again", path.name, f"{first:.1f} s, then {second:.2f} s; {first / second:.1f}x faster; {same}")
    os.sched_setaffinity(0, cores)


async def footprint(options: argparse.Namespace, folder: Path) -> None:
    """Memory, with a file of 5 of each kind open. Each edit waits for its counts, and every 25th for everything."""
    cases, first = [kernels.small(kind, folder, 5) for kind in options.kinds], 20 if options.quick else 200
    async with editing(*SERVER) as editor:

        async def after(edits: int) -> tuple[float, float]:
            for at in range(edits):
                case = cases[at * len(cases) // edits]
                editor.send(case, case.edited())
                await (editor.counts(case) if at % 25 else editor.reach(case, "done"))
            for case in cases:
                await warm_up(editor, case)
            return memory(editor.pid)

        await after(0)
        early, late = await after(first), await after(9 * first)
    for label, old, new in zip(("server RSS", "all PSS"), early, late, strict=True):
        say("memory", label, f"{old:.0f} MB at edit {first}, {new:.0f} MB at edit {10 * first} ({new / old - 1:+.1%})")


ROWS = {row.__name__: row for row in (edit, scale, fix, dry, comment, requests, check, footprint)}


def main() -> None:
    rows = "\n".join(f"  {name:10} {row.__doc__}" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"rows:\n{rows}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW")
    parser.add_argument("--kinds", nargs="*", choices=kernels.KINDS, default=kernels.KINDS, help="of small kernels")
    parser.add_argument("--quick", action="store_true", help="3 edits for each median, and 200 for memory")
    parser.add_argument("--project", action="append", type=Path, help="a folder for `check`; may repeat")
    parser.add_argument(
        "--real",
        nargs=4,
        action="append",
        default=[],
        metavar=("FILE", "KERNEL", "OLD", "NEW"),
        help="also edit this file, unsaved: OLD becomes NEW, in which {n} is a new number each time; may repeat",
    )
    parser.add_argument("--flag", action="append", default=[], help="for CUDA C++, as in --flag=-Iinclude")
    options = parser.parse_args()
    FLAGS.extend(options.flag)
    options.samples = 1 if options.quick else 5
    options.edits, options.real = 3 if options.quick else 9, [kernels.real(*each) for each in options.real]
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}, {tools.find('nvcc')}", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="latency-") as folder:
        os.environ["XDG_CACHE_HOME"] = str(Path(folder, "cache"))
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))  # as after an installation
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        _checked(kernels.small("numba", Path(folder)).path, tempfile.mkdtemp(dir=folder))
        for row in options.rows:
            asyncio.run(ROWS[row](options, Path(folder)))


if __name__ == "__main__":
    main()
