"""What is said of occupancy and of loops is no more than is known."""

import json

from kernelsight.views import summary
from kernelsight.views.loops import loop_outcomes
from support.checking import command_line

LAUNCHED = """
    extern __shared__ float room[];
    __global__ void known(float* a) BODY
    __global__ void any_size(float* a) BODY
    __global__ void any_block(float* a) BODY
    __global__ void never(float* a) BODY
    __global__ void __launch_bounds__(64) bounded(float* a) { *a = 1; }
    void run(float* a, int n) {
        known<<<1, 128, 512>>>(a);
        any_size<<<1, 128, n>>>(a);
        any_block<<<1, n, 48 * 1024>>>(a);
    }
""".replace("BODY", "{ room[threadIdx.x] = *a; __syncthreads(); *a = room[0]; }")


def test_the_headline_says_what_its_occupancy_assumes(checker):
    kernels = checker.report("k.cu", LAUNCHED).kernels
    assert {each.name: summary.headline(each).rpartition(" · ")[2] for each in kernels} == {
        "known": "100% occupancy",
        "any_size": "100% occupancy assuming no dynamic shared memory",
        "any_block": "50% occupancy assuming 256 threads per block",
        "never": "100% occupancy assuming 256 threads per block and no dynamic shared memory",
        "bounded": "100% occupancy assuming 64 threads per block",
    }


def test_the_command_line_says_it_too(checker):
    path = checker.write("k.cu", LAUNCHED)
    assert "occupancy assuming no dynamic shared memory" in command_line("check", path).stdout
    (file,) = json.loads(command_line("check", path, "--format", "json").stdout)["files"]
    said = [(k["occupancy"]["threads_assumed"], k["occupancy"]["dynamic_shared_unknown"]) for k in file["kernels"]]
    assert said == [(False, False), (False, True), (True, False), (True, True), (True, False)]


def test_a_while_loop_is_removed_only_if_its_work_is_gone(checker):
    report = checker.report(
        "k.py",
        """
        from numba import cuda, float32

        @cuda.jit("(float32[::1],)")
        def total(a):
            s = cuda.shared.array(256, float32)
            t = cuda.threadIdx.x
            s[t] = a[t]
            cuda.syncthreads()
            step = 128
            while step > 0:
                if t < step:
                    s[t] += s[t + step]
                cuda.syncthreads()
                step //= 2
            step = 1
            while True:
                s[t] += s[t + step]
                cuda.syncthreads()
                step *= 2
                if step >= cuda.blockDim.x:
                    break
            unused = 8
            while unused > 0:
                unused -= 1
            a[0] = s[0]
        """,
    )
    assert [each.label for each in loop_outcomes(report.subjects[0])] == ["fully unrolled", "kept as a loop", "removed"]
