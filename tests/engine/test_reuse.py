"""A result that comes sooner must be the same result."""

import asyncio
import re
import sys

import pytest

from kernelsight.binary.identity import machine_code_digest
from kernelsight.engine.engine import Engine
from kernelsight.engine.jobs import store
from kernelsight.engine.jobs.cache import Cache
from kernelsight.engine.jobs.compiler import JobCompiler
from kernelsight.engine.report import Stage
from kernelsight.model.jobs import DisassemblyJob, NvccJob, Result
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.rules.registry import CHECKS
from kernelsight.toolchain import capacity

CUDA = """#include "near.h"
#define HIDDEN <far.h>
#include HIDDEN
__global__ void scale(float* a) { a[threadIdx.x] = a[threadIdx.x] * NEAR / FAR + EXTRA; }
"""
NUMBA = """from numba import cuda
from factors import FACTOR
STEP = 3
@cuda.jit("(float32[::1],)")
def scale(a):
    a[cuda.threadIdx.x * STEP] *= FACTOR
"""
CUPY = '''import cupy
from factors import FACTOR
scale = cupy.RawKernel(f"""#include "near.h"
extern "C" __global__ void scale(float* a) {{ a[0] = a[0] * {FACTOR} / NEAR; }}""", "scale", ("-IFOLDER",))
'''
FILES = {
    "k.cu": CUDA,
    "with_numba.py": NUMBA,
    "with_cupy.py": CUPY,
    "near.h": "#define NEAR 3\n",
    "far/far.h": "#define FAR 5\n",
    "factors.py": "FACTOR = 3\n",
    "kernelsight.toml": 'arch = "sm_90"\nflags = ["-DEXTRA=1", "-isystem=far"]\n',
}
CHANGES = {
    "k.cu": [("near.h", "3", "7"), ("far/far.h", "5", "9"), ("kernelsight.toml", "=1", "=2")],
    "with_numba.py": [("factors.py", "3", "7"), ("with_numba.py", "STEP = 3", "STEP = 5")],
    "with_cupy.py": [
        ("factors.py", "3", "7"),
        ("near.h", "3", "7"),
        ("with_cupy.py", '",))', '", "--use_fast_math"))'),
    ],
}


def machine_code(loop, engine, path):
    snapshot = Snapshot()
    (kernel,) = loop.run_until_complete(engine.analyse(snapshot.read(path), snapshot, until=Stage.COMPILED)).kernels
    assert kernel.binary, kernel.reason
    binary = kernel.binary
    return binary.resources, binary.instructions, machine_code_digest(binary.cubin, binary.symbol)


@pytest.mark.parametrize("name", CHANGES)
def test_warm_and_cached_results_equal_cold_ones_after_each_change(name, checker, monkeypatch, tmp_path_factory):
    for file, text in FILES.items():
        checker.write(file, text.replace("FOLDER", str(checker.folder)))
    path, loop, warm, from_disk = checker.folder / name, checker.loop, checker.engine, Engine()
    warm.overrides = {}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("empty")))
    cold = Engine()
    monkeypatch.setattr(cold.runner._cache, "get", lambda key: None)
    seen = [machine_code(loop, warm, path)]
    try:
        for file, old, new in [*CHANGES[name], ("kernelsight.toml", "sm_90", "sm_80")]:
            checker.write(file, (checker.folder / file).read_text().replace(old, new))
            truth = machine_code(loop, cold, path)
            assert truth not in seen, file
            assert machine_code(loop, warm, path) == machine_code(loop, from_disk, path) == truth, file
            seen.append(truth)
    finally:
        for engine in (cold, from_disk):
            loop.run_until_complete(engine.close())


WITH_FIXES = {
    "k.cu": "__global__ void halve(float* a) {\n    a[threadIdx.x] = a[threadIdx.x] * 0.37 + 0.1;\n}\n",
    "with_numba.py": 'from numba import cuda, float32\n@cuda.jit("(float32[::1],)")\ndef halve(a):\n'
    "    a[cuda.threadIdx.x] = a[cuda.threadIdx.x] * 0.37 + 0.1\n",
    "with_cupy.py": 'import cupy\nk = cupy.RawKernel("""extern "C" __global__ void halve(float* a) {\n'
    '    a[threadIdx.x] = a[threadIdx.x] * 0.37 + 0.1;\n}""", "halve")\n',
}


@pytest.mark.parametrize("name", WITH_FIXES)
async def test_comments_and_unrelated_python_compile_nothing_and_results_move(name, typist):
    text = WITH_FIXES[name]
    (old,) = (await typist.type(name, text)).findings
    outer, inner = "#" if name.endswith(".py") else "//", "#" if "numba" in name else "//"
    text = f"{outer} A remark.\n\n" + text.replace("    a[", f"    {inner} Another.\n    a[")
    text += "\ndef unrelated():\n    return 3\n" if name.endswith(".py") else ""
    (new,) = (await typist.type(name, text)).findings
    assert typist.ran == []
    assert (new.span.line, new.span.text) == (old.span.line + 3, old.span.text)
    assert [fix.title for fix in new.fixes] == [fix.title for fix in old.fixes] != []


async def test_a_compile_error_is_kept_until_a_header_changes_but_a_missing_header_is_not(typist):
    header = typist.folder / "far.h"
    text = '#define HIDDEN "far.h"\n#include HIDDEN\n__global__ void fill(int* a) { a[0] = far; }\n'
    assert not (await typist.type("k.cu", text)).kernels[0].binary
    header.write_text("constexpr int near = 1;\n")
    first = (await typist.type("k.cu", text)).findings
    assert [each.rule for each in first] == ["compile-error"]
    assert (await typist.type("k.cu", text)).findings == first
    assert typist.ran == []
    header.write_text("constexpr int far = 1;\n")
    assert (await typist.type("k.cu", text)).kernels[0].binary


async def test_equal_jobs_share_one_run_that_outlives_the_first_to_ask(typist):
    path = typist.folder / "k.cu"
    job = NvccJob(path, ((path, "__global__ void k(int* a) { *a = 1; }"),), (), "sm_90")
    compiler, started = JobCompiler(typist.engine.runner, Settings()), [asyncio.Event(), asyncio.Event()]
    first, second = (asyncio.create_task(compiler.run(job, each.set)) for each in started)
    for each in started:
        await each.wait()
    first.cancel()
    assert (await second).cubin
    assert typist.ran == [job]


def test_a_result_is_not_kept_if_a_file_changed_while_it_was_made(tmp_path):
    header, cache = tmp_path / "a.h", Cache()
    header.write_text("")
    result, changed = Result(dependencies=(header,)), header.stat().st_ctime
    cache.put("during", result, changed - 1)
    cache.put("before", result, changed + 1)
    assert (cache.get("during"), cache.get("before")) == (None, result)


@pytest.mark.parametrize(("free", "workers"), [([sys.maxsize], 16), ([64 << 30, 3 << 30], 3), ([1 << 20], 1), ([], 16)])
def test_workers_are_bounded_by_cores_and_by_memory(free, workers, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(16))
    monkeypatch.setattr(capacity, "free_memory", lambda: free)
    assert capacity.workers() == workers


MOVED = """__device__ __noinline__ float far(float a) { return a / 3; }
__device__ float near(float a) {
    return far(a) * 2;
}
__global__ void first(float* a, long n) {
    a[0] = near(a[1]);
    a[2] = a[99 / n];
}
__global__ void second(float* a) { a[0] = 7; }
"""


@pytest.mark.parametrize("flags", [[], ["-rdc=true"]])
def test_a_kept_listing_is_the_one_that_the_disassembler_gives_after_lines_move(flags, checker, monkeypatch):
    checker.report("k.cu", MOVED, flags=flags)
    text = "int unused;\n" + MOVED.replace("    return far", "    ;\n    return far")
    text = text.replace("= 7", f"= a[{5 + len(flags)}]")
    jobs, run = [], checker.engine.runner.run
    monkeypatch.setattr(checker.engine.runner, "run", lambda job, *more: jobs.append(job) or run(job, *more))
    kept = checker.report("k.cu", text, flags=flags).kernels
    assert [len(job.functions) for job in jobs if isinstance(job, DisassemblyJob)] == [1]
    monkeypatch.setattr(store, "get", lambda key: None)
    fresh = checker.report("k.cu", flags=flags).kernels

    def rows(kernel):
        return [each._replace(text=re.sub(r"\.L_x_\d+", "", each.text)) for each in kernel.listing.instructions]

    assert list(map(rows, kept)) == list(map(rows, fresh))


def test_the_rules_run_again_only_on_the_kernel_that_an_edit_reaches(checker, monkeypatch):
    text = "__device__ float step(float a) { return a + 1; }\n" + "".join(
        f"__global__ void k{at}(float* a) {{ a[0] *= {at}.5f; }}\n" for at in range(3)
    )
    checker.report("k.cu", text)
    seen = []
    monkeypatch.setitem(CHECKS, "local-memory", lambda subject: seen.append(subject.kernel.name) or ())
    checker.report("k.cu", text.replace("1.5f", "\nstep(a[1])"))
    assert seen == ["k1"]
    checker.report("k.cu", text + "void run(float* a) { k2<<<1, 2048>>>(a); }\n")
    assert "k2" in seen
