"""PyCUDA's `SourceModule` and `ElementwiseKernel`. PyCUDA is not installed."""

import pytest

from kernelsight.engine.report import Stage

HEAD = """
    import numpy as np
    import pycuda.driver as drv
    from pycuda import gpuarray
    from pycuda.compiler import SourceModule
    from pycuda.elementwise import ElementwiseKernel
"""
SHIFT = (
    HEAD
    + '''
    module = SourceModule("""
    __global__ void shift(float* out, const float* x, int by) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        out[i] = x[i] + by;
    }
    """)
    shift = module.get_function("shift")
    out, x = np.zeros(256, np.float32), np.ones(256, np.float32)
'''
)


def test_the_source_is_extern_c_unless_that_is_declined(checker):
    kernel = checker.kernel("host.py", SHIFT + "    shift(drv.Out(out), drv.In(x), np.int32(1), block=(64, 2, 1))")
    assert (kernel.binary.symbol, kernel.compiler[:4], kernel.passing) == ("shift", "nvcc", "bytes")
    assert [(each.grid, each.block, each.shared) for each in kernel.launches] == [((1, 1), (64, 2, 1), 0)]
    _, text = checker.fixed("host.py", SHIFT.replace('""")', '""", no_extern_c=True)'), "kernel-not-found")
    assert 'extern "C" __global__ void shift' in text


def test_a_checkout_of_pycuda_is_not_taken_for_the_users_code(checker):
    checker.write("pycuda/compiler.py", "class SourceModule: ...")
    assert checker.kernel("host.py", SHIFT).binary


def test_an_error_stands_in_the_string_and_options_reach_nvcc(checker):
    checker.write("headers/gain.cuh", "#define GAIN 2\n")
    checker.marked(
        "host.py",
        HEAD
        + """
    SourceModule(
        '#include "gain.cuh"\\n#include <cstdio>\\n'
        "__global__ void k(float* x) { x[0] = GAIN * BIAS * gian; }",
    #                                                       ^^^^ compile-error
        options=["-D", "BIAS=3", "-O3"], include_dirs=["headers"], no_extern_c=True,
    )
    """,
    )


def test_arguments_are_judged_as_pycuda_packs_them(checker):
    checker.marked(
        "host.py",
        SHIFT
        + """
    wide, on_device = np.ones(256), gpuarray.to_gpu(x)
    shift(drv.Out(out), on_device, np.int32(1), block=(256, 1, 1))
    shift(drv.mem_alloc(1024), on_device.gpudata, np.int32(1), block=(256, 1, 1))
    shift(drv.Out(out), drv.In(wide), np.int32(1), block=(256, 1, 1))
    #                          ^^^^ argument-mismatch
    shift(drv.Out(out), x, np.int32(1), block=(256, 1, 1))
    #                   ^ argument-mismatch
    shift(drv.Out(out), drv.In(x), 1, block=(256, 1, 1))
    #                              ^ argument-mismatch
    shift.prepare("PPi")
    shift.prepared_call((1, 1), (256, 1, 1), on_device.gpudata, on_device.gpudata, 1)
    """,
    )


@pytest.mark.parametrize(
    ("given", "mended"),
    [("drv.In(x), 1", "drv.In(x), np.int32(1)"), ("drv.In(x * np.ones(256)), np.int32(1)", ").astype(np.float32))")],
)
def test_an_argument_is_converted_inside_its_transfer(checker, given, mended):
    program = f"{SHIFT}    shift(drv.Out(out), {given}, block=(256, 1, 1))"
    assert mended in checker.fixed("host.py", program, "argument-mismatch")[1]


def test_a_narrow_integer_may_work_through_padding(checker):
    program = SHIFT.replace("int by", "size_t by") + "    shift(drv.Out(out), drv.In(x), np.int32(1), block=(8, 1, 1))"
    (finding,) = checker.report("host.py", program).findings
    assert (finding.rule, finding.severity) == ("argument-mismatch", "warning")


@pytest.mark.parametrize(
    "short", ["drv.mem_alloc(250 * 4)", "gpuarray.zeros(250, np.float32)", "drv.Out(out[:250].copy())"]
)
def test_the_dry_run_knows_the_size_of_each_kind_of_buffer(checker, short):
    checker.dry_runs = True
    program = f"{SHIFT}    shift({short}, drv.In(x), np.int32(1), block=(128, 1, 1), grid=(2, 1))"
    (finding,) = checker.report("host.py", program).findings
    assert (finding.severity, finding.span.text) == ("error", "out[i]")
    assert "`out[250]`, one past its end" in finding.message


def test_shared_memory_is_allowed_in_pycudas_words(checker):
    program = f"{SHIFT}    shift(drv.Out(out), drv.In(x), np.int32(1), block=(256, 1, 1), shared=65536)"
    _, text = checker.fixed("host.py", program, "launch-limit")
    assert "shift.set_attribute(drv.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, 65536)\nshift(" in text


def test_a_formatted_number_becomes_the_last_positional_argument(checker):
    program = (
        HEAD
        + """
    def scale(x, gain):
        module = SourceModule("__global__ void k(float* x) { x[threadIdx.x] *= %d; }" % gain)
        module.get_function("k")(x, block=(32, 1, 1))

    for gain in range(60):
        scale(gpuarray.zeros(32, np.float32), gain)
    """
    )
    _, text = checker.fixed("host.py", program, "recompile-per-value")
    assert '("k")(x, np.float32(gain), block=(32, 1, 1))' in text
    prepared = program.replace("(x, block=(32, 1, 1))", '.prepare("P").prepared_call((1, 1), (32, 1, 1), x.gpudata)')
    assert not any(each.fixes for each in checker.report("host.py", prepared, until=Stage.DONE).findings)


def test_an_elementwise_kernel_is_compiled_for_each_way_of_calling_it(checker):
    program = (
        HEAD
        + """
    fade = ElementwiseKernel("float a, const float *x, float *z", "z[i] = a * x[i] / 0.37", "fade")
    x = gpuarray.zeros(100, np.float32)
    fade(2, x, x)
    fade(2, x, x, slice=slice(0, 9))
    """
    )
    report = checker.report("host.py", program, until=Stage.COMPILED)
    assert sorted(each.signature for each in report.kernels if each.binary) == [
        "(float a, float *x, float *z, long start, long stop, long step)",
        "(float a, float *x, float *z, unsigned long n)",
    ]
    assert '"z[i] = a * x[i] / 0.37f"' in checker.fixed("host.py", program, "float64-promotion")[1]


def test_pycudas_own_headers_are_taken_from_the_environment(checker, monkeypatch):
    program = HEAD + '    ElementwiseKernel("pycuda::complex<float> *z", "z[i].re = 1")'
    report = checker.report("host.py", program)
    assert not report.findings
    assert "`pycuda-complex.hpp`" in report.kernels[0].reason
    header = "namespace pycuda { template <class T> struct complex { T re, im; }; }"
    checker.write("env/lib/python3.11/site-packages/pycuda/cuda/pycuda-complex.hpp", header)
    monkeypatch.setenv("VIRTUAL_ENV", str(checker.folder / "env"))
    assert checker.kernel("host.py").binary


def test_a_source_from_a_template_engine_has_a_reason_and_no_advice_to_record(checker):
    kernel = checker.kernel("host.py", HEAD + "    import engine\n    SourceModule(engine.render(type_name='float'))")
    assert "its source cannot be read" in kernel.reason
    assert "record" not in kernel.reason
