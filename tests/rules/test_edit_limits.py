"""Index arrays, float32, stable types, blocks and widening: where each edit stops."""

import pytest

from support.checking import clean
from support.edited import CPP, NUMBA, fixes, offer, outcomes, proposals, text_after

GATHER = """
@cuda.jit
def gather(src, at, dst):
    i = cuda.grid(1)
    dst[i] = {value}

@cuda.jit
def spoil(at):
    at[cuda.grid(1)] *= 2**32

src, dst = np.arange(70_000.0), np.zeros(8)
{host}
print(dst)
"""
LAUNCH = "\ngather[1, 8](src, at, dst)\n"


def gather(host, value="src[at[i]]"):
    return NUMBA + GATHER.format(host=host, value=value)


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("at = np.arange(8)" + LAUNCH + "print(at.size)", "np.arange(8, dtype=np.uint32)"),
        ("own = np.arange(70_000)\nat = cuda.to_device(own)" + LAUNCH + "print(own * own)", "(own.astype(np.uint32))"),
        ("at = cuda.to_device(np.arange(-4, 4))" + LAUNCH, "np.arange(-4, 4, dtype=np.int32)"),
        ("np.random.seed(1)\nat = np.random.randint(0, 999, 8)" + LAUNCH + "print(np.random.rand())", "=np.uint32"),
    ],
)
def test_an_index_array_is_narrowed_where_only_the_kernel_sees_it(checker, host, expected):
    _, (fix,) = fixes(checker, "k.py", gather(host))
    assert expected in text_after(fix.edits)
    assert outcomes(checker, "k.py", fix.edits) == ["same"]


@pytest.mark.parametrize(
    ("host", "value", "reason"),
    [
        ("at = np.arange(70_000)" + LAUNCH + "print(at * at)", "src[at[i]]", "uses `at` too"),
        ("at = cuda.to_device(np.arange(8))" + LAUNCH + "spoil[1, 8](at)", "src[at[i]]", "uses `at` too"),
        ("whole = np.arange(9)\nat = whole[1:]" + LAUNCH, "src[at[i]]", "share its memory"),
        ("at = np.arange(70_000)" + LAUNCH, "src[at[i] * 70_000 // 70_001]", "too large"),
        ("import torch\nat = cuda.to_device(torch.arange(8).numpy() * 2)" + LAUNCH, "src[at[i]]", "share its memory"),
        ("at = np.arange(int(sys.argv[1]))" + LAUNCH, "src[at[i]]", "no check of a launch"),
    ],
)
def test_an_index_array_keeps_its_type_unless_all_its_users_allow_it(checker, host, value, reason):
    assert reason in proposals(checker.report("k.py", gather(host, value)), "wide-index")["gather"].refusal


def test_float32_is_refused_for_what_it_cannot_hold_and_for_indices(checker):
    bodies = {
        "x[i] / (x[i + 1] + 1e-60)": "cannot hold `1e-60`",
        "x[i] * 1.2e50 / 3.8e33": "cannot hold `1.2e50`",
        "x[i] * 0.999999999 - x[i]": "cannot hold `0.999999999`",
        "x[i] / (x[i + 1] + tiny)": "cannot hold `tiny`, which is 1e-50",
        "x[i] * 1e30 * 1e20 / 1e35": "too large",
        "1.989e30 * x[i] * 6.674e-11": "too large",
        "x[i] * 1e-30 * 1e-20 * 1e35": "too small",
        "exp(x[i] * 200.0) / exp(x[i + 1] * 200.0)": "too large",
        "x[i] + 1e9 - 1e9": "smaller term",
        "x[(int)(x[i] * 0.1)]": "the index",
        "(int)(x[i] * 0.1)": "makes an integer",
        "x[i] / sqrt(x[i + 1] + 1e-12) * 1e6": "",
    }
    kernels = (
        f"__global__ void k{at}(float* x, double tiny) {{ int i = threadIdx.x; x[i] = {body}; }}\n"
        f"void run{at}(float* x) {{ k{at}<<<1, 1>>>(x, 1e-50); }}\n"
        for at, body in enumerate(bodies)
    )
    found = proposals(checker.report("k.cu", "".join(kernels)), "float64-promotion")
    for at, (body, reason) in enumerate(bodies.items()):
        assert reason in found[f"k{at}"].refusal and bool(reason) != bool(found[f"k{at}"].edits), body


def test_numba_keeps_float64_for_an_index_a_tiny_argument_and_other_users_of_the_text(checker):
    source = """
    @cuda.jit(device=True)
    def tenth(v):
        return v * 0.1 + v

    @cuda.jit
    def ramp(x):
        i = cuda.grid(1)
        x[i] = x[i] * i + x[i]

    @cuda.jit
    def ratio(x, eps):
        x[0] = x[1] / (x[2] + eps)

    @cuda.jit
    def single(x):
        x[0] = tenth(x[1])

    @cuda.jit
    def double(x):
        x[0] = tenth(x[1])

    @cuda.jit
    def both(x):
        x[0] = x[1] * 0.1 + x[2]

    x, y = np.ones(32, np.float32), np.ones(32)
    ramp[1, 32](x)
    ratio[1, 1](x, 1e-60)
    single[1, 1](x)
    double[1, 1](y)
    both[1, 1](x)
    both[1, 1](y)
    """
    found = proposals(checker.report("k.py", NUMBA + clean(source)), "float64-promotion")
    reasons = {"ramp": "an index", "ratio": "1e-60", "single": "calls `tenth` too", "both": "`x` in float64"}
    assert all(reason in found[name].refusal for name, reason in reasons.items()), found


def test_one_finding_has_all_of_a_kernels_doubles_and_casts_each_once(checker):
    source = """
    __global__ void blur(const float* a, float* out, double by) {
        const double third = 1.0 / 3.0;
        out[0] = a[0] * (1.0 / 16.0) + a[1] * (2.0 / 16) + a[2];
        out[1] = a[0] * by + third * a[2];
        out[2] = a[2] * by + (-0.1) * a[1];
    }
    int main() {
        float a[] = {1, 2, 3}, out[3];
        blur<<<1, 1>>>(a, out, 0.3);
        printf("%.4g %.4g %.4g", out[0], out[1], out[2]);
    }
    """
    report, (fix,) = fixes(checker, "k.cu", CPP + clean(source))
    expected = """
        const float third = 1.0f / 3.0f;
        out[0] = a[0] * (1.0f / 16.0f) + a[1] * (2.0f / 16) + a[2];
        const float by_f32 = by;
        out[1] = a[0] * by_f32 + third * a[2];
        out[2] = a[2] * by_f32 + (-0.1f) * a[1];
    }"""
    assert sorted(each.rule for each in report.findings) == [*["argument-mismatch"] * 2, "float64-promotion"]
    assert expected.replace("\n    ", "\n") in text_after(fix.edits)
    assert outcomes(checker, "k.cu", fix.edits) == ["same"]


LARGEST = """
@cuda.jit
def largest(keys, out, missing):
    best = missing
    for k in range(keys.size):
        if keys[k] > best:
            best = keys[k]
    out[0] = best

out = np.zeros(1, np.int64)
largest[1, 1](np.array([5, 9, 7], np.uint64), out, {missing})
print(out)
"""


def test_a_sentinel_is_not_made_unsigned(checker):
    report, offered = fixes(checker, "k.py", NUMBA + LARGEST.format(missing=-1))
    assert not offered
    (asked,) = offer(report, "best", "Keep best an int64 (can change results)").proposals
    assert outcomes(checker, "k.py", asked.edits, typed=True) == ["same"]
    _, (fix,) = fixes(checker, "k.py", NUMBA + LARGEST.format(missing="int(sys.argv[1])"))
    assert not fix.in_fix_all
    assert outcomes(checker, "k.py", fix.edits, [[0], [-1]], typed=True) == ["same", "stopped"]


BUMP = """
@cuda.jit
def bump(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] += 1

@cuda.jit
def tiled(x):
    x[cuda.blockIdx.x] += 1

x = np.zeros(999)
{host}
print(x.sum())
"""


@pytest.mark.parametrize(
    ("host", "reason"),
    [
        ("def run(threads):\n    bump[8, threads](x)\nrun(32)\nrun(64)", "not the same for every caller"),
        ("def run(threads=32):\n    bump[8, threads](x)\nrun()", "not the same for every caller"),
        ("for threads in (32, 96):\n    bump[8, threads](x)", "not the same for every caller"),
        ("for bump in (bump, tiled):\n    bump[8, 32](x)", "other kernels too"),
    ],
)
def test_a_block_changes_only_if_it_is_the_same_for_every_run_of_its_launch(checker, host, reason):
    assert reason in offer(checker.report("k.py", NUMBA + BUMP.format(host=host)), "bump[8", "Launch").refusal


def test_named_tuples_stay_tuples_when_a_block_changes(checker):
    source = """
    import cupy as cp
    k = cp.RawKernel('extern "C" __global__ void k(double* x) { x[blockIdx.x * blockDim.x + threadIdx.x] += 1; }', "k")
    def run(x):
        grid = ((x.size + 2047) // 2048,)
        block = (2048,)
        k(grid, block, (x,))
        print(x.sum())
    run(cp.zeros(4096))
    """
    _, (fix,) = fixes(checker, "k.py", source)
    assert "k((grid[0] * 2,), (1024,), (x,))" in text_after(fix.edits)
    assert outcomes(checker, "k.py", fix.edits) == ["same"]


def test_a_thread_index_behind_a_macro_or_a_method_keeps_the_block(checker):
    source = """
    #define LANE() threadIdx.x
    struct Place { __device__ int lane() { return threadIdx.x; } };
    __global__ void by_macro(int* a) { a[blockIdx.x * blockDim.x + threadIdx.x] = LANE(); }
    __global__ void by_method(int* a) { a[blockIdx.x * blockDim.x + threadIdx.x] = Place().lane(); }
    void run(int* a) {
        by_macro<<<8, 32>>>(a);
        by_method<<<8, 32>>>(a);
    }
    """
    report = checker.report("k.cu", source)
    assert all("the kernel uses" in offer(report, f"{name}<<<", "Launch").refusal for name in ("by_macro", "by_method"))


def test_widening_is_one_fix_that_keeps_wrapped_terms_and_leaves_hashes_alone(checker):
    source = """
    __global__ void left(const int* a, int* out, unsigned row, unsigned width) {
        size_t first = row * width + (threadIdx.x - 1);
        size_t second = (row + 1) * width;
        out[threadIdx.x] = a[first] + a[second];
    }
    __global__ void mix(int* out, unsigned a, unsigned b, int c, int d) {
        size_t h = a * b;
        long long g = c * d;
        out[2] = h % 1000 + g % 1000;
    }
    int main(int, char** argv) {
        int a[99], out[3], n = atoi(argv[1]);
        for (int i = 0; i < 99; ++i) a[i] = i;
        left<<<1, 2>>>(a, out, n, n);
        mix<<<1, 1>>>(out, n << 28, 999, n << 28, 999);
        printf("%d %d %d", out[0], out[1], out[2]);
    }
    """
    report, (fix,) = fixes(checker, "k.cu", CPP + clean(source))
    found = [each for each in report.findings if each.rule != "argument-mismatch"]  # it runs on the CPU's arrays
    assert [(each.kernel, len(each.related)) for each in found] == [("left", 1), ("mix", 0)]
    assert outcomes(checker, "k.cu", fix.edits, [[3]]) == ["same"]


def test_keep_alive_and_an_unchecked_register_cap_are_not_in_the_fix_all(checker):
    source = """
    __global__ void orbit(float* out, int steps) {
        float x = threadIdx.x;
        for (int s = 0; s < steps; ++s) x = x * x + 0.25f;
    }
    __global__ void __maxnreg__(24) outer(const float* a, float* out, int steps) {
        float sums[32] = {};
        for (int s = 0; s < steps; ++s)
    #pragma unroll
            for (int k = 0; k < 32; ++k) sums[k] += a[s * 32 + k] * a[threadIdx.x];
    #pragma unroll
        for (int k = 0; k < 32; ++k) out[k * 256 + threadIdx.x] = sums[k];
    }
    """
    _, offered = fixes(checker, "k.cu", source)
    assert {fix.action: fix.in_fix_all for fix in offered} == {
        "Keep x alive": False,
        "Drop the cap on registers": False,
    }
