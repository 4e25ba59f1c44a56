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
    assert [each.fixes[0].changes_results for each in report.findings[:4]] == [False, False, False, True]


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
