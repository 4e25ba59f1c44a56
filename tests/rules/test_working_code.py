"""A launch's fault is an error only where it is certain, and working host code gets no finding."""

import textwrap

import pytest

from kernelsight.engine.report import Stage

CUPY = """
import contextlib, functools, sys
from dataclasses import dataclass, field
import cupy as cp
import numpy as np
import library
scale = cp.RawKernel('extern "C" __global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }', "scale")
x, two = cp.ones(1024, dtype=cp.float32), cp.float32(2)
def launch(threads=256, by=two, **more):
    scale((1,), (threads,), (x, by), **more)
"""

WORKING = {
    "a test of the kernel's limit": """
        for threads in (4096, 2048, 1024):
            if threads <= scale.max_threads_per_block:
                launch(threads)
        """,
    "a continue": """
        for threads in (4096, 1024):
            if threads > int(sys.argv[1]):
                continue
            launch(threads)
        """,
    "an early return": """
        def attempt(threads):
            fits = threads <= cp.cuda.Device().attributes["MaxThreadsPerBlock"]
            if not fits:
                return
            launch(threads)
        attempt(2048)
        """,
    "a flag and a function that a test decides": """
        def fits(threads):
            if threads > scale.max_threads_per_block:
                return False
            return True
        large = True
        if scale.max_threads_per_block < 2048:
            large = False
        if large:
            launch(2048)
        if fits(4096):
            launch(4096)
        """,
    "a handler": """
        for threads in (4096, 1024):
            try:
                launch(threads)
                break
            except cp.cuda.driver.CUDADriverError:
                pass
        """,
    "a suppressed or expected failure": """
        import pytest
        with contextlib.suppress(Exception):
            launch(2048)
        def test_too_large():
            with pytest.raises(Exception):
                launch(4096)
        """,
    "a block that is halved": """
        threads = 4096
        while threads > scale.max_threads_per_block:
            threads //= 2
        launch(threads)
        launch(min(4096, scale.max_threads_per_block))
        """,
    "a function that a known test avoids": """
        N = 4096
        def one_block():
            launch(N)
        if N <= 1024:
            one_block()
        """,
    "an exit on other devices": """
        if int(cp.cuda.Device().compute_capability) < 100:
            sys.exit("needs a newer GPU")
        launch(shared_mem=300_000)
        """,
    "inherited fields and __post_init__": """
        @dataclass
        class Job:
            size: int
        @dataclass
        class Settings(Job):
            threads: int
            by: float = field(default=0.5)
            def __post_init__(self):
                self.by = cp.float32(self.by)
        settings = Settings(100_000, 1024)
        launch(settings.threads, settings.by)
        """,
    "a setter, __setattr__ and __enter__": """
        class Gain:
            @property
            def by(self):
                return self._by
            @by.setter
            def by(self, value):
                self._by = cp.float32(value)
        class Converting:
            def __setattr__(self, name, value):
                self.__dict__[name] = cp.float32(value)
        class Block:
            threads = 4096
            def __enter__(self):
                self.threads = 256
                return self
            def __exit__(self, *failure):
                pass
        gain, other = Gain(), Converting()
        gain.by = other.by = 0.5
        with Block() as block:
            launch(block.threads, gain.by)
            launch(block.threads, other.by)
        """,
    "a library that changes what it is given": """
        options, sizes = {"threads": 4096, "by": 0.5}, [4096]
        changed = library.tune(options, sizes)
        launch(sizes[0])
        launch(**options)
        """,
    "a library's class and decorator": """
        class Model(library.Validated):
            by: float
        @library.converted
        def run(by):
            launch(by=by)
        launch(by=Model(by=0.5).by)
        run(0.5)
        """,
    "a global that another function assigns": """
        BY = 1.0
        def configure(value):
            global BY
            BY = cp.float32(value)
        def run():
            launch(by=BY)
        """,
    "an attribute that another method or a subclass sets": """
        class Base:
            threads = 4096
            def __init__(self):
                self.by = 1.0
            def prepare(self):
                self.by = cp.float32(self.by)
            def run(self):
                launch(self.threads, self.by)
        class Small(Base):
            threads = 64
        """,
    "arguments that change after the launch": """
        arguments = [x, two]
        scale((1,), (32,), arguments)
        arguments[1] = 0.5
        """,
    "a test of the type": """
        def run(a):
            if np.issubdtype(a.dtype, np.float32):
                scale((1,), (32,), (a, two))
        run(cp.zeros(32))
        """,
    "scalars in arrays": """
        launch(by=np.array(0.5, np.float32))
        launch(by=np.ones(1, np.float32))
        launch(by=np.ones(4, np.float32).max())
        launch(by=cp.float32(x.max().item()))
        scale((1,), (1,), (cp.zeros((), cp.float32), two))
        scale((1,), (1,), (x.sum(), two))
        """,
    "an opt-in through a helper": """
        def allow(kernel, size):
            kernel.max_dynamic_shared_size_bytes = size
        allow(scale, 65536)
        launch(shared_mem=65536)
        """,
    "an opt-in through the driver": """
        cp.cuda.driver.funcSetAttribute(scale.kernel.ptr, 8, 65536)
        launch(shared_mem=65536)
        """,
    "a check that raises into a handler": """
        def check(by):
            if isinstance(by, float):
                raise TypeError
        for by in (0.5, two):
            try:
                check(by)
            except TypeError:
                continue
            launch(by=by)
        """,
    "settings that an import may replace": """
        THREADS = 4096
        try:
            from local_settings import *
        except ImportError:
            pass
        launch(THREADS)
        """,
    "a name that may be missing": """
        module = cp.RawModule(code='extern "C" __global__ void plain() {}')
        try:
            kernel = module.get_function("tuned")
        except cp.cuda.driver.CUDADriverError:
            kernel = module.get_function("plain")
        """,
}

FAULTY = {
    "after a check that raises": ("if len(sys.argv) < 2:\n    raise SystemExit\nlaunch(2048)", "error"),
    "in a long loop": ("for step in range(10**9):\n    launch(by=0.5)", "error"),
    "in a function that nothing calls": ("def main():\n    launch(2048)", "error"),
    "after printing and timing": (
        "a = [2048]\nprint(a, library.now())\nwith cp.cuda.Stream():\n    launch(a[0])",
        "error",
    ),
    "with a dataclass": ("@dataclass\nclass S:\n    by: float = 0.5\nlaunch(by=S().by)", "error"),
    "in a method": ("class S:\n    def __init__(self): self.n = 2048\n    def run(self): launch(self.n)", "error"),
    "after an optional import": ("try:\n    import torch\nexcept ImportError:\n    pass\nlaunch(2048)", "error"),
    "a reduction's result": ("launch(by=x.max())", "error"),
    "an element": ("launch(by=x[0] * 2)", "error"),
    "with another kernel's opt-in": (
        "other = cp.RawKernel('extern \"C\" __global__ void other() {}', 'other')\n"
        "other.max_dynamic_shared_size_bytes = 65536\nlaunch(shared_mem=65536)",
        "error",
    ),
    "under another condition": ("if sys.argv[1:]:\n    launch(2048)", "warning"),
    "in a loop that may not run": ("for _ in range(int(sys.argv[1])):\n    launch(by=0.5)", "warning"),
    "where nothing fails to be caught": ("try:\n    launch(by=0.5)\nexcept Exception:\n    pass", "warning"),
    "where the handler stops": ("try:\n    launch(2048)\nexcept Exception:\n    sys.exit(1)", "warning"),
}


def findings(checker, name, text, **more):
    report = checker.report(name, text, **more)
    assert any(kernel.binary for kernel in report.kernels), [each.reason for each in report.kernels]
    return [each for each in report.findings if each.serious]


@pytest.mark.parametrize("name", WORKING)
def test_working_python_gets_no_finding(checker, name):
    assert not findings(checker, "k.py", CUPY + textwrap.dedent(WORKING[name]))


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_in_python_is_an_error_if_it_is_certain(checker, name):
    text, severity = FAULTY[name]
    (finding,) = findings(checker, "k.py", CUPY + text)
    assert finding.severity == severity
    assert ("if the launch happens" in finding.message) == (severity == "warning")


def test_a_wrong_name_is_an_error_if_it_is_certain_to_be_asked_for(checker):
    text = """
        import cupy as cp
        def make(size=32):
            return cp.RawKernel(f"__global__ void first() {{ int a[{size}]; }}", "first")
        module = cp.RawModule(code='extern "C" __global__ void plain() {}')
        if input():
            module.get_function("palin")
        """
    found = findings(checker, "k.py", text)
    assert sorted((each.span.text, each.severity) for each in found) == [("first", "error"), ("palin", "warning")]


def test_a_fault_in_a_default_is_a_warning_whose_fix_must_be_asked_for(checker):
    text = CUPY + "def run(gain=0.5):\n    scale((1,), (32,), (x, gain))\n"
    (finding,) = findings(checker, "k.py", text, until=Stage.DONE)
    assert finding.severity == "warning"
    assert finding.message.endswith("That is if `gain` keeps its default.")
    assert [fix.in_fix_all for fix in finding.fixes] == [False]


@pytest.mark.parametrize("where", ["kernels.py", "setup_gpu.py", "unrelated.py"])
def test_an_opt_in_counts_in_any_python_file_that_has_the_kernel(checker, where):
    files = {
        "pyproject.toml": "",
        "kernels.py": CUPY.partition("x, two")[0],
        "setup_gpu.py": "from kernels import scale\n",
        "unrelated.py": "from elsewhere import scale\n",
        "main.py": "import cupy as cp\nfrom kernels import scale\n"
        "scale((1,), (32,), (cp.ones(32, 'f'), cp.float32(1)), shared_mem=65536)\n",
    }
    files[where] += "scale.max_dynamic_shared_size_bytes = 65536\n"
    for name, text in files.items():
        checker.write(name, text)
    assert bool(findings(checker, "kernels.py", None)) == (where == "unrelated.py")


def test_arrays_of_no_dimensions_are_compiled_as_arrays(checker):
    report = checker.report(
        "k.py",
        """
        import cupy as cp
        import numpy as np
        from cupyx import jit
        from numba import cuda

        @cuda.jit
        def first(x, out, n):
            out[()] = x[0] + n

        x = np.ones(4, np.float32)
        first[1, 1](x, np.zeros((), np.float32), x.max())
        first[1, 1](x, cuda.to_device(np.array(0.0)), np.array(1) * 2)

        shift = cp.ElementwiseKernel("T x, raw T by", "T y", "y = x + by[0]", "shift")
        shift(cp.ones(4), cp.ones(4).sum())
        """,
        until=Stage.COMPILED,
    )
    assert [(each.signature, each.reason) for each in report.kernels] == [
        ("(float32[::1], array(float32, 0d, C), float32)", None),
        ("(float32[::1], array(float64, 0d, C), int64)", None),
        ("(float64[::1], float64[()], float64[::1])", None),
    ]


def test_numba_types_that_a_handler_expects_to_fail_are_no_error(checker):
    report = checker.report(
        "k.py",
        """
        import numpy as np
        from numba import cuda

        @cuda.jit
        def guarded(a):
            a[0] = ~a[1]

        @cuda.jit
        def plain(a):
            a[0] = ~a[1]

        def main(n=4):
            try:
                guarded[1, 1](np.zeros(4))
            except Exception:
                guarded[1, 1](np.zeros(4, int))
            plain[1, 1](np.zeros(n))
        """,
    )
    assert [(each.rule, each.span.line + 1) for each in report.findings] == [("compile-error", 10)]


CUDA = """
#include <cstdio>
#include <cstdlib>
#include <sstream>
#define ALLOW(kernel) cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536)
__global__ void k(float* a) { *a = 1; }
__global__ void by_macro(float* a) { *a = 2; }
__global__ void by_helper(float* a) { *a = 3; }
__global__ void by_other_file(float* a) { *a = 4; }
template <class F> void allow(F f) { cudaFuncSetAttribute(f, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536); }
template <int N> void if_it_fits(float* a) { if constexpr (N <= 1024) k<<<1, N>>>(a); }
void large(float* a) { k<<<1, 2048>>>(a); }
void tested(float* a, int most) {
    int threads = 2048;
    if (threads <= most) k<<<1, threads>>>(a);
    if (threads > 1024) return;
    k<<<1, threads>>>(a);
}
void asked(float* a) {
    cudaDeviceProp device;
    cudaGetDeviceProperties(&device, 0);
    if (device.major > 12) large(a);
    bool fits = true;
    if (device.maxThreadsPerBlock < 2048) fits = false;
    if (fits) k<<<1, 2048>>>(a);
    int most;
    cudaDeviceGetAttribute(&most, cudaDevAttrMaxThreadsPerBlock, 0);
    if (most < 2048) return;
    k<<<1, 2048>>>(a);
}
void caught(float* a) {
    k<<<1, 2048>>>(a);
    if (cudaGetLastError() != cudaSuccess) k<<<2, 1024>>>(a);
    if_it_fits<2048>(a);
}
void changed(float* a, std::istringstream& options) {
    int threads, read = 2048;
    auto shrink = [&] { threads = 256; };
    threads = 2048;
    shrink();
    options >> read;
    k<<<1, threads>>>(a);
    k<<<1, read>>>(a);
}
void opted(float* a) {
    ALLOW(by_macro);
    allow(by_helper);
    by_macro<<<1, 32, 65536>>>(a);
    by_helper<<<1, 32, 65536>>>(a);
    by_other_file<<<1, 32, 65536>>>(a);
}
int main(int argc, char**) {
    float* a;
    if (cudaMalloc(&a, 4) != cudaSuccess) return 1;
    k<<<1, 32, 65536>>>(a);  // error
    for (int step = 0; step < 10; ++step) k<<<1, 1025>>>(a);  // error
    if (cudaGetLastError() != cudaSuccess) exit(1);
    if (rand()) k<<<1, 1026>>>(a);  // warning
    for (int step = 0; step < argc; ++step) k<<<1, 1027>>>(a);  // warning
}
"""


def test_cpp_launches_are_graded_by_what_guards_them(checker):
    checker.write("pyproject.toml", "")
    checker.write(
        "setup.cu",
        """
        __global__ void by_other_file(float* a);
        void setup() { cudaFuncSetAttribute(by_other_file, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536); }
        """,
    )
    found = sorted((each.span.line, each.severity) for each in findings(checker, "k.cu", CUDA))
    assert found == [(at, line.split()[-1]) for at, line in enumerate(CUDA.lstrip().splitlines()) if "//" in line]
