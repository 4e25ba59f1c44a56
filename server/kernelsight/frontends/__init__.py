"""Finding kernels, compiling them and spelling edits, in one folder for each way of writing them."""
