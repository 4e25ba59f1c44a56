"""What `sizeof` is read to give, against nvcc."""

TYPES = """
#include <cuda_fp16.h>
constexpr int TILE = 16;
struct Padded { char tag; double value; short rest[3]; };
typedef struct { float3 at; Padded* next; __half2 h; } Node;
struct alignas(128) Aligned { int n; };
struct Members { char c; alignas(32) float a[TILE][TILE + 1], *p; float4 v; static constexpr int N = 3; int m[N];
                 __device__ int first() const { return m[0]; } };
union Either { float f[5]; double d; };
struct Nested { char c; Padded inner[2]; union { int i[3]; double d; }; struct { short s; char t; } pair; };
template <class T, int N> struct Stages { T tile[N][TILE]; int ready[N]; };
using Halves = Stages<__half, 3>;
struct Bits { int a : 3; };
struct Derived : Padded { char more; };
struct __attribute__((packed)) Packed { char c; int n; };
"""
KNOWN = ["Padded", "Node", "Aligned", "Members", "Either", "Nested", "Halves", "Stages<double, 2>", "float4"]
KNOWN += ["float*", "int[TILE]", "table", "table[0]", "table[0][0]", "*a", "a", "struct Padded", "unsigned long"]
UNKNOWN = ["Bits", "Derived", "Packed"]


def test_sizeof_gives_a_launch_its_shared_memory(checker):
    def program(checks):
        launches = "".join(f"k<<<1, 1, sizeof({each})>>>(a);\n" for each in (*KNOWN, *UNKNOWN))
        return (
            f"{TYPES}__global__ void k(float* a) {{}}\nvoid run(float* a) {{ Padded table[2][5];\n{launches}{checks}}}"
        )

    sizes = [each.shared for each in checker.kernel("k.cu", program("")).launches]
    assert sizes[len(KNOWN) :] == [None] * len(UNKNOWN)
    assert None not in sizes[: len(KNOWN)], list(zip(KNOWN, sizes, strict=False))
    checks = "".join(f"static_assert(sizeof({name}) == {size});\n" for name, size in zip(KNOWN, sizes, strict=False))
    assert checker.kernel("k.cu", program(checks)).reason is None
