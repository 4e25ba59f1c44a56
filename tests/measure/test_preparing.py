"""All of a measurement but the run: finding inputs, passing them to both kernels, and keeping verdicts."""

import os
import struct
from dataclasses import replace

import pytest
from lsprotocol import types

from kernelsight.engine import verdicts
from kernelsight.engine.report import Stage
from kernelsight.measuring.inputs import UnmeasurableError
from kernelsight.measuring.measurer import Measurer
from kernelsight.model.machine import Target
from kernelsight.model.snapshot import Snapshot
from kernelsight.recording import store
from support.checking import command_line

CUDA = """
    #define TAPS 6
    typedef unsigned short count_t;

    // kernelsight: launch <<<(4, 2), 64, 128>>>(random(512), 0, 7, 0.5f)
    extern "C" __global__ void pinned(double* a, const int* unused, count_t n, float gain) {
        for (int t = 0; t < TAPS; ++t) a[t * n] *= gain;
    }
    __global__ void spelt(float* a, float gain) { a[threadIdx.x] *= gain; }
    __global__ void lonely(float* a) { a[0] = 1; }
    // kernelsight: launch <<<1, 1>>>(random(4), 70000)
    __global__ void mistaken(float* a, short n) { a[0] = n; }

    void run() {
        float* a;
        cudaMalloc(&a, 32 * sizeof(float));
        spelt<<<1, 32>>>(a, 0.25f);
    }
"""
NUMBA = """
    from numba import cuda

    @cuda.jit("(float32[:, :], float32[::1], int64)")
    def rows(a, out, width):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = a[i // width, i % width]
"""


def prepared(checker, report, name, fix=None):
    (kernel,) = (each for each in report.kernels if each.name == name)
    return checker.loop.run_until_complete(Measurer(checker.engine, Snapshot(), report).prepare(kernel, fix))


def packed(form, *values):
    return [[struct.pack(form, each).hex()] for each in values]


def test_cpp_inputs_come_from_a_comment_or_from_the_host_code(checker):
    report = checker.report("a.cu", CUDA)
    request, _ = prepared(checker, report, "pinned")
    (variant,) = request["variants"]
    assert (variant["grid"], variant["block"], variant["shared"]) == ([4, 2], [64], 128)
    assert variant["parameters"] == [[(0, 0)], *packed("q", 0), *packed("H", 7), *packed("f", 0.5)]
    assert [(each["dtype"], each["count"]) for each in request["buffers"]] == [("float64", 512)]

    request, inputs = prepared(checker, report, "spelt")
    assert request["variants"][0]["parameters"] == [[(0, 0)], *packed("f", 0.25)]
    assert inputs.origin == "the launch on line 16 of a.cu" and "made up" in inputs.notes[0]
    with pytest.raises(UnmeasurableError, match="no launch of it is known; describe one above it, as in `// kernels"):
        prepared(checker, report, "lonely")
    with pytest.raises(UnmeasurableError, match="comment on line 10, `n` is int16, which cannot hold 70000"):
        prepared(checker, report, "mistaken")


def test_a_constant_that_becomes_a_parameter_is_passed(checker):
    report = checker.report("a.cu", CUDA)
    arguments = report.source, Snapshot()
    (offer,) = checker.loop.run_until_complete(checker.engine.on_demand(*arguments, report.source.text.index("TAPS;")))
    fix = checker.loop.run_until_complete(checker.engine.verify_offer(*arguments, offer))
    before, after = prepared(checker, report, "pinned", fix)[0]["variants"]
    assert after["parameters"] == before["parameters"] + packed("i", 6)


def test_a_recorded_view_is_passed_as_numba_does_and_the_verdict_follows_the_code(checker):
    checker.write("a.py", NUMBA)
    arguments = [
        {"dtype": "float32", "shape": [3, 4], "layout": "A", "strides": [-32, 8]},
        {"dtype": "float32", "shape": [12], "layout": "C"},
        {"dtype": "int64", "shape": [], "value": 4},
    ]
    launches = [{"grid": [1], "block": [32], "arguments": arguments}]
    noted = {"kind": "numba", "name": "rows", "scope": "<module>", "line": 3, "launches": launches}
    store.save(checker.folder, {"a.py": [noted]})
    report = checker.report("a.py", until=Stage.DONE)
    fix = report.findings[0].fixes[0]
    before, after = prepared(checker, report, "rows", fix)[0]["variants"]
    assert before["parameters"][:9] == [*packed("q", 0, 0, 12, 4), [(0, 64)], *packed("q", 3, 4, -32, 8)]
    assert after["parameters"] == before["parameters"] and after["cubin"] != before["cubin"]

    assert verdicts.verdict_for(fix) is None
    verdict = verdicts.Verdict(False, "measured 1.50x faster on A")
    verdicts.remember(fix, "A", verdict)
    moved = checker.report("b.py", report.source.text.replace("rows", "renamed"), until=Stage.DONE).findings[0].fixes[0]
    assert moved.before.binary.cubin != fix.before.binary.cubin and verdicts.verdict_for(moved) == verdict
    elsewhere = replace(fix, before=replace(fix.before, target=Target("sm_90", "gpu", "B")))
    assert verdicts.verdict_for(elsewhere) is None


def test_the_command_says_that_there_is_no_gpu(checker):
    done = command_line("measure", checker.write("a.cu", CUDA), env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stdout) == (2, "") and "needs an NVIDIA GPU" in done.stderr


@pytest.fixture
def _no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


async def test_the_server_says_so_too_and_goes_on(_no_gpu, editor):
    await editor.start()
    editor.open("a.cu", CUDA)
    for argument, why in (({"uri": editor.uri("a.cu"), "line": 7}, "needs an NVIDIA GPU"), ({"uri": 3}, "give the")):
        await editor.client.workspace_execute_command_async(
            types.ExecuteCommandParams("kernelsight.measure", [argument])
        )
        assert why in editor.client.messages[-1].message
    await editor.reach("a.cu")
    assert "registers" in await editor.hover("a.cu", "spelt")


def test_of_cupys_generated_kernels_only_a_reduction_is_refused(checker):
    text = """
        import cupy as cp
        from cupyx import jit

        total = cp.ReductionKernel("float32 x", "float32 y", "x", "a + b", "y = a", "0", "total")

        @jit.rawkernel()
        def fill(a, n):
            a[jit.threadIdx.x, 2] = n

        total(cp.ones(1001, dtype=cp.float32))
        fill[8, 128](cp.zeros((1000, 3), dtype=cp.float32), cp.uint32(7))
    """
    report = checker.report("a.py", text, until=Stage.COMPILED)
    request, _ = prepared(checker, report, "fill")
    assert [each["name"] for each in request["buffers"]] == ["a"]
    total = next(each for each in report.kernels if each.name == "total")
    with pytest.raises(UnmeasurableError, match="ReductionKernel"):
        checker.loop.run_until_complete(Measurer(checker.engine, Snapshot(), report).prepare(total, None))
