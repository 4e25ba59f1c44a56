"""launch-limit, argument-mismatch and kernel-not-found."""

from kernelsight.engine.report import Stage
from kernelsight.model.text import apply_edits


def texts(report):
    return [
        apply_edits(each.fixes[0].edits)[report.source.path].text if each.fixes else None for each in report.findings
    ]


def test_cpp_blocks_grids_and_dynamic_shared_memory(checker):
    report = checker.marked(
        "k.cu",
        """
        __global__ void __launch_bounds__(128) bounded(float* a) { a[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
        __global__ void by_block(float* a) { a[blockIdx.x] = threadIdx.x; }
        __global__ void staged(float* a) { extern __shared__ float s[]; *a = s[1]; }
        __global__ void allowed(float* a) { extern __shared__ float s[]; *a = s[2]; }
        void run(float* a, int n) {
            bounded<<<n / 512, 512>>>(a);
        //                     ^^^ launch-limit
            by_block<<<1, 2048>>>(a);
        //                ^^^^ launch-limit
            by_block<<<dim3(1, 70000), 32>>>(a);
        //             ^^^^^^^^^^^^^^ launch-limit
            staged<<<1, 32, 64 * 1024>>>(a);
        //                  ^^^^^^^^^ launch-limit
            cudaFuncSetAttribute(allowed, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000);
            allowed<<<1, 32, 100000>>>(a);
            allowed<<<1, 32, 300000>>>(a);
        //                   ^^^^^^ launch-limit
        }
        """,
        until=Stage.DONE,
    )
    reshaped, refused, _, opted, _ = texts(report)
    assert "bounded<<<(n / 512) * 4, 128>>>(a);" in reshaped
    assert refused is None
    assert "blockIdx.x" in report.findings[1].proposals[0].refusal
    assert (
        "    cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 * 1024);\n    staged<<<"
        in opted
    )


def test_static_shared_and_constant_memory_are_named_though_ptxas_names_no_line(checker):
    checker.marked(
        "shared.cu",
        """
        __global__ void k(double* a) {
            __shared__ double small[8], tile[100][100];
        //                              ^^^^ launch-limit
            tile[threadIdx.y][threadIdx.x] = small[threadIdx.x] = *a;
            __syncthreads();
            *a = tile[1][2] + small[3];
        }
        """,
    )
    checker.marked(
        "constant.cu",
        """
        __constant__ float TABLE[20000];
        //                 ^^^^^ launch-limit
        __global__ void k(float* a) { *a = TABLE[threadIdx.x]; }
        """,
    )


def test_raw_arguments_in_number_type_dtype_and_contiguity(checker):
    report = checker.marked(
        "k.py",
        """
        import cupy as cp
        axpy = cp.RawKernel('extern "C" __global__ void axpy(const float* x, float* y, float a, int n) '
                            '{ if (threadIdx.x < n) y[threadIdx.x] += a * x[threadIdx.x]; }', "axpy")
        x, one = cp.ones(64, cp.float32), cp.float32(1)
        doubles = cp.zeros(64)
        axpy((1,), (64,), (x, x, one, 64))
        axpy((1,), (64,), (x, x, 2, 64))
        #                        ^ argument-mismatch
        axpy((1,), (64,), (doubles, x, one, 64))
        #                  ^^^^^^^ argument-mismatch
        axpy((1,), (32,), (x[::2], x, one, 32))
        #                  ^^^^^^ argument-mismatch
        result = cp.zeros(64)
        axpy((1,), (64,), (x, result, one, 64))
        #                     ^^^^^^ argument-mismatch
        axpy((1,), (64,), (x, x, one, 1 << 40))
        #                             ^^^^^^^ argument-mismatch
        _ = axpy((1,), (64,), (x, x, one))
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ argument-mismatch
        """,
        until=Stage.DONE,
    )
    wanted = (
        "cp.float32(2), 64",
        "doubles.astype(cp.float32)",
        "cp.ascontiguousarray(x[::2])",
        "result = cp.zeros(64, dtype=cp.float32)",
    )
    assert all(piece in text for piece, text in zip(wanted, texts(report)[:4], strict=True))
    assert [each.fixes[0].changes_results for each in report.findings[:4]] == [False, False, True, True]


def test_a_raw_argument_that_may_work_is_no_error_and_keeps_its_value_in_the_fix_all(checker):
    source = """
    import cupy as cp
    module = cp.RawModule(code='''
    #include <cuda_bf16.h>
    extern "C" {
    __global__ void rows(const float* a, int lda, float* out) { out[threadIdx.x] = a[threadIdx.x * lda]; }
    __global__ void add(float* x, float b, double c, float spare) { x[threadIdx.x] += b + (float)c; }
    __global__ void keys(const unsigned* bits, unsigned* out) { unsigned b = bits[0]; out[0] = b ^ (b >> 31); }
    __global__ void twin(const long long* a, long long* b) { b[threadIdx.x] = a[threadIdx.x]; }
    __global__ void widen(const __nv_bfloat16* h, float* out) { out[0] = __bfloat162float(h[0]); }
    __global__ void mix(int* x, int seed) { x[threadIdx.x] ^= seed; }
    __global__ void gather(const long long* at, float* x) { x[threadIdx.x] = x[at[threadIdx.x]]; }
    }''')
    x, y, zero = cp.ones((4, 8), cp.float32), cp.ones(32, cp.float32), 0.0
    module.get_function("rows")((1,), (4,), (x[:, :3], 8, y))
    module.get_function("add")((1,), (4,), (y, zero, 0, 1.5))
    module.get_function("keys")((1,), (1,), (x, cp.zeros(1, cp.uint32)))
    module.get_function("twin")((1,), (16,), (x, y))
    module.get_function("widen")((1,), (1,), (cp.zeros(1, cp.uint16), y))
    module.get_function("widen")((1,), (1,), (y, y))
    module.get_function("mix")((1,), (4,), (cp.zeros(4, cp.int32), 0x9E3779B9))
    module.get_function("gather")((1,), (4,), (cp.arange(4, dtype=cp.int32), y))
    """
    report = checker.report("k.py", source, until=Stage.DONE)
    found = [each for each in report.findings if each.rule == "argument-mismatch"]
    assert [(each.span.text, each.severity, [fix.in_fix_all for fix in each.fixes]) for each in found] == [
        ("zero", "warning", [True]),
        ("0", "warning", [True]),
        ("1.5", "warning", [True]),
        ("x", "warning", [False]),
        ("x", "warning", [False]),
        ("y", "warning", [False]),
        ("y", "error", []),
        ("0x9E3779B9", "warning", []),
        ("cp.arange(4, dtype=cp.int32)", "error", [True]),
    ]


def test_misspelt_mangled_and_unlisted_names(checker):
    report = checker.marked(
        "k.py",
        """
        import cupy as cp
        module = cp.RawModule(code="extern \\"C\\" __global__ void clear() {} __global__ void one() {}")
        module.get_function("clear")
        module.get_function("claer")
        #                    ^^^^^ kernel-not-found
        module.get_function("one")
        #                    ^^^ kernel-not-found
        generic = cp.RawModule(code="template <class T> __global__ void two() {}", name_expressions=["two<int>"])
        generic.get_function("two<int>")
        generic.get_function("two<float>")
        #                     ^^^^^^^^^^ kernel-not-found
        """,
        until=Stage.DONE,
    )
    renamed, unmangled, _ = texts(report)
    assert "claer" not in renamed
    assert 'extern \\"C\\" __global__ void one' in unmangled
