"""Small projects, compiled with no set-up."""

import json
import re
import subprocess
import sys

import pytest

from kernelsight.engine.report import Stage
from kernelsight.model.jobs import NvccJob
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import apply_edits
from kernelsight.toolchain import tools
from kernelsight.toolchain.nvcc import compile_with_nvcc
from kernelsight.toolchain.process import Limits
from support.checking import command_line


def compiled(checker, name, text=None, **settings):
    return checker.report(name, text, until=Stage.COMPILED, **settings)


def counted(report):
    """The readable name of each kernel that has counts."""
    return sorted(k.signature.partition("(")[0] or k.name for k in report.kernels if k.binary)


def plain_nvcc(folder, *arguments):
    """Registers and instructions by symbol, from nvcc and nvdisasm alone."""
    command = [tools.find("nvcc"), "-arch=sm_90", "-cubin", "-Xptxas=-v", "-o", "plain.cubin", *arguments]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    sass = subprocess.check_output([tools.find("nvdisasm"), "-c", "plain.cubin"], cwd=folder, text=True)
    parts = re.split(r"\.section\s+\.text\.(\w+),", sass)
    counts = {
        symbol: len(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?!NOP)\S", code))
        for symbol, code in zip(parts[1::2], parts[2::2], strict=True)
    }
    used = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log, re.DOTALL)
    return {symbol: (int(registers), counts[symbol]) for symbol, registers in used}


def test_a_project_configured_by_cmake_gets_the_counts_of_its_build(checker):
    checker.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.24)
        project(waves CUDA)
        add_library(waves OBJECT src/waves.cu)
        target_include_directories(waves PRIVATE "tuning/for big")
        target_include_directories(waves SYSTEM PRIVATE vendor)
        target_compile_definitions(waves PRIVATE STEPS=3 LABEL="two words")
        target_compile_options(waves PRIVATE --use_fast_math "SHELL:-Xptxas -O2" "SHELL:-Xcompiler -fPIC")
        """,
    )
    checker.write("src/decoy/tuning.h", "#error the nearer header is not the build's\n")
    checker.write("tuning/for big/tuning.h", "constexpr int WIDTH = 64;\n")
    checker.write("vendor/gain.h", "#define GAIN 3.0f\n")
    checker.write(
        "src/waves.cu",
        """
        #include "tuning.h"
        #include <gain.h>
        static_assert(sizeof(LABEL) == 10, "");
        __global__ void waves(float* a) {
            for (int step = 0; step < STEPS; step++) a[threadIdx.x * WIDTH] = GAIN / sinf(a[step]);
        }
        """,
    )
    configure = ["-Bbuild", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_CUDA_ARCHITECTURES=80"]
    configure += [f"-DCMAKE_CUDA_COMPILER={tools.find('nvcc')}"]
    subprocess.run([sys.executable, "-m", "cmake", *configure], cwd=checker.folder, check=True, capture_output=True)
    binary = checker.kernel("src/waves.cu").binary
    flags = ["-Ituning/for big", "-Ivendor", "-DSTEPS=3", '-DLABEL="two words"', "--use_fast_math", "-Xptxas=-O2"]
    expected = plain_nvcc(checker.folder, *flags, "src/waves.cu")
    assert {binary.symbol: (binary.resources.registers, binary.instructions)} == expected


@pytest.fixture
def templates(checker):
    checker.write("Makefile", "")
    checker.write("include/math.h", "#error this must not hide the system's header\n")
    checker.write("include/ops.h", "#pragma once\ntemplate <class T> __device__ T twice(T v) { return v + v; }\n")
    checker.write(
        "include/fill.cuh",
        """
        #pragma once
        #include "ops.h"
        namespace lib {
        template <class T, int N>
        __global__ void fill(T* a) { a[threadIdx.x] = twice(a[N]) * SCALE; }
          template <typename T, bool Flip> __global__ void spare(T* a) { a[Flip] = 1; }
        }
        """,
    )
    checker.write(
        "src/main.cu",
        """
        #include <math.h>
        #define SCALE 3
        #include <fill.cuh>
        __global__ void own(int* a) { a[0] = twice(a[1]); }
        void run(float* f, double* d) {
            lib::fill<float, 4><<<1, 64>>>(f);
            lib::fill<double, 8><<<1, dim3(16, 8)>>>(d);
        }
        """,
    )
    return checker


def test_a_header_shows_each_instantiation_of_its_includer(templates):
    report = compiled(templates, "include/fill.cuh")
    assert not report.findings
    blocks = {k.signature: [launch.block for launch in k.launches] for k in report.kernels if k.binary}
    assert blocks == {"lib::fill<float, 4>(float*)": [(64,)], "lib::fill<double, 8>(double*)": [(16, 8)]}


def test_a_template_with_no_instantiation_can_be_pinned_in_unsaved_text(templates):
    report = compiled(templates, "include/fill.cuh")
    (spare,) = (subject for subject in report.subjects if subject.kernel.name == "spare")
    assert "nothing instantiates" in spare.kernel.reason
    edited = apply_edits(spare.pins[0].edits)
    source = edited[report.source.path]
    assert "\n  // kernelsight: instantiate spare<float, true>\n  template" in source.text
    after = templates.loop.run_until_complete(templates.engine.analyse(source, Snapshot(edited), until=Stage.COMPILED))
    sources = {k.signature: k.signature_source for k in after.kernels if k.binary}
    assert sources["lib::spare<float, true>(float*)"] == "pinned"
    assert sources["lib::fill<float, 4>(float*)"] == "declared"


def test_a_header_of_device_functions_has_the_includers_kernels_unlisted(templates):
    report = compiled(templates, "include/ops.h")
    assert not report.kernels
    assert sorted(each.kernel.name for each in report.subjects if each.kernel.binary) == ["fill", "fill", "own"]


def test_check_of_a_file_reports_its_headers_kernels_once(templates):
    done = command_line("check", "--arch=sm_90", "--format=json", "src/main.cu", cwd=templates.folder)
    names = {file["path"]: [k["name"] for k in file["kernels"]] for file in json.loads(done.stdout)["files"]}
    assert names == {"src/main.cu": ["own"], "include/fill.cuh": ["fill", "fill", "spare"]}


def test_an_error_in_a_header_shows_at_its_include(templates):
    header = templates.write("include/ops.h", "template <class T> __device__ T twice(T v) { return v + w; }\n")
    for name, written in (("src/main.cu", "<fill.cuh>"), ("include/fill.cuh", '"ops.h"')):
        finding = compiled(templates, name).findings[0]
        assert finding.span.text == written
        assert (finding.related[0].span.path, finding.related[0].span.text) == (header, "w")


EXTENSION = """
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <vector>
#define CHECK(x) TORCH_CHECK(x.is_cuda(), #x " must be on the GPU")
static torch::Tensor workspace;
struct Shape { int64_t rows, columns; };
struct Plan { torch::Tensor kept; };
namespace {
template <typename scalar_t> __device__ scalar_t gate(scalar_t v) { return v > -INFINITY ? v : v / 8; }
template <typename scalar_t>
__global__ void leaky(const scalar_t* in, scalar_t* out, Shape shape) {
    const int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < shape.rows) out[i] = gate(in[i]);
}
template <int Width> __global__ void clear(uint8_t* mask) { mask[threadIdx.x * Width] = 0; }
__global__ void indexed(torch::PackedTensorAccessor32<float, 1> a) { a[threadIdx.x] = 0; }
}
template <int Width> void wipe(torch::Tensor mask) { clear<Width * 2><<<1, 32>>>(mask.data_ptr<uint8_t>()); }
torch::Tensor forward(torch::Tensor in) {
    CHECK(in);
    auto out = torch::empty_like(in);
    const int threads = 256;
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(in.scalar_type(), "leaky", ([&] {
        leaky<<<(in.numel() + threads - 1) / threads, threads, 0, at::cuda::getCurrentCUDAStream()>>>(
            in.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), Shape{in.numel(), 1});
    }));
    wipe<4>(out);
    return out;
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &forward); }
"""


@pytest.mark.parametrize("compiler", ["nvcc", "NVRTC"])
def test_a_pytorch_extension_compiles_without_torch(checker, monkeypatch, compiler):
    if compiler == "NVRTC":
        monkeypatch.setenv("NVCC_CCBIN", str(checker.folder / "no-such-compiler"))
    report = compiled(checker, "leaky.cu", EXTENSION)
    assert not report.findings
    stand_ins = ["indexed", "leaky<c10::Half>"] if compiler == "nvcc" else []
    assert counted(report) == sorted(["clear<8>", "leaky<double>", "leaky<float>", *stand_ins])
    for kernel in report.kernels:
        assert "device-only slice" in kernel.notes[0]
        assert kernel.compiler.startswith(compiler) if kernel.binary else "torch/extension.h" in kernel.reason
    assert sorted(k.name for k in report.kernels if not k.binary) == ([] if stand_ins else ["indexed", "leaky"])
    assert {launch.threads for k in report.kernels if k.name == "leaky" for launch in k.launches} == {256}


@pytest.mark.parametrize(("right", "wrong"), [("gate(in[i])", "gate(in[j])"), ("int64_t rows", "j rows")])
def test_an_error_in_device_code_shows_although_torch_is_missing(checker, right, wrong):
    report = compiled(checker, "leaky.cu", EXTENSION.replace(right, wrong))
    assert [(each.rule, each.span.text) for each in report.findings] == [("compile-error", "j")]
    assert report.kernels and not counted(report)


HOST = """
template <class T> static __global__ void scale(T* a, T by) { a[threadIdx.x] /= by; }
int main() {
    float* a;
    cudaMalloc(&a, 128);
    scale<<<1, 32>>>(a, 2.0f);
    CALL();
}
"""


def test_a_typo_in_host_code_is_an_error_and_the_slice_has_the_whole_files_counts(checker):
    whole = checker.kernel("host.cu", HOST.replace("CALL", "cudaDeviceSynchronize"))
    report = compiled(checker, "host.cu", HOST.replace("CALL", "cudaDeviceSynchronise"))
    assert [each.span.text for each in report.findings] == ["cudaDeviceSynchronise"]
    (sliced,) = report.kernels
    assert (sliced.binary.instructions, sliced.binary.resources) == (whole.binary.instructions, whole.binary.resources)
    assert sliced.notes[1:] == whole.notes and "host code has errors" in sliced.notes[0]


def test_a_removed_api_is_a_note_and_no_error(checker):
    report = compiled(checker, "host.cu", HOST.replace("CALL", "cudaBindTexture"))
    assert not report.findings
    assert counted(report) == ["scale<float>"]
    assert "`cudaBindTexture`" in report.kernels[0].notes[0]


def test_a_misspelt_header_is_an_error(checker):
    checker.write("helpers.h", "")
    report = compiled(checker, "host.cu", '#include "helprs.h"\n__global__ void k(int* a) { *a = 1; }\n')
    assert [each.span.text for each in report.findings] == ['"helprs.h"']


def test_kernels_in_every_spelling_are_found_and_a_librarys_are_not(checker):
    report = compiled(
        checker,
        "many.cu",
        """
        #include <cooperative_groups.h>
        #include <cub/block/block_reduce.cuh>
        #include <cub/util_device.cuh>
        #include <cuda_fp16.h>
        #define KERNEL extern "C" __global__
        #define MAKE(name, op) __global__ void name(int* a) { a[0] = a[1] op a[2]; }
        MAKE(made_add, +)
        KERNEL void marked(half* a) { a[0] = __hadd(a[1], a[2]); }
        extern __device__ int elsewhere(int);
        namespace outer::inner {
        __global__ void twin(int* a) { asm("mov.u32 %0, %%laneid;" : "=r"(a[0])); }
        __global__ void twin(float* a) { a[cooperative_groups::this_thread_block().thread_rank()] = 1; }
        }
        static __global__ void __launch_bounds__(128, 2) bounded(int* a) {
            a[0] = cub::BlockReduce<int, 128>().Sum(elsewhere(a[threadIdx.x]));
        }
        #ifdef NEVER
        __global__ void excluded() {}
        #endif
        void run(int* i, float* f) {
            bounded<<<1, 128>>>(i);
            outer::inner::twin<<<1, 32>>>(i);
            outer::inner::twin<<<1, 64>>>(f);
        }
        """,
    )
    assert not report.findings
    assert [(k.name, k.span.text, bool(k.binary)) for k in report.kernels] == [
        (name, name, name != "excluded") for name in ("made_add", "marked", "twin", "twin", "bounded", "excluded")
    ]
    assert [[launch.threads for launch in k.launches] for k in report.kernels[2:5]] == [[32], [64], [128]]
    assert report.kernels[4].binary.resources.max_threads == 128
    assert "-rdc=true" in report.kernels[4].notes[0]


def test_headers_that_are_not_gathered_see_the_same_files(checker):
    checker.write("once.h", "#pragma once\nstruct Once {}; // a comment\n")
    checker.write("by_macro.h", '#include "once.h"\n')
    checker.write("twice.h", "__global__ void NAME(int* a) { *a = 1; }\n")
    text = """
        #include "once.h"
        #define HEADER "by_macro.h"
        #include HEADER
        #define NAME first
        #include "twice.h"
        #undef NAME
        #define NAME second
        #include "twice.h"
        """
    assert not compiled(checker, "main.cu", text).findings
    assert counted(compiled(checker, "twice.h")) == ["first", "second"]


def test_nothing_in_a_workspace_becomes_a_command(checker):
    mark = checker.folder / "ran"
    folder = f"a $(touch {mark}) `touch {mark}` 'é'; b"
    compiler = checker.write("compiler", f"#!/bin/sh\ntouch {mark}\n")
    compiler.chmod(0o755)
    starting = ["-ccbin", str(compiler), "-Xcompiler", f"-wrapper,{compiler}", f"-Xptxas=-O2;{compiler}"]
    entry = {"directory": ".", "file": f"{folder}/k.cu"}
    entry["arguments"] = [str(compiler), *starting, f'-DTEXT="$({compiler})`{compiler}`"', "-I", f"{folder}/inc"]
    checker.write("compile_commands.json", json.dumps([entry]))
    checker.write("kernelsight.toml", f"flags = {json.dumps([*starting, '-DFROM_SETTINGS=2'])}\n")
    checker.write(f"{folder}/inc/one.h", "#define ONE 1\n")
    text = "#include <one.h>\n__global__ void k(char* a) { a[ONE] = TEXT[FROM_SETTINGS + FROM_USER]; }\n"
    kernel = checker.kernel(f"{folder}/k.cu", text, flags=["-DFROM_USER=1"])
    assert kernel.binary and "is not used" in kernel.notes[0]
    assert not mark.exists()


def test_limits_and_a_nul_byte_are_clear_reasons(checker):
    text = "__global__ void k(int* a) { *a = 41; }\n"
    assert "`timeout` setting" in checker.kernel("slow.cu", text, timeout=0.01).reason
    assert "`memory` setting" in checker.kernel("large.cu", text, memory=40).reason
    assert "line 2 holds a NUL byte" in checker.kernel("nul.cu", text.encode() + b"\0\n").reason


def test_a_forced_header_is_read_whatever_its_name(checker):
    header = checker.write(f"$(touch {checker.folder}/ran).h", "#define ONE 1\n")
    main, text = checker.folder / "k.cu", "__global__ void k(int* a) { *a = ONE; }\n"
    assert checker.kernel(main.name, text, flags=["-include", str(header)]).binary
    job = NvccJob(main, ((main, text),), (f"-include={header}",), "sm_90")
    assert checker.loop.run_until_complete(compile_with_nvcc(job, Limits(90))).cubin
    assert not (checker.folder / "ran").exists()


def test_a_header_goes_through_one_of_the_files_that_instantiate_it_explicitly(checker):
    checker.write("a_dispatch.cu", '#include "fill.cuh"\nvoid run(float* x) { fill_case<1>(x); fill_case<2>(x); }\n')
    for value in (1, 2):
        checker.write(f"instances/fill_{value}.cu", f'#include "../fill.cuh"\nFILL_CASE({value});\n')
    checker.write("CMakeLists.txt", "")
    text = """
        template <int V> __global__ void fill(float* x) {
        #ifdef EVEN_ONLY
            if (threadIdx.x % 2 == 0) {
        #else
            if (threadIdx.x < 8) {
        #endif
                x[threadIdx.x] = V;
            }
        }
        template <int V> void fill_case(float* x) { fill<V><<<1, 32>>>(x); }
        #define FILL_CASE(V) template void fill_case<V>(float*)
        extern FILL_CASE(1);
        extern FILL_CASE(2);
    """
    kernel = checker.kernel("fill.cuh", text)
    assert kernel.binary and kernel.signature == "fill<1>(float*)"
    assert "Compiled through fill_1.cu." in kernel.notes
