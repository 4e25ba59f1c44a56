"""Prints the first visible GPU and its driver's major version of CUDA as JSON, or nothing.

Device queries create no context. The VS Code extension runs this file too, before anything is installed.
"""

import contextlib
import ctypes
import json

MAJOR, MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*

if __name__ == "__main__":
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        device, major, minor, cuda = (ctypes.c_int() for _ in range(4))
        name = ctypes.create_string_buffer(256)
        failed = (
            driver.cuInit(0)
            or driver.cuDeviceGet(ctypes.byref(device), 0)
            or driver.cuDeviceGetAttribute(ctypes.byref(major), MAJOR, device)
            or driver.cuDeviceGetAttribute(ctypes.byref(minor), MINOR, device)
            or driver.cuDeviceGetName(name, len(name), device)
            or driver.cuDriverGetVersion(ctypes.byref(cuda))
        )
        if not failed:
            arch, model = f"sm_{major.value}{minor.value}", name.value.decode(errors="replace")
            print(json.dumps({"arch": arch, "name": model, "cuda": cuda.value // 1000}))
