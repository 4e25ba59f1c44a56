"""Compiles a few kernels of a file alone: nvcc's own steps, on the preprocessed text that those kernels reach."""
