# Each comment at the end of a line is a finding there: its severity and its rule.
import cupy as cp
from cupyx import jit

step = cp.ElementwiseKernel(
    "raw float32 x",
    "float32 y",
    "y = x[i + 1]",  # error out-of-bounds
    "step",
)
double = cp.ElementwiseKernel("float32 x", "float32 y", "y = 2 * x", "twice")
total = cp.ReductionKernel("float32 x", "float32 y", "x", "a + b", "y = a", "0", "total")
CODE = r"""
extern "C" __global__ void shift(const float* x, float* y) {
    y[threadIdx.x] = x[(int)threadIdx.x - 1];
}
extern "C" __global__ void staged(float* x) {
    extern __shared__ float passed[];
    passed[threadIdx.x] = x[threadIdx.x];  // error out-of-bounds
    __syncthreads();
    x[threadIdx.x] = passed[threadIdx.x ^ 1];
}
"""
module = cp.RawModule(code=CODE)


@jit.rawkernel()
def unguarded(x):
    i = jit.blockIdx.x * jit.blockDim.x + jit.threadIdx.x
    x[i] = 1  # error out-of-bounds


x = cp.zeros(1000, cp.float32)
y = cp.zeros(1000, cp.float32)
step(x, y)
double(cp.zeros((300, 200), cp.float32))
total(x)
inner = x[1:]
module.get_function("shift")((1,), (64,), (inner, y))
module.get_function("staged")((1,), (64,), (x,))
unguarded[4, 256](x)
