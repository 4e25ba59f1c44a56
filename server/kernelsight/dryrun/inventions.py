"""What stands in for the data, the arguments and the launch that are not known."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from kernelsight.dryrun import floats
from kernelsight.dryrun.doubts import Lanes
from kernelsight.dryrun.integers import UNSIGNED
from kernelsight.model.dry_run import Index

_PERIOD = 1 << 13


@dataclass(frozen=True)
class Inventions:
    integer: int
    real: float
    elements: int
    """An array's integers are below this."""
    line: Index
    plane: Index
    """Blocks, for a kernel that reads one axis of `threadIdx`, and for one that reads two."""

    def contents(self, kind: str, width: int, offsets: Lanes, seed: int) -> Lanes:
        """The bits of an array's elements. The same element always has the same."""
        index = offsets >> width.bit_length() - 1
        return _table(self.elements, kind, width)[index + (index >> 13) + seed * 1237 & _PERIOD - 1]


@cache
def _table(elements: int, kind: str, width: int) -> Lanes:
    random = np.random.RandomState(elements)  # its sequence is the same in every version of NumPy
    if kind not in ("f16", "bf16", "f32", "f64"):
        return random.randint(0, elements, _PERIOD).astype(UNSIGNED[8 * width])
    values = np.exp2(random.uniform(-4, 10, _PERIOD)) * random.choice([1, 1, -1], _PERIOD)
    return floats.encoded(kind, values).view(UNSIGNED[8 * width])


USUAL = Inventions(1024, 0.75, 16, (256, 1, 1), (16, 16, 1))
SMALL = Inventions(160, 3.5, 2, (2, 1, 1), (2, 1, 1))
"""A fault that rests on what is invented counts only if it is seen with these too."""
