"""The counts of extensions, `cuda.core` programs and ufuncs are those of the code that a real launch ran."""

import os
import shutil
import subprocess
import sys

import pytest

from kernelsight.binary.cubin import read_kernels

pytestmark = pytest.mark.gpu

NUMBA = """
import math
from pathlib import Path

import numpy as np
from numba import cuda, guvectorize, vectorize

def keep(dispatcher):
    (real,) = dispatcher.overloads.values()
    Path("real.cubin").write_bytes(bytes(real.library.get_cubin().code))

x = np.ones((64, 16), np.float32)
"""
DEVICE_CODE = """
template <class T> __global__ void work(const T* a, T* out, long long n) {
    long long i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = sin(a[i % (n - 1)]) / a[1];
}
"""
PROGRAMS = {
    "by_vectorize.py": NUMBA
    + """
@vectorize(["float32(float32, float32)"], target="cuda")
def work(a, b):
    return math.exp(-0.5 * a * a / (b * b))

assert abs(work(x, x)[0, 0] - math.exp(-0.5)) < 1e-6
((_, generic),) = work.functions.values()
(dispatcher,) = generic.specializations.values()  # `forall` launches a copy for its argument types
keep(dispatcher)
""",
    "by_guvectorize.py": NUMBA
    + """
@guvectorize(["void(float32[:], float32, float32[:])"], "(n),()->()", target="cuda")
def work(row, gain, out):
    total = 0.0
    for i in range(row.shape[0]):
        total += row[i] * gain
    out[0] = total

assert work(x, np.ones(64, np.float32))[0] == 16
((_, dispatcher),) = work.kernelmap.values()
keep(dispatcher)
""",
    "by_reduce.py": NUMBA
    + """
@cuda.reduce
def work(a, b):
    return a + b

assert work(cuda.to_device(np.ones(1024, np.float32))) == 1024
(dispatcher,) = work._cache.values()
keep(dispatcher)
""",
    "by_cuda_core.py": f'''
from pathlib import Path

import cupy as cp
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

device = Device()
device.set_current()
stream = device.create_stream()
options = ProgramOptions(arch="sm_%d%d" % tuple(device.compute_capability), std="c++17", prec_div=False)
module = Program("""{DEVICE_CODE}""", "c++", options).compile("cubin", name_expressions=("work<float>",))
a, out = cp.ones(256, cp.float32), cp.zeros(256, cp.float32)
cp.cuda.runtime.deviceSynchronize()
launch(stream, LaunchConfig(grid=2, block=128), module.get_kernel("work<float>"), a.data.ptr, out.data.ptr, 256)
stream.sync()
assert float(out[0]) > 0.8
Path("real.cubin").write_bytes(bytes(module.code))
''',
    "by_load_inline.py": f'''
import subprocess

import torch
from torch.utils.cpp_extension import load_inline

source = """{DEVICE_CODE}
__global__ void halves(const at::Half* a, at::Half* out) {{ out[threadIdx.x] = a[threadIdx.x] * a[0] + 1.5f; }}

torch::Tensor run(torch::Tensor a) {{
    auto out = torch::zeros_like(a);
    auto half = a.to(torch::kHalf);
    halves<<<1, 32>>>(half.data_ptr<at::Half>(), half.data_ptr<at::Half>());
    AT_DISPATCH_FLOATING_TYPES(a.scalar_type(), "work", ([&] {{
        work<scalar_t><<<2, 128>>>(a.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), a.numel());
    }}));
    return out;
}}
"""
module = load_inline(
    "real", "torch::Tensor run(torch::Tensor a);", source, functions=["run"], extra_cuda_cflags=["-O3", "--fmad=false"]
)
assert float(module.run(torch.ones(256, device="cuda"))[0]) > 0.8
subprocess.run(["cuobjdump", "-xelf", "all", module.__file__], check=True)
''',
}


def counts(binaries):
    return sorted((each.resources.registers, each.instructions) for each in binaries)


@pytest.mark.parametrize("name", PROGRAMS)
def test_registers_and_instructions_equal_a_real_launch_s(checker, name):
    if name == "by_load_inline.py" and not shutil.which("cuobjdump"):
        pytest.skip("no cuobjdump")
    kernels = checker.report(name, PROGRAMS[name], arch=None).kernels
    assert kernels and all(each.binary for each in kernels), [each.reason for each in kernels]
    environment = os.environ | {"TORCH_EXTENSIONS_DIR": str(checker.folder / "extensions")}
    environment["TORCH_CUDA_ARCH_LIST"] = "{}.{}".format(*kernels[0].target.capability)
    run = subprocess.run(
        [sys.executable, name], cwd=checker.folder, env=environment, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stderr[-3000:]
    major = kernels[0].target.capability[0]
    cubins = [path.read_bytes() for path in checker.folder.glob("*.cubin")]
    real = [binary for cubin in cubins for binary in read_kernels(cubin, "", major, "").values()]
    assert counts(each.binary for each in kernels) == counts(real)
