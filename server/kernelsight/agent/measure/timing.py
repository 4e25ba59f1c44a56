"""Runs the variants in turn, each time from the same inputs and with the same cache."""

from __future__ import annotations

import base64
import ctypes
import struct
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..messages.measure import MeasureReply, MeasureRequest, Piece, Variant
from . import arrays
from .driver import Device, DeviceError

MIN_ROUNDS, MAX_ROUNDS = 6, 200
WARM_SECONDS, SECONDS = 0.15, 1.0


class _Memory:
    """Each buffer twice: as it begins, and as the kernels use it. Variants share buffers, and so their addresses."""

    def __init__(self, device: Device, contents: Sequence[Any]) -> None:
        device.doing = "the launch's arrays, which are held twice, do not fit on the GPU"
        self._device, self.contents = device, contents
        self._pristine = [device.allocate(each.nbytes) for each in contents]
        self.addresses = [device.allocate(each.nbytes) for each in contents]
        self._filler = device.allocate(4 * device.cache_bytes)
        for address, array in zip(self._pristine, contents, strict=True):
            device.upload(address, array)

    def restore(self, buffers: Sequence[int]) -> None:
        """Then the filler takes over the L2 cache, and keeps the GPU busy while the launch is being queued."""
        for at in buffers:
            self._device.copy(self.addresses[at], self._pristine[at], self.contents[at].nbytes)
        self._device.clear(self._filler, 4 * self._device.cache_bytes)

    def read(self, at: int) -> Any:
        array = np.empty_like(self.contents[at])
        self._device.download(array, self.addresses[at])
        return array

    def spell(self, piece: Piece) -> bytes:
        return (
            bytes.fromhex(piece) if isinstance(piece, str) else struct.pack("<Q", self.addresses[piece[0]] + piece[1])
        )


class _Loaded:
    def __init__(self, variant: Variant, device: Device, memory: _Memory, patience: float) -> None:
        self._variant, self._device, self._memory, self._patience = variant, device, memory, patience
        device.doing = f"{variant['label']} could not be loaded"
        self._function = device.load(base64.b64decode(variant["cubin"]), variant["symbol"], variant["shared"])
        self._values = [
            ctypes.create_string_buffer(b"".join(map(memory.spell, each))) for each in variant["parameters"]
        ]
        self._parameters = (ctypes.c_void_p * len(self._values))(*map(ctypes.addressof, self._values))
        self._sizes = [*(*variant["grid"], 1, 1)[:3], *(*variant["block"], 1, 1)[:3], variant["shared"]]
        self.buffers = sorted(
            {piece[0] for each in variant["parameters"] for piece in each if not isinstance(piece, str)}
        )

    def run(self) -> float:
        label = self._variant["label"]
        self._device.doing = f"{label} could not be launched"
        self._memory.restore(self.buffers)
        self._device.launch(self._function, self._sizes, self._parameters, self._variant["cooperative"])
        self._device.doing = f"{label} faulted"
        if (seconds := self._device.wait(self._patience)) is None:
            raise DeviceError(f"{label} was still running after {self._patience:g} s, and was stopped")
        return seconds

    def outputs(self) -> dict[int, Any]:
        self.run()
        return {at: self._memory.read(at) for at in self.buffers}


def _compare(request: MeasureRequest, loaded: Sequence[_Loaded], memory: _Memory) -> MeasureReply:
    first = loaded[0].outputs()
    reply = MeasureReply(
        writes=not all(arrays.same(array, memory.contents[at]) for at, array in first.items()),
        repeats=all(arrays.same(array, first[at]) for at, array in loaded[0].outputs().items()),
    )
    for fixed in loaded[1:]:
        pairs = []
        for at, array in fixed.outputs().items():
            buffer = request["buffers"][at]
            origin = int(buffer["numbers"][0]) if buffer["fill"] == "converted" else at
            if origin in first:
                pairs.append((buffer["name"], first[origin], array))
        reply["difference"] = arrays.largest_difference(pairs)
    return reply


def _rounds(loaded: Sequence[_Loaded], seconds: float, least: int, most: float) -> list[list[float]]:
    """Who goes first alternates, so that neither gains from a drift of the clocks."""
    times: list[list[float]] = [[] for _ in loaded]
    order, end = list(range(len(loaded))), time.monotonic() + seconds
    while len(times[0]) < least or (len(times[0]) < most and time.monotonic() < end):
        for at in order:
            times[at].append(loaded[at].run())
        order.reverse()
    return times


def measure(request: MeasureRequest) -> MeasureReply:
    """Raises DeviceError."""
    device = Device()
    memory = _Memory(device, arrays.contents(request["buffers"]))
    loaded = [_Loaded(variant, device, memory, request["patience"]) for variant in request["variants"]]
    reply = _compare(request, loaded, memory)
    _rounds(loaded, WARM_SECONDS, 0, float("inf"))
    return reply | MeasureReply(device=device.name, times=_rounds(loaded, SECONDS, MIN_ROUNDS, MAX_ROUNDS))
