"""Copies a launch's arrays, as they are before it, into files."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ..messages.layout import extent
from ..messages.record import Note
from .arguments import Seen


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"the CUDA driver gave error {status}")


def _read(address: int, size: int, on_device: bool) -> bytearray:
    data = bytearray(size)
    target = (ctypes.c_char * size).from_buffer(data)
    if on_device:
        driver = ctypes.CDLL("libcuda.so.1")
        _check(driver.cuCtxSynchronize())
        _check(driver.cuMemcpyDtoH_v2(target, ctypes.c_uint64(address), ctypes.c_size_t(size)))
    else:
        ctypes.memmove(target, address, size)
    return data


def _is_capturing(stream: int) -> bool:
    """Waiting for the device would spoil a graph that is being captured."""
    status = ctypes.c_int()
    failed = ctypes.CDLL("libcuda.so.1").cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(status))
    return bool(failed or status.value)


def keep(arguments: Sequence[Seen], stream: Callable[[], int], limit: int, folder: Path) -> Note:
    """Each file holds its array's memory from the lowest byte to the highest, gaps included."""
    arrays = {
        at: (each, *extent(each.shape or (), each.strides, each.dtype.itemsize))
        for at, each in enumerate(arguments)
        if each.size and arguments.index(each) == at
    }
    if (total := sum(size for _, _, size in arrays.values())) > limit:
        return Note(unkept=f"its arrays take {total / 2**20:,.1f} MiB")
    if any(each.on_device for each in arguments) and _is_capturing(stream()):
        return Note(unkept="it was captured into a graph")
    kept = Path(tempfile.mkdtemp(dir=folder))
    for at, (each, offset, size) in arrays.items():
        (kept / str(at)).write_bytes(_read(each.address - offset, size, each.on_device))
    return Note(contents=kept.name)
