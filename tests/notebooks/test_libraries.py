"""The strings of other libraries, ufuncs, and device functions of Python files, in cells."""

from kernelsight.engine.report import Stage
from kernelsight.model.text import apply_edits
from support.notebooks import IMPORTS, Markdown, notebook, place

GATHER = '''
    cuda_src = begin + r"""
    __global__ void gather(const float* a, float* out, int64_t n, int64_t w) {
        int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] = a[i / w] * GAIN;
    }
    void run(torch::Tensor a, int64_t n, int64_t w) {
        gather<<<(n + 127) / 128, 128>>>(a.data_ptr<float>(), a.data_ptr<float>(), n, w);
    }"""
'''
SCALE = 'extern "C" __global__ void scale(float* a, float by) { a[threadIdx.x] *= by; }'
GAIN = "from numba import cuda\n@cuda.jit(device=True)\ndef gain(x):\n    return x / 0.37\n"


def found(report):
    return [(each.rule, *place(each.span)) for each in report.findings]


def cell_after(fix, report, number):
    new = apply_edits(fix.edits)[report.source.path]
    return new.text[new.cells[number - 1].start : new.cells[number - 1].end]


def test_load_inline_through_a_helper_with_a_name_that_is_used_again(checker):
    helper = """
        !pip install ninja
        from torch.utils.cpp_extension import load_inline
        def load(source, fast=False):
            return load_inline("m", "", [source], extra_cuda_cflags=["--use_fast_math"] if fast else [])
    """
    cells = (
        Markdown("# Lecture"),
        helper,
        'begin = "#include <torch/extension.h>\\n#define GAIN 3\\n"',
        GATHER.replace("a[i / w] * GAIN", "a[i] / 0.37"),
        "%%time\nmodule = load(cuda_src)",
        GATHER,
        "%time module = load(cuda_src, fast=True)",
    )
    report = checker.report("n.ipynb", notebook(*cells), until=Stage.DONE)
    assert [(place(each.span), each.launches[0].block) for each in report.kernels if each.binary] == [
        ((4, 2), (128,)),
        ((6, 2), (128,)),
    ]
    assert found(report) == [("float64-promotion", 4, 4), ("wide-index", 6, 4)]
    assert "a[i] / 0.37f" in cell_after(report.findings[0].fixes[0], report, 4)
    assert {each.span.cell.number for each in report.findings[1].fixes[0].edits} == {6}


def test_one_helper_loads_any_number_of_sources(checker):
    helper = "from torch.utils.cpp_extension import load_inline\ndef load(code):\n    return load_inline('m', '', code)"
    cells = [f'load("__global__ void k{at}(int* a) {{ *a = {at}; }}")' for at in range(5)]
    cells += 'n = int(input())\nload(f"__global__ void sized(int* a) {{ *a = {n}; }}")', "load(input())"
    kernels = checker.report("n.ipynb", notebook(helper, *cells), until=Stage.PLANNED).kernels
    assert sorted(each.name for each in kernels) == ["k0", "k1", "k2", "k3", "k4", "m", "sized"]
    assert [each.name for each in kernels if each.reason] == ["m"]


def test_a_file_that_a_cell_reads_for_a_helper_counts_for_that_cell(checker):
    checker.dry_runs = True
    checker.write("utils.py", "from torch.utils.cpp_extension import load_inline\ndef load(s): load_inline('m', '', s)")
    checker.write(
        "flip.cu",
        """
        __global__ void flip(float* x) {
            __shared__ float tile[64];
            tile[threadIdx.x] = x[threadIdx.x];
            x[threadIdx.x] = tile[63 - threadIdx.x];
        }
        void NAME(float* x) { flip<<<1, 64>>>(x); }
        """,
    )
    cells = "from utils import load", "code = open('flip.cu').read().replace('NAME', 'run')\nload(code)"
    report = checker.report("n.ipynb", notebook(*cells))
    assert [(each.name, *place(each.span)) for each in report.kernels if each.binary] == [("flip", 2, 2)]
    assert [(each.rule, each.span.path.name) for each in report.findings] == [("data-race", "flip.cu")]
    assert "flip" not in {each.name for each in checker.report("utils.py", until=Stage.PLANNED).kernels}


def test_pycuda(checker):
    cells = (
        "import numpy as np\nimport pycuda.driver as drv\nfrom pycuda.compiler import SourceModule",
        f'module = SourceModule("""\n{SCALE}\n""")\nscale = module.get_function("scale")',
        "x = np.ones(32, np.float32)\n%timeit scale(drv.InOut(x), 0.5, block=(32, 1, 1))",
    )
    report = checker.report("n.ipynb", notebook(*cells), until=Stage.DONE)
    assert ([place(each.span) for each in report.kernels], found(report)) == ([(2, 2)], [("argument-mismatch", 3, 2)])
    assert "(x), np.float32(0.5), block" in cell_after(report.findings[0].fixes[0], report, 3)


def test_cuda_core_gets_the_dry_run(checker):
    checker.dry_runs = True
    cells = (
        "import cupy as cp\nfrom cuda.core import Device, LaunchConfig, Program, launch",
        f'code = """\n{SCALE}\n"""',
        'scale = Program(code, "c++").compile("cubin").get_kernel("scale")\nx = cp.ones(30, cp.float32)',
        "%time launch(Device().create_stream(), LaunchConfig(grid=1, block=32), scale, x.data.ptr, cp.float32(2))",
    )
    report = checker.report("n.ipynb", notebook(*cells))
    assert set(found(report)) == {("out-of-bounds", 2, 2)}
    assert [place(each.span) for each in report.kernels[0].launches] == [(4, 1)]


def test_each_definition_of_a_ufunc_and_a_reduction(checker):
    ufunc = '@vectorize(["float32(float32)"], target="cuda")\ndef fade(x):\n    return x / BY'
    cells = (
        f"{IMPORTS}\nfrom numba import guvectorize, vectorize",
        ufunc.replace("BY", "x"),
        "%%time\n" + ufunc.replace("BY", "0.37"),
        '@guvectorize(["(int32[:], int32[:])"], "(n)->()", target="cuda")\ndef first(a, out):\n    out[0] = a[0]',
        "total = cuda.reduce(lambda a, b: a + b)",
        "%timeit total(np.ones(9, np.int32))",
    )
    report = checker.report("n.ipynb", notebook(*cells), until=Stage.DONE)
    assert [(each.key, *place(each.span), each.signature_source) for each in report.kernels if each.binary] == [
        ("fade", 2, 2, "declared"),
        ("fade (2)", 3, 3, "declared"),
        ("first", 4, 2, "declared"),
        ("total", 5, 1, "launch"),
    ]
    assert found(report) == [("float64-promotion", 3, 4)]
    assert "float32(0.37)" in cell_after(report.findings[0].fixes[0], report, 3)


def test_kernels_that_are_not_checked_have_their_cells(checker):
    add = "@triton.jit\ndef add(x):\n    x += 1"
    cells = "!pip install triton\nimport triton", add, f"%%time\n{add}", f"{add} +", f"%%writefile k.py\n{add}"
    kernels = checker.report("n.ipynb", notebook(*cells)).kernels
    assert [(each.name, *place(each.span)) for each in kernels if not each.binary] == [
        ("add", 2, 2),
        ("add", 3, 3),
        ("add", 4, 2),
        ("add", 5, 3),
    ]


def test_a_string_for_a_loader_that_is_not_there_is_not_clean(checker):
    cells = "from course import build", f'build("""\n// __global__ void old() {{}}\n{SCALE}""")'
    (kernel,) = checker.report("n.ipynb", notebook(*cells)).kernels
    assert (kernel.name, place(kernel.span)) == ("scale", (2, 3)) and "not seen to reach" in kernel.reason


def test_a_broken_string_and_a_listing_of_cpp_are_each_named_once(checker):
    broken = 'from cuda.core import Program\nProgram("__global__ void open_ended( {", "c++").compile("cubin")'
    report = checker.report("n.ipynb", notebook(broken, SCALE, f"%%writefile k.py\ncode = '{SCALE}'"))
    assert [each.span.cell.number for each in report.kernels] == [1, 2, 3]
    assert {each.span.cell.number for each in report.findings} == {1}
    assert len(checker.report("n.ipynb", notebook(broken)).kernels) == 1


def test_a_finding_in_an_imported_device_function_stands_in_its_file(checker):
    checker.write("helpers.py", GAIN)
    kernel = "@cuda.jit('(float32[::1],)')\ndef scale(a):\n    a[0] = gain(a[1])"
    report = checker.report("n.ipynb", notebook(f"{IMPORTS}\nfrom helpers import gain", kernel), until=Stage.DONE)
    (finding,) = report.findings
    assert (finding.rule, finding.span.path.name, finding.span.line) == ("float64-promotion", "helpers.py", 3)
    assert "float32(0.37)" in apply_edits(finding.fixes[0].edits)[finding.span.path].text

    checker.write("other.ipynb", notebook("from helpers import gain"))
    assert not checker.report("n.ipynb", until=Stage.DONE).findings[0].fixes


def test_a_notebook_that_loads_a_cuda_file_is_one_of_its_launches(checker):
    code = """
        extern "C" __global__ void rows(int* a, long long width) {
            long long i = threadIdx.x;
            a[i] = (i + 5) / width + i % (width + 1);
        }
        void run(int* a) { rows<<<1, 32>>>(a, 7); }
    """

    def is_proved():
        (finding,) = checker.report("rows.cu", code, until=Stage.DONE).findings
        return any(each.in_fix_all for each in finding.fixes)

    assert is_proved()
    cells = "import cupy as cp", "cp.RawKernel(open('rows.cu').read(), 'rows')((1,), (32,), (x, -1))"
    checker.write("n.ipynb", notebook(*cells))
    assert not is_proved()
