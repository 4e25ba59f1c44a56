"""The files that `latency.py` edits."""

from __future__ import annotations

import itertools
import random
from dataclasses import dataclass
from pathlib import Path

MARK = "12345"
"""The number in a kernel that each edit replaces."""

_BODY = """(const float* values, float* out, int width, int height) {{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
    int at = y * width + x;
    float sum = values[at - 1] + values[at + 1] + values[at - width] + values[at + width];
    out[at] = sum * {factor}.0f - values[at];
}}
"""
_CUDA = (
    "__global__ void {name}"
    + _BODY
    + """
void run_{name}(const float* values, float* out) {{
    {name}<<<dim3(64, 64), dim3(16, 16)>>>(values, out, 1024, 1024);
}}
"""
)
_CUPY = (
    '{name}_kernel = cp.RawKernel(r"""\nextern "C" __global__ void {name}'
    + _BODY
    + '''""", "{name}")

def run_{name}():
    values = cp.ones(1 << 20, dtype=cp.float32)
    {name}_kernel((64, 64), (16, 16), (values, cp.empty_like(values), cp.int32(1024), cp.int32(1024)))
'''
)
_NUMBA = """@cuda.jit
def {name}(values, out):
    x, y = cuda.grid(2)
    if 0 < x < values.shape[1] - 1 and 0 < y < values.shape[0] - 1:
        total = values[y, x - 1] + values[y, x + 1] + values[y - 1, x] + values[y + 1, x]
        out[y, x] = total * np.float32({factor}) - values[y, x]

def run_{name}():
    values = cuda.to_device(np.ones((1024, 1024), dtype=np.float32))
    {name}[(64, 64), (16, 16)](values, cuda.device_array_like(values))
"""
_FILES = {
    "numba": (".py", "import numpy as np\nfrom numba import cuda\n", _NUMBA),
    "cupy": (".py", "import cupy as cp\n", _CUPY),
    "cu": (".cu", "#include <cuda_runtime.h>\n", _CUDA),
}
KINDS = tuple(_FILES)
_numbers = itertools.count(random.randrange(100_000, 8_000_000))  # each is exact in float32


@dataclass(frozen=True)
class Case:
    label: str
    path: Path
    text: str
    kernel: str
    old: str = MARK
    new: str = "{n}"

    def edited(self) -> str:
        """With a constant in the machine code that no compiler or cache has seen."""
        return self.text.replace(self.old, self.new.replace("{n}", str(next(_numbers))), 1)

    @property
    def comment(self) -> str:
        return "#" if self.path.suffix == ".py" else "//"


def small(kind: str, folder: Path, kernels: int = 1) -> Case:
    """A file of stencils, each with its launch. The one in the middle is edited."""
    suffix, head, each = _FILES[kind]
    chosen = kernels // 2
    parts = [each.format(name=f"blur{at}", factor=MARK if at == chosen else at + 3) for at in range(kernels)]
    path = folder / f"{kind}{kernels}" / f"stencils{suffix}"
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([head, *parts]))
    return Case(kind, path, path.read_text(), f"blur{chosen}")


def real(path: str, kernel: str, old: str, new: str) -> Case:
    file = Path(path).absolute()
    if old not in file.read_text() or "{n}" not in new:
        raise SystemExit(f"{path} must hold `{old}`, and `{new}` must hold {{n}}")
    return Case(file.name, file, file.read_text(), kernel, old, new)
