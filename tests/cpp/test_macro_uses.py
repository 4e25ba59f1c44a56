"""A variable that a macro names is used."""

import pytest

SUM = "float acc = 0; for (int m = 0; m < 64; ++m) acc += out[m] * m;"
USES = {
    "#define STORE out[threadIdx.x] = acc": "STORE;",
    "#define TOTAL (acc + 1)": "out[0] = TOTAL;",
    "#define FLUSH() do { out[threadIdx.x] = acc; } while (0)": "FLUSH();",
    "#define PASTED(n) a##n": "out[0] = PASTED(cc);",
    "#define INNER(i) ((i) + acc)\n#define OUTER(i) INNER(i)": "out[0] = OUTER(2);",
    "#ifdef __FAST\n#define PUT(i) out[i] = acc\n#else\n#define PUT(i) out[i] += acc\n#endif": "PUT(0);",
    "#define EACH(k) for (int k = 0; k < acc; ++k)": "EACH(k) { out[k] = 0; }",
    "#define DONE out[0] = acc;": "DONE",
}


def test_work_that_only_a_macro_reads_is_not_dead(checker):
    kernels = (
        f"{macro}\n__global__ void k{at}(float* out) {{ {SUM} {use} }}" for at, (macro, use) in enumerate(USES.items())
    )
    local = """
        __global__ void spread(float* c, const float* a) {
            constexpr int kUnused = 24;
            for (int m = 0; m < 4; ++m) {
                int offset = m * 64 + blockIdx.x * 256;
        #define AT(i) ((i) + offset)
                c[AT(threadIdx.x)] = a[threadIdx.x];
        #undef AT
            }
        }
    """
    assert len(checker.marked("k.cu", "\n".join([*kernels, local])).kernels) == len(USES) + 1


@pytest.mark.parametrize("macro", ["#define FIRST(acc) out[0] = acc", "#define FIRST(v) out[0] = v + make().acc"])
def test_a_macros_parameter_or_a_member_of_the_same_name_is_no_use(checker, macro):
    record = "struct Pair { float acc; };\n__device__ Pair make() { return {2}; }"
    report = checker.report("k.cu", f"{record}\n{macro}\n__global__ void k(float* out) {{ {SUM} FIRST(1); }}")
    assert {each.rule for each in report.findings} == {"dead-code"}
