// A FIR filter whose length is a template parameter. Unrolled in full, it would compile for minutes.

template <int TAPS>
__global__ void fir(const float* signal, const float* taps, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0.0f;
#pragma unroll
    for (int t = 0; t < TAPS; ++t)
        sum += taps[t] * signal[i + t];
    out[i] = sum;
}

// A second kernel of the same file still gets its counts.
__global__ void gain(float* signal, float factor) {
    signal[blockIdx.x * blockDim.x + threadIdx.x] *= factor;
}

void filter(const float* signal, const float* taps, float* out) {
    fir<8192><<<1024, 128>>>(signal, taps, out);
    gain<<<1024, 128>>>(out, 0.5f);
}
