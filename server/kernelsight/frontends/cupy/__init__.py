"""Kernels written for CuPy."""
