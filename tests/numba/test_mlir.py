"""The adapter for numba-cuda-mlir."""

from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("numba_cuda_mlir"), reason="the `mlir` extra is not installed")


def test_counts_types_and_errors(checker):
    report = checker.report(
        "k.py",
        """
        import numpy as np
        from numba_cuda_mlir import cuda, types

        @cuda.jit(device=True)
        def square(x):
            return x * x

        @cuda.jit
        def staged(a):
            tile = cuda.shared.array(64, np.float32)
            tile[cuda.threadIdx.x] = square(a[cuda.grid(1)])
            cuda.syncthreads()
            a[0] = tile[1]

        @cuda.jit
        def annotated(a: types.int32[:], n: types.int64):
            a[0] = n

        @cuda.jit
        def assumed(a, n: int):
            a[0, 0] = 1

        @cuda.jit("void(float32[:])")
        def broken(a):
            a[0] = square(a[0, 1])

        @cuda.jit(experimental_ast_transforms=True)
        def evaluating(a):
            a[0] = 1

        staged[1, 64](cuda.to_device(np.zeros(64, np.float32)))
        """,
    )
    staged, annotated, assumed, broken, evaluating = report.kernels
    assert staged.compiler.startswith("numba-cuda-mlir "), staged.reason
    assert (staged.signature, staged.binary.resources.shared) == ("(float32[::1])", 256)
    assert {10, 12} <= {place.line for place in staged.listing.by_place}
    assert {span.text: kinds for span, kinds in staged.types.items()}["x * x"] == ("float32",)
    assert (annotated.signature, annotated.signature_source) == ("(int32[:], int64)", "declared")
    assert annotated.binary and assumed.binary and not broken.binary
    assert "may run code" in evaluating.reason
    errors = [(each.span.text, each.message) for each in report.findings if each.serious]
    assert errors == [("a[0, 1]", "`a` has 1 dimension, but is given 2 indices.")]
