"""Sums each block of a vector in shared memory. Kernelsight has counts for it, and no complaint."""

import cupy as cp

block_sum = cp.RawKernel(
    r"""
extern "C" __global__ void block_sum(const float* values, float* sums, int count) {
    __shared__ float partial[256];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = i < count ? values[i] : 0.0f;
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}
""",
    "block_sum",
)

if __name__ == "__main__":
    values = cp.ones(1 << 20, dtype=cp.float32)
    sums = cp.empty(values.size // 256, dtype=cp.float32)
    block_sum((sums.size,), (256,), (values, sums, cp.int32(values.size)))
    print(sums.sum())
