"""A macro, a constant or a template parameter of CUDA C++ becomes a parameter."""

import pytest

from kernelsight.model.text import apply_edits
from support.checking import clean
from support.parameters import passed, refusal

LOOP = "for (int k = 0; k < {}; ++k) x[threadIdx.x] += k + 1;"
STEPS = LOOP.format("‸STEPS")
KERNEL = f"__global__ void iterate(int* x) {{ {STEPS} }}\n"
GO = "iterate<<<1, 4>>>(x);"


def program(top, body=GO, **more):
    main = f'int main() {{\n    int* x;\n    cudaMallocManaged(&x, 64);\n    {body}\n    printf("%d", x[3]);\n}}\n'
    files = {name.replace("_", "."): clean(text) for name, text in more.items()}
    return {"main.cu": f"#include <cstdio>\n{clean(top)}\n{main}", **files}


CASES = {
    "shadowed": (program(f"constexpr int STEPS = 4;\n{KERNEL}", f"const int STEPS = 9; {GO}"), "(x, ::STEPS)"),
    "shadowed by a parameter": (
        program(f"const short STEPS = 4;\n{KERNEL}void run(int* x, int STEPS) {{ {GO} }}", "run(x, 9);"),
        "(x, ::STEPS)",
    ),
    "shadowed by a structured binding or a capture": (
        program(
            f"constexpr int STEPS = 4;\n{KERNEL}struct P {{ int a, b; }};",
            f"[=, STEPS = 8] {{ {GO} }}(); auto [STEPS, b] = P{{7, 8}}; {GO}",
        ),
        "(x, ::STEPS); }();",
    ),
    "an enumerator that picks an overload": (
        program(
            "enum Mode { A, B };\n__device__ int f(int) { return 1; }\n__device__ int f(Mode) { return 2; }\n"
            "__global__ void iterate(int* x) { x[threadIdx.x] = f(‸B); }"
        ),
        "Mode b)",
    ),
    "in two namespaces": (
        program(
            f"namespace a {{ enum {{ STEPS = 4 }};\n{KERNEL}}}\n"
            f"namespace b {{ const int STEPS = 9;\n__global__ void iterate(int* x) {{ *x = 1; }}\n"
            f"void run(int* x) {{ {GO} }} }}",
            f"a::{GO} b::run(x);",
        ),
        "a::iterate<<<1, 4>>>(x, a::STEPS)",
    ),
    "of a class": (
        program(
            f"struct Plan {{ static constexpr int kNumSteps = 4; }};\n{KERNEL.replace('‸STEPS', 'Plan::‸kNumSteps')}"
        ),
        "k < num_steps;",
    ),
    "a bare macro that is one operand": (program(f"#define STEPS 2 * 2 + 1\n{KERNEL}"), "(x, STEPS)"),
    "a name that a macro needs": (
        program(f"const int steps = 7;\n#define MORE steps\n#define STEPS 4\n{KERNEL.replace('k + 1', 'MORE')}"),
        "int steps_value",
    ),
    "a name that is a macro": (program(f"#define steps 7\n#define STEPS 4\n{KERNEL}"), "int steps_value"),
    "a wrapper and a local of its name": (
        program(
            f"#define STEPS 4\n{KERNEL}void iterate(int* x, int, int) {{ {GO} }}\n"
            "int twice(int iterate) { return 2 * iterate; }",
            "iterate(x, twice(1), 2);",
        ),
        "iterate(x, twice(1), 2);",
    ),
    "a helper of another kernel too": (
        program(
            f"namespace n {{ constexpr int STEPS = 4;\n__device__ void add(int* x) {{ {STEPS} }} }}\n"
            "__global__ void iterate(int* x) { (n::add(x)); }\n__global__ void other(int* x, int STEPS) { n::add(x); }",
            f"{GO} other<<<1, 4>>>(x, 9);",
        ),
        "n::add(x, n::STEPS)",
    ),
    "a template's default": (
        program(
            f"namespace n {{ constexpr int USUAL = 3;\ntemplate <int STEPS = USUAL>\n{KERNEL}}}",
            "const int USUAL = 9; n::iterate<><<<1, 4>>>(x); n::iterate<USUAL><<<1, 4>>>(x);",
        ),
        "n::iterate<<<1, 4>>>(x, n::USUAL); n::iterate<<<1, 4>>>(x, USUAL);",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_launch_passes_what_the_kernel_had(checker, case):
    files, then = CASES[case]
    assert then in passed(checker, files)[1]


def test_a_launch_is_found_through_an_umbrella_header(checker):
    files = program(
        '#include "all.cuh"',
        f"dsp::{GO}",
        all_cuh='#pragma once\n#include "series.cuh"\n',
        series_cuh=f"#pragma once\nnamespace dsp {{\nconstexpr int STEPS = 8;\nstatic {KERNEL}}}\n",
        warm_cu=f'#include "series.cuh"\nusing namespace dsp;\nvoid warm(int* x) {{ {GO} }}\n',
        apart_cu=f"static __global__ void iterate(int* x) {{}}\nvoid apart(int* x) {{ {GO} }}\n",
    )
    _, text = passed(checker, files, verify=True)
    assert text.count("(x, dsp::STEPS)") == 2
    assert f"void apart(int* x) {{ {GO} }}" in text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_what_needed_a_constant_expression_is_rewritten(checker, newline):
    kernel = f"""
        template <int STEPS>
        __global__ void iterate(int* x) {{
            static_assert(STEPS % 2 == 0, "in pairs");
            static constexpr int HALF = STEPS / 2;
            static_assert(HALF < 9);
        #pragma unroll HALF
            {STEPS}
            if constexpr (HALF > 1) x[threadIdx.x] *= 2;
        }}
    """
    source = program(kernel, "iterate<4><<<1, 4>>>(x); // é")["main.cu"].replace("\n", newline)
    _, text = passed(checker, {"main.cu": source}, verify=newline == "\n")
    assert text.count("\n") == text.count(newline)
    text = text.replace(newline, "\n")
    assert text.startswith("#include <cassert>\n#include <cstdio>\n__global__")
    assert (
        '    assert(steps % 2 == 0 && "in pairs");\n    const int HALF = steps / 2;\n    assert(HALF < 9);\n    for'
        in text
    )


LOADER = """
    from pathlib import Path
    import cupy as cp
    module = cp.RawModule(code=(Path(__file__).parent / "steps.cu").read_text(){})
    x = cp.zeros(4, cp.int32)
    module.get_function("iterate")((1,), (4,), (x,))
    print(x)
"""


def test_python_that_loads_the_file_passes_the_value_too(checker):
    files = {"app.py": LOADER.format(""), "steps.cu": f'#define STEPS 4\nextern "C" {KERNEL}'}
    assert "(x, cp.int32(4))" in passed(checker, files, verify=True)[1]


def test_a_file_that_python_loads_gets_no_header_that_nvrtc_lacks(checker):
    kernel = KERNEL.replace("{ ", "{ static_assert(STEPS > 1); ", 1)
    passed(checker, {"app.py": LOADER.format(""), "steps.cu": f'constexpr int STEPS = 4;\nextern "C" {kernel}'})
    assert checker.kernel("after/app.py").binary
    assert checker.kernel("after/steps.cu").binary


def test_a_fix_in_python_edits_the_launches_in_cpp_too(checker):
    loop = "\n#pragma unroll\nfor (int k = 0; k < STEPS; ++k) sum = sum * x[k] + x[k + threadIdx.x];"
    kernel = f'extern "C" __global__ void iterate(int* x) {{ int sum = 0; {loop} *x = sum; }}'
    checker.write("steps.cu", f"#define STEPS 2500\n{kernel}\n")
    checker.write("main.cu", f'#include "steps.cu"\nvoid run(int* x) {{ {GO} }}\n')
    fix, text = checker.fixed("app.py", LOADER.format(""), "compile-explosion")
    assert "(x, cp.int32(2500))" in text
    assert "(x, STEPS)" in apply_edits(fix.edits)[checker.folder / "main.cu"].text


OTHER = f"__global__ void iterate(int*);\nvoid f(int* x) {{ {GO} }}\n"
REFUSED = {
    "a macro is text": (program("#define W 2 * 2 + 1\n__global__ void iterate(int* x) { *x = *x * ‸W; }"), "parenth"),
    "under a minus": (program("#define W 2 + 1\n__global__ void iterate(int* x) { *x = -‸W; }"), "parentheses"),
    "in another macro": (
        program("#define W 2 + 1\n#define SQ(v) v * v\n__global__ void iterate(int* x) { *x = SQ(‸W); }"),
        "parentheses",
    ),
    "undefined again": (program(f"#define STEPS 4\n{KERNEL}#undef STEPS\nint STEPS = 9;"), "cannot name"),
    "a macro of a shadowed name": (
        program(f"const int n = 2;\n#define STEPS (n * 2)\n{KERNEL}", f"int n = 9; {GO}"),
        "cannot name",
    ),
    "of the architecture": (
        program(
            "#if __CUDA_ARCH__ >= 800\n#define NEW\n#endif\n"
            f"#ifdef NEW\n#define STEPS 8\n#else\n#define STEPS 4\n#endif\n{KERNEL}"
        ),
        "__CUDA_ARCH__",
    ),
    "another value in another file": (
        program(f"#define STEPS 4\n{KERNEL}", other_cu=f"#define STEPS 9\n{OTHER}"),
        "line 3 of other.cu cannot name",
    ),
    "with a header that is not found": (
        program(f"#define STEPS 4\n{KERNEL}", other_cu=f'#include "generated.h"\nvoid f(int* x) {{ {GO} }}'),
        "line 2 of other.cu uses",
    ),
    "by address": (program(f"#define STEPS 4\n{KERNEL}", "auto k = iterate; k<<<1, 4>>>(x);"), "cannot be edited"),
    "in a macro": (program(f"#define STEPS 4\n{KERNEL}#define RUN {GO}", "RUN"), "line 4 of main.cu"),
    "by the driver": (
        program(f"#define STEPS 4\n{KERNEL}", load_cpp='void f() { cuModuleGetFunction(&k, m, "iterate"); }'),
        "load.cpp",
    ),
    "a template parameter in a macro": (
        program(
            f"const int STEPS = 9;\n#define LAST (STEPS - 1)\ntemplate <int STEPS> {KERNEL.replace('k + 1', 'LAST')}",
            "iterate<4><<<1, 4>>>(x);",
        ),
        "at compile time",
    ),
    "an option of Python's": (
        {
            "app.py": LOADER.format(', options=("-DSTEPS=9",)'),
            "steps.cu": f'#ifndef STEPS\n#define STEPS 4\n#endif\nextern "C" {KERNEL}',
        },
        "another value",
    ),
    "a loader that is not followed": (
        {
            "app.py": "import cupy as cp\ndef load(f, name):\n"
            "    return cp.RawKernel(open(f + '.cu').read(), name)\nload('steps', 'iterate')",
            "steps.cu": f'#define STEPS 4\nextern "C" {KERNEL}',
        },
        "app.py may launch",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_edited_refuses_the_edit(checker, case):
    files, why = REFUSED[case]
    assert why in refusal(checker, files)
