"""The target and the resources are those of a real launch on this GPU."""

import json
import subprocess
import sys

import pytest

from kernelsight.toolchain import tools

pytestmark = pytest.mark.gpu

DEVICE_CODE = """
extern "C" __global__ void work(float* a, long long n) {
    __shared__ float tile[96];
    tile[threadIdx.x] = sinf(a[threadIdx.x % n]) / a[1];
    __syncthreads();
    a[threadIdx.x] = tile[95 - threadIdx.x];
}
"""
PROGRAMS = {
    "numba_kernel.py": """
import math
import numpy as np
from numba import cuda, float32

@cuda.jit(device=True)
def wave(x):
    return math.sin(x)

@cuda.jit(fastmath=True)
def work(a, n):
    tile = cuda.shared.array(96, float32)
    tile[cuda.threadIdx.x] = wave(a[cuda.threadIdx.x % n]) / a[1]
    cuda.syncthreads()
    a[cuda.threadIdx.x] = tile[95 - cuda.threadIdx.x]

work[1, 96](cuda.to_device(np.ones(96, np.float32)), 7)
(real,) = work.overloads.values()
print([real.regs_per_thread, real.shared_mem_per_block, real.local_mem_per_thread])
""",
    "cupy_kernel.py": f"""
import cupy as cp

work = cp.RawKernel('''{DEVICE_CODE}''', "work")
work((1,), (96,), (cp.ones(96, cp.float32), 7))
print([work.num_regs, work.shared_size_bytes, work.local_size_bytes])
""",
    "kernel.cu": f"""
#include <cstdio>
{DEVICE_CODE}
int main() {{
    float* a;
    cudaMalloc(&a, 96 * sizeof(float));
    work<<<1, 96>>>(a, 7);
    cudaFuncAttributes real;
    cudaFuncGetAttributes(&real, work);
    printf("[%d, %zu, %zu]", real.numRegs, real.sharedSizeBytes, real.localSizeBytes);
    return cudaDeviceSynchronize();
}}
""",
}


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_target_is_detected_and_the_resources_equal_a_real_launch_s(checker, name):
    kernel, path = checker.kernel(name, PROGRAMS[name], arch=None), checker.folder / name
    capability = output("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").split()[0]
    assert (kernel.target.origin, kernel.target.arch) == ("gpu", f"sm_{capability.replace('.', '')}")
    if name.endswith(".cu"):
        output(tools.find("nvcc"), "-arch=native", path, "-o", path.with_suffix(""))
    real = json.loads(output(path.with_suffix("")) if name.endswith(".cu") else output(sys.executable, path))
    resources = kernel.binary.resources
    assert [resources.registers, resources.shared, resources.stack] == real
