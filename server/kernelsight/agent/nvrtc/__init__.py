"""Compiles device code with NVRTC alone, where nvcc or a host compiler is missing."""
