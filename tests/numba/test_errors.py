"""numba's errors, as sentences at the expression."""

import pytest

from kernelsight.engine.report import Stage

PREAMBLE = """\
from numpy import loadtxt
import numpy as np
from numba import cuda, float32
N, LIST, DICT, TABLE = 4, [1, 2], {1: 2}, np.zeros(4)
def helper(x): return x
@cuda.jit(device=True)
def same(x): return x
"""


@pytest.mark.parametrize(
    ("body", "where", "words"),
    [
        ("s = cuda.shared.array(n, float32)", "n", "shared array must be a compile-time constant, and `n` is not"),
        ("s = cuda.local.array((4, N + 1), dtype=float32)", "N + 1", "with no arithmetic."),
        ("s = cuda.local.array(4, int)", "int", "is not a dtype"),
        ("a[0] = np.zeros(3)[0]", "np.zeros(3)", "`np.zeros` allocates an array"),
        ("a[0] = np.dot(a, a)", "np.dot(a, a)", "`np.dot` is not available in a kernel"),
        ("a[0] = (a * 2)[0]", "a * 2", "works on a whole array"),
        ("t = [1, 2]; a[0] = t[n]", "[1, 2]", "cannot make a list"),
        ("t = {1: 2}; a[0] = t[n]", "t[n]", "cannot use a dictionary"),
        ("print(f'{n}')", "f'{n}' or {n}", "cannot build strings"),  # the second, if numba runs in Python 3.12+
        ("a[0] = 'é' == nope", "nope", "`nope` is not defined."),
        ("a[0] = LIST[n]", "LIST", "Make it a tuple or an array."),
        ("a[0] = DICT[n]", "DICT", "is a `dict` object"),
        ("a[0] = helper(n)", "helper", "Decorate it with `@cuda.jit(device=True)`."),
        ("a[0] = loadtxt(n)", "loadtxt", "`numpy.loadtxt` is not available in a kernel."),
        ("return a[0]", "return a[0]", "cannot return a value"),
        ("a[0] = same(1, 2)", "same(1, 2)", "does not fit the parameters of `same`"),
        ("a[0, 1] = 1", "a[0, 1]", "`a` has 1 dimension, but is given 2 indices."),
        ("a[n / 2] = 1", "n / 2", "`n / 2` is float64. Divide with `//`"),
        ("a[0] = n[0]", "n[0]", "`n` is int64, not an array"),
        ("x = 0\n    if n: x = a\n    a[0] = x", "x", "`x` is int64 on one path and float32[::1] on another"),
        ("a[0] = cuda.threadidx.x", "cuda.threadidx", "`cuda` has no attribute `threadidx`."),
        ("a[0] = np.random.rand()", "np.random.rand", "`numba.cuda.random`"),
        ("i, j = cuda.grid(1)", "i, j", "unpacks a single int64"),
        ("TABLE[0] = 1", "TABLE[0]", "read-only"),
        ("a[0] = a[0] & 1", "a[0] & 1", "not defined for the types (float32, int64)"),
        ("import os", "import os", "cannot import"),
    ],
)
def test_common_errors(checker, body, where, words):
    text = f'{PREAMBLE}@cuda.jit("(float32[::1], int64)")\ndef k(a, n):\n    {body}\n'
    (finding,) = checker.report("k.py", text).findings
    assert finding.rule == "compile-error" and finding.span.text in where.split(" or ")
    assert words in finding.message
    assert finding.message.count(". ") <= 1


def test_the_chain_of_device_calls_is_related_information(checker):
    checker.write("lib.py", "from numba import cuda\n@cuda.jit(device=True)\ndef inner(x):\n    return x[0, 0]\n")
    text = """
        from numba import cuda
        from lib import inner

        @cuda.jit(device=True)
        def outer(x):
            return inner(x) + 1

        @cuda.jit("(float32[::1],)")
        def k(a):
            a[0] = outer(a)
        """
    (finding,) = checker.report("k.py", text).findings
    assert finding.span.text == "inner(x)"
    assert finding.message == "In `inner` (lib.py, line 4): `x` has 1 dimension, but is given 2 indices."
    assert [(each.span.path.name, each.span.text) for each in finding.related] == [
        ("lib.py", "x[0, 0]"),
        ("k.py", "outer(a)"),
    ]


def test_signatures_and_launches_that_do_not_fit(checker):
    text = """
        from numba import cuda

        # kernelsight: signature (flot32[:], int64)
        @cuda.jit
        def misspelt(a, n): pass

        # kernelsight: signature (float32[:])
        @cuda.jit
        def short(a, n): pass

        @cuda.jit
        def launched(a, n): pass

        launched[1, 1](1)
        """
    report = checker.report("k.py", text, until=Stage.COMPILED)
    assert [(each.span.text, each.message) for each in report.findings] == [
        ("(flot32[:], int64)", "`flot32` is not a numba type."),
        ("(float32[:])", "`short` takes 2 arguments, but its signature has 1."),
        ("launched[1, 1](1)", "`launched` takes 2 arguments, but this launch passes 1."),
    ]
