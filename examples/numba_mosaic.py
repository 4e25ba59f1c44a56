"""Cuts an image into square tiles. numba's integers have 64 bits, so each `//` and `%` here is emulated."""

import numpy as np
from numba import cuda


@cuda.jit
def mosaic(image, tiles, width, side):
    i = cuda.grid(1)
    if i < image.size:
        row = i // width
        column = i % width
        tile = (row // side) * (width // side) + column // side
        tiles[tile, row % side, column % side] = image[i]


def main():
    width, side = 4096, 64
    image = cuda.to_device(np.ones(width * width, dtype=np.float32))
    tiles = cuda.device_array(((width // side) ** 2, side, side), dtype=np.float32)
    mosaic[image.size // 256, 256](image, tiles, width, side)
    print(tiles.copy_to_host().sum())


if __name__ == "__main__":
    main()
