"""Compiles along the path that a launch with numba-cuda-mlir would take."""

from ..dispatchers import DispatcherCompiler
from . import hooks

_compiler = DispatcherCompiler(hooks, "numba-cuda-mlir", "numba_cuda_mlir")
start, knows, handle = _compiler.start, _compiler.knows, _compiler.handle
