"""Compiles along the path that a launch with numba-cuda would take."""

from ..dispatchers import DispatcherCompiler
from . import hooks

_compiler = DispatcherCompiler(hooks, "numba-cuda", "numba")
start, knows, handle = _compiler.start, _compiler.knows, _compiler.handle
