import numpy as np
from numba import cuda


@cuda.jit
def brighten(pixels):
    i = cuda.grid(1)
    if i < pixels.size:
        pixels[i] = pixels[i] * 1.2 + 0.1


if __name__ == "__main__":
    brighten[4096, 256](cuda.to_device(np.zeros(1 << 20, np.float32)))
