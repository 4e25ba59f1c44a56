"""CuPy kernels, each with one common fault. `benchmarks/fixes.py` times their fixes."""

import cupy as cp

mosaic = cp.RawKernel(
    r"""
extern "C" __global__ void mosaic(const float* image, float* tiles, long long width, long long side) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    long long row = i / width, column = i % width;
    long long tile = (row / side) * (width / side) + column / side;
    tiles[(tile * side + row % side) * side + column % side] = image[i];
}
""",
    "mosaic",
)

soften = cp.ElementwiseKernel("float32 x", "float32 y", "y = log(1.0 + exp(x * 0.5)) / 3.0", "soften")


def fade(frame, gain):
    kernel = cp.RawKernel(
        f"""
extern "C" __global__ void fade(float* frame, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) frame[i] *= {gain}f;
}}
""",
        "fade",
    )
    kernel((frame.size // 256,), (256,), (frame, cp.int32(frame.size)))


def main():
    width = 6144
    image = cp.ones(width * width, dtype=cp.float32)
    tiles = cp.empty(width * width, dtype=cp.float32)
    mosaic((image.size // 256,), (256,), (image, tiles, cp.int64(width), cp.int64(96)))
    soften(image, tiles)
    for step in range(60):
        fade(image, 0.99 - step / 600)


if __name__ == "__main__":
    main()
