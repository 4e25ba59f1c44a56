"""Compiles with numba-cuda."""
