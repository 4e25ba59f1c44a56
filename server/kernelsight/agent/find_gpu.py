"""Prints the first visible GPU's architecture and name, or nothing. Device queries create no context."""

import contextlib
import ctypes

MAJOR, MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*

if __name__ == "__main__":
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        name = ctypes.create_string_buffer(256)
        failed = (
            driver.cuInit(0)
            or driver.cuDeviceGet(ctypes.byref(device), 0)
            or driver.cuDeviceGetAttribute(ctypes.byref(major), MAJOR, device)
            or driver.cuDeviceGetAttribute(ctypes.byref(minor), MINOR, device)
            or driver.cuDeviceGetName(name, len(name), device)
        )
        if not failed:
            print(f"sm_{major.value}{minor.value}", name.value.decode(errors="replace"))
