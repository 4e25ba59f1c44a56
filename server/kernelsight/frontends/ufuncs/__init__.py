"""The kernels that numba builds around a function: `vectorize`, `guvectorize` and `cuda.reduce`."""
