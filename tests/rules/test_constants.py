"""compile-explosion, recompile-per-value and host-constant, and making a constant a parameter."""

from pathlib import Path

import pytest
from cuda import pathfinder

from kernelsight.engine.report import Stage
from kernelsight.model.text import apply_edits
from support.checking import clean


def test_a_macro_is_threaded_through_device_functions_prototypes_and_other_files(checker):
    checker.write(
        "other.cu", "#define TAPS 2500\n__global__ void fir(const float*, float*);\nvoid f() { fir<<<1, 1>>>(0, 0); }\n"
    )
    fix, text = checker.fixed(
        "k.cu",
        """
        #define TAPS 2500
        __global__ void fir(const float*, float*);
        __device__ float dot(const float* a) {
            float sum = 0;  // kept
        #pragma unroll
            for (int t = 0; t < TAPS; ++t) sum = sum * a[t] + a[t + threadIdx.x];
            return sum;
        }
        __global__ void fir(const float* a, float* out) { *out = dot(a); }
        void run(float* a) { fir<<<1, 32>>>(a, a); }
        """,
        "compile-explosion",
    )
    assert text == clean(
        """
        #define TAPS 2500
        __global__ void fir(const float*, float*, int taps);
        __device__ float dot(const float* a, int taps) {
            float sum = 0;  // kept
            for (int t = 0; t < taps; ++t) sum = sum * a[t] + a[t + threadIdx.x];
            return sum;
        }
        __global__ void fir(const float* a, float* out, int taps) { *out = dot(a, taps); }
        void run(float* a) { fir<<<1, 32>>>(a, a, TAPS); }
        """
    )
    assert "fir<<<1, 1>>>(0, 0, TAPS)" in apply_edits(fix.edits)[checker.folder / "other.cu"].text


def test_a_template_parameter_leaves_the_templates_that_pass_it_on(checker):
    _, text = checker.fixed(
        "k.cu",
        """
        template <typename T, int N> __device__ T fold(const T* a) {
            T sum = 0;
        #pragma unroll
            for (int k = 0; k < N; ++k) sum = sum * a[k] + a[k + threadIdx.x];
            return sum;
        }
        template <int SIZE, typename T> __global__ void top(T* a) { *a = fold<T, SIZE>(a); }
        void run(float* a) { top<2 * 4096, float><<<1, 32>>>(a); }
        """,
        "compile-explosion",
    )
    assert "template <typename T> __global__ void top(T* a, int size) { *a = fold<T>(a, size); }" in text
    assert "top<float><<<1, 32>>>(a, 2 * 4096)" in text


def test_a_constant_that_sizes_an_array_is_refused_but_can_be_unrolled_less(checker):
    report = checker.report(
        "k.cu",
        """
        constexpr int N = 2500;
        __global__ void stage(float* a) {
            __shared__ float line[N];
        #pragma unroll
            for (int k = 0; k < N; ++k) line[k] = a[k] * a[k + threadIdx.x];
            __syncthreads();
            a[0] = line[threadIdx.x];
        }
        """,
        until=Stage.DONE,
    )
    (finding,) = report.findings
    assert finding.proposals[0].refusal == "it sizes the array `line`"
    assert [fix.title.partition(" (")[0] for fix in finding.fixes] == ["Unroll by 8 only"]


def test_a_frozen_tuple_changes_the_signature_the_callee_and_the_launch(checker):
    _, text = checker.fixed(
        "k.py",
        """
        import numpy as np
        from numba import cuda
        CURVE = tuple(np.linspace(0, 1, 160) ** 2)

        @cuda.jit(device=True)
        def look_up(level):
            return CURVE[level]

        @cuda.jit("void(int32[::1], float64[::1])")
        def grade(
            levels,
            out,  # the result
        ):
            out[0] = look_up(levels[0])

        def run(levels, out):
            grade[1, 1](levels, out)
        """,
        "compile-explosion",
    )
    for piece in (
        "float64[::1], float64[::1])",
        "out, curve,  # the",
        "look_up(levels[0], curve)",
        "out, cuda.to_device(CURVE))",
    ):
        assert piece in text


def test_a_nest_explodes_though_each_of_its_loops_is_short(checker):
    report = checker.marked(
        "k.cu",
        """
        constexpr int ROWS = 96, COLUMNS = 64;
        __global__ void nest(float* a) {
            float sum = 0;
        #pragma unroll
            for (int r = 0; r < ROWS; ++r)
        //                      ^^^^ compile-explosion
        #pragma unroll
                for (int c = 0; c < COLUMNS; ++c) sum += a[r * COLUMNS + c] * a[threadIdx.x + r + c];
            *a = sum;
        }
        """,
    )
    assert "minutes" in report.kernels[0].reason


def test_an_explosion_on_blackwell_spares_the_templates_small_instantiation(checker, monkeypatch):
    monkeypatch.setattr("kernelsight.frontends.cuda_cpp.guard.PROBE_AFTER_SECONDS", 0)
    monkeypatch.setenv("CUDA_PATH", str(Path(pathfinder.find_nvidia_binary_utility("nvcc")).parents[1]))
    text = """
        template <int N> __global__ void fold(float* a) {
            float sum = 0;
        #pragma unroll
            for (int k = 0; k < N; ++k) sum = sum * a[k] + a[k + threadIdx.x];
        //                      ^ compile-explosion
            *a = sum;
        }
        void run(float* a) { fold<4096><<<1, 32>>>(a); fold<4><<<1, 32>>>(a); }
        """
    report = checker.marked("k.cu", text, arch="sm_120")
    assert {k.signature: bool(k.listing) for k in report.kernels} == {
        "fold<4096>(float*)": False,
        "fold<4>(float*)": True,
    }


def test_a_loop_that_the_compiler_declines_to_expand_is_no_explosion(checker, monkeypatch):
    monkeypatch.setattr("kernelsight.frontends.cuda_cpp.guard.PROBE_AFTER_SECONDS", 0)
    source = (
        "__global__ void k(float* a) {\n#pragma unroll\nfor (int t = 0; t < 6000; ++t) *a = *a * a[t] + a[t + 9];\n}"
    )
    report = checker.report("k.cu", source)
    assert report.kernels[0].binary
    assert [each.rule for each in report.findings] == ["loop-not-unrolled"]


@pytest.mark.parametrize("table", ["np.linspace(0, 1, 20000)", "tuple(k / 7 for k in range(5000))"])
def test_a_table_that_cannot_be_compiled_has_a_fix_with_no_before(checker, table):
    fix, _ = checker.fixed(
        "k.py",
        f"""
        import numpy as np
        from numba import cuda
        TABLE = {table}

        @cuda.jit
        def look_up(a):
            a[1] = TABLE[int(a[0])]

        look_up[1, 1](np.zeros(2))
        """,
        "compile-explosion",
    )
    assert fix.before.binary is None
    assert "->" not in fix.title


def test_nested_forced_inlining_is_not_waited_for(checker):
    source = 'from numba import cuda\n@cuda.jit(device=True, inline="always")\ndef f0(x):\n    return x * x\n'
    for level in range(1, 5):
        body = f"f{level - 1}(" * 4 + "x" + ")" * 4
        source += f'@cuda.jit(device=True, inline="always")\ndef f{level}(x):\n    return {body}\n'
    source += '@cuda.jit("(float32[::1],)")\ndef k(a):\n    a[0] = f4(a[1])\n'
    fix, text = checker.fixed("k.py", source, "compile-explosion")
    assert (fix.before.binary, "always" in text) == (None, False)


def test_many_integer_literals_are_many_compiles(checker):
    calls = "".join(f"    put(a, {at})\n" for at in range(32))
    source = (
        "from numba import cuda\n@cuda.jit(device=True)\ndef put(a, at):\n    a[at] = 1\n@cuda.jit('(int32[::1],)')\n"
    )
    (finding,) = checker.report("k.py", f"{source}def fill(a):\n{calls}").findings
    assert "32 times" in finding.message


@pytest.mark.parametrize(
    ("code", "then"),
    [
        ('f"#define GAIN {gain}f\\n" + HEAD + "{ x[0] *= GAIN; }"', "(x, cp.float32(gain))"),
        ('HEAD + "{ x[0] *= %ff; }" % gain', "(x, cp.float32(round(gain, 6)))"),
        ('HEAD + "{ x[0] *= %(by)ff; }" % {"by": gain}', "(x, cp.float32(round(gain, 6)))"),
        ('HEAD + "{{ x[0] *= {by}f; }}".format(by=gain / 2)', "(x, cp.float32(gain / 2))"),
    ],
)
def test_a_formatted_number_becomes_an_argument(checker, code, then):
    code = code.replace("HEAD", """'extern "C" __global__ void scale(float* x)'""")
    code = code.replace('f"#define GAIN {gain}f\\n"', 'f"""\n#define GAIN {gain}f\n"""')
    source = f"""import cupy as cp
def scale(x, gain):
    cp.RawKernel({code}, "scale")((1,), (1,), (x,))
for step in range(1, 50):
    scale(cp.ones(1, cp.float32), step / 8)
"""
    _, text = checker.fixed("k.py", source, "recompile-per-value")
    assert then in text


def test_memoised_factories_type_names_and_array_sizes_are_no_recompiles(checker):
    checker.marked(
        "k.py",
        """
        import functools
        import cupy as cp

        @functools.cache
        def cached(by):
            return cp.RawKernel(f'extern "C" __global__ void a(int* x) {{ *x += {by}; }}', "a")

        def sized(kind, n):
            return cp.RawKernel(
                f'extern "C" __global__ void b({kind}* x) {{ __shared__ {kind} s[{n}]; s[threadIdx.x] = *x; '
                '__syncthreads(); *x = s[1]; }', "b")

        for n, kind in [(32, "int"), (64, "float"), (128, "short")]:
            cached(n), sized(kind, n)
        """,
    )


def test_a_numba_kernel_moves_out_of_its_factory(checker):
    _, text = checker.fixed(
        "k.py",
        """
        import numpy as np
        from numba import cuda


        def make(gain):
            @cuda.jit
            def scale(a):
                a[0] *= gain

            return scale


        for step in range(3):
            make(step + 0.5)[1, 1](np.ones(4))
        """,
        "recompile-per-value",
    )
    assert "\n@cuda.jit\ndef scale(a, gain):\n    a[0] *= gain\n\n\ndef make(gain):\n    return scale\n" in text
    assert "(np.ones(4), step + 0.5)" in text


def test_a_silent_trap_on_a_static_member_is_found_and_moved_into_the_function(checker):
    _, text = checker.fixed(
        "k.cu",
        """
        // kernelsight: flags --expt-relaxed-constexpr
        struct Stencil {
            static constexpr int OFFSETS[3] = {-1, 0, 1};
            __host__ __device__ static constexpr int offset(int k) {
                return OFFSETS[k];
            }
        };
        __global__ void gather(float* a) { a[0] = a[4 + Stencil::offset(threadIdx.x)]; }
        """,
        "host-constant",
    )
    assert "{\n        constexpr int OFFSETS[3] = {-1, 0, 1};\n        return OFFSETS[k];" in text
    assert "static constexpr int OFFSETS" not in text


def test_an_inner_loop_explodes_in_its_own_place(checker, monkeypatch):
    monkeypatch.setattr("kernelsight.frontends.cuda_cpp.guard.PROBE_AFTER_SECONDS", 0)
    text = """
        __global__ void rounds(float* a, int n) {
            float sum = 0;
            for (int round = 0; round < n; ++round) {
        #pragma unroll
                for (int k = 0; k < 4096; ++k) sum = sum * a[k + round] + a[k + threadIdx.x];
        //                          ^^^^ compile-explosion
            }
            *a = sum;
        }
    """
    assert "line 5" in checker.marked("k.cu", text).kernels[0].reason


def test_a_long_loop_with_barriers_is_waited_for(checker, monkeypatch):
    monkeypatch.setattr("kernelsight.frontends.cuda_cpp.guard.PROBE_AFTER_SECONDS", 0)
    text = """
        __global__ void paced(float* a) {
            float sum = 0;
        #pragma unroll
            for (int k = 0; k < 2048; ++k) {
                sum = sum * a[k] + a[k + threadIdx.x];
                __syncthreads();
            }
            *a = sum;
        }
    """
    assert checker.kernel("k.cu", text).binary.instructions > 8000
