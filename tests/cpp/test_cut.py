"""A kernel that is compiled alone has the machine code that it has in its whole file."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelsight.binary.identity import instruction_bytes
from kernelsight.engine.jobs.compiler import JobCompiler
from kernelsight.engine.report import Stage
from kernelsight.frontends.api import Context
from kernelsight.frontends.registry import COMPILE_ALONE
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.toolchain.cut.declarations import CannotCutError, Preprocessed
from kernelsight.toolchain.cut.reach import cut
from support.checking import clean

PROGRAMS = {
    "standard headers": """
        #include <algorithm>
        #include <cmath>
        #include <cstdint>
        #include <iostream>
        #include <limits>
        #include <map>
        #include <type_traits>
        using namespace std;
        map<string, int> names;
        constexpr float LOW = numeric_limits<float>::lowest();
        template <typename T> __global__ void clamp_all(T* a, uint32_t size) {
            if constexpr (is_same_v<T, float>) a[size] = max(sqrt(a[0]), LOW); else a[size] = abs(a[1]) + pow(a[2], 2);
        }
        void run(float* a, double* b) { clamp_all<<<1, 1>>>(a, 3); clamp_all<<<1, 1>>>(b, 3); cout << names.size(); }
        """,
    "halves and groups": """
        #include <cooperative_groups.h>
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        namespace cg = cooperative_groups;
        __global__ void halves(half2* a, half b) { a[0] = a[1] * __half2half2(b) + a[2]; }
        __global__ void brains(__nv_bfloat16* a) { a[0] = a[1] + __nv_bfloat16(2.0f); }
        __global__ void sum(float* a) {
            auto warp = cg::tiled_partition<32>(cg::this_thread_block());
            a[warp.thread_rank()] += warp.shfl_down(a[0], 1);
        }
        """,
    "overloads, operators and specialisations": """
        namespace geometry { inline namespace v2 {
            struct Point { float x, y; __device__ float norm() const; };
            __device__ Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
            __device__ float size(Point a) { return a.norm(); }
        } }
        __device__ float geometry::Point::norm() const { return x * x + y * y; }
        struct operator_tag {};
        template <typename T> struct Scale { static constexpr int value = 2; };
        template <> struct Scale<geometry::Point> { static constexpr int value = 7; };
        __device__ float size(float a) { return a; }
        __device__ constexpr float operator""_km(long double a) { return a * 1000; }
        enum class Mode { Near, Far };
        namespace { template <Mode M> __global__ void go(geometry::Point* p, float* out, operator_tag) {
            *out = size(p[0] + p[1]) * Scale<geometry::Point>::value + (M == Mode::Far ? 2.0_km : size(*out));
        } }
        __global__ void twice(int* a) { *a *= 2; }
        __global__ void twice(float* a) { *a *= 2; }
        void run() { go<Mode::Near><<<1, 1>>>(0, 0, {}); go<Mode::Far><<<1, 1>>>(0, 0, {}); }
        """,
    "constants, macros and function arguments": """
        #define WIDTH 8
        #define KERNEL(name, op) extern "C" __global__ void name(float* a) { a[0] = a[1] op second[WIDTH - 1]; }
        __constant__ float first[WIDTH];
        __constant__ float second[WIDTH];
        __global__ void uses_first(float* a) { a[0] = first[1]; }
        KERNEL(plus, +)
        #pragma pack(push, 1)
        struct Packed { char tag; int value; };
        #pragma pack(pop)
        typedef float (*Step)(float);
        static __device__ float square(float a) { return a * a; }
        template <Step step> static __global__ void apply(Packed* a) { a[1].value = step(a[2].value); }
        void run() { apply<square><<<1, 1>>>(nullptr); const char* text = "} __global__ {"; }
        """,
    "cub": """
        #include <cub/block/block_reduce.cuh>
        __global__ void total(int* a) {
            using Reduce = cub::BlockReduce<int, 64>;
            __shared__ Reduce::TempStorage storage;
            a[64] = Reduce(storage).Sum(a[threadIdx.x]);
        }
        """,
    "a comparison in a return type": """
        #include <type_traits>
        namespace bits {
        template <class T> __device__ std::enable_if_t<sizeof(T) >= sizeof(int), T> twice(T x) { return x + x; }
        }
        __global__ void doubled(int* a) { a[0] = bits::twice(a[1]); }
        """,
    "a missing header": """
        #include <nowhere/logging.h>
        template <int N> __global__ void fill(float* a) { a[N] = N; }
        void run(float* a) { NOWHERE_LOG("start"); fill<4><<<1, 1>>>(a); }
        """,
}


def alone(checker, kernels, snapshot=None, edits=()):
    context = Context(snapshot or Snapshot(), Settings(), kernels[0].target)
    compiler = JobCompiler(checker.engine.runner, Settings())
    return checker.loop.run_until_complete(COMPILE_ALONE(kernels, context, compiler, edits))


def code(binary):
    return binary.resources.registers, instruction_bytes(binary.cubin, binary.symbol)


def assert_same_alone(checker, report):
    assert report.kernels
    for kernel in report.kernels:
        assert kernel.binary, kernel.reason
        assert code(alone(checker, [kernel]).binaries[0]) == code(kernel.binary), (kernel.name, kernel.signature)


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_instantiation_has_the_same_bytes_alone(name, checker):
    assert_same_alone(checker, checker.report("k.cu", PROGRAMS[name], until=Stage.COMPILED))


def test_so_it_has_in_a_file_as_windows_saves_it_and_in_a_header(checker):
    checker.write(
        "déjà vu/include/step.cuh",
        "#pragma once\n__global__ void step(char* a) { a[1] = 3; }",
    )
    text = '#include "include/step.cuh"\n__global__ void k(float* a) {\n\tfloat \u03b1 = a[1];\n\ta[0] = \u03b1;\n}\n'
    saved = ("\ufeff" + text.replace("\n", "\r\n")).encode()
    assert_same_alone(checker, checker.report("déjà vu/k.cu", saved, until=Stage.COMPILED))
    assert_same_alone(checker, checker.report("déjà vu/include/step.cuh", until=Stage.COMPILED))


def test_a_change_to_an_installed_header_or_to_a_macro_before_it_is_seen(checker):
    text = "#define STEP 3\n#include <far.h>\n__global__ void k(int* a) { a[0] = far(a[1]); }\n"
    seen = set()
    for step, factor in (("3", "5"), ("3", "11"), ("9", "11")):
        checker.write("site-packages/far.h", f"__device__ int far(int a) {{ return a * STEP + {factor}; }}")
        flags = [f"-isystem={checker.folder}/site-packages"]
        kernel = checker.kernel("k.cu", text.replace("3", step), flags=flags)
        context = Context(Snapshot(), Settings(trusted_flags=tuple(flags)), kernel.target)
        compiled = COMPILE_ALONE([kernel], context, JobCompiler(checker.engine.runner, Settings()))
        assert code(checker.loop.run_until_complete(compiled).binaries[0]) == code(kernel.binary)
        seen.add(code(kernel.binary))
    assert len(seen) == 3


def test_a_file_that_calls_through_pointers_is_only_compiled_whole(checker):
    text = """
        struct Shape { __device__ virtual float area() const = 0; };
        struct Square : Shape { float side; __device__ float area() const override { return side * side; } };
        __global__ void make(Shape** made) { *made = new Square; }
        __global__ void total(Shape** made, float* out) { *out = (*made)->area(); }
        """
    kernels = checker.report("k.cu", text, until=Stage.COMPILED).kernels
    assert [(bool(each.binary), each.recipe) for each in kernels] == [(True, None)] * 2


CHECKED = clean("""
    constexpr int SIZE = 4;
    template <typename T> __global__ void fill(T* a, long n) { a[n] = SIZE; }
    template <typename T> void launch(T* a) { T* first = a; fill<<<1, 1>>>(a, 3); }
    void run(float* a) { launch(a); }
    void direct(int* a) { int count = 2; fill<<<1, 1>>>(a, count); }
    """)


@pytest.mark.parametrize(
    ("old", "new", "compiles"),
    [
        ("a[n]", "a[(int)n]", True),
        ("long n", "int n", True),
        ("int count = 2;", "int count = 2; count += 1;", True),
        ("long n", "long n, int more", False),
        ("long n", "long* n", False),
        ("int count = 2;", "int count = undefined;", False),
        ("T* first = a;", "T* first = a->member;", False),
        ("SIZE = 4", "SIZE = 5", False),
    ],
)
def test_whatever_an_edit_could_break_is_compiled_with_the_kernel(old, new, compiles, checker):
    report = checker.report("k.cu", CHECKED, until=Stage.COMPILED)
    start = CHECKED.index(old)
    edits = [type(report.kernels[0].span)(report.source, start, start + len(old)).replace(new)]
    assert (alone(checker, report.kernels, Snapshot().edited(edits), edits) is not None) == compiles


DECLARATIONS = [
    "int {0};",
    "extern const float {0}[4];",
    "typedef struct {{ int a; char (*b)[2]; }} {0};",
    "using {0} = int;",
    "enum {0} : unsigned {{ {0}_first = 1 << 2 }};",
    "template <int N, bool B = (N > 2)> struct {0} : Base<(N < 3)> {{ int get() const {{ return '}}'; }} }};",
    'const char* {0} = R"x(" }} ;)x";',
    "static __attribute__((device)) inline int {0}(int a = int{{3}}) {{ if (a) {{ return 1'000; }} return 0; }}",
    "template <typename T> __attribute__((device)) auto {0}(T a) -> decltype(a + 1) {{ return a; }}",
    "void (*{0})(int, float);",
]


@given(
    st.lists(st.tuples(st.sampled_from(DECLARATIONS), st.sampled_from(["", "space", "space::inner"])), min_size=1),
    st.data(),
)
def test_a_cut_holds_just_the_declaration_that_is_named(chosen, data):
    written = [each.format(f"name{at}x") for at, (each, _) in enumerate(chosen)]
    parts = (
        f"namespace {scope} {{ {each} }}" if scope else each for each, (_, scope) in zip(written, chosen, strict=True)
    )
    text, at = Preprocessed('# 1 "k.cu"\n' + "\n".join(parts)), data.draw(st.integers(0, len(chosen) - 1))
    kept = cut([text], f"{chosen[at][1]}::name{at}x")
    assert [each for each in written if each in kept] == [written[at]]
    assert f'# {at + 1} "k.cu"' in kept


@given(st.text("(){}<>;'\"#\n a:R\\", max_size=40))
def test_any_text_is_split_or_refused(text):
    try:
        found = Preprocessed(text).declarations
    except CannotCutError:
        return
    assert all(a.end <= b.start for a, b in pairwise(found))
