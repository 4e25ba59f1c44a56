// Faults that differ little from correct code, beside that code.

__global__ void append(const float* x, float* kept, int* count) {
    float value = x[blockIdx.x * blockDim.x + threadIdx.x];
    if (value > 0.0f) {
        kept[*count] = value;
        atomicAdd(count, 1);  // warning data-race
    }
}

__global__ void append_while_there_is_room(const float* x, float* kept, int* count) {
    float value = x[blockIdx.x * blockDim.x + threadIdx.x];
    if (value > 0.0f && *count < 100) {
        int place = atomicAdd(count, 1);
        if (place < 100) kept[place] = value;
    }
}

__global__ void halving(const float* x, float* sums) {
    __shared__ float part[256];
    part[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
    __syncthreads();
    for (int step = 128; step > 0; step /= 2) {
        if (threadIdx.x < step) {
            part[threadIdx.x] += part[threadIdx.x + step];
            __syncthreads();  // information divergent-barrier
        }
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = part[0];
}

__global__ void wrong_pitch(const float* from, float* to, int width, int height) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < width && row < height) to[row * height + column] = from[row * width + column];  // warning data-race
}

__global__ void right_pitch(const float* from, float* to, int width, int height) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < width && row < height) to[row * width + column] = from[row * width + column];
}

__global__ void two_tiles(const float* x, float* y) {
    __shared__ float a[64], b[64];
    a[threadIdx.x] = x[threadIdx.x];
    b[threadIdx.x] = x[threadIdx.x + 64];
    y[threadIdx.x] = a[63 - threadIdx.x] * b[63 - threadIdx.x];  // error data-race
}

__global__ void gather(const float* from, const int* at, float* to) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[at[i]];  // information uncoalesced-access
}

__global__ void whole_rows(const float* from, const int* at, float* to) {
    to[blockIdx.x * 256 + threadIdx.x] = from[at[blockIdx.x] * 256 + threadIdx.x];
}

__global__ void wrong_pitch_in_place(float* image, int width, int height) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < width && row < height) image[row * height + column] *= 2.0f;  // error data-race
}

__global__ void total(const float* x, float* sum) {
    if (threadIdx.x == 0) sum[0] += x[blockIdx.x];  // warning data-race
}

__global__ void totals(const float* x, float* sums) {
    if (threadIdx.x == 0) sums[blockIdx.x] += x[blockIdx.x];
}

void run(float* x, float* y, int* count, int blocks) {
    wrong_pitch_in_place<<<dim3(40, 30), dim3(16, 16)>>>(x, 640, 480);
    total<<<blocks, 256>>>(x, y);
    totals<<<blocks, 256>>>(x, y);
    append<<<40, 256>>>(x, y, count);
    append_while_there_is_room<<<40, 256>>>(x, y, count);
    halving<<<40, 256>>>(x, y);
    wrong_pitch<<<dim3(21, 59), dim3(32, 8)>>>(x, y, 648, 472);
    right_pitch<<<dim3(21, 59), dim3(32, 8)>>>(x, y, 648, 472);
    gather<<<4000, 256>>>(x, count, y);
    whole_rows<<<4000, 256>>>(x, count, y);
    two_tiles<<<1, 64>>>(x, y);
}
