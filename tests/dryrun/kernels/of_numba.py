# Each comment at the end of a line is a finding there: its severity and its rule.
import numpy as np
from numba import cuda, float32


@cuda.jit
def wraps_round(ring, change):
    i = cuda.grid(1)
    if i < ring.size:
        change[i] = ring[i] - ring[i - 1]


@cuda.jit
def looks_ahead(ring, change):
    i = cuda.grid(1)
    if i < ring.size:
        change[i] = ring[i + 1] - ring[i]  # error out-of-bounds


@cuda.jit
def product(a, b, c):
    left = cuda.shared.array((16, 16), float32)
    right = cuda.shared.array((16, 16), float32)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for tile in range(a.shape[1] // 16):
        left[y, x] = a[row, tile * 16 + x]
        cuda.syncthreads()
        right[y, x] = b[tile * 16 + y, column]
        for k in range(16):
            total += left[y, k] * right[k, x]  # error data-race
        cuda.syncthreads()
    c[row, column] = total


@cuda.jit
def count_levels(levels, counts):
    i = cuda.grid(1)
    if i < levels.size:
        counts[levels[i]] += 1  # warning data-race


@cuda.jit
def staged(ring):
    passed = cuda.shared.array(0, float32)
    t = cuda.threadIdx.x
    passed[t] = ring[t]  # error out-of-bounds
    cuda.syncthreads()
    ring[t] = passed[t ^ 1]


@cuda.jit
def by_columns(a):
    row, column = cuda.grid(2)
    if row < a.shape[0] and column < a.shape[1]:
        a[row, column] = 0


ring = cuda.device_array(1000, np.float32)
change = cuda.device_array(1000, np.float32)
a = cuda.device_array((512, 512), np.float32)
b = cuda.device_array((512, 512), np.float32)
c = cuda.device_array((512, 512), np.float32)
wraps_round[4, 256](ring, change)
looks_ahead[4, 256](ring, change)
product[(32, 32), (16, 16)](a, b, c)
count_levels[40, 256](cuda.device_array(10_000, np.int32), cuda.device_array(50, np.int32))
staged[1, 128, 0, 128](ring)
by_columns[(16, 64), (32, 8)](cuda.device_array((512, 512), np.float32, order="F"))
