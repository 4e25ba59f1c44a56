"""CUDA C++ that stands in a Python string, whatever library compiles it."""
