"""Each fix is written as a user would, and is offered only where a second dry run shows the fault gone."""

import difflib

import pytest

from kernelsight.engine.report import Stage
from kernelsight.engine.verification import Verifier
from kernelsight.model.findings import Proposal
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Span, apply_edits
from kernelsight.rules.registry import OF_DRY_RUNS
from support.checking import clean

CUDA = """\
#define SIDE 32
__global__ void product(const float* a, const float* b, float* c, int n) {
    __shared__ float row[64];
    float sum = 0.0f;
    for (int start = 0; start < n; start += 64) {
        row[threadIdx.x] = a[start + threadIdx.x];  // größe
        for (int k = 0; k < 64; ++k) sum += row[k] * b[k];
    }
    c[threadIdx.x] = sum;
}
__global__ void halving(float* x) {
    __shared__ float part[256];
    part[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    for (int step = 128; step > 0; step /= 2) {
        if (threadIdx.x < step) {
            part[threadIdx.x] += part[threadIdx.x + step];
        }
    }
    if (threadIdx.x == 0) *x = part[0];
}
__global__ void in_place(float* x) {
    __shared__ float sums[256];
    sums[threadIdx.x] = x[threadIdx.x];
    for (int step = 1; step < 256; step *= 2) {
        __syncthreads();
        if (threadIdx.x >= step) sums[threadIdx.x] += sums[threadIdx.x - step];
    }
    x[threadIdx.x] = sums[threadIdx.x];
}
__global__ void count(const float* x, int* found) {
    if (x[threadIdx.x] > 1.0f) found[0] = found[0] - 2;
}
__global__ void staged(float* x, int n) {
    __shared__ float tile[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    tile[threadIdx.x] = i;
    __syncthreads();
    x[i] = tile[threadIdx.x ^ 1];
}
__global__ void flip(float* x) {
    __shared__ float square[SIDE][SIDE];
    int i = blockIdx.x * 1024 + threadIdx.y * 32 + threadIdx.x;
    square[threadIdx.y][threadIdx.x] = x[i];
    __syncthreads();
    x[i] = square[threadIdx.x][threadIdx.y];
}
__global__ void append(const float* x, float* kept, int* count) {
    if (x[threadIdx.x] > 0.0f) {
        kept[*count] = x[threadIdx.x];
        (*count)++;
    }
}
__global__ void without_blocks(const float* x, float* y) { y[threadIdx.x] += x[threadIdx.x]; }
__global__ void by_every_thread(const float* x, float* total) { total[blockIdx.x] += x[blockIdx.x]; }
__global__ void by_every_block(const float* x, float* total) { if (threadIdx.x == 0) total[0] += x[blockIdx.x]; }
__global__ void image(float* x, int width, int height) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    x[column + row * width] = 0.0f;
}
__global__ void mixed_up(float* x, int width, int height) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < width && row < height) x[column * width + row] = 0.0f;
}
__global__ void pairs(float* x, int steps, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count * 2) x[i] = steps;
}
__global__ void passing(float* x) {
    extern __shared__ float passed[];
    passed[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = passed[threadIdx.x ^ 1];
}
void run(float* any, int* found) {
    const int n = 1000;
    float* x;
    cudaMalloc(&x, n * sizeof(float));
    product<<<1, 64>>>(any, any, any, 256);
    halving<<<1, 256>>>(x);
    in_place<<<1, 256>>>(x);
    count<<<1, 256>>>(x, found);
    staged<<<4, 256>>>(x, n);
    flip<<<900, dim3(32, 32)>>>(any);
    append<<<1, 256>>>(x, any, found);
    without_blocks<<<4, 64>>>(x, any);
    by_every_thread<<<4, 64>>>(x, any);
    by_every_block<<<4, 64>>>(x, any);
    image<<<dim3(2, 4), dim3(32, 8)>>>(x, 40, 25);
    mixed_up<<<dim3(2, 4), dim3(32, 8)>>>(x, 40, 25);
    int threads = 128, couples = 500;
    pairs<<<1, threads>>>(x, n, couples);
    passing<<<1, threads>>>(x);
}
"""
NUMBA = """\
import numpy as np
from numba import cuda

@cuda.jit
def shade(image):
    row, column = cuda.grid(2)
    image[row, column] = 1

@cuda.jit
def total(x, out):
    i = cuda.grid(1)
    if i < x.size:
        out[0] += x[i]

shade[(30, 2), (16, 16)](cuda.device_array((480, 30), np.float32, order="F"))
values = cuda.device_array(5000, np.float32)
total[8, 256](values, cuda.device_array(1, np.float32))
"""
CUPY = '''\
import cupy as cp

sweep = cp.RawKernel(r"""
extern "C" __global__ void sweep(float* image, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int column = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && column < columns) image[row * columns + column] = 0.0f;
}""", "sweep")
staged = cp.RawKernel(r"""
extern "C" __global__ void staged(float* x) {
    extern __shared__ float passed[];
    passed[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = passed[threadIdx.x ^ 1];
}""", "staged")
clear = cp.RawKernel(r"""
extern "C" __global__ void clear(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = 0.0f;
}""", "clear")
n, threads = 1000, 128
clear((n // threads,), (threads,), (cp.ones(n, cp.float32), cp.int32(n)))
image = cp.zeros((512, 1024), cp.float32)
sweep((32, 64), (16, 16), (image, cp.int32(512), cp.int32(1024)))
staged((1,), (64,), (image,))
'''
ADDED = {
    "k.cu": {
        ("product", "data-race"): ["        __syncthreads();", "        __syncthreads();"],
        ("halving", "data-race"): ["        __syncthreads();"],
        ("in_place", "data-race"): None,
        ("count", "data-race"): ["    if (x[threadIdx.x] > 1.0f) atomicAdd(&found[0], -2);"],
        ("staged", "out-of-bounds"): ["    if (i < n) x[i] = tile[threadIdx.x ^ 1];"],
        ("flip", "bank-conflict"): ["    __shared__ float square[SIDE][SIDE + 1];"],
        ("append", "data-race"): None,
        ("without_blocks", "data-race"): None,
        ("by_every_thread", "data-race"): None,
        ("by_every_block", "data-race"): [
            "__global__ void by_every_block(const float* x, float* total) "
            "{ if (threadIdx.x == 0) atomicAdd(&total[0], x[blockIdx.x]); }"
        ],
        ("image", "out-of-bounds"): ["    if (row >= height || column >= width) return;"],
        ("mixed_up", "out-of-bounds"): None,
        ("mixed_up", "uncoalesced-access"): [
            "    int column = blockIdx.y * blockDim.y + threadIdx.y;",
            "    int row = blockIdx.x * blockDim.x + threadIdx.x;",
            "    mixed_up<<<dim3(4, 2), dim3(8, 32)>>>(x, 40, 25);",
        ],
        ("pairs", "uncovered-data"): [
            "    pairs<<<((couples * 2) + threads - 1) / threads, threads>>>(x, n, couples);"
        ],
        ("passing", "out-of-bounds"): ["    passing<<<1, threads, threads * 4>>>(x);"],
    },
    "numba_kernels.py": {
        ("shade", "out-of-bounds"): ["    if row >= image.shape[0] or column >= image.shape[1]:", "        return"],
        ("total", "data-race"): ["        cuda.atomic.add(out, 0, x[i])"],
        ("total", "uncovered-data"): [
            "total[(values.shape[0] + 255) // 256, 256](values, cuda.device_array(1, np.float32))"
        ],
    },
    "cupy_kernels.py": {
        ("sweep", "uncoalesced-access"): [
            "    int row = blockIdx.y * blockDim.y + threadIdx.y;",
            "    int column = blockIdx.x * blockDim.x + threadIdx.x;",
            "sweep((64, 32), (16, 16), (image, cp.int32(512), cp.int32(1024)))",
        ],
        ("clear", "uncovered-data"): [
            "clear(((n + threads - 1) // threads,), (threads,), (cp.ones(n, cp.float32), cp.int32(n)))"
        ],
        ("staged", "out-of-bounds"): ["staged((1,), (64,), (image,), shared_mem=64 * 4)"],
    },
}


@pytest.mark.parametrize(("name", "text"), list(zip(ADDED, (CUDA, NUMBA, CUPY), strict=True)), ids=list(ADDED))
def test_the_lines_that_each_fix_writes(checker, name, text):
    report = checker.report(name, text.replace("\n", "\r\n").encode("utf-8-sig"), until=Stage.DONE)

    def added(finding):
        for fix in finding.fixes:
            after = apply_edits(fix.edits)[report.source.path].text
            assert not fix.in_fix_all and after.count("\n") == after.count("\r\n")
            return [e[2:] for e in difflib.ndiff(report.source.text.splitlines(), after.splitlines()) if e[0] == "+"]

    assert {(each.kernel, each.rule): added(each) for each in report.findings} == ADDED[name]


def test_an_edit_that_claims_to_keep_results_must_keep_the_addresses(checker):
    text = clean("""
        __global__ void gather(const float* x, float* y, long long step) {
            long long i = blockIdx.x * 256 + threadIdx.x;
            y[i] = x[(i + step) % 1024];
        }
        void run(const float* x, float* y) { gather<<<4, 256>>>(x, y, 5); }
    """)
    report = checker.report("k.cu", text)
    context = checker.loop.run_until_complete(checker.engine._context(report.source, Snapshot()))
    verifier = Verifier(report, context, checker.engine._compilers(context)[0])
    index = Span(report.source, text.index("(i + step)"), text.index("];\n}"))

    def verified(new, **claims):
        return checker.loop.run_until_complete(
            verifier.verify(Proposal("Edit", (index.replace(new),), **claims), "gather", None)
        )

    assert verified("(unsigned)(i + step) & 1023").edits
    assert verified("(i + step + 1) % 1024") == "in a dry run, threads would touch other elements of `x`"
    assert verified("(i + step + 1) % 1024", changes_results=True).edits


def test_a_fix_of_wrong_results_may_change_the_addresses(checker):
    text = """
        __global__ void clear(float* table, int width) {
            size_t start = blockIdx.x * width;
            table[start + threadIdx.x] = 0.0f;
        }
        void run(float* table) { clear<<<5000000, 1024>>>(table, 1024); }
    """
    assert "(size_t)blockIdx.x * width" in checker.fixed("k.cu", text, "index-overflow")[1]


def test_the_title_of_a_fix_for_a_slow_access_starts_with_its_gain(checker):
    text = """
        import numpy as np
        from numba import cuda

        @cuda.jit
        def flip(tiles):
            first = cuda.shared.array((32, 32), np.float32)
            second = cuda.shared.array((32, 16), np.float32)
            x, y, block = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.x
            first[y, x] = tiles[block, y, x]
            if y < 16:
                second[x, y] = 1
            cuda.syncthreads()
            tiles[block, y, x] = first[x, y]
            tiles[block, y, x] += second[x, y % 16]

        @cuda.jit
        def sweep(image):
            row, column = cuda.grid(2)
            image[row, column] = 0

        flip[500, (32, 32)](cuda.device_array((500, 32, 32), np.float32))
        sweep[(16, 32), (32, 32)](cuda.device_array((512, 1024), np.float32))
    """
    report = checker.report("k.py", clean(text), until=Stage.DONE)
    assert {
        fix.title.partition(";")[0] for each in report.findings if each.rule in OF_DRY_RUNS for fix in each.fixes
    } == {
        "Pad the rows of `first` (32-way conflict -> none",
        "Pad the rows of `second` (16-way conflict -> none",
        "Swap the axes x and y (32 -> 4 sectors per request",
    }
