// The files that the test of a project and the screenshots share.

export const FILES = {
  "fill.h": "__global__ void fill(float* a) { a[threadIdx.x] = 1; }\n",
  "shading.py": `from numba import cuda


@cuda.jit(device=True)
def shade(x):
    return x * 0.3 + x
`,
  "tinting.py": `from numba import cuda
from shading import shade


@cuda.jit("void(float32[::1])")
def tint(a):
    a[cuda.grid(1)] = shade(a[cuda.grid(1)])
`,
  "shading.cuh": `#pragma once

template <typename T>
__device__ inline T shade(T x) {
    return x * 0.3 + x;
}
`,
  "paint.cu": `#include "shading.cuh"

template <typename T, int N>
__global__ void paint(const T* __restrict__ in, T* __restrict__ out, unsigned width, unsigned height) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= width * height) return;
    for (int k = 0; k < N; ++k)
        out[i + k * 1024] = shade(in[i + k * 1024]);
}

void run(const float* in, float* out) {
    paint<float, 1><<<4, 256>>>(in, out, 32, 32);
    paint<float, 4><<<4, 256>>>(in, out, 32, 32);
}
`,
  "shift.cu": `#define SHIFT(x, n) asm("shl.b32 %0, %0, %1;" : "+r"(x) : "n"(n))
constexpr int BITS = 3;
__global__ void shift(int* a) {
    int x = a[threadIdx.x];
    SHIFT(x, BITS);
    a[threadIdx.x] = x;
}
`,
  "strict/pyproject.toml": '[tool.kernelsight]\nrules = { float64-promotion = "error" }\n',
  "strict/flip.cu": `__global__ void flip(float* tiles) {
    __shared__ float tile[32][32];
    int x = threadIdx.x, y = threadIdx.y, i = blockIdx.x * 1024 + y * 32 + x;
    tile[y][x] = tiles[i];
    __syncthreads();
    tiles[i] = tile[x][y] * 0.3;
}

void run(float* tiles) { flip<<<500, dim3(32, 32)>>>(tiles); }
`,
  "unknown.cu": `__global__ void unknown(int* a) {
    *a = a_name_that_nothing_declares_and_that_is_long_enough_to_run_off_the_window;
}
`,
  "beside/compile_flags.txt": "-xc++\n-D__global__=\n",
  "beside/both.cu": `__global__ void halve(float* a) {
    *a = *a * 0.3 + *a;
}

int host(int n) {
    if (n = 1) return 2;
    return n;
}
`,
  "transpose.cu": `__global__ void transpose(const float* in, float* out) {
    __shared__ float tile[32][32];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    tile[threadIdx.y][threadIdx.x] = 2 * in[x * 1024 + y] + in[threadIdx.x];
    __syncthreads();
    out[y * 1024 + x] = tile[threadIdx.x][threadIdx.y];
}

void run(const float* in, float* out) { transpose<<<dim3(32, 32), dim3(32, 32)>>>(in, out); }
`,
};
