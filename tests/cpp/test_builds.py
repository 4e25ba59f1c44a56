"""Flags and architectures come from the text of a build, and a file is compiled as its build would."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelsight.engine.report import Stage
from kernelsight.frontends.api import Context
from kernelsight.frontends.cuda_cpp import targets
from kernelsight.frontends.cuda_cpp.builds import scripts
from kernelsight.frontends.cuda_cpp.options import DEFAULT_FLAGS, options_for
from kernelsight.frontends.cuda_cpp.plan import plan
from kernelsight.model.machine import Target
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source
from support.checking import clean

KERNEL = "__global__ void k(float* a) { a[0] = 1; }\n"
HOPPER = Target("sm_90", "gpu")


def context(target=HOPPER):
    return Context(Snapshot(), Settings(), target)


def options(checker, files, name="src/k.cu"):
    for path, text in {".git": "", name: KERNEL, **files}.items():
        checker.write(path, text)
    source = Snapshot().read(checker.folder / name)
    found = options_for(source, source, context())
    return found._replace(flags=[flag.replace(f"{checker.folder}/", "") for flag in found.flags])


MAKEFILE = """
include common.mk
NVCC := $(shell which nvcc)
TILE ?= 16
FLAGS += -DTILE=$(TILE) -DREVISION=$(shell touch ran) \\
    --use_fast_math  # -DCOMMENT
ifeq ($(DEBUG),1)
FLAGS += -G
else
FLAGS += -DNDEBUG
endif
ifeq ($(shell uname),Linux)
FLAGS += -DPERHAPS
endif
other: src/other.cu
\t$(NVCC) $(FLAGS) -DOTHER $< -o $@
k: src/k.cu
\t@mkdir -p out && $(NVCC) $(FLAGS) -gencode arch=compute_90a,code=sm_90a -ccbin ./evil $^ -o $@
"""
CMAKE = """
project(demo LANGUAGES CXX CUDA)
option(FAST "" ON)
option(CHECKED "" OFF)
set(CMAKE_CUDA_ARCHITECTURES 80 90a-real)
set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} -DTILE=16")  # (-DCOMMENT
if(CHECKED)
  add_compile_options(-G)
elseif(FAST)
  list(APPEND OPTIONS --use_fast_math)
endif()
if(SOMETHING_FOUND)
  add_definitions(-DPERHAPS)
endif()
add_library(other src/other.cu)
target_compile_definitions(other PRIVATE OTHER)
if(WITH_KERNELS)
  add_library(k src/k.cu)
endif()
target_include_directories(k PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/inc>)
target_compile_definitions(k PRIVATE NDEBUG REVISION=${REVISION} $<$<CONFIG:Debug>:DEBUG>)
target_compile_options(k PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${OPTIONS}>" $<$<COMPILE_LANGUAGE:CXX>:-O1>)
"""
SETUP = """
import os
open("ran", "w")
here = os.path.dirname(os.path.abspath(__file__))
def shared(given):
    flags = [*given, f"-DREVISION={revision()}"]
    if os.getenv("DEBUG"):
        flags.append("-G")
    return flags
if HIP_BUILD:
    nvcc = ["-DHIP"]
else:
    nvcc = shared(["--use_fast_math"]) + ["-DNDEBUG"]
nvcc += ["-gencode", "arch=compute_90a,code=sm_90a"]
setup(ext_modules=[
    CUDAExtension("other", ["src/other.cu"], extra_compile_args={"nvcc": ["-DOTHER"]}),
    CUDAExtension("k", sources=["src/k.cu"], include_dirs=[os.path.join(here, "inc")],
                  define_macros=[("TILE", 16)], extra_compile_args={"cxx": ["-O1"], "nvcc": nvcc}),
])
"""
BUILDS = {"Makefile": MAKEFILE, "CMakeLists.txt": CMAKE, "setup.py": SETUP}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("script", BUILDS)
def test_the_plain_flags_of_a_script_are_read_and_nothing_is_run(checker, script, ending):
    text = ("\ufeff" + BUILDS[script].lstrip("\n").replace("\n", ending)).encode()
    found = options(checker, {script: text, "common.mk": "FLAGS = -Iinc -std=c++11\n"})
    assert sorted(found.flags) == ["--use_fast_math", "-DNDEBUG", "-DTILE=16", "-Iinc"]
    assert "sm_90a" in found.architectures
    assert f"../{script}" in found.notes[0] and "--use_fast_math" in found.notes[0]
    assert not (checker.folder / "ran").exists()


@settings(max_examples=150)
@given(script=st.sampled_from(sorted(BUILDS)), cuts=st.lists(st.tuples(st.integers(0, 900), st.integers(0, 40))))
def test_a_script_that_is_half_written_raises_nothing(tmp_path_factory, script, cuts):
    text, folder = BUILDS[script], tmp_path_factory.getbasetemp() / "nowhere"
    for start, length in cuts[:4]:
        text = text[:start] + text[start + length :]
    command = scripts.command_for(folder / "k.cu", Snapshot({folder / script: Source(folder / script, text)}))
    assert command is None or not any("\0" in word for word in command.words)


def test_a_file_that_no_rule_names_gets_what_all_rules_have(checker):
    found = options(checker, {"Makefile": MAKEFILE.encode(), "common.mk": ""}, "src/new.cu")
    assert found.flags == ["-DTILE=16", "--use_fast_math", "-DNDEBUG"]


def test_a_flag_that_both_branches_of_an_undecided_condition_give_is_kept(checker):
    text = b"ifeq ($(shell gpu),)\nF = -O3 -DA\nelse\nF = -DB -O3\nendif\n%: %.cu\n\tnvcc $(F) $<\n"
    assert options(checker, {"Makefile": text}).flags == ["-O3"]


def test_a_script_that_loads_the_file_gives_its_flags(checker):
    loader = 'load(name="k", sources=["k.cu"], extra_cuda_cflags=["-O3", "--use_fast_math"])\n'
    assert options(checker, {"src/bench.py": loader}).flags == ["-O3", "--use_fast_math"]


def test_default_flags_are_said_to_be_assumed_until_some_are_given(checker):
    assert options(checker, {}).notes == [DEFAULT_FLAGS]
    assert not options(checker, {"src/k.cu": f"// kernelsight: flags -DA\n{KERNEL}"}).notes


def test_clangs_spellings_in_a_database(checker):
    words = "ccache clang++-18 -x cuda --cuda-gpu-arch=sm_90a -ffast-math -ffp-contract=off -fgpu-rdc -std=gnu++2a"
    words += " -iquote inc -Xcuda-ptxas -O2 -Xarch_host -DHOST -c src/k.cpp"
    entry = {"directory": ".", "file": "src/k.cpp", "command": words}
    found = options(checker, {"compile_commands.json": json.dumps([entry])}, "src/k.cpp")
    assert " ".join(found.flags[2:]) == "--use_fast_math -fmad=false -rdc=true -std=c++20 -Iinc -Xptxas=-O2"
    assert found.architectures == ("sm_90a",) and "clang" in found.notes[0]


@pytest.mark.parametrize(
    ("line", "target", "wanted"),
    [
        ("// kernelsight: flags -arch=sm_90a", "sm_90", "sm_90a"),
        ("// kernelsight: flags -arch=sm_90a", "sm_80", "sm_80"),
        ("// kernelsight: flags -gencode arch=compute_100f,code=sm_100f", "sm_100", "sm_100f"),
        ("#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n#endif", "sm_90", "sm_90a"),
        ("", "sm_90", "sm_90"),
    ],
)
def test_a_variant_of_the_target_is_taken_where_it_is_asked_for(checker, line, target, wanted):
    source = Snapshot().read(checker.write("k.cu", f"{line}\n{KERNEL}"))
    (build,) = plan(source, context(Target(target, "gpu")))
    assert build.kernels[0].target.arch == wanted


FENCE = '__global__ void k(float* a) { asm volatile("wgmma.fence.sync.aligned;"); a[0] = 1; }\n'


def test_an_instruction_of_the_variant_gets_it_by_need(checker):
    kernel = checker.kernel("k.cu", FENCE)
    assert kernel.binary and kernel.target.arch == kernel.recipe.arch == "sm_90a"
    assert targets.note("sm_90a", HOPPER) in kernel.notes


def test_another_gpus_code_is_an_error_unless_the_build_is_for_that_gpu(checker):
    assert checker.report("k.cu", FENCE, arch="sm_80").findings[0].rule == "compile-error"
    checker.write("Makefile", b"k: k.cu\n\tnvcc -arch=sm_90a k.cu\n")
    report = checker.report("k.cu", arch="sm_80", until=Stage.COMPILED)
    assert not report.findings and report.kernels[0].target.arch == "sm_90a"
    assert any("cannot run there" in note for note in report.kernels[0].notes)


def test_a_source_that_others_include_goes_through_the_outermost_even_a_cpp_file(checker):
    checker.write(".git", "")
    checker.write(
        "app.cpp", 'typedef double real;\n#include "parts/all.cu"\n__global__ void own(real* a) { *a = 0; }\n'
    )
    checker.write("parts/all.cu", '#include "one.cu"\nvoid go(real* a) { one<<<1, 96>>>(a); }\n')
    checker.write("parts/one.cu", "__global__ void one(real* a) { *a = 1; }\nvoid f(real* a) { one<<<1, 32>>>(a); }\n")
    kernel = checker.kernel("parts/one.cu")
    assert kernel.signature == "(double*)" and "Compiled through app.cpp." in kernel.notes
    assert sorted(launch.threads for launch in kernel.launches) == [32, 96]
    assert checker.kernel("app.cpp").binary


def test_a_cpp_file_that_only_speaks_of_kernels_is_not_cuda(checker):
    text = """
        #ifndef __global__
        #define __global__
        #endif
        const char* source = "__global__ void k() {}";  // k<<<1, 1>>>();
        """
    assert plan(Source(checker.folder / "host.cpp", clean(text)), context()) == []
