"""What nvcc and ptxas warn of in device code."""


def test_warnings_of_the_device_code_that_a_kernel_reaches_and_of_no_other(checker):
    report = checker.marked(
        "k.cu",
        """
        __device__ float sign(float v) { if (v > 0) return 1; }
        //                                                    ^ compiler-warning
        __device__ float unused(float v) { if (v > 0) return 1; }
        int host(int v) { if (v) return 1; }
        __global__ void first(float* a) { int spare; a[0] = sign(a[1]); }
        __global__ void second(float* a) { a[0] = 1; }
        """,
    )
    assert [(each.kernel, each.severity) for each in report.findings] == [("first", "warning")]


def test_a_warning_in_a_header_stands_there_names_the_kernel_and_a_flag_silences_it(checker):
    header = checker.write(
        "util.h", "inline int base() { return 1; }\n__host__ __device__ int f() { return base(); }\n"
    )
    text = '#include "util.h"\n__global__ void k(int* a) { *a = f(); }\n'
    (finding,) = checker.report("k.cu", text).findings
    assert (finding.span.path, finding.related[0].span.text) == (header, "k")
    assert "`base()`" in finding.message and "dropped" in finding.message
    assert not checker.report("k.cu", f"// kernelsight: flags --diag-suppress=20011,20014\n{text}").findings


def test_what_ptxas_ignores_or_serializes(checker):
    checker.marked(
        "k.cu",
        """
        __device__ __noinline__ float later(float v) { return v + 1; }
        __global__ void product(float* out, unsigned long long a, unsigned long long b) {
            float d[4] = {};
            asm volatile("wgmma.fence.sync.aligned;");
        //                ^^^^^ compiler-warning
            asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
                : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(a), "l"(b));
            out[1] = later(d[0]);
            asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
            out[0] = d[0] + d[1] + d[2] + d[3];
        }
        __global__ void __launch_bounds__(1024, 8) crowded(float* a) { a[0] = 1; }
        //              ^^^^^^^^^^^^^^^^^ compiler-warning
        __global__ void generous(float* a) { asm volatile("setmaxnreg.inc.sync.aligned.u32 240;"); a[0] = 1; }
        //                                                 ^^^^^^^^^^ compiler-warning
        """,
    )
