// CUDA C++ kernels, each with one common fault or choice. benchmarks/fixes.py times their fixes.

// kernelsight: launch <<<131072, 256>>>(random(1 << 25), zeros(1 << 25), 32, 64, 128, 128)
__global__ void permute(const float* in, float* out, size_t batch, size_t heads, size_t tokens, size_t depth) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < batch * heads * tokens * depth) {
        size_t d = i % depth;
        size_t t = i / depth % tokens;
        size_t h = i / (depth * tokens) % heads;
        size_t b = i / (depth * tokens * heads);
        out[((b * tokens + t) * heads + h) * depth + d] = in[i];
    }
}

// kernelsight: launch <<<131072, 256>>>(random(1 << 25), random(128), 1 << 25, 3136, 128)
__global__ void add_bias(float* data, const float* bias, size_t count, size_t plane, size_t channels) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) data[i] += bias[(i / plane) % channels];
}

// kernelsight: launch <<<528, 256>>>(random(1 << 26), random(1 << 26), 2.0f, 1 << 26)
__global__ void grid_stride(const float* __restrict__ x, float* __restrict__ y, float a, long long n) {
    long long stride = (long long)blockDim.x * gridDim.x;
    for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < n; at += stride)
        y[at] = a * x[at] + y[at];
}

// kernelsight: launch <<<16384, 256>>>(random(1 << 22), 1 << 22, 64)
__global__ void relax(float* state, int n, int steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float v = state[i];
    for (int step = 0; step < steps; ++step)
        v = v * 0.99 + 0.01 / (1.0 + v * v);
    state[i] = v;
}

// kernelsight: launch <<<8192, 256>>>(random(8192 * 8192), zeros(8192), 8192)
__global__ void row_start(const float* matrix, float* out, int width) {
    float sum = 0.0f;
    size_t first = blockIdx.x * width;
    for (int x = threadIdx.x; x < width; x += blockDim.x) sum += matrix[first + x];
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

template <int TAPS>
__global__ void fir(const float* signal, const float* taps, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0.0f;
#pragma unroll
    for (int t = 0; t < TAPS; ++t)
        sum += taps[t] * signal[i + t];
    out[i] = sum;
}

// kernelsight: launch <<<8192, 256>>>(random(48 << 21), zeros(1 << 21), 1 << 21)
__global__ void __launch_bounds__(256, 8) pair_products(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float v[48], sum = 0.0f;
#pragma unroll
    for (int a = 0; a < 48; ++a) v[a] = in[a * n + i];
#pragma unroll
    for (int a = 0; a < 48; ++a) sum += v[a];
#pragma unroll
    for (int a = 0; a < 48; ++a) sum = sum * v[a] + v[47 - a];
    out[i] = sum;
}

__global__ void amplify(float* signal) {
    signal[blockIdx.x * blockDim.x + threadIdx.x] *= 3.0f;
}

void run() {
    float *signal, *taps, *out;
    cudaMalloc(&signal, (4194304 + 64) * sizeof(float));
    cudaMalloc(&taps, 64 * sizeof(float));
    cudaMalloc(&out, 4194304 * sizeof(float));
    fir<64><<<16384, 256>>>(signal, taps, out);
    amplify<<<262144, 16>>>(out);
}
