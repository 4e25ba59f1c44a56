import pytest

from kernelsight.model.settings import SettingsError
from support.repository import SUMS, WEIGHTS

SOURCE = SUMS.replace('#include "weights.cuh"\n', WEIGHTS.replace("#define WIDTH 4\n", "")).replace(
    "__global__", "BUDGET\ntemplate <int WIDTH> __global__"
)
SOURCE = SOURCE.replace(
    "sums<<<4, 256>>>(a, out, 8);", " ".join(f"sums<{n}><<<4, 256>>>(a, out, 8);" for n in (40, 90, 2))
)
RAW = 'extern "C" __global__ void k(int* a) { *a = 1; }'


def messages(checker, comment="", text=SOURCE, name="hot/k.cu"):
    report = checker.report(name, text.replace("BUDGET", comment))
    return [each.message for each in report.findings if each.rule == "over-budget"]


def test_the_worst_instantiation_is_named_with_each_limit_that_it_passes(checker):
    found = messages(checker, "// kernelsight: budget registers=32, spill_bytes=0 occupancy=50% // tuned")
    assert [each.startswith("`sums<90>` is over its budget: ") for each in found] == [True, True]
    assert {each.rpartition(" (")[2] for each in found} == {"at most 32).", "at least 50%)."}
    assert not messages(checker, "// kernelsight: budget registers=255")


def test_settings_give_budgets_by_pattern_and_a_comment_overrides_them(checker):
    checker.write("kernelsight.toml", '[[budgets]]\nkernel = "su*"\npath = "./hot"\nregisters = 32\n')
    assert len(messages(checker)) == 1
    assert not messages(checker, "// kernelsight: budget registers=200")
    assert not messages(checker, name="cold/k.cu")


@pytest.mark.parametrize("text", ["regs=4", "registers", "occupancy=150", ""])
def test_a_budget_that_cannot_be_read_is_not_passed_over(checker, text):
    (message,) = messages(checker, f"// kernelsight: budget {text}")
    assert message.startswith("This budget cannot be read")


@pytest.mark.parametrize("line", ["budgets = [{ regs = 4 }]", 'tolerance = { registers = "x" }', "arch = []"])
def test_a_bad_setting_is_an_error(checker, line):
    checker.write("kernelsight.toml", line)
    with pytest.raises(SettingsError, match=line.split()[0]):
        messages(checker)


@pytest.mark.parametrize(
    "text",
    [
        'from numba import cuda\nBUDGET\n@cuda.jit("void(float32[::1])")\ndef k(a):\n    a[0] = 1\n',
        'import cupy\nBUDGET\nk = cupy.RawKernel(\'extern "C" __global__ void k(int* a) { *a = 1; }\', "k")\n',
        f'import cupy\nBUDGET\ncode = """\n{RAW}"""\nk = cupy.RawKernel(code, "k")\n',
        f'import cupy\ncode = """\n{RAW}"""\nBUDGET\nk = cupy.RawKernel(code, "k")\n',
        'import cupy\nBUDGET\nk = cupy.ElementwiseKernel("float32 x", "float32 y", "y = x", "k")\n',
    ],
)
def test_python_kernels_have_budgets_too(checker, text):
    assert len(messages(checker, "# kernelsight: budget instructions=1", text, "k.py")) == 1
