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
_HEADERS = ("cuda_runtime.h", "cmath", "cstdint", "cstdio", "vector")
_FILES = {
    "numba": (".py", "import numpy as np\nfrom numba import cuda\n", _NUMBA),
    "cupy": (".py", "import cupy as cp\n", _CUPY),
    "cu": (".cu", "".join(f"#include <{each}>\n" for each in _HEADERS), _CUDA),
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


_WITH_FAULT = {
    "cu": """
__global__ void permute(const float* values, float* out, size_t rows, size_t columns) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= rows * columns) return;
    out[(i % columns) * rows + i / columns] = values[i] * 12345.0f;
}

void run_permute(const float* values, float* out, size_t rows, size_t columns) {
    permute<<<(rows * columns + 255) / 256, 256>>>(values, out, rows, columns);
}
""",
    "numba": """
@cuda.jit
def permute(values, out, rows, columns):
    i = cuda.grid(1)
    if i < values.size:
        out[(i % columns) * rows + i // columns] = values[i] * np.float32(12345)

def run_permute():
    values = cuda.to_device(np.ones(300 * 200, dtype=np.float32))
    permute[235, 256](values, cuda.device_array_like(values), 300, 200)
""",
}
FIXABLE = tuple(_WITH_FAULT)
_TEMPLATE = """
template <typename T, int STEP>
__global__ void gather{at}(const T* values, T* out, size_t rows, size_t columns) {{
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < rows * columns) out[i] = values[(i % columns) * rows + i / columns] * T({at} + STEP);
}}

void run{at}(float* a, double* b, int* c, size_t rows, size_t columns) {{
    unsigned blocks = (rows * columns + 255) / 256;
    gather{at}<float, 2><<<blocks, 256>>>(a, a + rows * columns, rows, columns);
    gather{at}<double, 3><<<blocks, 256>>>(b, b + rows * columns, rows, columns);
    gather{at}<int, 4><<<blocks, 256>>>(c, c + rows * columns, rows, columns);
}}
"""


def with_fault(kind: str, folder: Path) -> Case:
    """A file of five stencils, and a kernel whose 64-bit divisions have a fix."""
    case = small(kind, folder, 5)
    path = case.path.with_stem("faulty")
    path.write_text(case.text.replace(MARK, "77") + _WITH_FAULT[kind])
    return Case(kind, path, path.read_text(), "permute")


def templates(folder: Path) -> Path:
    """Six small templates, each with three instantiations and a fix."""
    path = folder / "templates" / "templates.cu"
    path.parent.mkdir(exist_ok=True)
    path.write_text(_FILES["cu"][1] + "".join(_TEMPLATE.format(at=at) for at in range(6)))
    return path


def real(path: str, kernel: str, old: str, new: str) -> Case:
    file = Path(path).absolute()
    if old not in file.read_text() or "{n}" not in new:
        raise SystemExit(f"{path} must hold `{old}`, and `{new}` must hold {{n}}")
    return Case(file.name, file, file.read_text(), kernel, old, new)
