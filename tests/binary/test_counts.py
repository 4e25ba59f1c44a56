"""The counts are those of ptxas and nvdisasm when they are run by hand, with none of our flags."""

import re
import subprocess
import sys

import pytest

from kernelsight.binary.opcodes import mix
from kernelsight.toolchain import tools

SOURCE = """
__constant__ float CURVE[50];
__device__ __noinline__ float shade(float x) { return CURVE[(int)x] / x; }
__device__ float wave(float x) { return sinf(x); }
extern "C" __global__ void work(float* a, double* b, long long n) {
    __shared__ float tile[100];
    tile[threadIdx.x] = shade(a[threadIdx.x % n]);
    __syncthreads();
    a[0] = wave(tile[7]);
    b[0] *= 0.3;
}
"""
NUMBA = """
import math
from numba import cuda

@cuda.jit(device=True)
def wave(x):
    return math.sin(x)

@cuda.jit(fastmath=True)
def work(a, n):
    a[cuda.grid(1) % n] = wave(a[0])
"""
NUMBA_BY_HAND = """
import sys, types
from numba.cuda import codegen, dispatcher, float32, int64
cc = divmod(int(sys.argv[1][3:]), 10)
dispatcher.get_current_device = lambda: types.SimpleNamespace(compute_capability=cc)
codegen.CUDACodeLibrary._ensure_cc = lambda self, given: cc
library = dispatcher._Kernel(work.py_func, (float32[::1], int64), **work.targetoptions).library
open("hand.cubin", "wb").write(library.get_cubin().code)
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def by_hand(log, folder):
    listing = run(tools.find("nvdisasm"), "-c", "hand.cubin", cwd=folder)
    opcodes = re.findall(r"/\*[0-9a-f]{4}\*/\s+(?:@\S+\s+)?(\w+)", listing)
    return int(re.search(r"(?:Used |SHI_REGISTERS=)(\d+)", log + listing)[1]), sum(
        opcode != "NOP" for opcode in opcodes
    )


def ours(kernel):
    assert sum(mix(kernel.listing.instructions).values()) == kernel.binary.instructions
    return kernel.binary.resources.registers, kernel.binary.instructions


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_cuda_cpp(checker, arch):
    (kernel,) = checker.report("k.cu", SOURCE, arch=arch).kernels
    log = run(
        tools.find("nvcc"), f"-arch={arch}", "-cubin", "-Xptxas=-v", "k.cu", "-o", "hand.cubin", cwd=checker.folder
    )
    assert ours(kernel) == by_hand(log, checker.folder)
    resources = kernel.binary.resources
    assert (resources.shared, resources.constant) == (400, 200)
    assert resources.stack == int(re.search(r"(\d+) bytes stack frame", log)[1])


@pytest.mark.parametrize("arch", ["sm_80", "sm_89"])
def test_numba(checker, arch):
    pinned = NUMBA.replace("@cuda.jit(f", "# kernelsight: signature (float32[::1], int64)\n@cuda.jit(f")
    (kernel,) = checker.report("k.py", pinned, arch=arch).kernels
    run(sys.executable, checker.write("hand.py", NUMBA + NUMBA_BY_HAND), arch, cwd=checker.folder)
    assert ours(kernel) == by_hand("", checker.folder)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_cupy(checker, arch):
    """By the ptxas of the same release as NVRTC."""
    (kernel,) = checker.report("raw.py", f"import cupy\ncupy.RawKernel('''{SOURCE}''', 'work')", arch=arch).kernels
    assert ".ftz." in kernel.binary.ptx
    ptxas, ptx = tools.find("nvdisasm").with_name("ptxas"), checker.write("hand.ptx", kernel.binary.ptx)
    log = run(ptxas, f"-arch={arch}", "-v", ptx, "-o", "hand.cubin", cwd=checker.folder)
    assert ours(kernel) == by_hand(log, checker.folder)


def test_an_inlined_callee_counts_for_the_line_of_its_call_and_a_helper_for_no_line(checker):
    (kernel,) = checker.report("k.cu", SOURCE).kernels
    lines = {place.line + 1: len(instructions) for place, instructions in kernel.listing.by_place.items()}
    assert lines[8] >= lines[3] > 50
    assert not any(each.places for each in kernel.listing.instructions if each.function.startswith("__cuda_"))


def test_every_architecture_of_the_toolkit_compiles(checker):
    archs = run(tools.find("nvcc"), "--list-gpu-code", cwd=checker.folder).split()
    checker.write("k.cu", "__global__ void one(int* a) { *a = 1; }")
    assert all(checker.kernel("k.cu", arch=arch).binary.instructions for arch in [*archs, "sm_90a"])
