"""Every kind of fix is applied to a program, and the program is run before and after."""

import subprocess
import sys

import numpy as np
import pytest

from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import apply_edits
from kernelsight.toolchain import tools

PYTHON = """
import math
import sys
import cupy as cp
import numpy as np
from numba import cuda
N = 1003
a = cuda.to_device((np.arange(N) % 89 / 7).astype(np.float32))
out = cuda.to_device(np.zeros(N, np.float32))
x, y = (cp.arange(N) % 89 / 7).astype(cp.float32), cp.zeros(N, cp.float32)
{code}
(out.copy_to_host() + y.get()).tofile(sys.argv[1])
"""
CPP = """
#include <cstdio>
constexpr int N = 1003;
{code}
int main(int, char** argv) {{
    static float host[8 * N];
    for (int i = 0; i < 8 * N; ++i) host[i] = i % 89 / 70.0f;
    float *a, *out;
    cudaMalloc(&a, sizeof host);
    cudaMalloc(&out, sizeof host);
    cudaMemcpy(a, host, sizeof host, cudaMemcpyHostToDevice);
    cudaMemset(out, 0, sizeof host);
    run(a, out);
    if (cudaGetLastError() || cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost)) return 1;
    fwrite(host, sizeof(float), N, fopen(argv[1], "wb"));
}}
"""
VALUES = (np.arange(1003) % 89 / 7).astype(np.float32)
WIDE = "wide = cp.zeros(2 * N, cp.float32)\nwide[::2] = x\n"
RAW = """k = cp.RawKernel('''{head}
{linkage} __global__ void k(const float* x, float* y, float by) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < 1003) y[i] = x[i] * by;
}}''', "k")
k((4,), (256,), ({x}, y, {by}){more})"""


def raw(head="", linkage='extern "C"', x="x", by="cp.float32(2)", more=""):
    return RAW.format(head=head, linkage=linkage, x=x, by=by, more=more)


# The rule, or "@" and the text that an on-demand edit is asked for at; the code; and what the fixed program gives:
# the "same" as before, "close" to that, or these values, where the original fails or is wrong.
CASES = {
    "numba division with negative offsets": ("wide-index", """
@cuda.jit
def k(a, out, width):
    i = cuda.grid(1)
    if i < a.size:
        row = i // width
        column = i % width
        out[i] = a[i - 1] + a[column - row] * np.float32(row - column)
k[4, 256](a, out, 17)""", "same"),
    "numba divmod under a condition": ("wide-index", """
@cuda.jit
def k(a, out, width):
    for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
        row, column = divmod(i, width)
        row //= width
        out[i] = a[column - row - 1]
def run(width):
    k[2, 64](a, out, width)
run(7)""", "same"),
    "numba index array": ("wide-index", """
@cuda.jit
def k(order, a, out):
    i = cuda.grid(1)
    if i < a.size:
        out[i] = a[order[i]]
k[4, 256](cuda.to_device(np.arange(N - 1, -1, -1, dtype=np.int64)), a, out)""", "same"),
    "numba table": ("compile-explosion", """
TABLE = tuple(at * 0.37 % 1 for at in range(131))
@cuda.jit
def k(out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = TABLE[i % 131]
k[4, 256](out)""", "same"),
    "numba closure": ("recompile-per-value", """
def make(at):
    @cuda.jit
    def k(a, out):
        out[at] = a[at - 2]
    return k
for step in range(1, 6):
    make(step)[1, 1](a, out)""", "same"),
    "numba global on demand": ("@OFFSET]", """
OFFSET = -3
@cuda.jit
def k(a, out):
    out[cuda.threadIdx.x] = a[cuda.threadIdx.x + OFFSET]
k[1, 100](a, out)""", "same"),
    "numba floats": ("float64-promotion", """
@cuda.jit
def k(a, out, by):
    total = 0
    for j in range(5):
        total += a[cuda.threadIdx.x + j] * by
    out[cuda.threadIdx.x] = math.sqrt(total * 2 + 0.1)
k[1, 333](a, out, 0.3)""", "close"),
    "numba stable type": ("type-instability", """
@cuda.jit
def k(keys, out):
    best = 0
    for j in range(keys.size):
        if keys[j] > best:
            best = keys[j]
    out[cuda.threadIdx.x] = np.uint64(best) & np.uint64(15)
k[1, N](cuda.to_device(np.full(3, 2**60 + 5, np.uint64)), out)""", 5),
    "numba keep alive": ("dead-code", """
@cuda.jit
def k(a, out):
    total = np.float32(0)
    for j in range(a.size):
        total += a[j] * a[j]
    out[cuda.threadIdx.x] = a[cuda.threadIdx.x]
k[1, 99](a, out)""", "same"),
    "numba block": ("launch-limit", """
@cuda.jit
def k(a, out):
    i = cuda.grid(1)
    if i < a.size:
        out[i] = a[i]
k[1, 2048](a, out)""", VALUES),
    "cupy scalar": ("argument-mismatch", raw(by="2.0"), VALUES * 2),
    "cupy dtype": ("argument-mismatch", raw(x="x.astype(cp.float64)"), VALUES * 2),
    "cupy strides": ("argument-mismatch", WIDE + raw(x="wide[::2]"), VALUES * 2),
    "cupy extern": ("kernel-not-found", raw(linkage=""), VALUES * 2),
    "cupy header": ("compile-error", raw(head="\n#include <math.h>"), VALUES * 2),
    "cupy opt-in": ("launch-limit", raw(more=", shared_mem=70000"), VALUES * 2),
    "cupy formatted": ("recompile-per-value", """
def add(by):
    cp.RawKernel(f'extern "C" __global__ void k(float* y) {{ y[threadIdx.x] += {by}; }}', "k")((1,), (77,), (y,))
for step in range(-2, 5):
    add(step)""", "same"),
    "cupy elementwise floats": ("float64-promotion", """
cp.ElementwiseKernel("T x", "T y", "y = 1.0 / (1.0 + exp(-0.3 * x))", "k")(x, y)""", "close"),
    "cpp division with negative offsets": ("wide-index", """
__global__ void k(const float* a, float* out, size_t n, size_t width) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    size_t x = i % width, y = i / width;
    out[i] = a[i - 1] + a[x - y] * (x - 1 < 5);
}
void run(float* a, float* out) { k<<<4, 256>>>(a + 200, out, N, 17); }""", "same"),
    "cpp signed division": ("wide-index", """
__global__ void k(const float* a, float* out, long long width) {
    long long i = threadIdx.x;
    out[i] = a[(i - 500) / width] + a[(i - 500) % width];
}
void run(float* a, float* out) { k<<<1, N>>>(a + 200, out, 17); }""", "same"),
    "cpp division under a condition": ("wide-index", """
__global__ void k(const float* a, float* out, long long n, long long shift) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[(i + shift) % n];
}
void shifted(float* a, float* out, long long by) { k<<<4, 256>>>(a + N, out, N, by); }
void run(float* a, float* out) { shifted(a, out, -30); }""", "same"),
    "cpp counter on demand": ("@i < n", """
__global__ void k(const float* a, float* out, long long n) {
    for (long long i = threadIdx.x; i < n; i += blockDim.x) out[i] = a[i - 3];
}
void run(float* a, float* out) { k<<<1, 96>>>(a + 3, out, N); }""", "same"),
    "cpp template parameter": ("compile-explosion", """
template <int TAPS> __global__ void k(const float* a, float* out) {
    float sum = 0;
#pragma unroll
    for (int t = 0; t < TAPS; ++t) sum = fmaf(sum, a[t], a[t + threadIdx.x]);
    out[threadIdx.x] = sum;
}
void run(float* a, float* out) { k<901><<<1, 99>>>(a, out); }""", "same"),
    "cpp widening": ("index-overflow", """
__global__ void k(float* out, int row, int width) {
    size_t start = row * width;
    out[threadIdx.x] = start >> 32;
}
void run(float*, float* out) { k<<<1, N>>>(out, 1 << 20, 3 << 12); }""", 3),
    "cpp floats": ("float64-promotion", """
__global__ void k(const float* a, float* out, double by) { out[threadIdx.x] = a[threadIdx.x] * by + 0.1; }
void run(float* a, float* out) { k<<<1, N>>>(a, out, 0.3); }""", "close"),
    "cpp keep alive": ("dead-code", """
__global__ void k(const float* a, float* out, int n) {
    float sum = 0;
    for (int j = 0; j < n; ++j) sum += a[j] * a[j];
    out[threadIdx.x] = a[threadIdx.x];
}
void run(float* a, float* out) { k<<<1, N>>>(a, out, N); }""", "same"),
    "cpp device table": ("host-constant", """
constexpr float TABLE[3] = {4, 4, 4};
__global__ void k(float* out) { out[threadIdx.x] = TABLE[threadIdx.x % 3]; }
void run(float*, float* out) { k<<<1, N>>>(out); }""", 4),
    "cpp launch bounds": ("register-spill", """
__global__ void __launch_bounds__(256, 8) k(const float* a, float* out, int steps) {
    float sums[48] = {};
    for (int s = 0; s < steps; ++s)
#pragma unroll
        for (int j = 0; j < 48; ++j) sums[j] += a[s * 48 + j] * a[threadIdx.x];
#pragma unroll
    for (int j = 0; j < 48; ++j) out[j * 19 + threadIdx.x] = sums[j];
}
void run(float* a, float* out) { k<<<1, 19>>>(a, out, 11); }""", "same"),
    "cpp opt-in": ("launch-limit", """
__global__ void k(float* out) {
    extern __shared__ float s[];
    s[16000 + threadIdx.x] = 6;
    __syncthreads();
    out[threadIdx.x] = s[17002 - threadIdx.x];
}
void run(float*, float* out) {
    k<<<1, N, 70000>>>(out);
}""", 6),
    "cpp block on demand": ("@32, 32>>>", """
__global__ void k(const float* a, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < N) out[i] = a[i];
}
void run(float* a, float* out) { k<<<32, 32>>>(a, out); }""", "same"),
}  # fmt: skip


def fixed_text(checker, case):
    asked, code, _ = CASES[case]
    name, text = ("k.cu", CPP.format(code=code)) if case.startswith("cpp") else ("k.py", PYTHON.format(code=code))
    if not asked.startswith("@"):
        return checker.folder / name, checker.fixed(name, text, asked)[1]
    snapshot, engine = Snapshot(), checker.engine
    source = checker.report(name, text).source
    (offer,) = checker.loop.run_until_complete(engine.on_demand(source, snapshot, source.text.index(asked[1:])))
    fix = checker.loop.run_until_complete(engine.verify_offer(source, snapshot, offer))
    return source.path, apply_edits(fix.edits)[source.path].text


def result(path):
    """None if the program fails."""
    program = [sys.executable, path] if path.suffix == ".py" else [path.with_suffix("")]
    steps = [[tools.find("nvcc"), "-arch=native", path, "-o", *program]] if path.suffix == ".cu" else []
    for step in (*steps, [*program, path.with_suffix(".out")]):
        if subprocess.run(step, check=False).returncode:
            return None
    return np.fromfile(path.with_suffix(".out"), np.float32)


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
def test_the_fixed_program_gives_the_right_output(checker, case):
    path, text = fixed_text(checker, case)
    before, expected = result(path), CASES[case][2]
    path.write_text(text)
    after = result(path)
    assert after.any()
    if not isinstance(expected, str):
        np.testing.assert_array_equal(after, expected)
        assert before is None or not np.array_equal(before, after)
    elif expected == "same":
        np.testing.assert_array_equal(after, before)
    else:
        np.testing.assert_allclose(after, before, rtol=1e-6)
