// Correct kernels that look like faulty ones. None has a finding.
#include <cassert>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_pipeline.h>
namespace cg = cooperative_groups;

__global__ void idle_lanes_read_what_is_unset(const float* x, float* y) {
    __shared__ float part[64];
    int t = threadIdx.x;
    part[t] = x[t];
    for (int step = 16; step > 0; step /= 2) {
        __syncwarp();
        float other = part[t + step];
        __syncwarp();
        part[t] += other;
    }
    if (t == 0) *y = part[0];
}

__global__ void volatile_tail(const float* x, float* y) {
    __shared__ float part[64];
    volatile float* seen = part;
    part[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    if (threadIdx.x < 32)
        for (int step = 32; step > 0; step /= 2) seen[threadIdx.x] += seen[threadIdx.x + step];
    if (threadIdx.x == 0) *y = seen[0];
}

__global__ void short_warp_tests_its_lanes(const float* x, float* y) {
    float v = x[threadIdx.x];
    for (int step = 16; step > 0; step /= 2) {
        float other = __shfl_down_sync(0xfffff, v, step);
        if (threadIdx.x + step < blockDim.x) v += other;
    }
    if (threadIdx.x == 0) *y = v;
}

__global__ void spare_threads_leave_first(const float* x, float* y, int n) {
    __shared__ float tile[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i >= n) return;
    tile[threadIdx.x] = x[i];
    __syncthreads();
    y[i] = tile[threadIdx.x ^ 1];
}

__global__ void the_last_block_finishes(const float* x, float* parts, float* total, unsigned* done) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        parts[blockIdx.x] = x[blockIdx.x];
        __threadfence();
        is_last = atomicInc(done, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last) atomicAdd(total, parts[threadIdx.x % gridDim.x]);
}

__global__ void under_a_lock(const float* x, float* total, int* lock) {
    if (threadIdx.x) return;
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    *total += x[blockIdx.x];
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void maximum_by_swapping(const float* x, int* best) {
    float v = x[blockIdx.x * blockDim.x + threadIdx.x];
    int old = *best, assumed;
    do {
        assumed = old;
        old = atomicCAS(best, assumed, __float_as_int(fmaxf(v, __int_as_float(assumed))));
    } while (assumed != old);
}

__global__ void tests_before_its_atomic(const int* x, int* y) {
    __shared__ int best;
    if (threadIdx.x == 0) best = 0;
    __syncthreads();
    if (x[threadIdx.x] > best) atomicMax(&best, x[threadIdx.x]);
    __syncthreads();
    y[threadIdx.x] = best;
}

__global__ void compact(const float* x, float* kept, int* count) {
    __shared__ float chosen[256];
    __shared__ int own, start;
    if (threadIdx.x == 0) own = 0;
    __syncthreads();
    float v = x[blockIdx.x * 256 + threadIdx.x];
    if (v > 0.0f) chosen[atomicAdd(&own, 1)] = v;
    __syncthreads();
    if (threadIdx.x == 0) start = atomicAdd(count, own);
    __syncthreads();
    if (threadIdx.x < own) kept[start + threadIdx.x] = chosen[threadIdx.x];
}

__global__ void the_one_that_matches(const int* keys, int* where, int* found, int key) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (!*found && keys[i] == key) *where = i, *found = 1;
}

__global__ void add_by_permutation(const int* place, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[place[i]] += x[i];
}

__global__ void red_cells(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i % 2 && i < n - 1) x[i] = 0.5f * (x[i - 1] + x[i + 1]);
}

__global__ void cells_by_colour(float* x, const int* colour, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n - 1 && colour[i]) x[i] = x[i + 1];
}

__global__ void own_counters(const unsigned char* pixels, int* y) {
    __shared__ int counts[4 * 64];
    for (int k = 0; k < 4; ++k) counts[64 * k + threadIdx.x] = 0;
    for (int k = 0; k < 8; ++k) counts[64 * pixels[64 * k + threadIdx.x] + threadIdx.x]++;
    y[threadIdx.x] = counts[threadIdx.x];
}

__global__ void rows_of_a_loaded_width(const int* shape, float* x) {
    extern __shared__ float rows[];
    int at = threadIdx.y * shape[0] + threadIdx.x;
    rows[at] = x[at];
    rows[at] += x[at + 512];
    __syncthreads();
    x[at] = rows[at ^ 1];
}

__global__ void two_buffers_for_many_trips(const float* x, float* y, int trips) {
    __shared__ float tiles[2][64];
    float sum = 0.0f;
    for (int trip = 0; trip < trips; ++trip) {
        tiles[trip & 1][threadIdx.x] = x[trip * 64 + threadIdx.x];
        __syncthreads();
        sum += tiles[trip & 1][63 - threadIdx.x];
    }
    y[threadIdx.x] = sum;
}

__global__ void cleared_by_a_long_loop(const float* x, float* y) {
    __shared__ float table[8192];
    if (threadIdx.x == 0)
#pragma unroll 1
        for (int k = 0; k < 8192; ++k) table[k] = x[k];
    __syncthreads();
    y[threadIdx.x] = table[4000 + threadIdx.x];
}

__global__ void every_thread_stores_the_sum(const float* x, float* y) {
    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(cg::this_thread_block());
    y[blockIdx.x] = cg::reduce(warp, x[blockIdx.x * 32 + threadIdx.x], cg::plus<float>());
}

__global__ void copied_asynchronously(const float4* x, float4* y) {
    __shared__ float4 tile[64];
    __pipeline_memcpy_async(&tile[threadIdx.x], &x[threadIdx.x], 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    y[threadIdx.x] = tile[63 - threadIdx.x];
}

__global__ void four_in_a_row(const float* x, float* y) {
    __shared__ float tile[1024];
    for (int k = 0; k < 4; ++k) tile[256 * k + threadIdx.x] = x[blockIdx.x * 1024 + 256 * k + threadIdx.x];
    __syncthreads();
    const float* own = tile + 4 * threadIdx.x;
    y[blockIdx.x * 256 + threadIdx.x] = own[0] + own[1] + own[2] + own[3];
}

__global__ void reads_ahead_and_drops_it(float* x, int n) {
    float ahead[2];
    for (int k = 0; k < 2; ++k) ahead[k] = x[min(n - 1, (int)threadIdx.x + 256 * k)];
    for (int k = 0; k < 2; ++k)
        if (threadIdx.x + 256 * k < n) x[threadIdx.x + 256 * k] = 2.0f * ahead[k];
}

__global__ void cleared_by_an_atomic(int* y) {
    __shared__ int count;
    atomicExch(&count, 0);
    __syncthreads();
    atomicAdd(&count, 1);
    __syncthreads();
    y[threadIdx.x] = count;
}

__global__ void one_half(float* x, int first, int n) {
    int i = first + blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = 0.0f;
}

__global__ void mirror_in_place(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float kept = x[i];
    x[i] = x[n - 1 - i], x[n - 1 - i] = kept;
}

__global__ void with_a_fixed_stride(float* x, int n) {
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += 8 * 256) x[i] = 0.0f;
}

__global__ void inside_a_larger_array(const float* x, float* y) { y[threadIdx.x] = x[(int)threadIdx.x - 1]; }

__global__ void aligned_by_its_caller(const float* x, float4* y) {
    y[threadIdx.x] = reinterpret_cast<const float4*>(x + 3)[threadIdx.x];
}

__global__ void made_for_1024_threads(const float* x, float* y) {
    __shared__ float part[1024];
    part[threadIdx.x] = x[threadIdx.x];
    for (int step = 512; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) part[threadIdx.x] += part[threadIdx.x + step];
    }
    if (threadIdx.x == 0) *y = part[0];
}

void run(float* any, int* numbers, unsigned* done, unsigned char* pixels, float4* quads) {
    const int n = 4096;
    float *x, *y;
    cudaMalloc(&x, n * sizeof(float));
    cudaMalloc(&y, n * sizeof(float));
    idle_lanes_read_what_is_unset<<<1, 32>>>(x, y);
    volatile_tail<<<1, 64>>>(x, y);
    short_warp_tests_its_lanes<<<1, 20>>>(x, y);
    spare_threads_leave_first<<<16, 256>>>(x, y, 4000);
    the_last_block_finishes<<<4, 32>>>(x, y, any, done);
    under_a_lock<<<16, 32>>>(x, y, numbers);
    maximum_by_swapping<<<16, 256>>>(x, numbers);
    tests_before_its_atomic<<<1, 256>>>(numbers, numbers + 256);
    compact<<<16, 256>>>(x, y, numbers);
    the_one_that_matches<<<16, 256>>>(numbers, numbers + n, numbers + n + 1, 7);
    add_by_permutation<<<16, 256>>>(numbers, x, y, n);
    red_cells<<<16, 256>>>(x, n);
    cells_by_colour<<<16, 256>>>(x, numbers, n);
    own_counters<<<1, 64>>>(pixels, numbers);
    rows_of_a_loaded_width<<<1, dim3(32, 16), 2048>>>(numbers, x);
    two_buffers_for_many_trips<<<1, 64>>>(any, y, 1001);
    cleared_by_a_long_loop<<<1, 64>>>(any, y);
    every_thread_stores_the_sum<<<16, 32>>>(x, y);
    copied_asynchronously<<<1, 64>>>(quads, quads + 64);
    four_in_a_row<<<4096, 256>>>(any, any + (1 << 22));
    reads_ahead_and_drops_it<<<1, 256>>>(x, 300);
    cleared_by_an_atomic<<<1, 64>>>(numbers);
    one_half<<<8, 256>>>(x, 0, n);
    one_half<<<8, 256>>>(x, n / 2, n);
    mirror_in_place<<<8, 256>>>(x, n);
    with_a_fixed_stride<<<8, 256>>>(x, n);
    inside_a_larger_array<<<1, 32>>>(x + 1, y);
    aligned_by_its_caller<<<1, 32>>>(x + 1, quads);
}
