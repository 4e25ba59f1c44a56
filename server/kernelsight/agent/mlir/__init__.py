"""Compiles with numba-cuda-mlir."""
