"""float64-promotion and type-instability."""

from kernelsight.engine.report import Stage
from kernelsight.model.text import apply_edits


def texts(report):
    return [apply_edits(each.fixes[0].edits)[report.source.path].text for each in report.findings]


def test_cpp_promotions_and_double_precision_that_is_meant(checker):
    report = checker.marked(
        "k.cu",
        """
        #define THIRD 0.3333
        __global__ void literal(float* x) { x[0] = 0.1 * x[1] + 0.7; }
        //                                         ^^^ float64-promotion
        __global__ void named(float* x) { x[0] = x[1] * THIRD; }
        //                                              ^^^^^ float64-promotion
        __global__ void radians(float* x) { x[0] = x[1] * M_PI / 180; }
        //                                                ^^^^ float64-promotion
        __global__ void argument(float* x, double by) { x[0] = x[1] * by; }
        //                                                            ^^ float64-promotion
        template <typename T> __global__ void generic(T* x) { x[0] = x[1] / (x[2] + 1e-9); }
        //                                                                          ^^^^ float64-promotion
        template __global__ void generic<float>(float*);
        __global__ void narrowed_by_the_compiler(float* x) { x[0] = sinf(x[1]) * 0.5; }
        __global__ void on_doubles(double* x) { x[0] = x[1] * 0.1; }
        __global__ void declared(float* x, int n) {
            double sum = 0.0;
        //         ^^^ float64-promotion
            for (int k = 0; k < n; ++k) sum += x[k] * 0.1;
            x[0] = sum;
        }
        """,
        until=Stage.DONE,
    )
    wanted = ("0.1f * x[1] + 0.7f", "(float)THIRD", "(float)M_PI", "(float)by", "x[2] + T(1e-9)", "float sum = 0.0f;")
    assert all(piece in text for piece, text in zip(wanted, texts(report), strict=True))
    assert report.findings[-1].severity == "information"
    assert all(each.fixes[0].changes_results and "1/2 of its FP32 rate" in each.message for each in report.findings)


def test_numba_promotions_by_integers_accumulators_and_arguments(checker):
    report = checker.marked(
        "k.py",
        """
        import math
        import numpy as np
        from numba import cuda

        @cuda.jit("void(float32[::1])")
        def integer(a):
            a[0] = math.tanh(a[1] * 3) + a[2] ** 2
        #                           ^ float64-promotion

        @cuda.jit("void(float32[::1])")
        def accumulator(a):
            total = 0
        #           ^ float64-promotion
            for k in range(a.size):
                total += a[k]
            a[0] = total

        @cuda.jit("void(float32[::1], float64)")
        def argument(a, by):
            a[0] = a[1] * by + a[2]
        #                 ^^ float64-promotion

        @cuda.jit("void(float32[::1], float64[::1])")
        def meant(a, out):
            out[0] = a[0] * 0.1
        """,
        until=Stage.DONE,
    )
    wanted = ("a[1] * np.float32(3)) + a[2] ** 2", "total = np.float32(0)", "np.float32(by)")
    assert all(piece in text for piece, text in zip(wanted, texts(report), strict=True))
    assert not any(each.mnemonic[0] == "D" for f in report.findings for each in f.fixes[0].after.listing.instructions)


def test_a_hash_that_turns_float_is_reported_and_a_plain_sum_is_not(checker):
    report = checker.marked(
        "k.py",
        """
        import numpy as np
        from numba import cuda

        @cuda.jit("void(uint64[::1])")
        def digest(a):
            h = np.uint64(5381)
        #   ^ type-instability
            for k in range(a.size):
                h = h * 33 + a[k]
            a[0] = h

        @cuda.jit("void(float64[::1])")
        def total(a):
            s = 0
            for k in range(a.size):
                s += a[k]
            a[0] = s
        """,
        until=Stage.DONE,
    )
    assert report.findings[0].fixes


def test_a_literal_beside_a_template_helper_does_not_take_its_type_parameter(checker):
    text = """
    template <typename T> __device__ T twice(T x) { return x + x; }
    __global__ void damp(float* a) { a[threadIdx.x] = twice(a[threadIdx.x]) * 0.3; }
    """
    assert "twice(a[threadIdx.x]) * 0.3f;" in checker.fixed("k.cu", text, "float64-promotion")[1]
