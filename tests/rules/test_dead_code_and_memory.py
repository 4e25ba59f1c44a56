"""dead-code, local-memory, loop-not-unrolled and register-spill."""


def test_removed_work_is_faded_and_work_that_something_observes_is_not(checker):
    report = checker.marked(
        "k.cu",
        """
        #define EMIT out[1] = hidden
        __device__ void give(float* to, float value) { *to = value; }
        __global__ void half_dead(const float* in, float* out, int n) {
            float sum = 0, squares = 0;
        //                 ^^^^^^^^^^^ dead-code
            for (int k = 0; k < n; ++k) {
                sum += in[k];
                squares += in[k] * in[k] * in[k + n];
        //      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ dead-code
            }
            *out = sum;
        }
        __global__ void all_live(const float* in, float* out, int n) {
            float passed = in[0] * in[1] + in[2], tested = in[3] * in[4] + in[5], hidden = in[6] * in[7] + in[8];
            int unused = threadIdx.x + 1;
            give(out, passed);
            if (tested > 0) return;
            EMIT;
        }
        """,
    )
    assert [(each.severity, each.faded) for each in report.findings] == [("hint", True), ("information", True)]


def test_an_empty_numba_kernel_is_a_warning_and_can_be_kept_alive(checker):
    fix, _ = checker.fixed(
        "k.py",
        """
        from numba import cuda

        @cuda.jit("void(float32[::1], int64)")
        def busy(a, n):
            x = a[0]
            for _ in range(n):
                x = x * x + a[1]  # the work
        """,
        "dead-code",
    )
    assert "timing it means nothing" in checker.report("k.py").findings[-1].message
    assert fix.after.binary.instructions > fix.before.binary.instructions + 10


def test_the_maths_library_s_stack_and_a_harmless_pragma_are_no_warnings(checker):
    report = checker.marked(
        "k.cu",
        """
        __global__ void trig(double* a) {
            double pair[2];
            for (int k = 0; k < 2; ++k) pair[k] = sin(a[k]);
            *a = pair[0] * pair[1];
        }
        __global__ void plain(float* a, int n) {
            #pragma unroll
        //  ^^^^^^^^^^^^^^ loop-not-unrolled
            for (int k = 0; k < n; ++k) a[k] += 1;
        }
        __global__ void rolled(float* a, int n) {
            float row[32];
            for (int k = 0; k < n; ++k) row[k] = a[k];
        //                              ^^^^^^ local-memory
            for (int k = 0; k < n; ++k) a[k] = row[31 - k];
        }
        """,
    )
    assert report.kernels[0].binary.resources.stack
    assert [each.severity for each in report.findings] == ["hint", "warning"]


def test_a_numba_cap_on_registers_is_named_and_dropped(checker):
    fix, text = checker.fixed(
        "k.py",
        """
        from numba import cuda, float64

        @cuda.jit("void(float64[::1], int64)", max_registers=24)
        def keep(a, n):
            kept = cuda.local.array(24, float64)
            for k in range(24):
                kept[k] = a[k * n]
            for k in range(24):
                a[k] += kept[23 - k]
        """,
        "register-spill",
    )
    assert "max_registers" not in text
    assert fix.before.binary.resources.spill_stores > 0 == fix.after.binary.resources.spill_stores


def test_a_dead_array_of_sums_is_kept_alive_element_by_element(checker):
    _, text = checker.fixed(
        "k.cu",
        """
        __global__ void tile(const float* a, int n) {
            float sums[2][2] = {};
            for (int k = 0; k < n; ++k)
                for (int r = 0; r < 2; ++r) { sums[r][0] += a[k + r]; sums[r][1] += a[k] * a[r]; }
        }
        """,
        "dead-code",
    )
    assert "sums_sink = sums[at0][at1];" in text
