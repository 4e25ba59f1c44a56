"""`cuda.core`'s `Program`."""

import pytest
from cuda.core import Program, ProgramOptions

from kernelsight.binary.cubin import read_kernels
from kernelsight.engine.report import Stage

CODE = """
template <class T> __global__ void axpy(T a, const T* x, T* out, int n) {
    int i = threadIdx.x + blockIdx.x * blockDim.x;
    if (i < n) out[i] = a * x[i] / sqrt(out[i]) + BIAS;
}
"""


def program(options='define_macro="BIAS=1"', home="cuda.core", code=CODE, output="cubin"):
    return f'''
import cupy as cp
from {home} import Device, LaunchConfig, Program, ProgramOptions, launch

device = Device()
options = ProgramOptions(arch=f"sm_{{device.arch}}", {options})
module = Program("""{code}""", "c++", options=options).compile("{output}", name_expressions=["axpy<float>"])
axpy = module.get_kernel("axpy<float>")
x, out = cp.ones(1000, cp.float32), cp.ones(1000, cp.float32)
config = LaunchConfig(grid=4, block=256)
launch(device.create_stream(), config, axpy, cp.float32(2), x.data.ptr, out.data.ptr, 1000)
'''


@pytest.mark.parametrize(
    "options",
    [
        {"define_macro": ("BIAS", "1")},
        {"define_macro": [("BIAS", "x[0]"), "OTHER"], "use_fast_math": True, "std": "c++20"},
        {"define_macro": "BIAS=2", "fma": False, "prec_div": False, "ftz": True, "max_register_count": 24},
        {"define_macro": "BIAS=2", "ptxas_options": ["-O1"], "restrict": True, "lineinfo": True},
    ],
)
def test_the_counts_are_those_of_cuda_cores_own_compile(checker, options):
    real = Program(CODE, "c++", ProgramOptions(arch="sm_90", **options)).compile("cubin", ["axpy<float>"])
    (wanted,) = read_kernels(bytes(real.code), "", 9, "").values()
    kernel = checker.kernel("host.py", program(", ".join(f"{name}={value!r}" for name, value in options.items())))
    assert not kernel.notes
    assert (kernel.binary.resources.registers, kernel.binary.instructions) == (
        wanted.resources.registers,
        wanted.instructions,
    )


@pytest.mark.parametrize("home", ["cuda.core", "cuda.core.experimental"])
def test_a_launch_gives_its_configuration_and_the_arrays_behind_its_addresses(checker, home):
    checker.dry_runs = True
    (launch,) = checker.marked("host.py", program(home=home)).kernels[0].launches
    assert (launch.grid, launch.block, launch.shared, launch.certain) == ((4,), (256,), 0, True)
    assert [(each.span.text, each.size) for each in launch.arguments[1:3]] == [("x", 1000), ("out", 1000)]
    findings = checker.report("host.py", program(home=home).replace("ptr, 1000", "ptr, 1001")).findings
    assert {(each.rule, each.severity) for each in findings} == {("out-of-bounds", "error")}


def test_a_scalar_is_converted_but_no_copy_is_made_for_an_address(checker):
    _, text = checker.fixed("host.py", program().replace("cp.float32(2)", "2.0"), "argument-mismatch")
    assert text == program().lstrip().replace("cp.float32(2)", "cp.float32(2.0)")
    wide = program().replace("= cp.ones(1000, cp.float32),", "= cp.ones(1000),")
    (finding,) = checker.report("host.py", wide, until=Stage.DONE).findings
    assert (finding.rule, finding.span.text, finding.fixes) == ("argument-mismatch", "x", ())


@pytest.mark.parametrize("change", ["config.block = 64", "config = LaunchConfig(grid=4, cluster=2, block=device.size)"])
def test_a_configuration_that_is_changed_or_has_clusters_is_not_taken_as_written(checker, change):
    (launch,) = checker.kernel("host.py", program().replace("\nlaunch(", f"\n{change}\nlaunch(")).launches
    assert (launch.grid, launch.block) == (None, None)


def test_a_configuration_is_edited_only_where_one_launch_has_it(checker):
    assert checker.kernel("host.py", program()).launches[0].grid_span.text == "4"
    assert checker.kernel("host.py", program() + "other(config)\n").launches[0].grid_span is None


def test_functions_are_the_hosts_unless_they_are_marked(checker):
    code = "float half_of(float v) { return v / 2; }\n" + CODE.replace("BIAS", "half_of(a)")
    assert "compile-error" in {each.rule for each in checker.report("host.py", program("", code=code)).findings}
    checker.marked("host.py", program("device_as_default_execution_space=True", code=code))


def test_a_header_is_found_through_the_include_path_and_excused_without_it(checker):
    checker.write("headers/bias.cuh", "#define BIAS 1\n")
    code = '#include "bias.cuh"\n' + CODE
    checker.marked("host.py", program('include_path="headers"', code=code))
    report = checker.report("host.py", program("include_path=device.folder", code=code))
    assert not report.findings
    assert "known only at run time" in report.kernels[0].reason


def test_code_that_is_linked_later_has_no_counts(checker):
    assert "only when it is linked" in checker.kernel("host.py", program(output="ltoir")).reason


def test_a_name_that_was_not_listed_is_not_found(checker):
    (finding,) = checker.report("host.py", program().replace('l("axpy<float>")', 'l("axpy<int>")')).findings
    assert (finding.rule, finding.span.text) == ("kernel-not-found", "axpy<int>")


def test_a_formatted_number_is_passed_by_the_launch(checker):
    text = """
    import numpy as np
    from cuda.core import LaunchConfig, Program, launch

    def scale(stream, address, gain):
        code = f'extern "C" __global__ void k(float* x) {{ x[threadIdx.x] *= {gain}; }}'
        kernel = Program(code, "c++").compile("cubin").get_kernel("k")
        launch(stream, LaunchConfig(grid=1, block=32), kernel, address)

    for gain in range(60):
        scale(stream, address, gain)
    """
    assert "kernel, address, np.float32(gain))" in checker.fixed("host.py", text, "recompile-per-value")[1]
