"""Where argument types come from."""

import json

from kernelsight.engine.report import Stage
from kernelsight.launches import recording
from kernelsight.model.text import apply_edits


def signatures(report):
    assert all(each.binary for each in report.kernels), [each.reason for each in report.kernels]
    return [(each.name, each.signature_source, each.signature) for each in report.kernels]


def record(checker, *entries):
    launch = {"arguments": [{"dtype": "int16", "shape": [640], "layout": "C"}], "grid": [5], "block": [128]}
    common = {"kind": "numba", "scope": "<module>", "line": 1, "signature": "(int16[::1],)", "launches": [launch]}
    checker.write(recording.NAME, json.dumps({"version": 1, "files": {"k.py": [common | each for each in entries]}}))


def test_the_order_is_pinned_declared_recorded_launch_assumed(checker):
    record(checker, {"name": "pinned"}, {"name": "declared"}, {"name": "recorded"})
    report = checker.report(
        "k.py",
        """
        import numpy as np
        from numba import cuda, int8, void

        # kernelsight: signature (uint8[:])
        # kernelsight: signature (uint16[:])
        @cuda.jit("(int8[:],)")
        def pinned(a): a[0] = 1

        @cuda.jit([void(int8[:]), "(int32[:],)"])
        def declared(a): a[0] = 1

        @cuda.jit
        def recorded(a): a[0] = 1

        @cuda.jit
        def launched(a): a[0] = 1

        @cuda.jit
        def assumed(a): a[0] = 1

        for kernel in (pinned, declared, recorded, launched):
            kernel[1, 1](np.zeros(4))
            kernel.forall(4)(np.zeros(8, "f4")[::2])
        """,
        until=Stage.COMPILED,
    )
    assert signatures(report) == [
        ("pinned", "pinned", "(uint16[:])"),
        ("pinned", "pinned", "(uint8[:])"),
        ("declared", "declared", "(int32[:])"),
        ("declared", "declared", "(int8[:])"),
        ("recorded", "recorded", "(int16[::1])"),
        ("launched", "launch", "(float32[:])"),
        ("launched", "launch", "(float64[::1])"),
        ("assumed", "assumed", "(float32[::1])"),
    ]
    (launch,) = report.kernels[4].launches
    assert (launch.grid, launch.block, launch.arguments[0].shape) == ((5,), (128,), (640,))


def test_a_recording_gives_the_values_that_the_source_does_not(checker):
    used = {"READ": 2, "EDITED": 1, "CHANGED": 8}
    op = {"function": "negate", "file": "k.py"}
    name = "make.<locals>.staged"
    record(checker, *({"name": name, "closure": {"size": size, "op": op}, "globals": used} for size in (3, 5)))
    report = checker.report(
        "k.py",
        """
        import os
        from numba import cuda, int8
        READ, EDITED, CHANGED = int(os.environ["N"]), 7, 1

        def configure(n):
            global CHANGED
            CHANGED = n

        @cuda.jit(device=True)
        def negate(x):
            return -x

        def make(size, op):
            @cuda.jit
            def staged(a):
                tile = cuda.shared.array((size, READ, EDITED, CHANGED), int8)
                tile[a[0], a[1], a[2], a[3]] = op(a[4])
                cuda.syncthreads()
                a[0] = tile[a[1], a[0], a[2], a[3]]
            return staged
        """,
        until=Stage.COMPILED,
    )
    assert signatures(report) == [("staged", "recorded", "(int16[::1])")] * 2
    assert [each.binary.resources.shared for each in report.kernels] == [3 * 2 * 7 * 8, 5 * 2 * 7 * 8]
    assert report.kernels[0].notes == ("From the recording: `size` = 3, `READ` = 2, `CHANGED` = 8.",)


ASSUMED = """
    import cupy as cp
    from numba import cuda
    from numba.cuda.random import xoroshiro128p_normal_float32

    @cuda.jit(device=True)
    def corner(image, y, x):
        return image[y][x, 0]

    @cuda.jit
    def gather(image, rows, out, n, scale, flip):
        i = cuda.grid(1)
        if i < n:
            out[i] = corner(image, rows[i] + 1, 0) * scale
            if flip:
                out[i] = -out[i]

    @cuda.jit
    def shaped(grid, at, counts, states, points):
        height, width = grid.shape
        grid[at] = at[0] * at[1] + xoroshiro128p_normal_float32(states, 0) + points[0].x
        cuda.atomic.add(counts, cuda.grid(2), 1)

    class Filter:
        @staticmethod
        @cuda.jit
        def bits(a, b):
            a[0] = cuda.popc(a[1]) + (b[0] & 1)

    @cuda.jit
    def partly(a, b):
        b[0, 0] = a[0]

    def run(a, shape):
        partly[1, 1](a, cp.zeros(shape, cp.uint8))
    """


def test_types_are_assumed_from_use_and_the_pin_keeps_them(checker):
    report = checker.report("k.py", ASSUMED, until=Stage.COMPILED)
    assert signatures(report) == [
        ("gather", "assumed", "(float32[:, :, ::1], int32[::1], float32[::1], int64, float64, bool)"),
        (
            "shaped",
            "assumed",
            "(float32[:, ::1], UniTuple(int64 x 2), float32[:, ::1], xoroshiro128p_type[::1], record(x=float32)[::1])",
        ),
        ("bits", "assumed", "(int32[::1], int32[::1])"),
        ("partly", "assumed", "(float32[::1], uint8[:, ::1])"),
    ]
    edits = [edit for subject in report.subjects for edit in subject.pins[0].edits]
    pinned = checker.report("k.py", apply_edits(edits)[report.source.path].text, until=Stage.COMPILED)
    assert signatures(pinned) == [(name, "pinned", signature) for name, _, signature in signatures(report)]


def test_another_guess_is_tried_when_the_first_does_not_compile(checker):
    text = "from numba import cuda\n@cuda.jit\ndef k(a):\n    a[0] = ~a[1]\n"
    assert checker.kernel("k.py", text).signature == "(int32[::1])"


def test_a_failure_under_assumed_types_is_no_error(checker):
    report = checker.report("k.py", "from numba import cuda\n@cuda.jit\ndef k(a):\n    a[0] = a[1].shift(2)\n")
    assert not report.findings
    assert "types that were assumed (k.py, line 4: " in report.kernels[0].reason
    assert report.subjects[0].pins


def test_tuples_and_tensors_are_typed_through_helpers(checker):
    kernel = checker.kernel(
        "k.py",
        """
        import torch
        from numba import cuda

        @cuda.jit
        def k(x, size, mixed):
            x[0, 0] = size[0] + mixed[1]

        def launch(x):
            k[x.shape[0], 64](cuda.as_cuda_array(x.detach()), x.shape, (1, 0.5))

        launch(torch.randn(8, 64, device="cuda").half())
        """,
    )
    assert kernel.signature == "(float16[:, ::1], UniTuple(int64 x 2), Tuple(int64, float64))"
    assert (kernel.signature_source, kernel.launches[0].grid) == ("launch", (8,))


def test_a_kernel_with_no_parameters_or_any_number(checker):
    text = "from numba import cuda\n@cuda.jit\ndef none(): pass\n@cuda.jit\ndef many(*args): pass\n"
    none, many = checker.report("k.py", text, until=Stage.COMPILED).kernels
    assert (none.signature, none.reason) == ("()", None)
    assert "any number of arguments" in many.reason
