"""Programs that tests of several kinds need."""

SHARES_A_FUNCTION = """static __device__ __noinline__ int part(int a, int b) { return a / b; }
__global__ void k(int* a, float* b) { a[0] = part(a[1], 4) + 2; b[0] = b[1] * 0.37 + 0.1; }
__global__ void other(int* a) { a[0] = part(a[1], a[2]); }
"""
"""Alone, `k` is the function's only caller, and its divisor becomes a constant."""
