// Each comment at the end of a line is a finding there: its severity and its rule.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;

__global__ void test_lets_one_through(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) x[i] = 1.0f;  // error out-of-bounds
}

__global__ void left_neighbour(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] - x[i - 1];  // error out-of-bounds
}

__global__ void last_trip_of_a_long_loop(const float* x, float* y, int n) {
    float sum = 0.0f;
    for (int k = 0; k <= n; ++k) sum += x[k];  // error out-of-bounds
    y[threadIdx.x] = sum;
}

__global__ void block_larger_than_tile(float* x) {
    __shared__ float tile[128];
    tile[threadIdx.x] = x[threadIdx.x];  // error out-of-bounds
    __syncthreads();
    x[threadIdx.x] = tile[threadIdx.x ^ 1];
}

__global__ void dynamic_not_given(float* x) {
    extern __shared__ float staged[];
    staged[threadIdx.x] = x[threadIdx.x];  // error out-of-bounds
    __syncthreads();
    x[threadIdx.x] = staged[threadIdx.x ^ 1];
}

__global__ void local_overrun(const float* x, float* y, int taps) {
    float window[8];
    for (int k = 0; k < taps; ++k) window[k] = x[threadIdx.x + k];  // error out-of-bounds
    y[threadIdx.x] = window[threadIdx.x % 8];
}

__device__ __noinline__ float fetch(const float* from, int at) {
    return from[at];  // error out-of-bounds
}
__global__ void through_a_call(const float* x, float* y) { y[threadIdx.x] = fetch(x, 99990 + threadIdx.x); }

__global__ void odd_halves(__half* x) {
    __half2* pairs = reinterpret_cast<__half2*>(x + 1);
    pairs[threadIdx.x] = __hmul2(pairs[threadIdx.x], __float2half2_rn(2.0f));  // error misaligned-access
}

__global__ void reduction_without_barrier(const float* x, float* y) {
    __shared__ float part[256];
    int t = threadIdx.x;
    part[t] = x[blockIdx.x * 256 + t];
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2)
        if (t < step) part[t] += part[t + step];  // error data-race
    if (t == 0) y[blockIdx.x] = part[0];
}

__global__ void scan_in_place(float* x) {
    __shared__ float sums[256];
    int t = threadIdx.x;
    sums[t] = x[t];
    for (int step = 1; step < 256; step *= 2) {
        __syncthreads();
        if (t >= step) sums[t] += sums[t - step];  // error data-race
    }
    x[t] = sums[t];
}

__global__ void smooth_in_place(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < n - 1) x[i] = 0.5f * (x[i - 1] + x[i + 1]);  // error data-race
}

__global__ void plain_sum(const float* x, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) total[0] += x[i];  // error data-race
}

__global__ void one_sum_for_all_blocks(const float* x, float* total) {
    if (threadIdx.x == 0) *total += x[blockIdx.x];  // error data-race
}

__global__ void plain_maximum(const float* x, float* best, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && x[i] > *best) *best = x[i];  // warning data-race
}

__global__ void plain_histogram(const unsigned char* pixels, int* bins, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) bins[pixels[i]]++;  // warning data-race
}

__global__ void cleared_by_the_first_thread(const float* x, float* total) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i == 0) *total = 0.0f;
    __syncthreads();
    atomicAdd(total, x[i]);  // error data-race
}

__global__ void read_before_the_atomics_end(const unsigned char* pixels, int* bins) {
    __shared__ int own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&own[pixels[blockIdx.x * 256 + threadIdx.x]], 1);
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);  // warning data-race
}

__global__ void broadcast_too_early(const float* x, float* y) {
    __shared__ float scale;
    if (threadIdx.x == 0) scale = x[blockIdx.x];
    y[blockIdx.x * 256 + threadIdx.x] *= scale;  // error data-race
}

__global__ void warp_in_step(float* x) {
    __shared__ float passed[32];
    passed[threadIdx.x] = x[threadIdx.x];
    x[threadIdx.x] = passed[31 - threadIdx.x];  // warning data-race
}

__global__ void sort_without_barrier(float* x) {
    __shared__ float keys[256];
    int t = threadIdx.x;
    keys[t] = x[t], keys[t + 128] = x[t + 128];
    __syncthreads();
    for (int round = 0; round < 256; ++round) {
        int i = 2 * t + round % 2;
        if (i < 255 && keys[i] > keys[i + 1]) { float low = keys[i + 1]; keys[i + 1] = keys[i]; keys[i] = low; }  // warning data-race, information bank-conflict
    }
    __syncthreads();
    x[t] = keys[t], x[t + 128] = keys[t + 128];
}

__global__ void never_launched(float* x) {
    __shared__ float passed[1024];
    passed[threadIdx.x] = x[threadIdx.x];
    x[threadIdx.x] = passed[threadIdx.x ^ 1];  // warning data-race
}

__global__ void a_barrier_for_each_half(float* x) {
    __shared__ float passed[128];
    cg::thread_block block = cg::this_thread_block();
    if (threadIdx.x % 2) {
        passed[threadIdx.x] = x[threadIdx.x];
        block.sync();  // error divergent-barrier
    } else {
        block.sync();
        x[threadIdx.x] = passed[threadIdx.x + 1];
    }
}

__global__ void leaves_before_loading(const float* x, float* y, int n) {
    __shared__ float tile[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i >= n) return;
    tile[threadIdx.x] = x[i];
    __syncthreads();  // warning divergent-barrier
    y[i] = tile[255 - threadIdx.x];  // error uninitialized-read
}

__global__ void leaves_before_the_shuffle(const float* x, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float v = x[i];
    for (int step = 16; step > 0; step /= 2) v += __shfl_down_sync(0xffffffff, v, step);  // error divergent-barrier
    if (threadIdx.x % 32 == 0) atomicAdd(total, v);
}

__global__ void mask_too_narrow(float* x) {
    x[threadIdx.x] = __shfl_xor_sync(0xffff, x[threadIdx.x], 1);  // error divergent-barrier
}

__global__ void fewer_warps_than_slots(const float* x, float* y) {
    __shared__ float part[32];
    float v = x[threadIdx.x];
    for (int step = 16; step > 0; step /= 2) v += __shfl_down_sync(0xffffffff, v, step);
    if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = v;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    v = part[threadIdx.x];  // error uninitialized-read
    for (int step = 16; step > 0; step /= 2) v += __shfl_down_sync(0xffffffff, v, step);
    if (threadIdx.x == 0) *y = v;
}

__global__ void local_not_cleared(const unsigned char* pixels, int* y) {
    int votes[16];
    for (int k = 0; k < 4; ++k) votes[pixels[threadIdx.x + 256 * k] % 16]++;  // warning uninitialized-read
    y[threadIdx.x] = votes[threadIdx.x % 16];
}

__global__ void shared_sum_not_cleared(const float* x, float* y, int n) {
    __shared__ float part[256];
    for (int i = threadIdx.x; i < n; i += 256) part[threadIdx.x] += x[i];  // error uninitialized-read
    __syncthreads();
    y[threadIdx.x] = part[255 - threadIdx.x];
}

__global__ void fill(float* image, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) image[y * width + x] = 1.0f;
}

__global__ void sum_of_a_part(const float* x, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, x[i]);
}

__global__ void a_row_for_each_thread(const float* x, float* sums, int width) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0.0f;
    for (int k = 0; k < width; ++k) sum += x[row * width + k];  // warning uncoalesced-access
    sums[row] = sum;
}

struct Particle { float x, y, z, vx, vy, vz, mass, charge; };
__global__ void one_field(Particle* all) {
    all[blockIdx.x * blockDim.x + threadIdx.x].mass *= 2.0f;  // warning uncoalesced-access
}

__global__ void transpose(const float* x, float* y, int side) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    y[column * side + row] = x[row * side + column];  // information uncoalesced-access
}

__global__ void interleaved_reduction(const float* x, float* y) {
    __shared__ float part[1024];
    part[threadIdx.x] = x[blockIdx.x * 1024 + threadIdx.x];
    for (int step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        int at = 2 * step * threadIdx.x;
        if (at < blockDim.x) part[at] += part[at + step];  // warning bank-conflict
    }
    if (threadIdx.x == 0) y[blockIdx.x] = part[0];
}

void run(float* any, unsigned char* pixels, Particle* particles) {
    const int n = 100000, blocks = (n + 255) / 256;
    float *x, *y;
    __half* halves;
    int* bins;
    cudaMalloc(&x, n * sizeof(float));
    cudaMalloc(&y, n * sizeof(float));
    cudaMalloc(&halves, 2048);
    cudaMalloc(&bins, 256 * sizeof(int));
    test_lets_one_through<<<blocks, 256>>>(x, n);
    left_neighbour<<<blocks, 256>>>(x, y, n);
    last_trip_of_a_long_loop<<<1, 64>>>(x, y, n);
    block_larger_than_tile<<<1, 256>>>(x);
    dynamic_not_given<<<1, 256>>>(x);
    local_overrun<<<1, 64>>>(x, y, 9);
    through_a_call<<<1, 32>>>(x, y);
    odd_halves<<<1, 32>>>(halves);
    reduction_without_barrier<<<64, 256>>>(x, y);
    scan_in_place<<<1, 256>>>(x);
    smooth_in_place<<<blocks, 256>>>(x, n);
    plain_sum<<<blocks, 256>>>(x, y, n);
    one_sum_for_all_blocks<<<blocks, 256>>>(x, y);
    plain_maximum<<<blocks, 256>>>(x, y, n);
    plain_histogram<<<blocks, 256>>>(pixels, bins, n);
    cleared_by_the_first_thread<<<64, 256>>>(x, y);
    read_before_the_atomics_end<<<64, 256>>>(pixels, bins);
    broadcast_too_early<<<64, 256>>>(x, y);
    warp_in_step<<<1, 32>>>(x);
    sort_without_barrier<<<1, 128>>>(x);
    a_barrier_for_each_half<<<1, 128>>>(x);
    leaves_before_loading<<<blocks, 256>>>(x, y, n);
    leaves_before_the_shuffle<<<blocks, 256>>>(x, y, n - 5);
    mask_too_narrow<<<1, 32>>>(x);
    fewer_warps_than_slots<<<1, 256>>>(x, y);
    local_not_cleared<<<1, 256>>>(pixels, bins);
    shared_sum_not_cleared<<<1, 256>>>(x, y, n);
    fill<<<dim3(480 / 16, 640 / 16), dim3(16, 16)>>>(any, 640, 480);  // warning uncovered-data
    sum_of_a_part<<<n / 256, 256>>>(x, y, n);  // warning uncovered-data
    a_row_for_each_thread<<<16, 256>>>(any, y, 512);
    one_field<<<4096, 256>>>(particles);
    transpose<<<dim3(32, 128), dim3(32, 8)>>>(any, any + 1024 * 1024, 1024);
    interleaved_reduction<<<96, 1024>>>(x, y);
}
