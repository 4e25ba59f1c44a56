"""Types, constants and launches, from the text alone."""

from pathlib import Path

import pytest

from kernelsight.frontends.cuda_cpp import instances
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.names import Resolver

MAIN = Path("/project/main.cu")
DECLARATIONS = """
#define WIDE
#ifdef WIDE
typedef long index_t;
#else
typedef int index_t;
#endif
#define INLINE __device__ __forceinline__
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define LOOSE 1 << 4
enum class Mode { Slow, Fast };
typedef struct { double weight; int size; } Item;
template <class E, int Count> struct __align__(16) Pack {
    using value_type = E;
    static constexpr int size = Count * 2;
    E data[Count];
    __device__ E& operator[](int at) { return data[at]; }
};
template <class E> struct Wider { using type = E; };
template <> struct Wider<float> { using type = double; };
namespace a { constexpr int K = 1; }
namespace b { constexpr long K = 2; }
INLINE float pick(float v) { return v; }
INLINE long pick(long v) { return v; }
INLINE float2 fminf(float2 u, float2 v) { return u; }
template <class V> INLINE auto same(V v) { return v; }
"""


def unit_of(text):
    return Unit(MAIN, {MAIN: MappedText.of(Source(MAIN, text))}, arch="sm_90")


@pytest.mark.parametrize(
    ("expression", "kind", "value"),
    [
        ("i * 2", "int64", None),
        ("threadIdx.x + 1", "uint32", None),
        ("t[0] * 0.5", "float64", None),
        ("t[0] * N", "float32", None),
        ("CEIL_DIV(N, 3)", "int32", 3),
        ("LOOSE * 2", "int32", None),
        ("(int)Mode::Fast", "int32", 1),
        ("item->weight", "float64", None),
        ("pack[1]", "float32", None),
        ("Pack<T, N>::size", "int32", 16),
        ("(typename Pack<T, 2>::value_type)1", "float32", 1),
        ("(typename Wider<T>::type)t[0]", "other", None),
        ("b::K", "int64", 2),
        ("size", "other", None),
        ("pick(i)", "int64", None),
        ("pick(t[0])", "float32", None),
        ("fminf(t[0], 1.0f)", "float32", None),
        ("same(i)", "int64", None),
        ("cg::this_thread_block().thread_rank()", "uint32", None),
        ("warp.meta_group_rank()", "uint32", None),
        ("sizeof(float4)", "uint64", 16),
        ("mystery(i) + 1", "other", None),
    ],
)
def test_an_expression_has_its_type_in_each_instantiation(expression, kind, value):
    kernel = "template <class T, int N> __global__ void k(T* t, index_t i, Item* item, Pack<T, 4> pack)"
    kernel += f"{{ namespace cg = cooperative_groups; cg::thread_block_tile<32> warp = tile(); use({expression}); }}"
    declarations = unit_of(DECLARATIONS + kernel).declarations
    resolver = Resolver(declarations)
    body = resolver.function(declarations.kernels[0], resolver.spelt_arguments(["float", "8"])).body
    (node,) = next(each for each in body.walk() if each.op == "use").children
    assert (str(node.type), node.value) == (kind, value)


def launches(host, before=""):
    text = f"__global__ void k(float* a, int n) {{}}\n{before}\nvoid run(int given) {{ {host} }}"
    return [site.launch for site in unit_of(text).launch_sites]


@pytest.mark.parametrize(
    ("host", "block"),
    [
        ("int b = 64;", (64,)),
        ("dim3 b(16, 8);", (16, 8)),
        ("int x = 4, y = 8; dim3 b(x * y);", (32,)),
        ("dim3 b{2, 3, 4};", (2, 3, 4)),
        ("dim3 b = {2, 3};", (2, 3)),
        ("auto b = dim3(32, 2, 1);", (32, 2)),
        ("dim3 b; b.x = 8; b.y = 4;", (8, 4)),
        ("dim3 b(8, 8); b.y = 2;", (8, 2)),
        ("dim3 b(8); b = dim3(4, 4);", (4, 4)),
        ("int b = up(100, 32) * 32;", (128,)),
        ("int b = UP(100, 32) * 32;", (128,)),
        ("int b = (int)ceil(100 / 32.0);", (4,)),
        ("int b = given;", None),
        ("int b = changing;", None),
        ("int b = 64; if (given) b = 32;", None),
        ("dim3 b(8, 8); if (given) b.x = 2;", None),
        ('int b = 64; scanf("%d", &b);', None),
        ("int b = 64; b *= 2;", None),
    ],
)
def test_a_block_is_known_only_where_host_code_leaves_one(host, block):
    before = "#define UP(a, b) ((a + b - 1) / b)\nint changing = 8;\nint up(int a, int b) { return (a + b - 1) / b; }"
    (launch,) = launches(f"{host} k<<<1, b>>>(0, 0);", before)
    assert launch.block == block
    assert launch.block_span.text == "b"


def test_a_size_that_a_loop_changes_is_unknown():
    (launch,) = launches("int b = 32; while (given) { k<<<1, b>>>(0, 0); b = 64; }")
    assert launch.block is None


def test_allocations_and_constants_reach_the_arguments():
    host = (
        "const int n = 1 << 10; float* a; CHECK(cudaMalloc((void**)&a, n * sizeof(float))); k<<<n / 64, 64, 8>>>(a, n);"
    )
    (launch,) = launches(host, "#define CHECK(call) do { int e = call; } while (0)")
    assert (launch.grid, launch.shared) == ((16,), 8)
    assert [(each.dtype, each.shape, each.bounds) for each in launch.arguments] == [
        ("float32", (1024,), None),
        ("int32", (), (1024, 1024)),
    ]


def test_launches_in_macros_and_lambdas_are_found():
    before = "#define TIMED(call) do { start(); call; } while (0)\n#define GO(b) k<<<1, b>>>(0, 0)"
    found = launches("TIMED(k<<<1, 8>>>(0, 0)); GO(16); auto later = [&] { k<<<1, 32>>>(0, 0); };", before)
    assert [(each.block, each.span.text[:6]) for each in found] == [
        ((8,), "k<<<1,"),
        ((16,), "GO(16)"),
        ((32,), "k<<<1,"),
    ]


def test_instantiations_are_followed_through_host_templates_and_macros():
    unit = unit_of(
        """
        enum Mode { Slow, Fast };
        template <class T, bool Flag, Mode M = Slow> __global__ void k(T* a) {}
        #define EITHER(test, NAME, ...) if (test) { constexpr bool NAME = true; __VA_ARGS__; } \\
                                        else { constexpr bool NAME = false; __VA_ARGS__; }
        template <class T> struct Runner { void go(); };
        template <class T> void Runner<T>::go() { k<T, true, Fast><<<1, 1>>>(0); }
        template struct Runner<double>;
        template <class T> void run(T* a, bool b) { EITHER(b, FLAG, k<T, FLAG><<<1, 1>>>(a)); }
        template void run<half>(half*, bool);
        void vague() { k<decltype(unknown()), true><<<1, 1>>>(0); }
        """
    )
    names = {each.name for each in instances.launched(unit)}
    assert names == {"k<double, true, (Mode)1>", "k<__half, true, (Mode)0>", "k<__half, false, (Mode)0>", None}
