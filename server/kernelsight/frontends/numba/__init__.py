"""Kernels written with numba-cuda."""
