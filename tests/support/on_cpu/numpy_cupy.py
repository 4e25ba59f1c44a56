"""Stands in for `cupy`: arrays are NumPy's, and g++ compiles raw kernels."""

import ctypes
import functools
import tempfile

import numpy as np

from support.on_cpu.gxx import build

asnumpy = np.asarray


def __getattr__(name):
    return getattr(np, name)


def memoize(for_each_device=False):
    return functools.cache


@functools.cache
def _entry(code, name, options):
    entry = f'extern "C" bool entry(dim3* s, void** b, int n) {{ return serial::launch_raw({name}, s, b, n); }}'
    defines = [each for each in options if each.startswith("-D")]
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        # NVRTC knows `assert` without a header.
        if errors := build(f"#include <assert.h>\n{code}\n{entry}", library.name, None, ["-shared", "-fPIC", *defines]):
            raise RuntimeError(errors)
        function = ctypes.CDLL(library.name).entry
    function.restype = ctypes.c_bool
    return function


def _bytes(argument):
    """As CuPy passes it: an array by its address, a Python int or float in 64 bits."""
    value = np.uintp(argument.ctypes.data) if isinstance(argument, np.ndarray) else np.array(argument)
    return ctypes.create_string_buffer(value.tobytes(), 16)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, tuple(options)

    def __call__(self, grid, block, args, shared_mem=0):
        shape = (ctypes.c_uint * 6)(*(extent for each in (grid, block) for extent in (*each, 1, 1)[:3]))
        held = list(map(_bytes, args))
        addresses = (ctypes.c_void_p * len(held))(*map(ctypes.addressof, held))
        if not _entry(self.code, self.name, self.options)(shape, addresses, len(held)):
            raise TypeError(f"{self.name} does not take {len(held)} arguments")


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=()):
        self.code, self.options = code, options

    def get_function(self, name):
        return RawKernel(self.code, name, self.options)
