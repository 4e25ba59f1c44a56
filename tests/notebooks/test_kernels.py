"""Kernels in cells, with the real compilers."""

import pytest

from kernelsight.engine import cell_edits
from kernelsight.engine.editing.focus import MIN_KERNELS, focus
from kernelsight.engine.editing.ignoring import ignore_here
from kernelsight.engine.report import Stage
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span, apply_edits
from support.notebooks import IMPORTS, Markdown, notebook, place

SCALE = """
    @cuda.jit
    def scale(a):
        i = cuda.grid(1)
        if i < a.size:
            a[i] = a[i] * FACTOR + a[i]
"""
PLAIN = SCALE.replace("FACTOR", "a[i]")
DATA = "x = cuda.to_device(np.zeros(4096, np.float32))"
ROWS = """
    @cuda.jit
    def rows(a, width):
        i = cuda.grid(1)
        if i < a.size:
            a[i] = i // width
"""
HALVE = """
    __global__ void halve(float* a) {
        a[threadIdx.x] = a[threadIdx.x] * FACTOR + a[threadIdx.x + 32];
    }
    void launch(float* a) { halve<<<1, 32>>>(a); }
"""


def found(report):
    return [(each.rule, each.severity, *place(each.span)) for each in report.findings]


def cells_after(fix, report):
    new = apply_edits(fix.edits)[report.source.path]
    return [new.text[each.start : each.end] for each in new.cells]


def under(magic, code):
    return f"    {magic}{code}"


def test_cells_are_one_module_in_their_project(checker):
    checker.write("helpers.py", "from numba import cuda\nWIDTH = 8\n@cuda.jit(device=True)\ndef twice(x): return x + x")
    kernel = """
        @cuda.jit
        def fill(a):
            s = cuda.shared.array(WIDTH, np.int32)
            s[a[1]] = 1
            a[0] = twice(s[a[2]])
    """
    cells = (
        Markdown("# Title"),
        f"!pip install numba\n%matplotlib inline\n{IMPORTS}\nfrom helpers import WIDTH, twice",
        kernel,
        "gpus = !nvidia-smi -L\nfill?",
        "%%time\nx = np.zeros(9, np.int32)\n%timeit -n 5 fill[3, 96](x)",
    )
    kernel = checker.kernel("n.ipynb", notebook(*cells))
    assert (place(kernel.span), kernel.signature, kernel.binary.resources.shared) == ((3, 2), "(int32[::1])", 32)
    assert [(place(each.span), each.block, each.proof) for each in kernel.launches] == [((5, 3), (96,), None)]


def test_a_notebook_gives_its_launches_to_the_kernels_that_it_imports(checker):
    checker.write("n.ipynb", notebook("import cupy as cp\nfrom kernels import put", "%time put((1,), (32,), (0.5,))"))
    code = 'extern "C" __global__ void put(float a) {}'
    report = checker.report("kernels.py", f"import cupy\nput = cupy.RawKernel({code!r}, 'put')", until=Stage.DONE)
    assert [(each.span.path.name, *place(each.span)) for each in report.kernels[0].launches] == [("n.ipynb", 2, 1)]
    (finding,) = [each for each in report.findings if each.rule == "argument-mismatch"]
    assert not any(edit.span.cell for fix in finding.fixes for edit in fix.edits)


def test_each_definition_has_its_counts_launches_and_fixes(checker):
    first, second = SCALE.replace("FACTOR", "0.3"), SCALE.replace("FACTOR", "0.7 + a[i] / a[0] * 0.1")
    ignored = first.replace("@cuda", "# kernelsight: ignore float64-promotion\n    @cuda")
    cells = IMPORTS, DATA, first, "scale[32, 128](x)", second, "scale[16, 256](x)", ignored, "scale[64, 64](x)"
    report = checker.report("n.ipynb", notebook(*cells), until=Stage.DONE)
    assert [(k.key, k.span.cell.number, [each.block for each in k.launches]) for k in report.kernels] == [
        ("scale", 3, [(128,)]),
        ("scale (2)", 5, [(256,)]),
        ("scale (3)", 7, [(64,)]),
    ]
    assert [(each.rule, each.span.cell.number) for each in report.findings] == [
        ("float64-promotion", n) for n in (3, 5)
    ]
    for at, finding in enumerate(report.findings):
        fix = finding.fixes[0]
        edited = checker.report("after.ipynb", notebook(*cells_after(fix, report)), until=Stage.COMPILED)
        assert {each.span.cell.number for each in fix.edits} == {finding.span.cell.number}
        assert fix.before.binary.instructions == report.kernels[at].binary.instructions
        assert fix.after.binary.instructions == edited.kernels[at].binary.instructions


def test_a_syntax_error_costs_only_its_statement(checker):
    broken = "@cuda.jit\ndef other(a):\n    a[0] = = 1\nmore nonsense"
    uses = "@cuda.jit\ndef third(a):\n    a[0] = LIMIT"
    cells = f"{IMPORTS}\nLIMIT = (3 +", broken, PLAIN, f"{DATA}\nscale[32, 128](x)", uses
    report = checker.report("n.ipynb", notebook(*cells))
    assert found(report) == [("compile-error", "error", 1, 3), ("compile-error", "error", 2, 3)]
    kernels = {each.name: each for each in report.kernels}
    assert kernels["other"].reason == "it has a syntax error on line 3 of cell 2"
    assert kernels["scale"].binary and kernels["scale"].launches


def test_kernels_in_cells_that_are_not_read_are_not_clean(checker):
    cells = IMPORTS, under("%%writefile run.py", PLAIN), under("%%px", PLAIN), under("%%bash", HALVE), HALVE
    assert [each.reason for each in checker.report("n.ipynb", notebook(*cells)).kernels] == [
        "its cell is written to run.py; check that file",
        "a cell under `%%px` is not read",
        "a cell under `%%bash` is not read",
        "its cell has no `%%cuda` or `%%writefile` as its first line",
    ]


def test_a_name_that_run_may_define_is_no_error(checker):
    report = checker.report("n.ipynb", notebook(IMPORTS, "%run setup.ipynb", SCALE, f"{DATA}\nscale[32, 128](x)"))
    assert not [each for each in report.findings if each.serious]


LAUNCH = "scale[1, threads](x)"


@pytest.mark.parametrize(
    ("cells", "severity"),
    [
        (["threads = 2048", LAUNCH], "error"),
        (["threads = 2048", LAUNCH, "threads = 2048"], "error"),
        (["threads = 64", f"threads = 2048\n{LAUNCH}", "threads = 32"], "error"),
        (["sizes = [2048]", f"threads = sizes[0]\n{LAUNCH}"], "error"),
        (["threads = 2048", "%%timeit\nthreads = 64", LAUNCH], "warning"),
        (["threads = 2048", LAUNCH, "threads = 64"], "warning"),
        (["threads = 1024", f"threads *= 2\n{LAUNCH}"], "warning"),
        (["n = 1024", "threads = 2 * n", LAUNCH, "n = 1"], "warning"),
        (["threads = 2048", LAUNCH, "def less():\n    global threads\n    threads = 1"], "warning"),
        (["threads = 2048", LAUNCH, "%run other.py"], "warning"),
        (["sizes = [2048]", f"threads = sizes[0]\n{LAUNCH}", "sizes[0] = 64"], None),
        (["threads = 64", LAUNCH, "threads = 2048"], None),
    ],
)
def test_only_what_holds_in_any_order_is_certain(checker, cells, severity):
    findings = checker.report("n.ipynb", notebook(IMPORTS, DATA, PLAIN, *cells)).findings
    assert [(each.rule, each.severity) for each in findings] == [("launch-limit", severity)] * bool(severity)
    assert all(each.message.endswith("if the cells run in their order.") for each in findings) or severity == "error"


def test_a_fix_asserts_what_another_cell_could_break(checker):
    cells = [IMPORTS, ROWS, DATA, "width = 64", "for _ in range(2):\n    %timeit -n 3 rows[32, 128](x, width)"]
    report = checker.report("n.ipynb", notebook(*cells), until=Stage.DONE)
    proved = report.findings[0].fixes[0]
    assert proved.in_fix_all and {each.span.cell.number for each in proved.edits} == {2}

    report = checker.report("n.ipynb", notebook(*cells, "width = -3"), until=Stage.DONE)
    lines = cells_after(report.findings[0].fixes[0], report)[4].splitlines()
    assert lines[-2].startswith("    assert ") and "width" in lines[-2]
    assert lines[-1] == "    %timeit -n 3 rows[32, 128](x, width)"


def test_a_launch_that_cannot_be_read_is_no_proof(checker):
    cells = IMPORTS, ROWS, DATA, "rows[32, 128](x, 64)", "%%px\nrows[32, 128](x, -3)"
    (finding,) = checker.report("n.ipynb", notebook(*cells), until=Stage.DONE).findings
    assert not any(each.in_fix_all for each in finding.fixes)


def test_a_cupy_fix_spans_cells(checker):
    source = 'code = r"""\nextern "C" __global__ void scale(float* a, float by) { a[threadIdx.x] *= by; }\n"""'
    launch = "%time scale((1,), (32,), (x, 0.5))"
    cells = "import cupy as cp", source, 'scale = cp.RawKernel(code, "scale")\nx = cp.ones(32, cp.float32)', launch
    report = checker.report("scale.ipynb", notebook(*cells), until=Stage.DONE)
    assert found(report) == [("argument-mismatch", "error", 4, 1)]
    assert cells_after(report.findings[0].fixes[0], report)[3] == launch.replace("0.5", "cp.float32(0.5)")


def test_cuda_cells_are_programs_of_their_own(checker):
    cells = (
        "%load_ext nvcc4jupyter",
        under('%%cuda -t -c "-DFACTOR=0.3f -maxrregcount 64"', HALVE),
        under("%%cuda", HALVE.replace("FACTOR", "0.3")),
        under("%%cuda", HALVE),
    )
    report = checker.report("n.ipynb", notebook(*cells), until=Stage.DONE)
    assert [(place(each.span), bool(each.binary)) for each in report.kernels] == [
        ((2, 2), True),
        ((3, 2), True),
        ((4, 2), False),
    ]
    assert "line 3 of cell 4" in report.kernels[2].reason
    assert found(report) == [("float64-promotion", "warning", 3, 3), ("compile-error", "error", 4, 3)]
    fix = report.findings[0].fixes[0]
    assert "* 0.3f +" in cells_after(fix, report)[2]
    assert fix.after.binary.instructions == report.kernels[0].binary.instructions
    assert ignore_here(report.findings[0]).text == "    // kernelsight: ignore float64-promotion\n"


def test_written_files_include_each_other_and_take_the_flags_of_their_shell_line(checker):
    checker.write("src/sizes.h", "#define SIZE 1")  # an earlier run of the notebook wrote this
    checker.write("include/gain.h", "#define GAIN 3")
    template = "template <int N> __global__ void fill(int* a) { __shared__ int s[N]; s[*a] = GAIN; *a = s[a[1]]; }"
    cells = (
        "%%writefile src/sizes.h\n#define SIZE 16",
        f'%%writefile src/fill.cuh\n#include "gain.h"\n{template}',
        '%%writefile src/main.cu\n#include "sizes.h"\n#include "fill.cuh"',
        "%%writefile -a src/main.cu\nvoid run(int* a) { fill<SIZE * TIMES><<<1, 1>>>(a); }",
        "!nvcc -arch=$ARCH -Iinclude -DTIMES=2 src/main.cu -o main && ./main",
    )
    kernel = checker.kernel("n.ipynb", notebook(*cells))
    assert (place(kernel.span), kernel.label, kernel.binary.resources.shared) == ((2, 3), "fill<32>", 128)
    assert [place(each.span) for each in kernel.launches] == [(4, 2)]


def test_a_flag_that_a_variable_gives_may_mend_any_error(checker):
    report = checker.report("n.ipynb", notebook(under("%%writefile a.cu", HALVE), "!nvcc {flags} a.cu -o $name"))
    (kernel,) = report.kernels
    assert not report.findings and "`FACTOR` is undefined" in kernel.reason and "from variables" in kernel.notes[-1]


def test_groups_and_defaults_of_nvcc4jupyter(checker):
    cells = (
        'from nvcc4jupyter import set_defaults\nset_defaults(compiler_args="-DBASE=1")',
        '%%cuda_group_save -n "sizes.h" -g "shared"\n#define SIZE (4 * BASE)',
        '%%cuda\n#include "sizes.h"\n__global__ void a(int* p) { __shared__ int s[SIZE]; s[*p] = 1; *p = s[p[1]]; }',
        '%%cuda_group_save --name b.cu --group mine\n#include "sizes.h"\n// kernelsight: instantiate b<2>\n'
        "template <int N> __global__ void b(int* p) { __shared__ int s[SIZE * N]; s[*p] = 1; *p = s[p[1]]; }",
        '%cuda_group_run -g "mine" --compiler-args "-DBASE=8"',
    )
    report = checker.report("n.ipynb", notebook(*cells), until=Stage.COMPILED)
    assert not report.findings
    assert [(each.name, each.binary.resources.shared) for each in report.kernels] == [("a", 16), ("b", 256)]


def test_edits_that_compile_but_would_break_a_cell(checker):
    source = checker.report("n.ipynb", notebook("%%time\na = 1", "%timeit f(a)")).source

    def objection(before, text):
        return cell_edits.objection([Span(source, at := source.text.index(before), at).replace(text)], source.path)

    assert "from its top" in objection("%%time", "import math\n")
    assert "in two" in objection("f(a)", "assert a\n")
    assert "syntax error" in objection("a = 1", "(")
    assert not objection("%timeit", "assert a\n") and not objection("a)", "2 * ")


def test_a_preview_of_an_edited_kernel_keeps_its_cell_and_its_namesakes(checker):
    names = [f"k{at}" for at in range(MIN_KERNELS)]
    cells = [under("%%time", PLAIN.replace("scale", name)) for name in names]
    old = Snapshot().read(checker.write("n.ipynb", notebook(IMPORTS, *cells, cells[0].replace("+ a[i]", "+ 4"))))
    part = focus(old, Source(old.path, old.text.replace("+ 4", "+ 5")), names).source
    report = checker.loop.run_until_complete(
        checker.engine.analyse(part, Snapshot({part.path: part}), until=Stage.PLANNED)
    )
    assert [(each.key, *place(each.span)) for each in report.kernels] == [("k0", 2, 3), ("k0 (2)", len(cells) + 2, 3)]


def test_a_fix_uses_no_name_that_a_later_cell_imports(checker):
    kernel = '@cuda.jit("void(float32[::1])")\ndef scale(a):\n    a[0] = a[0] * 0.3 + a[1]'
    cells = "from numba import cuda", kernel, "import numpy as np\nfrom numba import int32"
    _, text = checker.fixed("late.ipynb", notebook(*cells), "float64-promotion")
    assert "from numba import cuda, float32\n" in text and "a[0] * float32(0.3)" in text
