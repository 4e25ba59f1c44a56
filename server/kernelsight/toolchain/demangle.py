"""Readable names for C++ symbols, from the C++ runtime that NVIDIA's tools need as well."""

from __future__ import annotations

import ctypes
from functools import cache, lru_cache


@cache
def _runtime() -> ctypes.CDLL:
    return ctypes.CDLL("libstdc++.so.6")


@lru_cache(maxsize=4096)
def demangle(symbol: str) -> str:
    """`void ns::gemm<float, 32>(float*)` for its symbol; any other name comes back as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    function = _runtime()["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    address = function(symbol.encode(), None, None, ctypes.byref(ctypes.c_int()))
    if not address:
        return symbol
    try:
        return ctypes.string_at(address).decode(errors="replace")
    finally:
        _runtime().free(ctypes.c_void_p(address))
