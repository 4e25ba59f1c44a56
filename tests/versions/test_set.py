"""What must work with every supported set of tools. `scripts/test_versions.py` builds one, and names it here."""

import os
import tomllib
from pathlib import Path

import pytest

from kernelsight.binary.cubin import read_kernels
from kernelsight.binary.sass_extras import live_registers
from kernelsight.engine.report import Stage
from kernelsight.model.jobs import CutJob, NvccJob
from kernelsight.toolchain import packages, programs, tools
from kernelsight.toolchain.cut.compiling import compile_cut
from kernelsight.toolchain.life_ranges import life_ranges
from kernelsight.toolchain.process import Limits

NAME = os.environ.get("KERNELSIGHT_TEST_SET", "")
SET = tomllib.loads(Path(__file__).with_name("sets.toml").read_text())[NAME or "oldest"]
pytestmark = pytest.mark.skipif(not NAME, reason="run scripts/test_versions.py")
each_target = pytest.mark.parametrize("arch", SET["targets"])


def rules(report):
    return sorted({each.rule for each in report.findings})


def own(report, compiler):
    """The kernels, which the user's own compiler has built with nothing standing in."""
    assert report.kernels
    for kernel in report.kernels:
        assert kernel.listing, (kernel.reason, kernel.notes)
        assert len(kernel.listing.instructions) == kernel.binary.instructions
        assert kernel.compiler.startswith(compiler)
        assert not any("Kernelsight's" in note for note in kernel.notes)
    return report.kernels


NUMBA = """
    import numpy as np
    from numba import cuda, float32

    @cuda.jit(device=True)
    def damped(v):
        return v * 0.97

    @cuda.jit
    def rows(out, width):
        tile = cuda.shared.array(64, float32)
        i = cuda.grid(1)
        tile[cuda.threadIdx.x] = out[i]
        cuda.syncthreads()
        out[i // width] = damped(tile[63 - cuda.threadIdx.x])

    rows[16, 64](cuda.to_device(np.zeros(1024, np.float32)), 12)
"""


@each_target
def test_numba_has_counts_types_findings_and_fixes(checker, arch):
    report = checker.report("k.py", NUMBA, arch=arch, until=Stage.DONE)
    (kernel,) = own(report, f"numba-cuda {SET['numba-cuda']}.")
    assert kernel.binary.resources.shared == 256
    assert {span.text: kinds for span, kinds in kernel.types.items()}["v * 0.97"] == ("float64",)
    assert {"float64-promotion", "wide-index"} <= {each.rule for each in report.findings if each.fixes}


def test_a_numba_error_stands_at_its_expression(checker):
    (error,) = checker.report("k.py", NUMBA.replace("v * 0.97", "v.length"), arch=SET["targets"][0]).findings
    assert (error.rule, error.span.text) == ("compile-error", "v.length")


CUPY = '''
    import cupy as cp
    from cupyx import jit

    widen = cp.RawKernel(r"""
        #include <cuda_fp16.h>
        #include <cupy/complex.cuh>
        extern "C" __global__ void widen(const __half* a, complex<float>* b) { b[threadIdx.x] = __half2float(*a); }
    """, "widen")
    fade = cp.ElementwiseKernel("float32 x, raw float32 w", "float32 y", "y = w[i] * 0.37 + x", "fade")
    energy = cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = a", "0", "energy")
    energy(cp.ones((300, 40), "f"), axis=0)

    @jit.rawkernel()
    def twice(a):
        a[jit.threadIdx.x] += a[jit.threadIdx.x]

    twice[1, 32](cp.ones(32, "f"))
'''


@each_target
def test_each_kind_of_cupy_kernel_compiles_with_its_headers(checker, arch):
    report = checker.report("k.py", CUPY, arch=arch)
    kernels = own(report, f"CuPy {SET['cupy']}.")
    assert sorted(each.name for each in kernels) == ["energy", "fade", "twice", "widen"]
    assert kernels[0].compiler.endswith(f"NVRTC {SET['cuda']}")
    assert rules(report) == ["float64-promotion"]


CUDA = """
#include <cstdint>
#include <cuda_fp16.h>
__device__ __noinline__ float shade(float x) { return sinf(x) / x; }
extern "C" __global__ void spread(float* a, int64_t width, int n) {
    float kept[16];
    for (int k = 0; k < 16; ++k) kept[k] = a[k];
    int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) a[i / width] = shade(kept[n & 15]) * 0.37 + 0.1;
}
extern "C" __global__ void narrow(__half* a) { a[threadIdx.x] = __float2half(1.f); }
"""


@each_target
def test_cuda_cpp_has_counts_findings_and_live_registers(checker, arch):
    report = checker.report("k.cu", CUDA, arch=arch)
    kernel, _ = own(report, f"nvcc {SET['cuda']}.")
    assert {"float64-promotion", "local-memory", "wide-index"} <= set(rules(report))
    assert all(each.category != "other" for each in kernel.listing.instructions if each.mnemonic in ("XMAD", "CAL"))
    live = live_registers(checker.loop.run_until_complete(life_ranges(kernel.binary.cubin, Limits())), "spread")
    assert len(live) == kernel.binary.instructions
    assert 0 < max(live) <= kernel.binary.resources.registers


def test_one_kernel_compiles_alone_to_the_same_code(checker):
    arch = SET["targets"][0]
    whole = checker.report("k.cu", CUDA, arch=arch, until=Stage.COMPILED).kernels[1].binary
    path = checker.folder / "k.cu"
    job = CutJob(NvccJob(path, ((path, CUDA),), (), arch), "auto* kept = &narrow;")
    result = checker.loop.run_until_complete(compile_cut(job, Limits(90)))
    assert result.cubin, result.log
    alone = read_kernels(result.cubin, result.log, int(arch[3:-1]))
    assert {name: each.digest for name, each in alone.items()} == {"narrow": whole.digest}


def test_a_target_that_no_compiler_knows_is_no_error(checker):
    for name, text in (("n.py", NUMBA), ("c.py", CUPY), ("k.cu", CUDA)):
        report = checker.report(name, text, arch="sm_35")
        assert not report.findings
        assert all(each.failure.tool_missing and "set `arch`" in each.reason for each in report.kernels)


@pytest.mark.skipif(NAME != "oldest", reason="the others know Blackwell")
def test_ours_stands_in_for_a_target_that_is_too_new_for_the_users_tools(checker):
    for name, text in (("n.py", NUMBA), ("k.cu", CUDA)):
        kernel = checker.report(name, text, arch="sm_120").kernels[0]
        assert kernel.listing, kernel.reason
        assert name == "k.cu" or "numba-cuda 0.20.0 does not know sm_120" in kernel.notes[-1]


@pytest.mark.skipif(NAME == "oldest", reason="only the newest of each major version is a cure")
async def test_the_targets_that_cures_promise_are_those_of_the_tools():
    promised = packages.TARGETS[int(SET["cuda"].partition(".")[0])]
    possible = (f"sm_{number}{suffix}" for number in range(30, 140) for suffix in ("", "a", "f"))
    assert {each for each in possible if await programs.knows(tools.find("nvcc"), each)} == promised


NEWER_SYNTAX = """
    import cupy as cp
    import numpy as np
    from numba import cuda
    from sizes import SIZES

    type Pair[T] = tuple[T, T]
    greeting = t"{SIZES}"
    try:
        data = b"\\xff", 2j, ...
    except KeyError, IndexError:
        pass

    @cuda.jit
    def scale(a):
        a[cuda.threadIdx.x] *= 0.37

    def launch[T](a: T) -> None:
        scale[1, SIZES["block"]](a)

    launch(cuda.to_device(np.ones(32, np.float32)))
    SOURCE = f"extern \\"C\\" __global__ void raw(int* a) {{ *a = {SIZES["block"]}; }}"
    raw = cp.RawKernel(SOURCE, "raw")
"""


@pytest.mark.skipif(SET["python"] != "3.14", reason="it is Python 3.14's syntax")
def test_syntax_that_the_users_python_accepts_is_no_error(checker):
    checker.write("sizes.py", "type Size = int\nSIZES = {'block': 32}\n")
    report = checker.report("k.py", NEWER_SYNTAX, until=Stage.DONE)
    assert [(each.name, bool(each.listing)) for each in report.kernels] == [("scale", True), ("raw", True)]
    assert (report.kernels[0].signature_source, report.kernels[0].launches[0].block) == ("launch", (32,))
    assert [(each.span.text, bool(each.fixes)) for each in report.findings] == [("0.37", True)]

    (error,) = checker.report("k.py", NEWER_SYNTAX.replace("*= 0.37", "*= $")).findings
    assert (error.rule, error.span.text) == ("compile-error", "$")
