"""numba kernels, each with one common fault. `benchmarks/fixes.py` times their fixes."""

import math

import numpy as np
from numba import cuda

RADIUS = 6


# kernelsight: signature (float32[::1], float32[::1], int64, int64, int64)
# kernelsight: launch [196608, 256](random(3 * 4096 * 4096), zeros(3 * 4096 * 4096), 4096, 4096, 3)
@cuda.jit
def to_planar(pixels, planes, height, width, channels):
    i = cuda.grid(1)
    if i < pixels.size:
        channel = i % channels
        x = (i // channels) % width
        y = i // (channels * width)
        planes[(channel * height + y) * width + x] = pixels[i]


# kernelsight: signature (float32[::1], float32[::1])
# kernelsight: launch [131072, 256](random(1 << 25), zeros(1 << 25))
@cuda.jit
def gelu(x, out):
    i = cuda.grid(1)
    if i < x.size:
        v = x[i]
        out[i] = 0.5 * v * (1.0 + math.tanh(0.7978845608 * (v + 0.044715 * v * v * v)))


# kernelsight: signature (float32[:, ::1], float32[:, ::1], float32[:, ::1])
# kernelsight: launch [(64, 64), (16, 16)](random((1024, 1024)), random((1024, 1024)), zeros((1024, 1024)))
@cuda.jit
def matmul(a, b, c):
    column, row = cuda.grid(2)
    if row < c.shape[0] and column < c.shape[1]:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        c[row, column] = total


@cuda.jit
def moving_sum(signal, out):
    i = cuda.grid(1)
    if i < out.size:
        total = signal[i]
        for k in range(1, RADIUS):
            total += signal[i + k]
        out[i] = total


@cuda.jit
def gather(table, keys, out):
    i = cuda.grid(1)
    if i < keys.size:
        out[i] = table[keys[i]]


def main():
    n = 1 << 25
    out = cuda.device_array(n, dtype=np.float32)
    signal = cuda.to_device(np.ones(n + 16, dtype=np.float32))
    moving_sum[n // 256, 256](signal, out)
    table = cuda.to_device(np.ones(4096, dtype=np.float32))
    keys = cuda.to_device(np.random.randint(0, 4096, n, dtype=np.int64))
    gather[n // 256, 256](table, keys, out)


if __name__ == "__main__":
    main()
