"""The few calls of the CUDA driver that a timed run needs."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

_NOT_READY = 600
_L2_SIZE = 38  # CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
_MAX_DYNAMIC_SHARED = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


class DeviceError(Exception):
    """The message is a clause for the user."""


class Device:
    """The first visible GPU, with all work on its default stream. Nothing is freed: the process ends soon."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self.doing = "the GPU could not be opened"
        """What an error means at present."""
        device, context, cache, name = c_int(), c_void_p(), c_int(), ctypes.create_string_buffer(256)
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(device), 0)
        self._call("cuDeviceGetName", name, len(name), device)
        self._call("cuDeviceGetAttribute", byref(cache), _L2_SIZE, device)
        self._call("cuDevicePrimaryCtxRetain", byref(context), device)
        self._call("cuCtxSetCurrent", context)
        self.name, self.cache_bytes = name.value.decode(errors="replace"), cache.value
        self._start, self._stop = c_void_p(), c_void_p()
        for event in (self._start, self._stop):
            self._call("cuEventCreate", byref(event), 0)

    def _check(self, status: int) -> None:
        if status:
            text = c_char_p()
            self._driver.cuGetErrorString(status, byref(text))
            raise DeviceError(f"{self.doing}: {text.value.decode() if text.value else f'error {status}'}")

    def _call(self, name: str, *arguments: Any) -> None:
        self._check(getattr(self._driver, name)(*arguments))

    def allocate(self, size: int) -> int:
        address = c_uint64()
        self._call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
        return address.value

    def upload(self, address: int, array: Any) -> None:
        self._call("cuMemcpyHtoD_v2", c_uint64(address), c_void_p(array.ctypes.data), c_size_t(array.nbytes))

    def download(self, array: Any, address: int) -> None:
        self._call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), c_uint64(address), c_size_t(array.nbytes))

    def copy(self, target: int, source: int, size: int) -> None:
        self._call("cuMemcpyDtoDAsync_v2", c_uint64(target), c_uint64(source), c_size_t(size), None)

    def clear(self, address: int, size: int) -> None:
        self._call("cuMemsetD8Async", c_uint64(address), ctypes.c_ubyte(0), c_size_t(size), None)

    def load(self, cubin: bytes, symbol: str, shared: int) -> c_void_p:
        module, function = c_void_p(), c_void_p()
        self._call("cuModuleLoadData", byref(module), cubin)
        self._call("cuModuleGetFunction", byref(function), module, symbol.encode())
        if shared:
            self._call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED, shared)
        return function

    def launch(self, function: c_void_p, sizes: Sequence[int], parameters: Any, cooperative: bool) -> None:
        """`sizes` are the grid's three, the block's three and the shared bytes."""
        name, extra = ("cuLaunchCooperativeKernel", ()) if cooperative else ("cuLaunchKernel", (None,))
        arguments = (function, *map(c_uint, sizes), None, parameters, *extra)
        self._call("cuEventRecord", self._start, None)
        self._call(name, *arguments)
        self._call("cuEventRecord", self._stop, None)

    def wait(self, patience: float) -> float | None:
        """The seconds that the last launch took, or None if it is still running."""
        deadline = time.monotonic() + patience
        while (status := self._driver.cuEventQuery(self._stop)) == _NOT_READY:
            if time.monotonic() > deadline:
                return None
            time.sleep(1e-4)
        self._check(status)
        milliseconds = c_float()
        self._call("cuEventElapsedTime", byref(milliseconds), self._start, self._stop)
        return milliseconds.value / 1000
