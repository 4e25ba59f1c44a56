"""`vectorize`, `guvectorize` and `cuda.reduce`."""

import pytest

from kernelsight.engine.report import Stage

HEAD = """
    import math
    import numpy as np
    from numba import cuda, float32, guvectorize, vectorize
"""
FADE = """
    @vectorize([float32(float32, float32), "int64(int64, int64)"], target="cuda")
    def fade(x, y):
        z = x * y
        return z / 0.37
"""


def test_a_ufunc_has_the_code_of_the_loop_that_numba_writes(checker):
    by_hand = """
    @cuda.jit("(float32[::1], float32[::1], float32[::1])")
    def loop(x, y, out):
        i = cuda.grid(1)
        if i < out.shape[0]:
            out[i] = x[i] * y[i] / 0.37
    """
    kernels = {each.label: each for each in checker.report("host.py", HEAD + FADE + by_hand).kernels}
    own, loop = (kernels[f"{name}(float32[::1], float32[::1], float32[::1])"] for name in ("fade", "loop"))
    assert (own.binary.instructions, own.binary.resources) == (loop.binary.instructions, loop.binary.resources)
    assert kernels["fade(int64[::1], int64[::1], int64[::1])"].binary
    lines = {each.opcode.partition(".")[0]: each.places[0].line for each in own.listing.instructions if each.places}
    assert [own.span.source.line_span(lines[each]).text.strip()[:5] for each in ("LDG", "FMUL")] == ["def f", "z = x"]


@pytest.mark.parametrize(
    ("program", "mended"),
    [
        (FADE.replace(', "int64(int64, int64)"', ""), "z / float32(0.37)"),
        (
            """
    @guvectorize(["void(float32[:], float32[:])"], "(n)->()", target="cuda")
    def total(row, out):
        s = 0
        for i in range(row.shape[0]):
            s += row[i]
        out[0] = s
    """,
            "s = float32(0)",
        ),
        (
            "    blend = cuda.reduce(lambda a, b: a + b * 0.37)\n    blend(np.ones(9, np.float32))",
            "lambda a, b: a + b * float32(0.37))",
        ),
    ],
)
def test_findings_and_fixes_stand_in_the_users_function(checker, program, mended):
    assert mended in checker.fixed("host.py", HEAD + program, "float64-promotion")[1]


def test_a_reduction_takes_its_dtype_from_a_call_a_pin_or_its_use(checker):
    program = """
    @cuda.reduce
    def called(a, b):
        return a + b

    # kernelsight: signature (int32, int32)
    @cuda.reduce
    def pinned(a, b):
        return max(a, b)

    bits = cuda.reduce(lambda a, b: a | b)
    called(cuda.to_device(np.ones(9)))
    """
    kernels = checker.report("host.py", HEAD + program, until=Stage.COMPILED).kernels
    assert [(each.name, each.signature.partition("[")[0], each.signature_source) for each in kernels] == [
        ("called", "(float64", "launch"),
        ("pinned", "(int32", "pinned"),
        ("bits", "(int64", "assumed"),
    ]
    assert [each.binary.resources.shared for each in kernels] == [4 * 33 * size for size in (8, 4, 8)]


def test_an_error_stands_at_its_expression_and_ufuncs_for_the_cpu_are_left_alone(checker):
    report = checker.marked(
        "host.py",
        HEAD
        + """
    @vectorize(["float32(float32)"], target="cuda")
    def wrong(x):
        return x + gain
    #              ^^^^ compile-error

    @vectorize(["float32(float32)"], target="parallel")
    def on_the_host(x):
        return x + gain

    @vectorize(target="cuda")
    def untyped(x):
        return x

    largest = cuda.reduce(max)
    """,
    )
    reasons = {each.name: each.reason.partition(" (")[0] for each in report.kernels}
    assert reasons == {
        "wrong": "it does not compile",
        "untyped": "it has no signature",
        "reduce": "its function cannot be read",
    }
