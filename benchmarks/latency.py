"""Times the server from a real LSP client, with the baselines in the same run. See docs/performance.md."""

from __future__ import annotations

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import latency_kernels as kernels
from latency_clients import ARCH, COUNTS, SERVER, Editor, Recorder, editing, fresh_python, memory, plain_nvcc
from latency_kernels import Case
from lsprotocol import types

from kernelsight.engine import analysis
from kernelsight.frontends.api import Context
from kernelsight.frontends.cuda_cpp.preview import preview
from kernelsight.model.jobs import NvccJob
from kernelsight.model.machine import Target
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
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
    print(f"{row:9} {label:14} {text}", flush=True)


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


async def edit(options: argparse.Namespace, folder: Path) -> None:
    """New counts and findings, against a fresh process, nvcc and clangd."""
    for case in [*(kernels.small(kind, folder) for kind in options.kinds), *options.real]:
        async with editing(*SERVER) as editor:
            counts, findings, previews = await timed_edits(editor, case, options.edits)
        recorder, samples = Recorder(), []
        job, other = await recorder.job(case), await recorder.job(case)
        await recorder.runner.agents.close()
        for _ in range(max(1, options.edits // 3)):
            samples.append((plain_nvcc(case, job),) * 2 if isinstance(job, NvccJob) else fresh_python(job, other))
        fresh, warm = map(median, zip(*samples, strict=True))
        say("counts", case.label, f"{ms(counts)}; baseline {ms(fresh)}; {fresh / counts:.1f}x faster{previews}")
        if case.label == "cu" and shutil.which("clangd"):
            checker = await clangd(case, options.edits)
            say("counts", case.label, f"clangd {ms(checker)}; {counts / checker:.2f}x its time")
        say("findings", case.label, f"{ms(findings)}; warm compile and nvdisasm {ms(warm)}; {findings / warm:.2f}x")


async def scale(options: argparse.Namespace, folder: Path) -> None:
    """One kernel edited in a file of 50, against a file of 5."""
    for kind in options.kinds:
        async with editing(*SERVER) as editor:
            few, many = [await timed_edits(editor, kernels.small(kind, folder, n), options.edits) for n in (5, 50)]
        for at, what in enumerate(("counts", "findings")):
            say("scale", kind, f"{what}: {ms(many[at])} of 50, {ms(few[at])} of 5; {many[at] / few[at]:.2f}x")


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
    """Hover, lenses and actions in a file of 5, idle and while it compiles."""
    for kind in options.kinds:
        async with editing(*SERVER) as editor:
            await _requests(editor, kernels.small(kind, folder, 5), options.edits)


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


async def check(options: argparse.Namespace, folder: Path) -> None:
    """`check` with an empty cache, then again."""
    for project in options.project or [Path(__file__).parent / "fixes"]:
        command = [*SERVER[:-1], "check", project, "--arch", ARCH, "--format", "json"]
        env, runs = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder)}, []
        for _ in range(2):
            began = time.monotonic()
            output = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=False).stdout
            runs.append((time.monotonic() - began, output))
        (first, cold), (second, cached) = runs
        same = "the same report" if cold == cached else "ANOTHER REPORT"
        say("check", project.name, f"{first:.1f} s, then {second:.2f} s; {first / second:.1f}x faster; {same}")


async def footprint(options: argparse.Namespace, folder: Path) -> None:
    """Memory, with a file of 5 of each kind open. Each edit waits for its counts, and every 25th for everything."""
    cases, edits = [kernels.small(kind, folder, 5) for kind in options.kinds], 60 if options.quick else 1000
    async with editing(*SERVER) as editor:
        peaks = [0.0, 0.0]

        async def watch() -> None:
            while True:
                peaks[:] = map(max, peaks, await asyncio.to_thread(memory, editor.pid))
                await asyncio.sleep(0.25)

        async def at_rest() -> tuple[float, float]:
            for case in cases:
                await warm_up(editor, case)
            return memory(editor.pid)

        watcher = asyncio.create_task(watch())
        before = await at_rest()
        for at in range(edits):
            case = cases[at * len(cases) // edits]
            editor.send(case, case.edited())
            await (editor.counts(case) if at % 25 else editor.reach(case, "done"))
        after = await at_rest()
        watcher.cancel()
    for label, old, new, peak in zip(("server RSS", "all PSS"), before, after, peaks, strict=True):
        say("memory", label, f"{old:.0f} MB, {new:.0f} after {edits} edits ({new / old - 1:+.1%}); peak {peak:.0f}")


async def previews(options: argparse.Namespace, _folder: Path) -> None:
    """How often NVRTC's preview of a kernel alone has nvcc's counts."""
    for project in options.project or [Path(__file__).parent / "fixes"]:
        recorder, total, verdicts = Recorder(), 0, []
        for path in sorted(project.absolute().rglob("*.cu*")):
            context = Context(Snapshot(), Settings(), Target(ARCH, "setting"))
            for build in analysis.plan(context.snapshot.read(path), context):
                subjects = (await analysis.compile_build(build, recorder)).subjects
                true = {s.kernel.binary.symbol: s.kernel for s in subjects if s.listed and s.kernel.binary}
                counts = {(k.span, k.signature): _counts(k) for k in true.values()}
                total += len(counts)
                for kernel in build.kernels:
                    early = await preview(build.readers[0], [kernel], true, recorder) if true else ()
                    pairs = ((counts.get((each.span, each.signature)), _counts(each)) for each in early)
                    verdicts += (real == seen for real, seen in pairs if real)
        await recorder.runner.agents.close()
        say("previews", project.name, f"{len(verdicts)} of {total} kernels have one; {verdicts.count(False)} differ")


def _counts(kernel) -> tuple[int, int]:
    return kernel.binary.resources.registers, kernel.binary.instructions


ROWS = {row.__name__: row for row in (edit, scale, comment, requests, check, footprint, previews)}


def main() -> None:
    rows = "\n".join(f"  {name:10} {row.__doc__}" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"rows:\n{rows}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW")
    parser.add_argument("--kinds", nargs="*", choices=kernels.KINDS, default=kernels.KINDS, help="of small kernels")
    parser.add_argument("--quick", action="store_true", help="3 edits for each median, and 60 for memory")
    parser.add_argument("--project", action="append", type=Path, help="a folder for `check` and `previews`; may repeat")
    parser.add_argument(
        "--real",
        nargs=4,
        action="append",
        default=[],
        metavar=("FILE", "KERNEL", "OLD", "NEW"),
        help="also edit this file, unsaved: OLD becomes NEW, in which {n} is a new number each time; may repeat",
    )
    options = parser.parse_args()
    options.edits, options.real = 3 if options.quick else 9, [kernels.real(*each) for each in options.real]
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}, {tools.find('nvcc')}", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="latency-") as folder:
        os.environ["XDG_CACHE_HOME"] = str(Path(folder, "cache"))
        for row in options.rows:
            asyncio.run(ROWS[row](options, Path(folder)))


if __name__ == "__main__":
    main()
