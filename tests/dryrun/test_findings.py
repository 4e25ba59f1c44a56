"""The files in kernels/ have exactly the findings that their comments name."""

import re
from pathlib import Path

import pytest

from kernelsight.rules.registry import NAMES, OF_DRY_RUNS

KERNELS = Path(__file__).with_name("kernels")
ONLY_DRY = {name: "off" for name in NAMES if name not in (*OF_DRY_RUNS, "compile-error")}
MESSAGES = {
    "faulty.cu": [
        "Thread 160 of block 390 writes `x[100000]`, one past its end.",
        "Thread 0 of block 0 reads `x[-1]`, one before its start.",
        "Thread 0 writes `staged[0]`, but the launch gives it no dynamic shared memory.",
        "Thread 0 reads 4 bytes at `x[1]`, which is 2 bytes past a multiple of 4. The launch will fail.",
        "Thread 0 of block 0 and thread 0 of block 390 both read `total[0]` and then write it, so an update is lost.",
        "Thread 32 of block 0 reads `scale`, which thread 0 writes on line 114, with no barrier between.",
        "Thread 8 reads `part[8]`, which nothing has written yet. The value reaches global memory on line 185.",
        "Neighbouring lanes read `x` 2,048 bytes apart, so a request takes 32 sectors where 4 would do.",
    ],
    "mistaken.cu": [
        "Thread (24, 0) of block (14, 0) writes `to[472]`, which thread (0, 1) of block (0, 0) also writes. "
        "Nothing orders two blocks. That was seen with made-up data."
    ],
    "correct.cu": [],
    "of_launches.py": [],
    "of_numba.py": [
        "Thread (0, 2) of block (0, 0) reads `right[0, 0]`, which thread (0, 0) writes on line 30, "
        "with no barrier between."
    ],
    "of_cupy.py": ["Thread 103 of block 7 reads `x[1000]`, one past its end."],
}


@pytest.mark.parametrize("name", MESSAGES)
def test_the_findings_are_those_of_the_comments(checker, name):
    text = (KERNELS / name).read_text()
    report = checker.report(name, text, rules=ONLY_DRY)
    expected = [
        (line, *found)
        for line, code in enumerate(text.splitlines(), 1)
        for found in re.findall(r"(?:#|//|,) (error|warning|information) ([a-z]+-[a-z-]+)", code)
    ]
    assert sorted((each.span.line + 1, each.severity, each.rule) for each in report.findings) == sorted(expected)
    assert set(MESSAGES[name]) <= {each.message for each in report.findings}
    assert [each.name for each in report.kernels if not each.dry_runs or each.dry_runs[0][1].stopped] == []


def test_what_is_not_certain_is_no_error(checker):
    text = """
        import sys
        import numpy as np
        from numba import cuda

        @cuda.jit
        def sometimes(x):
            x[cuda.grid(1)] = 1

        @cuda.jit
        def of_any_size(x):
            x[cuda.grid(1)] = 2

        if sys.argv[1:]:
            sometimes[4, 256](cuda.device_array(1000, np.int32))
        of_any_size[4, 256](cuda.device_array(int(sys.argv[0]), np.int32))
    """
    (finding,) = checker.report("k.py", text).findings
    assert (finding.kernel, finding.rule, finding.severity) == ("sometimes", "out-of-bounds", "warning")
    assert "if the launch happens" in finding.message


def test_a_static_variable_has_its_name_in_relocatable_code(checker):
    text = """
        __device__ static unsigned hits;
        __global__ void count(const int* x) { hits += x[threadIdx.x]; }
        __global__ void fetch(unsigned* to) { *to = hits; }
        void run(int* x) { count<<<1, 64>>>(x); }
    """
    (finding,) = checker.report("k.cu", text, flags=["-rdc=true"]).findings
    assert "both read `hits`" in finding.message


def test_a_reduction_to_one_number_has_no_race(checker):
    text = """
        import cupy as cp

        def count(offsets, m):
            kernel = cp.ReductionKernel("int32 x, int32 m", "int64 y", "min(x, m)", "a + b", "y = a", "0", "total")
            return kernel(offsets, m)
    """
    checker.marked("k.py", text)


def test_a_block_is_known_under_its_case_and_behind_spaced_brackets(checker):
    text = """
        template <int STRIDE> __global__ void twice(float* x) {
            __shared__ float last[STRIDE];
            for (int k = threadIdx.x; k < 64; k += STRIDE) x[k] *= 2;
            last[threadIdx.x] = x[threadIdx.x];
            x[threadIdx.x] += last[threadIdx.x];
        }
        void run(float* x, int threads) {
            switch (threads) {
                case 64: twice<64> << <1, threads >> > (x); break;
                case 8:
                case 4: twice<4> << <1, threads >> > (x); break;
                case 1: { twice<1> << <1, threads >> > (x); }
            }
            if (threads == 32) twice<32> << <1, threads >> > (x);
        }
    """
    kernels = checker.report("k.cu", text).kernels
    blocks = {each.label: [launch.block for launch in each.launches] for each in kernels}
    assert blocks == {"twice<64>": [(64,)], "twice<4>": [None], "twice<1>": [(1,)], "twice<32>": [(32,)]}


def test_a_count_under_a_rare_condition_races_whatever_the_block(checker):
    text = """
        import numpy as np
        from numba import cuda

        @cuda.jit
        def inside(x, y, hits):
            i = cuda.grid(1)
            if i < x.size and abs(x[i]) + abs(y[i]) <= 4:
                hits[0] += 1

        x, y = cuda.device_array(9000, np.float32), cuda.device_array(9000, np.float32)
        inside.forall(9000)(x, y, cuda.device_array(1, np.int32))
    """
    (finding,) = checker.report("k.py", text, rules=ONLY_DRY).findings
    assert (finding.rule, finding.severity, finding.span.text) == ("data-race", "warning", "hits[0]")


def test_numbas_shared_arrays_have_their_names_beside_one_that_is_dropped(checker):
    text = """
        import numpy as np
        from numba import cuda

        @cuda.jit
        def mixed(x):
            first = cuda.shared.array(64, x.dtype)
            unused = cuda.shared.array(64, x.dtype)
            second = cuda.shared.array(64, x.dtype)
            t = cuda.threadIdx.x
            first[t] = x[t]
            cuda.syncthreads()
            second[t] = first[63 - t]
            x[t] = second[0] + first[1]

        mixed[1, 64](cuda.device_array(64, np.float32))
    """
    (finding,) = checker.report("k.py", text, rules=ONLY_DRY).findings
    assert finding.span.text == "second[0]"
    assert finding.message.startswith("Thread 32 reads `second[0]`")
