"""What the text of Python and CUDA C++ says."""
