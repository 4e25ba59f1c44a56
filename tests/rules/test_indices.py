"""wide-index and index-overflow."""

from kernelsight.engine.report import Stage

NUMBA = "import numpy as np\nfrom numba import cuda\n"


def test_cpp_divisions_of_indices_are_reported_and_others_are_not(checker):
    checker.marked(
        "k.cu",
        """
        typedef long long index_t;
        __device__ index_t row_of(index_t at, index_t width) { return at / width; }
        //                                                            ^^^^^^^^^^ wide-index
        __global__ void through_a_callee(float* rows, index_t width) {
            rows[row_of((index_t)blockIdx.x * blockDim.x + threadIdx.x, width)] = 1;
        }
        template <typename I> __global__ void wrap(float* a, I n) {
            auto i = I(blockIdx.x) * blockDim.x + threadIdx.x;
            a[i % n] = 1;
        //    ^^^^^ wide-index
        }
        template __global__ void wrap<long>(float*, long);
        template __global__ void wrap<int>(float*, int);
        __global__ void hashed(const size_t* keys, int* table, size_t slots) {
            size_t h = keys[threadIdx.x] * 0x9e3779b97f4a7c15ull;
            table[h % slots] = 1;
        }
        __global__ void by_constant(float* a, size_t base) { a[(base + threadIdx.x) / 48] = 1; }
        __global__ void strided(float* a, int n) {
            for (long long i = threadIdx.x; i < n; i += (long long)gridDim.x * blockDim.x) a[i] *= 2;
        }
        __global__ void needs_64_bits(float* a, size_t width) {
            size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
            a[i / width] = 1;
        }
        void run(float* a) { needs_64_bits<<<1 << 24, 1024>>>(a, 3); }
        """,
    )


def test_a_value_that_can_be_negative_keeps_its_sign(checker):
    _, text = checker.fixed(
        "k.cu",
        """
        __global__ void shift(float* a, long long n, long long width) {
            long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) a[(i - 7) / width + 9] = 1;
        }
        """,
        "wide-index",
    )
    assert "unsigned" not in text
    assert "(int)" in text or "int i" in text


def test_numba_leaves_a_floor_division_of_a_negative_alone_and_mends_the_rest(checker):
    source = """
@cuda.jit("void(float32[::1], float32[::1], int64)")
def roll(a, out, width):
    i = cuda.grid(1)
    if i < a.size:
        row = i // width
        left = (i - 1) % width
        out[row * width + left] = a[i]
"""
    _, text = checker.fixed("k.py", NUMBA + source, "wide-index")
    assert "left = (i - 1) % width" in text
    assert "np.uint32(i) // np.uint32(width)" in text
    assert [finding.severity for finding in checker.report("k.py", text).findings] == ["information"]


def test_numba_results_that_are_subtracted_stay_signed(checker):
    source = """
from numba import cuda, int64, uint32
@cuda.jit("void(int64[::1], int64)")
def diagonal(out, width):
    i = cuda.grid(1)
    y = i // width
    x = i % width
    out[i] = abs(x - y)
"""
    _, text = checker.fixed("k.py", source, "wide-index")
    assert "y = int64(i // width)" in text
    assert "numpy" not in text


def test_divmod_and_division_in_place_are_narrowed_and_the_types_are_imported_for_it(checker):
    source = """
from numba import cuda
@cuda.jit("void(float32[:, :, ::1])")
def fill(a):
    i = cuda.grid(1)
    i, x = divmod(i, a.shape[2])
    y = i % a.shape[1]
    i //= a.shape[1]
    a[i, y, x] = 1
"""
    fix, text = checker.fixed("k.py", source, "wide-index")
    assert text.startswith("from numba import cuda, int64, uint32\n")
    assert not any("64" in each.callee for each in fix.after.listing.instructions)


def test_index_arrays_are_narrowed_where_they_are_made(checker):
    source = """
@cuda.jit
def gather(order, a, out):
    i = cuda.grid(1)
    out[i] = a[order[i]]

order = cuda.to_device(np.arange(1024))
a = cuda.to_device(np.ones(1024, np.float32))
gather[4, 256](order, a, cuda.device_array_like(a))
"""
    _, text = checker.fixed("k.py", NUMBA + source, "wide-index")
    assert "np.arange(1024, dtype=np.uint32)" in text or "np.arange(1024, dtype=np.int32)" in text


def test_overflow_needs_known_sizes_or_a_late_widening(checker):
    report = checker.marked(
        "k.cu",
        """
        __global__ void usual(float* a, int n) {
            size_t i = blockIdx.x * blockDim.x + threadIdx.x;
            a[blockIdx.y * n + threadIdx.x] = i;
        }
        __global__ void late(float* a, int row, int n) {
            size_t start = row * n;
        //                 ^^^^^^^ index-overflow
            a[start] = 1;
        }
        __global__ void fits(float* a, int row, int n) { size_t start = row * n; a[start] = 1; }
        __global__ void huge(float* a) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
        //          ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ index-overflow
            a[i] = 1;
        }
        void run(float* a) {
            usual<<<dim3(64, 64), 256>>>(a, 4096);
            fits<<<1, 1>>>(a, 100, 100);
            huge<<<1 << 23, 1024>>>(a);
        }
        """,
        until=Stage.DONE,
    )
    assert [(each.severity, len(each.fixes)) for each in report.findings] == [("information", 1), ("warning", 1)]


def test_a_cupy_index_array_changes_in_the_kernel_and_where_it_is_made(checker):
    source = """
import cupy as cp
k = cp.RawKernel('extern "C" __global__ void k(const long long* at, float* a) { a[at[threadIdx.x]] = 1; }', "k")
k((1,), (32,), (cp.arange(32, dtype=cp.int64), cp.ones(32, cp.float32)))
"""
    _, text = checker.fixed("k.py", source, "wide-index")
    assert "const int* at" in text
    assert "dtype=cp.int32" in text
