"""Timed runs on a real GPU."""

import sys

import pytest
from lsprotocol import types

from support.checking import command_line

pytestmark = pytest.mark.gpu

DIV_MOD = """
    from numba import cuda

    # kernelsight: launch [65536, 256](random(1 << 24), zeros(1 << 24), 2048, 2048, 4)
    @cuda.jit("(float32[::1], float32[::1], int64, int64, int64)")
    def to_planar(pixels, planes, height, width, channels):
        i = cuda.grid(1)
        if i < pixels.size:
            channel = i % channels
            x = (i // channels) % width
            y = i // (channels * width)
            planes[(channel * height + y) * width + x] = pixels[i]
"""
TROUBLE = """
    // kernelsight: launch <<<1, 1>>>(0)
    __global__ void faults(float* a) { a[0] = 1; }

    // kernelsight: launch <<<1, 1>>>(zeros(1), 6000000000)
    __global__ void spins(int* a, long long cycles) {
        long long start = clock64();
        while (clock64() - start < cycles) {}
        a[0] = 1;
    }

    // kernelsight: launch <<<1, 2048>>>(zeros(1))
    __global__ void too_wide(int* a) { a[0] = 1; }

    // kernelsight: launch <<<1, 1>>>(zeros(1))
    __global__ void restored(int* a) { if (a[0]++) __trap(); }
"""
KEPT = """
    import sys
    import cupy as cp

    check = cp.RawKernel('''
    extern "C" __global__ void check(int* a, int* same, int step) {
        if (a != same || a[threadIdx.x] != threadIdx.x * step) __trap();
        a[threadIdx.x] = -1;
    }''', "check")
    step = int(sys.argv[1])
    a = cp.arange(32, dtype=cp.int32) * step
    check((1,), (32,), (a, a, cp.int32(step)))
"""
KEPT_BY_NUMBA = """
    import cupy as cp
    import numpy as np
    from numba import cuda

    @cuda.jit
    def check(view, pair, z, half, flag, out):
        cuda.cg.this_grid().sync()
        if view[1, 2] == 10 and view.shape[1] == 3 and pair[1] == 2.5 and z.imag == 4 and flag:
            out[0] += np.float32(half) == 0.5

    out = cuda.to_device(np.zeros(1, np.int32))
    check[1, 1](cp.arange(18).reshape(3, 6)[:, ::2], (1, 2.5), 3 + 4j, np.float16(0.5), True, out)
    assert out.copy_to_host()[0] == 1
"""
OFFSETS = """
    // kernelsight: launch <<<3903, 256>>>(random(1003 * 996), zeros(1003 * 996), 1003, 996)
    __global__ void stencil(const float* in, float* out, long long width, long long height) {
        long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= width * height) return;
        long long x = i % width, y = i / width;
        float sum = 0.0f;
        for (long long d = -2; d <= 2; ++d)
            if (x + d >= 0 && x + d < width && y - 1 >= 0) sum += in[(y - 1) * width + x + d];
        out[i] = sum;
    }
    __global__ void amplify(float* a) { a[blockIdx.x * blockDim.x + threadIdx.x] *= 3.0f; }
    void run() {
        float* a;
        cudaMalloc(&a, 48000 * sizeof(float));
        amplify<<<3000, 16>>>(a);
    }
"""
PAINT = """
    #include "shading.cuh"
    // kernelsight: launch <<<1, 32>>>(random(128))
    template <int N> __global__ void paint(float* a) {
        for (int k = 0; k < N; ++k) a[threadIdx.x + 32 * k] = shade(a[threadIdx.x + 32 * k]);
    }
    template __global__ void paint<1>(float*);
    template __global__ void paint<4>(float*);
"""
GENERATED = """
    import cupy as cp
    from cupyx import jit

    soften = cp.ElementwiseKernel("float32 x, float32 b, int32 k", "float32 y", "y = exp(x * 0.3) / 3.0 + b * k")

    @jit.rawkernel()
    def fill(a, n):
        i = jit.blockIdx.x * jit.blockDim.x + jit.threadIdx.x
        if i < n:
            a[i, 2] = i

    soften(cp.ones((3000, 1001), dtype=cp.float32), cp.ones(1001, dtype=cp.float32), 3)
    fill[8, 128](cp.zeros((1000, 3), dtype=cp.float32), cp.uint32(1000))
"""


async def measure(editor, name, needle):
    argument = {"uri": editor.uri(name), "line": editor.position(name, needle).line}
    return await editor.client.workspace_execute_command_async(
        types.ExecuteCommandParams("kernelsight.measure", [argument])
    )


async def test_the_div_mod_fix_is_faster_and_its_title_says_so(editor):
    await editor.start({})
    editor.open("a.py", DIV_MOD)
    await editor.reach("a.py")
    editor.expect_refresh("a.py")
    said = await measure(editor, "a.py", "def to_planar")
    assert "x faster" in said[0] and "Outputs are identical" in said[0]
    (diagnostic, *_) = await editor.reach("a.py")
    where = editor.texts["a.py"].split("\n")[diagnostic.range.start.line].strip()
    assert any("x faster on" in action.title for action in await editor.actions("a.py", where))


async def test_the_lens_measures_a_headers_fix_in_the_picked_instantiation(editor):
    (editor.folder / "shading.cuh").write_text("__device__ inline float shade(float x) { return x * 0.3 + x; }\n")
    await editor.start({})
    editor.open("a.cu", PAINT)
    await editor.reach("a.cu")
    pick = {"uri": editor.uri("a.cu"), "kernel": "paint", "signature": "paint<4>(float*)"}
    editor.client.protocol.notify("kernelsight/chooseSignature", pick)
    params = types.CodeLensParams(types.TextDocumentIdentifier(pick["uri"]))
    commands = [each.command for each in await editor.client.text_document_code_lens_async(params)]
    (lens,) = (each for each in commands if each.title == "Measure")
    (said,) = await editor.client.workspace_execute_command_async(
        types.ExecuteCommandParams(lens.command, lens.arguments)
    )
    assert said.startswith("paint<4>: Compute in float32") and "edits shading.cuh" in said and "middle half" in said
    assert editor.client.messages[-1].message == f"Kernelsight: {said}"


async def test_the_server_outlives_a_fault(editor):
    await editor.start({})
    editor.open("a.cu", TROUBLE)
    assert "faulted: an illegal memory access" in (await measure(editor, "a.cu", "faults"))[0]
    assert "middle half" in (await measure(editor, "a.cu", "restored"))[0]


def test_a_fault_a_hang_and_a_refused_launch_are_each_told(checker):
    done = command_line("measure", checker.write("a.cu", TROUBLE), "--timeout", "0.5")
    faults, spins, too_wide, restored = done.stdout.split("a.cu:")[1:]
    assert done.returncode == 2
    assert "faulted" in faults and "still running after 0.5 s" in spins and "could not be launched" in too_wide
    assert "middle half" in restored


def test_kept_values_are_those_before_the_launch(checker):
    path = checker.write("a.py", KEPT)
    command_line("record", "--keep-values", "1", "--", sys.executable, path, "3", cwd=checker.folder)
    done = command_line("measure", path)
    assert done.returncode == 0 and "with its kept values" in done.stdout, done.stdout + done.stderr


def test_every_kind_of_numba_argument_arrives(checker):
    path = checker.write("a.py", KEPT_BY_NUMBA)
    assert not command_line("record", "--keep-values", "1", "--", sys.executable, path, cwd=checker.folder).returncode
    done = command_line("measure", path)
    assert "with its kept values" in done.stdout and "changes none" not in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("options", [("--kernel", "stencil"), ("--at", "15:5")], ids=["narrower indices", "block"])
def test_outputs_stay_identical_with_odd_sizes_and_negative_offsets(checker, options):
    done = command_line("measure", checker.write("a.cu", OFFSETS), *options)
    assert done.returncode == 0 and "Outputs are identical" in done.stdout, done.stdout + done.stderr
    assert "differ" not in done.stdout and "changes none" not in done.stdout


def test_kernels_that_cupy_generates(checker):
    done = command_line("measure", checker.write("a.py", GENERATED))
    assert done.returncode == 0 and "changes none" not in done.stdout, done.stdout + done.stderr
    assert "differ by up to" in done.stdout and "e-07 in `y`" in done.stdout
