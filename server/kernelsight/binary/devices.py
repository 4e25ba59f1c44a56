"""One well-known GPU of each architecture, to hold a launch against. The figures are those of NVIDIA's data sheets."""

from __future__ import annotations

from typing import NamedTuple


class Device(NamedTuple):
    name: str
    multiprocessors: int
    teraflops: float
    """FP32, without tensor cores."""
    gigabytes: int
    """Per second, from its memory."""


DEVICES = {
    (7, 0): Device("V100 SXM2", 80, 15.7, 900),
    (7, 5): Device("T4", 40, 8.1, 320),
    (8, 0): Device("A100 40GB", 108, 19.5, 1555),
    (8, 6): Device("A10", 72, 31.2, 600),
    (8, 9): Device("L40S", 142, 91.6, 864),
    (9, 0): Device("H100 SXM", 132, 67.0, 3350),
    (12, 0): Device("RTX 5090", 170, 104.8, 1792),
}
