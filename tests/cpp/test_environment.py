"""The include folders of the environment come before any guess."""

import pytest


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("CPATH", "/nowhere:{}"),
        ("CPLUS_INCLUDE_PATH", "{}"),
        ("NVCC_PREPEND_FLAGS", "-I {}"),
        ("NVCC_APPEND_FLAGS", "-O3 -isystem {}"),
    ],
)
def test_a_guessed_header_does_not_beat_the_environment(checker, monkeypatch, variable, value):
    checker.write("project/kernelsight.toml", "")
    checker.write("project/old/sizes.h", "#define WORDS 16\n")
    monkeypatch.setenv(variable, value.format(checker.write("installed/sizes.h", "#define WORDS 64\n").parent))
    source = """
        #include "sizes.h"
        __global__ void k(int* a) { __shared__ int s[WORDS]; s[*a] = 1; __syncthreads(); *a = s[threadIdx.x]; }
    """
    assert checker.kernel("project/src/k.cu", source).binary.resources.shared == 256
