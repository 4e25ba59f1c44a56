"""Small files that a compiler would work on for hours."""

TEMPLATES = """
template <int N, typename T> struct Tree { Tree<N - 1, T*> left; Tree<N - 1, T[1]> right; };
template <typename T> struct Tree<0, T> {};
extern "C" __global__ void endless(float* a) { a[0] = sizeof(Tree<40, int>); }
"""
INLINING = """
template <int N> __device__ __forceinline__ float grow(float x) { return grow<N - 1>(x) * grow<N - 1>(x + N); }
template <> __device__ float grow<0>(float x) { return sinf(x); }
extern "C" __global__ void endless(float* a) { a[0] = grow<40>(a[1]); }
"""
MACROS = (
    "#define M0 a[1]\n"
    + "".join(f"#define M{at + 1} (M{at} + M{at})\n" for at in range(40))
    + 'extern "C" __global__ void endless(float* a) { a[0] = M40; }\n'
)
ARRAY = """
__device__ float table[1ull << 33] = {1};
extern "C" __global__ void endless(float* a) { a[0] = table[threadIdx.x]; }
"""


def in_cupy(code):
    return f'import cupy as cp\n\nkernel = cp.RawKernel(r"""{code}""", "endless")\n'


def in_numba(depth):
    device = '@cuda.jit(device=True, inline="always")\ndef grow{}(x):\n    return {}\n\n'
    functions = [device.format(at + 1, f"grow{at}(x) * grow{at}(x + 1)") for at in range(depth)]
    kernel = f'@cuda.jit("void(float32[::1])")\ndef endless(a):\n    a[0] = grow{depth}(a[1])\n'
    return "".join(["from numba import cuda\n\n", device.format(0, "x"), *functions, kernel])
