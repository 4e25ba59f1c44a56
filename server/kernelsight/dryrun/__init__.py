"""Executes a kernel's PTX on the CPU for a sample of a launch's blocks. Only the worker process imports it."""
