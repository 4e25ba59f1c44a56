"""PyCUDA: `SourceModule` and `ElementwiseKernel`."""
