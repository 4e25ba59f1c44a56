"""Faults of Python programs that are of a rule's kind, in their less plain forms."""

from kernelsight.engine.report import Stage
from kernelsight.model.text import apply_edits


def test_a_numpy_array_for_a_cupy_kernel(checker):
    report = checker.marked(
        "k.py",
        """
        import cupy as cp
        import numpy as np

        fill = cp.RawKernel('extern "C" __global__ void fill(float* x, float v) { x[threadIdx.x] = v; }', "fill")
        twice = cp.ElementwiseKernel("float32 x", "float32 y", "y = 2 * x")
        host, one = np.zeros(32, np.float32), np.ones(1, np.float32)
        fill((1,), (32,), (host, one))
        #                  ^^^^ argument-mismatch
        fill((32 // 64,), (32,), (cp.asarray(host), one))
        twice(cp.asarray(host).get())
        #     ^^^^^^^^^^^^^^^^^^^^^^ argument-mismatch
        """,
    )
    assert all(each.severity == "error" and "NumPy array" in each.message for each in report.findings)


def test_a_grid_of_zero(checker):
    report = checker.marked(
        "k.py",
        """
        import numpy as np
        from numba import cuda

        @cuda.jit
        def clear(a):
            if cuda.grid(1) < a.size:
                a[cuda.grid(1)] = 0

        a = np.ones(100)
        clear[a.size // 128, 128](a)
        #     ^^^^^^^^^^^^^ launch-limit
        if blocks := a.size // 128:
            clear[blocks, 128](a)
        """,
    )
    assert report.findings[0].severity == "error"


INSIDE = """
import functools
import numpy as np
from numba import cuda

{decorator}
def clear(a):
    @cuda.jit
    def zero(a):
        a[0] = 0

    zero[1, 1](a)

{calls}
"""


def test_a_kernel_that_is_defined_again_at_each_call(checker):
    def severities(calls, decorator=""):
        return [
            each.severity for each in checker.report("k.py", INSIDE.format(calls=calls, decorator=decorator)).findings
        ]

    looped = "while input():\n    clear(np.ones(1))"
    assert severities(looped) == severities("clear(np.ones(1))\n" * 3) == ["warning"]
    assert severities("") == ["information"]
    assert severities("clear(np.ones(1))") == severities(looped, "@functools.cache") == []
    _, text = checker.fixed("k.py", INSIDE.format(calls=looped, decorator=""), "recompile-per-value")
    assert text.index("\ndef zero(a):") < text.index("def clear(a):")


def test_scripts_that_each_make_one_kernel_are_no_recompile(checker):
    for size in (2, 3, 4):
        checker.write(f"run{size}.py", f"import numpy, k\nk.make({size})[1, 1](numpy.ones(9))")
    text = "from numba import cuda\ndef make(n):\n    @cuda.jit\n    def at(a):\n        a[0] = n\n    return at\n"
    assert not [each for each in checker.report("k.py", text).findings if each.serious]


def test_float64_from_tuples_float_and_constant_powers(checker):
    report = checker.marked(
        "k.py",
        """
        from numba import cuda
        TAPS, TINY = (0.3, 0.7), (1e-60, 0.1)

        @cuda.jit("void(float32[::1], uint8, UniTuple(float64, 2))")
        def k(a, w, pair):
            low, high = pair
            a[0] = a[1] * TAPS[w] + a[2] * float(w) + a[3] * 10.0**-3 + a[4] * low + pow(a[5], 2)
        #                 ^^^^^^^ float64-promotion

        @cuda.jit("void(float32[::1], uint8)")
        def tiny(a, w):
            a[0] = a[1] * TINY[w] + a[2]
        #                 ^^^^^^^ float64-promotion

        @cuda.jit("void(float32[::1], float64[::1])")
        def meant(a, b):
            pair = b[0], b[1]
            a[0] = a[1] * pair[1] + a[2]
        """,
        until=Stage.DONE,
    )
    mended, tiny = report.findings
    assert [each.span.text for each in mended.related] == ["float(w)", "10.0**-3", "low"]
    assert mended.fixes[0].after.mix["FP64"] == 1  # converts `low`
    assert (tiny.severity, tiny.fixes) == ("information", ())


def test_pow_of_a_float_and_an_integer_in_cpp(checker):
    report = checker.marked(
        "k.cu",
        """
        __global__ void k(float* x, int n) { x[0] = 1 / pow(x[1] - x[2], 2) + pow(x[3], n) + pow(x[n++], 2); }
        //                                              ^^^^^^^^^^^^^^^^^^^ float64-promotion
        __global__ void meant(double* y, float* x) { y[0] = pow(x[1], 2); }
        """,
        until=Stage.DONE,
    )
    text = apply_edits(report.findings[0].fixes[0].edits)[report.source.path].text
    assert "1 / ((x[1] - x[2]) * (x[1] - x[2])) + pow(x[3], (float)n) + pow(x[n++], (float)2);" in text
