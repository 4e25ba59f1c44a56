"""Faults of a C++ launch that the compiler lets pass."""

KERNEL = """
        #include <vector>
        __global__ void fill(float* a, int n) { if (threadIdx.x < n) a[threadIdx.x] = 1; }
"""


def test_a_pointer_into_host_memory(checker):
    checker.marked(
        "k.cu",
        KERNEL
        + """
        __global__ void note(float* a, long* seen) { *seen = (long)a; }
        void helper(float* a) { fill<<<1, 32>>>(a + 4, 8); }
        //                                      ^^^^^ argument-mismatch
        void run(float* given, long* seen) {
            std::vector<float> values(32);
            float table[32], *heap = (float*)malloc(128), *made = new float[32], *moved = (float*)malloc(4);
            fill<<<1, 32>>>(&values[0], 32);
        //                  ^^^^^^^^^^ argument-mismatch
            fill<<<1, 32>>>(table, 32);
        //                  ^^^^^ argument-mismatch
            fill<<<1, 32>>>(heap, 32);
        //                  ^^^^ argument-mismatch
            helper(made);
            cudaMalloc(&moved, 128);
            fill<<<1, 32>>>(moved, 32);
            fill<<<1, 32>>>(&given[2], 32);
            note<<<1, 1>>>(heap, seen);
            heap = given;
            fill<<<1, 32>>>(heap, 32);
        }
        """,
    )


def test_host_memory_that_may_be_registered_is_no_fault(checker):
    checker.marked(
        "k.cu",
        KERNEL + "void run() { float* a = new float[32]; cudaHostRegister(a, 128, 0); fill<<<1, 32>>>(a, 32); }",
    )


def test_a_size_that_is_cut_to_32_bits_on_the_way(checker):
    report = checker.marked(
        "k.cu",
        KERNEL
        + """
        __global__ void mix(unsigned* a, int seed) { a[0] ^= seed; }
        void helper(float* a, int count) { fill<<<1, 32>>>(a, count); }
        //                                                    ^^^^^ argument-mismatch
        void run(float* a, unsigned* bits, size_t unknown) {
            const size_t total = 3000000000, small = 1000;
            int rows = 60000, kept = total;
            fill<<<1, 32>>>(a, total);
        //                     ^^^^^ argument-mismatch
            fill<<<1, 32>>>(a, kept);
        //                     ^^^^ argument-mismatch
            fill<<<1, 32>>>(a, rows * rows);
        //                     ^^^^^^^^^^^ argument-mismatch
            helper(a, total);
            fill<<<1, 32>>>(a, small);
            fill<<<1, 32>>>(a, unknown);
            fill<<<1, 32>>>(a, total / 4);
            mix<<<1, 1>>>(bits, total);
        }
        """,
    )
    assert all("3,000,000,000" in each.message or "3,600,000,000" in each.message for each in report.findings)


def test_a_grid_of_no_blocks(checker):
    report = checker.marked(
        "k.cu",
        KERNEL
        + """
        void run(float* a) {
            int n = 100, blocks = n / 256, read = 0;
            fill<<<blocks, 256>>>(a, n);
        //         ^^^^^^ launch-limit
            fill<<<dim3(4, ceil(n / 128)), 128>>>(a, n);
        //         ^^^^^^^^^^^^^^^^^^^^^^ launch-limit
            if (blocks > 0) fill<<<blocks, 256>>>(a, n);
            cudaGetDeviceCount(&read);
            fill<<<read, 256>>>(a, n);
        }
        """,
    )
    assert {each.severity for each in report.findings} == {"error"}
