"""What would take hours or all memory is refused, with the limit that it met."""

import sys

import pytest

from kernelsight.frontends.limits import MAX_CHARACTERS, MAX_KERNELS
from kernelsight.model.text import Source
from support import dry, runaways

CUDA = 'extern "C" __global__ void k{0}(float* a) {{ a[threadIdx.x] = {0}; }}\n'
NUMBA = "import numpy as np\nfrom numba import cuda\n"
LAUNCHED = "@cuda.jit\ndef k{0}(a):\n    a[0] = {0}\ndef run{0}():\n    k{0}[1, 32](np.zeros(4))\n"


def many(template, count):
    return "".join(template.format(at, at + 1) for at in range(count))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("templates.cu", runaways.TEMPLATES),
        ("macros.cu", runaways.MACROS),
        ("inlining.cu", runaways.INLINING),
        ("array.cu", runaways.ARRAY),
        ("macros.py", runaways.in_cupy(runaways.MACROS)),
        ("array.py", runaways.in_cupy(runaways.ARRAY)),
        ("inlining.py", runaways.in_numba(40)),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_runaway_compile_is_foreseen_or_ends_at_a_cap(checker, name, text):
    kernel = checker.kernel(name, text, timeout=2)
    assert kernel.binary is None
    assert any(words in kernel.reason for words in ("`timeout` setting", "`memory` setting", "would take minutes"))


def test_an_agent_s_compile_runs_out_of_memory_and_the_next_one_works(checker):
    text = f'{NUMBA}TABLE = np.ones(1 << 34)\n@cuda.jit("void(float64[::1])")\ndef k(a):\n    a[0] = TABLE[1]\n'
    assert "`memory` setting" in checker.kernel("k.py", text).reason
    assert checker.kernel("k.py", text.replace("1 << 34", "4")).binary


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("long.cu", lambda: CUDA.format(0) + "/" * MAX_CHARACTERS, f"limit for one file is {MAX_CHARACTERS:,}"),
        ("long.py", lambda: NUMBA + LAUNCHED.format(0) + "#" * MAX_CHARACTERS, "limit for one file"),
        ("many.cu", lambda: many(CUDA, MAX_KERNELS + 1), f"more than {MAX_KERNELS:,} kernels"),
        ("many.py", lambda: NUMBA + many(LAUNCHED, 3 * MAX_KERNELS), f"more than {MAX_KERNELS:,} kernels"),
        ("nul.cu", lambda: CUDA.format(0) + "\0", "line 2 holds a NUL byte"),
        ("nul.py", lambda: NUMBA + "\0" + LAUNCHED.format(0), "line 3 holds a NUL byte"),
        ("utf16.py", lambda: (NUMBA + LAUNCHED.format(0)).encode("utf-16-le").decode(), "save the file as UTF-8"),
        ("escaped.py", lambda: f"import cupy\nk = cupy.RawKernel({chr(0) + CUDA.format(0)!r}, 'k0')", "NUL"),
    ],
)
def test_a_file_past_a_limit_is_refused_and_not_called_clean(checker, name, make, words):
    report = checker.report(name, make().encode())
    (kernel,) = report.kernels
    assert words in kernel.reason
    assert kernel.tool_failed or any(finding.serious for finding in report.findings)


def test_a_large_file_with_no_kernel_is_passed_over(checker):
    report = checker.report("data.py", b"TABLE = [" + b"1, " * MAX_CHARACTERS + b"]\n")
    assert not report.kernels and not report.findings


DOUBLING = {
    "aliases.cu": "template <class A, class B> struct P {};\nusing T0 = int;\n"
    + many("using T{1} = P<T{0}, T{0}>;\n", 40)
    + "__global__ void k(T40* a) { a[0] = a[1]; }\n",
    "tuple.py": NUMBA + "T = (1, 2)\n" + "T = (T, T)\n" * 40 + "@cuda.jit\ndef k(a):\n    a[0] = T[0]\n",
    "string.py": "import cupy\nS = ' '\n" + "S = S + S\n" * 40 + "k = cupy.RawKernel(S, 'k')\n",
    "number.py": NUMBA + "N = 3\n" + "N = N * N\n" * 40 + "while N: pass\n@cuda.jit\ndef k(a):\n    a[0] = N\n",
}


@pytest.mark.parametrize("name", DOUBLING)
async def test_what_doubles_on_each_line_is_not_followed_by_the_server_itself(tmp_path, name):
    report, _ = await dry.analyse(Source(tmp_path / name, DOUBLING[name]))
    assert [kernel.name for kernel in report.kernels if kernel.reason] == ["k"]


async def calls_to_analyse(path, text):
    """The work as a count of function calls, which unlike time is the same on a busy machine."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        report, _ = await dry.analyse(Source(path, text))
    finally:
        sys.setprofile(None)
    assert report.kernels
    return calls


SHAPES = {
    "kernels.cu": lambda n: many(CUDA + "void run{0}(float* a) {{ k{0}<<<1, 32>>>(a); }}\n", n),
    "kernels.py": lambda n: NUMBA + many(LAUNCHED, n),
    "strings.py": lambda n: "import cupy\n" + many(f"k{{0}} = cupy.RawKernel({CUDA!r}, 'k{{0}}')\n", n),
    "body.cu": lambda n: "__global__ void k(int* a, int v0) {\n" + many("int v{1} = a[v{0}];\n", 3 * n) + "}",
    "body.py": lambda n: NUMBA + "@cuda.jit\ndef k(a, v0):\n" + many("    v{1} = a[v{0}]\n", 3 * n),
    "line.py": lambda n: NUMBA + "@cuda.jit('void(f4[:])')\ndef k(a):\n    a[0] = len(('é', " + "1, " * 10 * n + "))",
}


@pytest.mark.parametrize("name", SHAPES)
async def test_ten_times_the_file_is_about_ten_times_the_work(tmp_path, name):
    _, small, large = [await calls_to_analyse(tmp_path / name, SHAPES[name](size)) for size in (1, 10, 100)]
    assert large < 13 * small
