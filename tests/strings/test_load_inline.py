"""`torch.utils.cpp_extension.load_inline`. PyTorch is not installed."""

import pytest

from kernelsight.engine.report import Stage

HEAD = "from torch.utils.cpp_extension import load_inline\n"
KERNEL = '''kernel = """
template <typename T> __global__ void gather(const T* a, T* out, int64_t n, int64_t w) {
    int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i / w] * a[i % w];
}
"""
'''
LAUNCH = '''launch = """
torch::Tensor run(torch::Tensor a, int64_t n, int64_t w) {
    auto out = torch::zeros_like(a);
    AT_DISPATCH_FLOATING_TYPES(a.scalar_type(), "gather", ([&] {
        gather<scalar_t><<<(n + 127) / 128, 128>>>(a.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), n, w);
    }));
    return out;
}
"""
'''
LOAD = 'load_inline("m", "torch::Tensor run(torch::Tensor, int64_t, int64_t);", [kernel, launch], functions=["run"])\n'


def loading(code, more=""):
    return f'{HEAD}load_inline(name="m", cpp_sources="", cuda_sources="""{code}""", {more})\n'


def test_the_sources_are_joined_and_their_host_code_instantiates_and_launches(checker):
    kernels = checker.report("host.py", HEAD + KERNEL + LAUNCH + LOAD, until=Stage.COMPILED).kernels
    assert sorted(each.label for each in kernels if each.binary) == ["gather<double>", "gather<float>"]
    assert {(each.span.line, each.launches[0].block) for each in kernels} == {(2, (128,))}


def test_a_conditional_fix_asserts_in_the_string_and_leaves_the_python_alone(checker):
    fix, text = checker.fixed("host.py", HEAD + KERNEL + LAUNCH + LOAD, "wide-index")
    assert "needs" in fix.title
    assert text.startswith(HEAD) and text.endswith(LOAD)
    assert "assert(" in text.partition("launch =")[2]


def test_assert_needs_no_header_of_the_users(checker):
    code = "__global__ void k(int* x) { *x = 1; }\nvoid run(int* x) { assert(x); k<<<1, 1>>>(x); }"
    assert not checker.marked("host.py", loading(code, "no_implicit_headers=True")).kernels[0].notes


def test_no_launch_is_edited_while_another_extension_has_the_kernel_too(checker):
    other = 'load_inline("other", "", [kernel, "void f(float* a) { gather<<<1, 1>>>(a, a, 1, -1); }"])\n'
    findings = checker.report("host.py", HEAD + KERNEL + LAUNCH + LOAD + other, until=Stage.DONE).findings
    fixes = [fix for each in findings for fix in each.fixes]
    assert "wide-index" in {each.rule for each in findings}
    assert not any(fix.safe or any("assert(" in edit.text for edit in fix.edits) for fix in fixes)


def test_pytorchs_flags_come_first_and_the_users_can_take_them_back(checker):
    code = "#include <cuda_fp16.h>\n__global__ void k(__half* x) { x[0] = x[1] + x[2]; }"
    (error,) = checker.report("host.py", loading(code)).findings
    assert (error.rule, error.span.line, error.span.text) == ("compile-error", 2, "+")
    checker.marked("host.py", loading(code, 'extra_cuda_cflags=["-O3 -U__CUDA_NO_HALF_OPERATORS__"]'))


def test_the_users_flags_change_the_counts_and_one_for_this_machine_is_no_doubt(checker):
    code = "__global__ void k(float* x) { x[threadIdx.x] = sinf(x[0]); }"
    plain = checker.kernel("host.py", loading(code))
    fast = checker.kernel("host.py", loading(code, 'extra_cuda_cflags=["--use_fast_math", f"-arch=sm_{gpu()}"]'))
    assert fast.binary.instructions < plain.binary.instructions / 2
    assert not fast.rests_on


def test_with_flags_that_cannot_be_read_an_error_is_only_a_reason(checker):
    report = checker.report("host.py", loading("__global__ void k(int* x) { *x = SIZE; }", "extra_cuda_cflags=flags()"))
    assert not report.findings
    assert report.kernels[0].reason.startswith("if its other options change nothing")


def test_the_dry_run_takes_the_launch_in_the_string(checker):
    checker.dry_runs = True
    code = """
__global__ void flip(float* x) {
    __shared__ float tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    x[threadIdx.x] = tile[63 - threadIdx.x];
}
void run(torch::Tensor x) { flip<<<1, 64>>>(x.data_ptr<float>()); }
"""
    assert "    __syncthreads();\n    x[threadIdx.x] = tile" in checker.fixed("host.py", loading(code), "data-race")[1]


def test_a_source_counts_for_its_own_file_where_a_helper_elsewhere_loads_it(checker):
    checker.write("utils.py", HEAD + 'def load(source):\n    return load_inline("m", "", "#define A 2\\n" + source)\n')
    text = 'from utils import load\nload("__global__ void k(float* x) { x[0] = x[1] / 0.37 + A; }")\n'
    assert "x[1] / 0.37f" in checker.fixed("lecture.py", text, "float64-promotion")[1]
    assert not any(each.binary for each in checker.report("utils.py").kernels)


def test_a_kernel_among_the_host_sources_is_not_clean(checker):
    kernel = checker.kernel("host.py", f'{HEAD}load_inline("m", "__global__ void k() {{}}")\n')
    assert kernel.reason.startswith("its kernels are in `cpp_sources`")


@pytest.mark.parametrize("sources", ["", 'cuda_sources="int version() { return 1; }"'])
def test_an_extension_with_no_kernel_gives_nothing(checker, sources):
    report = checker.report("host.py", f'{HEAD}load_inline("m", "int one() {{ return 1; }}", {sources})\n')
    assert not report.kernels and not report.findings
