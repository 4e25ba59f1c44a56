"""Recorded programs on a real GPU, held against what the driver says of their launches."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import pytest

from kernelsight.launches.recording import recorded
from kernelsight.model.snapshot import Snapshot
from support.checking import clean, command_line
from support.processes import descendants

pytestmark = pytest.mark.gpu

# Nothing that decides the code can be read from the text: it all comes from the command line.
PROGRAM = """
    import json, sys
    import cupy as cp
    import numpy as np
    from cupyx import jit
    from numba import cuda

    def make(taps):
        @cuda.jit
        def smooth(signal, out):
            i = cuda.grid(1)
            if i < out.size:
                total = signal[i]
                for k in range(1, taps):
                    total = total * signal[i + k] + signal[i + taps - k]
                out[i] = total
        return smooth

    blend = cp.ElementwiseKernel("T x, T y", "T z", "z = x * y + sin(x) / y", "blend")
    lengths = cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "lengths")
    total = cp.ReductionKernel("T x", "T y", "cos(x)", "a + b", "y = a", "0", "total")
    module = cp.RawModule(
        code="template <class T> __global__ void twice(T* a) { a[threadIdx.x] *= 2; }",
        name_expressions=["twice<double>"],
    )

    @jit.rawkernel()
    def shift(a, by):
        a[jit.threadIdx.x] += by

    dtype, taps = sys.argv[1], int(sys.argv[2])
    grid = cp.ones((300, 200), dtype)
    smooth = make(taps)
    smooth[200, 128](grid.ravel(), cp.empty(25000, dtype))
    blend(grid, grid[0])
    assert float(lengths(grid, axis=0)[0]) == float(np.sqrt(300))
    total(grid)
    twice = module.get_function("twice<double>")
    twice((1,), (32,), (grid,))
    shift[1, 32](grid[0], np.float64(1))
    assert float(grid[0, 0]) == 3
    print(json.dumps({
        "smooth": next(iter(smooth.get_regs_per_thread().values())),
        "twice": twice.num_regs,
        "shift": cp.cuda.driver.funcGetAttribute(4, next(iter(shift._cache.values()))[0].ptr),
    }))
"""
# Runs the program with no recorder, and asks the driver about the functions that CuPy generates and loads.
ORACLE = """
    import json, re, runpy, sys
    import cupy
    from cupy.cuda import compiler

    compile_module, registers = compiler._compile_module_with_cache, []

    def noting(source, *args, **kwargs):
        module = compile_module(source, *args, **kwargs)
        for symbol, name in re.findall(r"__global__ void ((?:cupy_cub_|cub_)?(blend|lengths|total)\\w*)", source):
            registers.append((name, cupy.cuda.driver.funcGetAttribute(4, module.get_function(symbol).ptr)))
        return module

    compiler._compile_module_with_cache = noting
    runpy.run_path("train.py")
    print(json.dumps(registers))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "train.py").write_text(clean(PROGRAM))
    done = command_line("record", "--", sys.executable, "train.py", "float64", "9", cwd=folder)
    assert done.returncode == 0 and "failed" not in done.stderr, done.stderr
    return folder


def test_every_kind_of_kernel_is_recorded(project):
    entries = {each.name: each for each in recorded(Snapshot(), project / "train.py").entries}
    assert {name: each.kind for name, each in entries.items()} == {
        "make.<locals>.smooth": "numba",
        "blend": "elementwise",
        "lengths": "reduction",
        "total": "reduction",
        "twice<double>": "raw",
        "shift": "jit",
    }
    assert all("__global__" in each.source for each in entries.values() if each.kind != "numba")
    assert entries["make.<locals>.smooth"].closure == {"taps": 9}
    assert entries["twice<double>"].name_expressions == ("twice<double>",)
    assert entries["lengths"].noted["launches"][0]["keywords"] == {"axis": 0}


def test_recorded_kernels_show_the_registers_of_their_real_launches(project):
    command = [sys.executable, "-c", clean(ORACLE), "float64", "9"]
    own, generated = subprocess.run(command, cwd=project, capture_output=True, check=True).stdout.splitlines()
    real = [*json.loads(own).items(), *map(tuple, json.loads(generated))]  # CUB reduces in two passes
    (file,) = json.loads(command_line("check", "train.py", "--format", "json", cwd=project).stdout)["files"]
    assert len(dict(real)) == 6
    assert sorted((each["name"], each["registers"]) for each in file["kernels"]) == sorted(real)


def used_bytes():
    """By NVML, which needs no context of its own."""
    nvml, device, memory = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), (ctypes.c_ulonglong * 3)()
    assert not nvml.nvmlInit_v2() and not nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device))
    assert not nvml.nvmlDeviceGetMemoryInfo(device, memory)
    return memory[2]


async def test_an_open_editor_holds_no_gpu_memory(project, editor):
    editor.folder, before = project, used_bytes()
    await editor.start({})
    editor.open("train.py", PROGRAM)
    editor.open("a.cu", "__global__ void k(float* a) { a[0] = 1; }")
    for name in ("train.py", "a.cu"):
        await editor.reach(name)
    assert "registers" in await editor.hover("train.py", "smooth(")
    assert descendants(editor.pid), "the agents should be warm"
    assert used_bytes() - before < 64 << 20  # a context alone takes hundreds of MiB
    for pid in (editor.pid, *descendants(editor.pid)):
        assert "/dev/nvidia-uvm" not in Path(f"/proc/{pid}/maps").read_text()
