"""The type that is reported for each expression."""

import pytest

KERNEL = """
    from numba import cuda

    @cuda.jit(device=True)
    def total(item, count):
        s = 0
        for _ in range(count):
            s += item
        return s

    @cuda.jit(device=True, inline="always")
    def inlined(w, flag):
        u = w * 3
        if flag:
            u = 1
        return u

    @cuda.jit("(float32[::1], int32)")
    def k(a, n):
        t = cuda.threadIdx.x
        v = a[t * n]
        x = v
        if t > 3 and not n:
            x = 0.5
        é, r = x, v * 2
        a[t] = total(v, n) + inlined(x, t) + (v if n else r) + é
    """
EXPECTED = [
    ("t = cuda", "t", "int32"),
    ("cuda.threadIdx.x", "cuda.threadIdx.x", "int32"),
    ("t * n", "t * n", "int64"),
    ("v * 2", "v * 2", "float64"),
    ("x = v", "x", "float32"),
    ("x = 0.5", "x", "float64"),
    ("x, v * 2", "x", "float64"),
    ("é, r", "é", "float64"),
    ("not n", "not n", "bool"),
    ("n else r", "n", "int32"),
    ("v if n else r", "v if n else r", "float64"),
    ("a[t] =", "a[t]", "float32"),
    ("item, count", "item", "float32"),
    ("s = 0", "s", "int64"),
    ("s\n\n", "s", "float64"),
    ("x, t)", "x", "float64"),
    ("inlined(x, t)", "inlined(x, t)", "float64"),
    ("flag):", "flag", "int32"),
    ("u = 1", "u", "int64"),
    ("u\n\n", "u", "float64"),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_value_has_its_own_type_and_each_use_the_merged_one(checker, newline):
    text = checker.write("k.py", KERNEL).read_text()
    checker.write("k.py", text.replace("\n", newline).encode())
    kernel = checker.kernel("k.py")
    types = {(span.start, span.text): kinds for span, kinds in kernel.types.items()}
    source = kernel.span.source.text
    found = [
        (context, part, *types.get((source.index(context.replace("\n", newline)), part), ()))
        for context, part, _ in EXPECTED
    ]
    assert found == EXPECTED
