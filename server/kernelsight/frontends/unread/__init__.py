"""Kernels of libraries that Kernelsight does not read."""
