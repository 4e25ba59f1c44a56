"""Faults that show only once more of the launch is worked out."""

import numpy as np
from numba import cuda


@cuda.jit
def histogram(x, low, high, bins):
    i = cuda.grid(1)
    if i < x.size:
        at = int((x[i] - low) / (high - low) * bins.size)
        if 0 <= at < bins.size:
            bins[at] += 1  # warning data-race


@cuda.jit
def differences(x, y):
    i = cuda.grid(1)
    if i < x.size:
        y[i] = x[i + 1] - x[i]  # warning out-of-bounds


@cuda.jit
def inner_differences(x, y):
    i = cuda.grid(1)
    if i < x.size - 1:
        y[i] = x[i + 1] - x[i]


@cuda.jit
def increment(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] += 1


x, y = cuda.device_array(100_000, np.float32), cuda.device_array(100_000, np.float32)
histogram[391, 256](x, 0.0, 1.0, cuda.device_array(10, np.int32))
differences.forall(x.size)(x, y)
inner_differences.forall(x.size)(x, y)
for size in (1024, 10_000):
    values = cuda.device_array(size, np.float32)
    increment[size // 256, 256](values)  # warning uncovered-data
