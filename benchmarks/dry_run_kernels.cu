// Correct kernels for dry_run_deletions.py. `GUARD(test)` marks a bounds guard. The comment above a kernel is its launch,
// in which a, b and c are N floats, m, p and q are W * H floats, keys are N integers, and bins are 64.

// <<<BLOCKS, 256>>>(a, b, c, N)
__global__ void add(const float* a, const float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (GUARD(i < n)) c[i] = a[i] + b[i];
}

// <<<BLOCKS, 256>>>(a, b, N)
__global__ void saxpy(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (!GUARD(i < n)) return;
    y[i] += 2.0f * x[i];
}

// <<<BLOCKS, 256>>>(a, b, N)
__global__ void difference(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (GUARD(i > 0) && GUARD(i < n)) y[i] = x[i] - x[i - 1];
}

// <<<BLOCKS, 256>>>(a, b, N)
__global__ void reverse(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (GUARD(i < n)) y[n - 1 - i] = x[i];
}

// <<<(N / 4 + 255) / 256, 256>>>((const float4*)a, (float4*)b, N / 4)
__global__ void copy_vectors(const float4* x, float4* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (GUARD(i < n)) y[i] = x[i];
}

// <<<(N + 1023) / 1024, 256>>>(a, N)
__global__ void four_each(float* x, int n) {
    for (int k = 0; k < 4; ++k) {
        int i = blockIdx.x * 1024 + k * 256 + threadIdx.x;
        if (GUARD(i < n)) x[i] *= 2.0f;
    }
}

// <<<BLOCKS, 256>>>(a, b, N)
__global__ void moving_sum(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (!GUARD(i < n)) return;
    float sum = 0.0f;
    for (int k = i - 3; k <= i + 3; ++k)
        if (GUARD(k >= 0) && GUARD(k < n)) sum += x[k];
    y[i] = sum;
}

// <<<BLOCKS, 256>>>(keys, a, b, N)
__global__ void gather(const int* place, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (GUARD(i < n)) y[i] = x[place[i]];
}

// <<<dim3((W + 15) / 16, (H + 15) / 16), dim3(16, 16)>>>(m, W, H)
__global__ void brighten(float* image, int width, int height) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (GUARD(x < width) && GUARD(y < height)) image[y * width + x] += 1.0f;
}

// <<<dim3((W + 15) / 16, (H + 15) / 16), dim3(16, 16)>>>(m, p, W, H)
__global__ void laplacian(const float* u, float* v, int width, int height) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y, i = y * width + x;
    if (x > 0 && x < width - 1 && GUARD(y > 0) && GUARD(y < height - 1))
        v[i] = u[i - 1] + u[i + 1] + u[i - width] + u[i + width] - 4.0f * u[i];
}

// <<<(W + 63) / 64, 64>>>(m, a, W, H)
__global__ void column_sums(const float* image, float* sums, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    if (!GUARD(x < width)) return;
    float sum = 0.0f;
    for (int y = 0; y < height; ++y) sum += image[y * width + x];
    sums[x] = sum;
}

// <<<(H + 7) / 8, 256>>>(m, a, W, H)
__global__ void a_warp_for_each_row(const float* image, float* sums, int width, int height) {
    int row = blockIdx.x * 8 + threadIdx.x / 32;
    if (!GUARD(row < height)) return;
    float sum = 0.0f;
    for (int x = threadIdx.x % 32; x < width; x += 32) sum += image[row * width + x];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) sums[row] = sum;
}

// <<<dim3((W + 15) / 16, (H + 15) / 16), dim3(16, 16)>>>(m, p, W, H)
__global__ void transpose(const float* from, float* to, int width, int height) {
    __shared__ float tile[16][17];
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (GUARD(x < width && y < height)) tile[threadIdx.y][threadIdx.x] = from[y * width + x];
    __syncthreads();
    x = blockIdx.y * 16 + threadIdx.x, y = blockIdx.x * 16 + threadIdx.y;
    if (GUARD(x < height && y < width)) to[y * height + x] = tile[threadIdx.x][threadIdx.y];
}

// <<<dim3((H + 15) / 16, (H + 15) / 16), dim3(16, 16)>>>(m, p, q, H, W)
__global__ void tiled_product(const float* a, const float* b, float* c, int n, int depth) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
    float sum = 0.0f;
    for (int start = 0; start < depth; start += 16) {
        left[y][x] = GUARD(row < n && start + x < depth) ? a[row * depth + start + x] : 0.0f;
        right[y][x] = GUARD(column < n && start + y < depth) ? b[(start + y) * n + column] : 0.0f;
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

// <<<BLOCKS, 256>>>(a, b, N)
__global__ void tree_sum(const float* x, float* sums, int n) {
    __shared__ float part[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    part[t] = GUARD(i < n) ? x[i] : 0.0f;
    __syncthreads();
    for (int step = 128; step > 0; step /= 2) {
        if (t < step) part[t] += part[t + step];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = part[0];
}

// <<<BLOCKS, 256, 1024>>>(a, b, N)
__global__ void interleaved_maximum(const float* x, float* best, int n) {
    extern __shared__ float own[];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    own[t] = GUARD(i < n) ? x[i] : -1e30f;
    for (int step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        if (t % (2 * step) == 0) own[t] = fmaxf(own[t], own[t + step]);
    }
    if (t == 0) best[blockIdx.x] = own[0];
}

// <<<8, 256>>>(a, b, c, N)
__global__ void dot_by_shuffles(const float* x, const float* y, float* total, int n) {
    __shared__ float part[8];
    float sum = 0.0f;
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) sum += x[i] * y[i];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = sum;
    __syncthreads();
    if (GUARD(threadIdx.x < 8)) atomicAdd(total, part[threadIdx.x]);
}

// <<<BLOCKS, 256>>>(a, b, N)
__global__ void argmax(const float* x, float* places, int n) {
    __shared__ float value[256];
    __shared__ int place[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    value[t] = GUARD(i < n) ? x[i] : -1e30f, place[t] = i;
    __syncthreads();
    for (int step = 128; step > 0; step /= 2) {
        if (t < step && value[t + step] > value[t]) value[t] = value[t + step], place[t] = place[t + step];
        __syncthreads();
    }
    if (t == 0) places[blockIdx.x] = place[0];
}

// <<<BLOCKS, 256>>>(a, N)
__global__ void doubling_scan(float* x, int n) {
    __shared__ float sums[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    sums[t] = GUARD(i < n) ? x[i] : 0.0f;
    for (int step = 1; step < 256; step *= 2) {
        __syncthreads();
        float earlier = GUARD(t >= step) ? sums[t - step] : 0.0f;
        __syncthreads();
        sums[t] += earlier;
    }
    if (GUARD(i < n)) x[i] = sums[t];
}

// <<<4, 128>>>(a)
__global__ void sweeping_scan(float* x) {
    __shared__ float sums[256];
    int t = threadIdx.x;
    sums[t] = x[blockIdx.x * 256 + t], sums[t + 128] = x[blockIdx.x * 256 + t + 128];
    for (int step = 1; step < 256; step *= 2) {
        __syncthreads();
        int at = (t + 1) * 2 * step - 1;
        if (GUARD(at < 256)) sums[at] += sums[at - step];
    }
    for (int step = 64; step > 0; step /= 2) {
        __syncthreads();
        int at = (t + 1) * 2 * step - 1;
        if (GUARD(at + step < 256)) sums[at + step] += sums[at];
    }
    __syncthreads();
    x[blockIdx.x * 256 + t] = sums[t], x[blockIdx.x * 256 + t + 128] = sums[t + 128];
}

// <<<BLOCKS, 256>>>(keys, bins, N)
__global__ void histogram(const int* keys, int* bins, int n) {
    __shared__ int own[64];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    if (GUARD(t < 64)) own[t] = 0;
    __syncthreads();
    if (GUARD(i < n)) atomicAdd(&own[keys[i] & 63], 1);
    __syncthreads();
    if (GUARD(t < 64)) atomicAdd(&bins[t], own[t]);
}

// <<<BLOCKS, 256>>>(a, b, N)
__global__ void stencil_with_halo(const float* x, float* y, int n) {
    __shared__ float tile[258];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    tile[t + 1] = GUARD(i < n) ? x[i] : 0.0f;
    if (t == 0) tile[0] = GUARD(i > 0) ? x[i - 1] : 0.0f;
    if (t == 255) tile[257] = GUARD(i + 1 < n) ? x[i + 1] : 0.0f;
    __syncthreads();
    if (GUARD(i < n)) y[i] = tile[t] + tile[t + 1] + tile[t + 2];
}

// <<<dim3((W + 15) / 16, (H + 15) / 16), dim3(16, 16)>>>(m, p, W, H)
__global__ void box_blur(const float* from, float* to, int width, int height) {
    __shared__ float tile[18][18];
    for (int k = threadIdx.y * 16 + threadIdx.x; k < 18 * 18; k += 256) {
        int x = blockIdx.x * 16 + k % 18 - 1, y = blockIdx.y * 16 + k / 18 - 1;
        tile[k / 18][k % 18] = x >= 0 && x < width && GUARD(y >= 0) && GUARD(y < height) ? from[y * width + x] : 0.0f;
    }
    __syncthreads();
    float sum = 0.0f;
    for (int k = 0; k < 9; ++k) sum += tile[threadIdx.y + k / 3][threadIdx.x + k % 3];
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (GUARD(x < width && y < height)) to[y * width + x] = sum / 9.0f;
}

// <<<BLOCKS, 256>>>(a, b, N)
__global__ void all_pairs(const float* place, float* force, int n) {
    __shared__ float others[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    float own = GUARD(i < n) ? place[i] : 0.0f, sum = 0.0f;
    for (int start = 0; start < n; start += 256) {
        others[threadIdx.x] = GUARD(start + threadIdx.x < n) ? place[start + threadIdx.x] : own;
        __syncthreads();
        for (int k = 0; k < 256; ++k) sum += fabsf(others[k] - own);
        __syncthreads();
    }
    if (GUARD(i < n)) force[i] = sum;
}

// <<<4, 256>>>(a)
__global__ void bitonic_sort(float* x) {
    __shared__ float keys[256];
    int t = threadIdx.x;
    keys[t] = x[blockIdx.x * 256 + t];
    __syncthreads();
    for (int size = 2; size <= 256; size *= 2)
        for (int step = size / 2; step > 0; step /= 2) {
            int other = t ^ step;
            if (other > t && (keys[t] > keys[other]) == !(t & size)) {
                float kept = keys[t];
                keys[t] = keys[other], keys[other] = kept;
            }
            __syncthreads();
        }
    x[blockIdx.x * 256 + t] = keys[t];
}

// <<<H, 128>>>(m, W)
__global__ void normalise_rows(float* image, int width) {
    __shared__ float total;
    float* row = image + blockIdx.x * width;
    if (threadIdx.x == 0) total = 0.0f;
    __syncthreads();
    for (int x = threadIdx.x; x < width; x += 128) atomicAdd(&total, row[x]);
    __syncthreads();
    for (int x = threadIdx.x; x < width; x += 128) row[x] /= total;
}

// <<<BLOCKS, 256>>>(keys, a, b, N)
__global__ void look_up(const int* keys, const float* table, float* y, int n) {
    __shared__ float cached[64];
    int i = blockIdx.x * 256 + threadIdx.x;
    if (GUARD(threadIdx.x < 64)) cached[threadIdx.x] = table[threadIdx.x];
    __syncthreads();
    if (GUARD(i < n)) y[i] = cached[keys[i] & 63];
}

// <<<BLOCKS, 256>>>(a, b, bins, N)
__global__ void compact(const float* x, float* kept, int* count, int n) {
    __shared__ float chosen[256];
    __shared__ int own, start;
    int i = blockIdx.x * 256 + threadIdx.x;
    if (threadIdx.x == 0) own = 0;
    __syncthreads();
    if (GUARD(i < n) && x[i] > 0.5f) chosen[atomicAdd(&own, 1)] = x[i];
    __syncthreads();
    if (threadIdx.x == 0) start = atomicAdd(count, own);
    __syncthreads();
    if (threadIdx.x < own) kept[start + threadIdx.x] = chosen[threadIdx.x];
}

// <<<4, 256>>>(a, 50)
__global__ void diffuse(float* x, int steps) {
    __shared__ float heat[2][256];
    int t = threadIdx.x;
    heat[0][t] = x[blockIdx.x * 256 + t];
    for (int step = 0; step < steps; ++step) {
        __syncthreads();
        const float* old = heat[step % 2];
        heat[1 - step % 2][t] = 0.5f * ((GUARD(t > 0) ? old[t - 1] : 0.0f) + (GUARD(t < 255) ? old[t + 1] : 0.0f));
    }
    x[blockIdx.x * 256 + t] = heat[steps % 2][t];
}

// <<<4, 32>>>(a, b)
__global__ void warp_sum(const float* x, float* sums) {
    __shared__ float part[32];
    float v = x[blockIdx.x * 32 + threadIdx.x];
    for (int step = 16; step > 0; step /= 2) {
        part[threadIdx.x] = v;
        __syncwarp();
        v += part[threadIdx.x ^ step];
        __syncwarp();
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = v;
}

// <<<(H + 63) / 64, 64>>>(m, a, b, W, H)
__global__ void matrix_times_vector(const float* matrix, const float* x, float* y, int width, int height) {
    __shared__ float part[64];
    int row = blockIdx.x * 64 + threadIdx.x;
    float sum = 0.0f;
    for (int start = 0; start < width; start += 64) {
        part[threadIdx.x] = x[start + threadIdx.x];
        __syncthreads();
        for (int k = 0; k < 64; ++k)
            if (GUARD(row < height) && GUARD(start + k < width)) sum += matrix[row * width + start + k] * part[k];
        __syncthreads();
    }
    y[row] = sum;
}

// <<<2, 64>>>(a, b)
__global__ void wavefront(const float* cost, float* best) {
    __shared__ float table[65][65];
    int t = threadIdx.x;
    table[0][t + 1] = table[t + 1][0] = 0.0f;
    for (int diagonal = 0; diagonal < 127; ++diagonal) {
        __syncthreads();
        int column = diagonal - t;
        if (column >= 0 && GUARD(column < 64))
            table[t + 1][column + 1] = cost[64 * t + column] + fminf(table[t][column + 1], table[t + 1][column]);
    }
    best[blockIdx.x * 64 + t] = table[t + 1][64];
}
