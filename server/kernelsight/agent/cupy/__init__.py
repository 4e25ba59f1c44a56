"""Compiles with CuPy and NVRTC."""
