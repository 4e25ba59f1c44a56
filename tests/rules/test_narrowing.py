"""Narrowed divisions are safe, conditional, on demand or refused, and their programs are run to show it."""

import pytest

from kernelsight.model.snapshot import Snapshot
from support.checking import clean
from support.edited import CPP, NUMBA, fixes, offer, outcomes, proposals, text_after

PICK = """
@cuda.jit
def pick(src, dst, by):
    i = cuda.grid(1)
    if i < dst.size:
        dst[i] = src[{index}]

src, dst = np.arange(50.0), np.zeros(50)
{launch}
print(dst[:9])
"""
FROM_ARGV = "by = int(sys.argv[1])\npick[2, 32](src, dst, by)"


def pick(index, launch=FROM_ARGV):
    return NUMBA + PICK.format(index=index, launch=launch)


@pytest.mark.parametrize(
    ("index", "condition", "runs", "expected"),
    [
        ("(i + by) % src.size", "0 <= by", [4, -4, 2**32], ["same", "stopped", "stopped"]),
        ("i % by", "0 <= by < 2^32", [7, 2**32 + 3, -7], ["same", "stopped", "stopped"]),
        ("(i - by + dst.size) % dst.size", "by <= dst.size", [4, 50, 51], ["same", "same", "stopped"]),
        ("i * by % src.size", "dst.size * by < 2^32", [3, 2**31], ["same", "stopped"]),
    ],
)
def test_what_no_launch_proves_is_asserted_and_named(checker, index, condition, runs, expected):
    _, (fix,) = fixes(checker, "k.py", pick(index))
    assert not fix.in_fix_all
    assert condition in fix.title
    assert outcomes(checker, "k.py", fix.edits, [[each] for each in runs]) == expected


def test_a_proved_fix_casts_each_value_once_and_asserts_nothing(checker):
    source = """
    @cuda.jit
    def planar(src, dst, width, channels):
        i = cuda.grid(1)
        if i < src.size:
            pixel = i // channels
            dst[i % channels, pixel // width, pixel % width] = src[i]

    def main():
        width, channels = 5, 3
        dst = np.zeros((channels, 4, width))
        planar[2, 32](np.arange(60.0), dst, width, channels)
        print(dst)

    main()
    """
    _, (fix,) = fixes(checker, "k.py", NUMBA + clean(source))
    text = text_after(fix.edits)
    assert fix.in_fix_all
    assert "    channels, width = np.uint32(channels), np.uint32(width)\n    i = np.uint32(cuda.grid(1))\n" in text
    assert (text.count("uint32"), text.count("assert")) == (3, 0)
    assert outcomes(checker, "k.py", fix.edits) == outcomes(checker, "k.py", fix.edits, typed=True) == ["same"]


def test_a_difference_that_is_negative_does_not_wrap_in_the_simulator(checker):
    report, (fix,) = fixes(checker, "k.py", pick("i // by * by + (i % by - 2) % by", "pick[2, 32](src, dst, 5)"))
    assert [each.severity for each in report.findings] == ["warning", "information"]
    assert outcomes(checker, "k.py", fix.edits) == outcomes(checker, "k.py", fix.edits, typed=True) == ["same"]


@pytest.mark.parametrize("other", ["np.float32(0.1) * src[i]", "np.uint64(2**60)"])
def test_a_result_that_meets_a_float32_or_a_uint64_stays_a_python_int_in_the_simulator(checker, other):
    source = f"""
    @cuda.jit
    def mix(src, dst, width):
        i = cuda.grid(1)
        dst[i] = ({other} + i // width) * (i % width)

    src = np.arange(30, dtype=np.float32) / 7
    dst = np.zeros(30, np.{other[3 : other.index("(")]})
    mix[1, 30](src, dst, 7)
    print(dst.tolist())
    """
    fix = proposals(checker.report("before/k.py", NUMBA + clean(source)), "wide-index")["mix"]
    assert "int(np.int64(" in text_after(fix.edits)
    assert outcomes(checker, "k.py", fix.edits) == ["same"]


def test_each_launch_of_the_project_is_checked_whatever_its_types_and_its_callers(checker):
    checker.write("before/lib/__init__.py", "from lib.k import pick as choose, run")
    main = """
    import sys
    import numpy as np
    import lib
    src, dst = np.arange(50, dtype=np.float32), np.zeros(50, np.float32)
    lib.choose[2, 32](src, dst, np.int32(sys.argv[1]))
    print(dst)
    for function in [lib.run]:
        function(int(sys.argv[2]))
    """
    checker.write("before/main.py", main)
    _, (fix,) = fixes(
        checker,
        "lib/k.py",
        pick("(i + by) % 50 % src.size + i // by * 0", "def run(by):\n    pick[2, 32](src, dst, by)\nrun(3)"),
    )
    assert not fix.in_fix_all
    assert outcomes(checker, "main.py", fix.edits, [[1, 2], [-1, 2], [1, -2]]) == ["same", "stopped", "stopped"]


@pytest.mark.parametrize(
    ("index", "launch", "reason"),
    [
        ("(i + by) % src.size", "pick[2, 32](src, dst, 3)\npick[2, 32](src, dst, -3)", "`i + by` can be negative"),
        ("(i - by) % src.size", FROM_ARGV, "`i - by` is negative"),
        ("i % by", "pick[2, 32](src, dst, 3)\nKERNELS = {'pick': pick}", "uses `pick` in a way that cannot be edited"),
        ("i % by", "pick[2, 32](src, dst, int(input()))", "no check of a launch"),
        ("i % by", "by = int(sys.argv[1])\n[pick[2, 32](src, dst, by) for _ in 'ab']", "not a statement of its own"),
    ],
)
def test_a_launch_that_breaks_a_condition_or_cannot_check_it_refuses_the_fix(checker, index, launch, reason):
    assert reason in proposals(checker.report("k.py", pick(index, launch)), "wide-index")["pick"].refusal


def test_the_contents_of_an_array_are_narrowed_only_on_demand(checker):
    source = """
    @cuda.jit
    def lower(at):
        at[cuda.grid(1)] -= 1

    @cuda.jit
    def fetch(src, at, dst, width):
        i = cuda.grid(1)
        dst[i] = src[at[i] % width]

    at = cuda.to_device(np.arange(32))
    lower[1, 32](at)
    fetch[1, 32](np.arange(32.0), at, np.zeros(32), 10)
    """
    assert not fixes(checker, "k.py", NUMBA + clean(source))[1]
    unseen = clean(source).replace("lower[1, 32](at)", "import library; done = library.lower(at)")
    report, offered = fixes(checker, "k.py", NUMBA + unseen)
    assert not offered
    asked = offer(report, "% width", "Narrow the index type (can change results)")
    fix = checker.loop.run_until_complete(checker.engine.verify_offer(report.source, Snapshot(), asked))
    assert "needs 0 <= at[i], at[i] < 2^32; can change results" in fix.title


def test_a_helper_that_other_code_calls_and_a_factorys_constant_prove_nothing(checker):
    source = """
    @cuda.jit(device=True)
    def wrap(i, n):
        return i % n

    @cuda.jit(device=True)
    def own(i, n):
        return i // n

    @cuda.jit
    def ahead(a, out):
        out[cuda.grid(1)] = a[wrap(cuda.grid(1) + 1, a.size)]

    @cuda.jit
    def behind(a, out):
        out[cuda.grid(1)] = a[wrap(cuda.grid(1) - 1, a.size)]

    @cuda.jit
    def alone(a, out):
        out[cuda.grid(1)] = a[own(cuda.grid(1), a.size)]

    def make(shift):
        @cuda.jit
        def made(a, out):
            out[cuda.grid(1)] = a[(cuda.grid(1) + shift) % a.size]
        return made

    a, out = np.arange(32.0), np.zeros(32)
    ahead[1, 32](a, out)
    behind[1, 32](a, out)
    alone[1, 32](a, out)
    make(3)[1, 32](a, out)
    """
    subjects = checker.report("k.py", NUMBA + clean(source))
    found = proposals(subjects, "wide-index")
    assert {name for name, each in found.items() if each.edits} == {"alone"}
    assert "other code calls `wrap` too" in [each.refusal for each in found.values()]
    assert "no check of a launch" in found["made"].refusal


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_with_no_launch_the_conditions_stand_above_the_kernel_in_the_files_own_style(checker, newline):
    source = "\ufefffrom numba import cuda\n\n@cuda.jit('void(int8[:, ::1], int64, int64)')\ndef é(a, n, w):\n"
    source += "\ti = cuda.grid(1)\n\tif i < n:\n\t\ta[i // w, i % w] = 1\n"
    _, (fix,) = fixes(checker, "k.py", source.replace("\n", newline).encode())
    expected = "from numba import cuda, uint32\n\n# é computes indices in 32 bits. It needs n < 2^32, 0 <= w < 2^32.\n@"
    text = text_after(fix.edits)
    assert not fix.in_fix_all
    assert expected.replace("\n", newline) in text
    assert "\tw = uint32(w)\n\ti = cuda.grid(1)\n\tif i < n:\n\t\ti32 = uint32(i)\n".replace("\n", newline) in text


def test_a_signed_shift_stays_signed_and_a_lone_launch_gets_braces(checker):
    source = """
    __global__ void turn(const int* src, int* dst, long long n, long long by) {
        long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
        if (i >= n) return;
        long long j = (i + by) % n;
        dst[i] += src[j < 0 ? j + n : j];
    }

    int main(int count, char** argv) {
        static int src[90], dst[90];
        for (int i = 0; i < 90; ++i) src[i] = i;
        long long by = atoll(argv[1]);
        for (int again = 0; again < 2; ++again)
            turn<<<3, 32>>>(src, dst, 90, by + again);
        if (count > 2) turn<<<3, 32>>>(src, dst, 90, -by); else dst[1] = 5;
        printf("%d %d %d", dst[0], dst[1], dst[89]);
    }
    """
    _, (fix,) = fixes(checker, "k.cu", CPP + clean(source))
    assert "(int)(i + by) % (int)n" in text_after(fix.edits)
    runs = [[7], [-7], [7, "more"], [2**31], [-(2**33)]]
    assert outcomes(checker, "k.cu", fix.edits, runs) == ["same", "same", "same", "stopped", "stopped"]


def test_the_square_of_a_narrowed_variable_is_part_of_the_condition(checker):
    source = """
    __global__ void squares(float* out, long long n, long long width) {
        long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
        if (i < n) {
            long long y = i / width;
            long long x = i % width;
            out[i] = x * x + y * y;
        }
    }

    int main(int, char** argv) {
        long long width = atoll(argv[1]), n = 2 * width;
        float* out = new float[n];
        squares<<<(n + 63) / 64, 64>>>(out, n, width);
        printf("%g", out[n - 1]);
    }
    """
    report, (fix,) = fixes(checker, "k.cu", CPP + clean(source))
    (asked,) = offer(report, "x = i", "Narrow the index type").proposals
    assert "unsigned x" in text_after(asked.edits)
    assert "width * width" in asked.assumes
    assert outcomes(checker, "k.cu", fix.edits, [[60_000], [70_000]]) == ["same", "same"]
    assert outcomes(checker, "k.cu", asked.edits, [[60_000], [70_000]]) == ["same", "stopped"]


def test_a_narrowed_counter_must_not_wrap_past_its_limit(checker):
    source = """
    __global__ void count(long long* out, long long first, long long n) {
        for (long long i = first + threadIdx.x; i < n; i += blockDim.x) out[i & 1] += i - 3;
    }
    int main(int, char** argv) {
        long long out[2] = {}, n = atoll(argv[1]);
        count<<<1, 64>>>(out, n - 100, n);
        printf("%lld %lld", out[0], out[1]);
    }
    """
    (asked,) = offer(checker.report("before/k.cu", CPP + clean(source)), "i < n", "Narrow").proposals
    assert "for (unsigned i = first + threadIdx.x; i < (unsigned)n;" in text_after(asked.edits)
    assert not asked.changes_results
    assert outcomes(checker, "k.cu", asked.edits, [[500], [2**32 - 9], [2**33]]) == ["same", "stopped", "stopped"]


def test_cpp_proofs_stop_at_template_arguments_shared_helpers_macros_and_other_callers(checker):
    source = """
    #define BACK(v) v -= 40
    struct Shape { long long w, h; };
    __device__ long long wrap(long long i, long long n) { return i % n; }
    __global__ void first(int* a, long long n) { a[wrap(threadIdx.x, n)] = 1; }
    __global__ void second(int* a, long long n) { a[n + wrap(threadIdx.x - 5LL, n)] = 1; }
    template <int BY> __global__ void moved(int* a, long long n) { a[n + (threadIdx.x + (long long)BY) % n] = 1; }
    __global__ void hidden(int* a, long long n) { long long i = threadIdx.x; BACK(i); a[n + i % n] = 1; }
    __global__ void fixed(int* a, long long n) { long long i = threadIdx.x; a[i % n] = 1; }
    __global__ void passed(int* a, long long n) { long long i = threadIdx.x; a[i % n] = 1; }
    __global__ void field(int* a, Shape s) { long long i = threadIdx.x; a[i % s.w] = 1; }
    void run(int* a, long long n, Shape shape) {
        first<<<1, 32>>>(a, 9);
        second<<<1, 32>>>(a, 9);
        moved<3><<<1, 32>>>(a, 9);
        moved<-3><<<1, 32>>>(a, 9);
        hidden<<<1, 32>>>(a, 9);
        fixed<<<1, 32>>>(a, 9);
        passed<<<1, 32>>>(a, n);
        field<<<1, 32>>>(a, shape);
    }
    void demo(int* a) { run(a, 9, {3, 3}); }
    """
    found = proposals(checker.report("k.cu", source), "wide-index")
    assert {name: each.safe for name, each in found.items() if each.edits} == {
        "fixed": True,
        "passed": False,
        "field": False,
    }
    assert {"moved", "hidden"} <= found.keys()
    assert "assert(0 <= shape.w && shape.w < (1LL << 32));" in text_after(found["field"].edits)


def test_a_raw_kernel_is_checked_in_python_also_where_its_file_is_loaded(checker):
    kernel = """
    extern "C" __global__ void cycle(const double* a, double* out, long long n, long long period) {
        long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] = a[i % period];
    }
    """
    main = """
    import sys
    import cupy as cp
    cycle = cp.RawKernel({source}, "cycle")
    a, out, period = cp.arange(40.0), cp.zeros(40), int(sys.argv[1])
    cycle((2,), (32,), (a, out, cp.int64(a.size), cp.int64(period)))
    print(out)
    """
    runs = [[3], [2**32 + 3]]
    _, (fix,) = fixes(checker, "main.py", clean(main).format(source=f"r'''\n{clean(kernel)}'''"))
    assert outcomes(checker, "main.py", fix.edits, runs) == ["same", "stopped"]
    checker.write("before/main.py", clean(main).format(source='open("cycle.cu").read()'))
    _, (fix,) = fixes(checker, "cycle.cu", kernel)
    assert outcomes(checker, "main.py", fix.edits, runs) == ["same", "stopped"]


CURSOR = """
class Cursor:
    at = int(sys.argv[1])

    @property
    def head(self):
        self.at += 4
        return self.at

    @property
    def same(self):
        return int(self.at)

    @property
    def after(self):
        return self.head + 1

    def __getitem__(self, key):
        return np.random.randint(9)

cursor = Cursor()
"""


@pytest.mark.parametrize(
    ("argument", "offered"),
    [("cursor.head", False), ("cursor.after", False), ("cursor[0]", False), ("cursor.same", True)],
)
def test_an_assertion_does_not_run_an_effect_again(checker, argument, offered):
    launch = f"{CURSOR}pick[2, 32](src, dst, np.int64({argument}))"
    report = checker.report("k.py", pick("(i + by) % src.size", launch))
    assert bool(proposals(report, "wide-index")["pick"].edits) == offered


@pytest.mark.parametrize(
    ("launch", "offered"),
    [
        ("try:\n    pick[2, 32](src, dst, by)\nexcept Exception:\n    pass", False),
        ("def run():\n    pick[2, 32](src, dst, by)\ntry:\n    run()\nexcept Exception:\n    pass", False),
        ("try:\n    pick[2, 32](src, dst, by)\nexcept Exception:\n    raise", True),
        ("try:\n    pick[2, 32](src, dst, by)\nexcept KeyboardInterrupt:\n    pass", True),
    ],
)
def test_no_assertion_stands_where_a_handler_would_hide_it(checker, launch, offered):
    report = checker.report("k.py", pick("(i + by) % src.size", f"by = int(sys.argv[1])\n{launch}"))
    assert bool(proposals(report, "wide-index")["pick"].edits) == offered


@pytest.mark.parametrize(
    ("value", "offered"),
    [
        ("by = -lag", False),
        ("for by in range(-lag, lag + 1): pass", False),
        ("parser.add_argument('--by', type=int, default=-1)\nby = parser.parse_args().by", False),
        ("by = time.time_ns() // 8", False),
        ("parser.add_argument('--by', type=int, default=1)\nby = parser.parse_args().by", True),
        ("by = -(-lag // 8)", True),
    ],
)
def test_no_assertion_is_written_that_an_ordinary_run_would_fail(checker, value, offered):
    start = "import argparse, time\nparser = argparse.ArgumentParser()\nlag = int(sys.argv[1])\n"
    launch = f"{start}{value}\ndef run(n):\n    pick[2, 32](src, dst, n)\nrun(by)"
    report = checker.report("k.py", pick("(i + by) % src.size", launch))
    assert bool(proposals(report, "wide-index")["pick"].edits) == offered


@pytest.mark.parametrize("place", ["best = -1", "j = i"])
def test_a_variable_whose_sign_matters_stays_signed(checker, place):
    source = """
    __global__ void last(long long* out, long long n, long long k) {
        long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
        if (i >= n) return;
        long long best = -1;
        for (long long j = i; j >= 0; j -= k)
            if (j % k == 1) best = j / k;
        out[i] = best;
    }
    """
    (made,) = offer(checker.report("k.cu", source), place, "Narrow").proposals
    assert made.title == "Compute indices in int"
    assert "-=" not in made.assumes
