// The part of CUDA that lets g++ run a launch as a loop over its threads.
// There is no <assert.h> here: code that asserts must include it, as it must under nvcc.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

template <class A, class B> constexpr auto min(A a, B b) -> decltype(a + b) { return a < b ? a : b; }
template <class A, class B> constexpr auto max(A a, B b) -> decltype(a + b) { return a < b ? b : a; }
template <class T, class V> T atomicAdd(T* at, V value) { T old = *at; *at += value; return old; }

enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
template <class T> int cudaMalloc(T** at, size_t bytes) { return !(*at = (T*)calloc(bytes, 1)); }
template <class T> int cudaMallocManaged(T** at, size_t bytes) { return cudaMalloc(at, bytes); }
inline int cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) { return !memcpy(to, from, bytes); }
inline int cudaMemset(void* to, int byte, size_t bytes) { return !memset(to, byte, bytes); }
inline int cudaFree(void* at) { free(at); return 0; }
inline int cudaDeviceSynchronize() { return 0; }
inline int cudaGetLastError() { return 0; }

namespace serial {
template <class Body> void each(dim3& at, dim3 extent, Body body) {
    for (at.z = 0; at.z < extent.z; ++at.z)
        for (at.y = 0; at.y < extent.y; ++at.y)
            for (at.x = 0; at.x < extent.x; ++at.x) body();
}

// `kernel<<<grid, block>>>(arguments)` becomes `launch(kernel, grid, block)(arguments)`.
template <class Kernel> auto launch(Kernel kernel, dim3 grid, dim3 block, size_t = 0, void* = nullptr) {
    return [=](auto... arguments) {
        gridDim = grid;
        blockDim = block;
        each(blockIdx, grid, [&] { each(threadIdx, block, [&] { kernel(arguments...); }); });
    };
}

// As the driver launches: each parameter is read from the bytes of its argument, with no conversion.
template <class... Parameters> bool launch_raw(void (*kernel)(Parameters...), dim3* shape, void** bytes, int count) {
    if (count != sizeof...(Parameters)) return false;
    struct Call {
        Call(void (*kernel)(Parameters...), dim3* shape, Parameters... given) { launch(kernel, shape[0], shape[1])(given...); }
    } in_order{kernel, shape, *(Parameters*)*bytes++...};
    return true;
}
}
