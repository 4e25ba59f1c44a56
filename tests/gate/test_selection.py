"""What `check` takes, and how much it prints."""

import re

import pytest

from support.repository import LEGACY, SUMS, WEIGHTS, Repository

TEMPLATE = SUMS.replace("__global__", "template <int WIDTH> __global__").replace(
    "sums<<<4, 256>>>(a, out, 8);", " ".join(f"sums<{n}><<<4, 256>>>(a, out, 8);" for n in (2, 100, 30))
)


def paths(repo, *arguments):
    return [each["path"] for each in repo.json("check", "--no-fixes", *arguments)["files"]]


def test_ignored_and_excluded_paths_are_skipped_unless_named(tmp_path):
    files = dict.fromkeys(["own.py", "build/made.py", "vendor/lib/theirs.py", "src/table_gen.py"], "")
    files |= {".gitignore": "build/\n", "kernelsight.toml": 'exclude = ["/vendor", "*_gen.py"]\n'}
    repo = Repository(tmp_path, files | {"vendor/lib/kernelsight.toml": ""})
    assert paths(repo, ".") == ["own.py"]
    named = ["build/made.py", "vendor/lib/theirs.py", "src/table_gen.py"]
    assert paths(repo, "build", "vendor", "src/table_gen.py") == named
    assert paths(repo, "--force-exclude", *named) == ["build/made.py"]


def test_instantiations_are_grouped_and_a_kernel_or_only_findings_can_be_asked_for(tmp_path):
    files = {"sums.cu": TEMPLATE, "weights.cuh": WEIGHTS.replace("#define WIDTH 4", ""), "legacy.cu": LEGACY}
    repo = Repository(tmp_path, files)
    text = repo.run("check", ".", "--no-fixes").stdout
    assert re.search(
        r"sums: 3 instantiations, \d+ to \d+ registers, .* \d+ to 100% occupancy\n +the worst: .*<100>", text
    )
    assert "sums<2>" not in text
    done = repo.run("check", ".", "--no-fixes", "--kernel", "su*")
    assert (done.returncode, done.stdout.count("sums: "), "halve" in done.stdout) == (0, 3, False)
    quiet = repo.run("check", ".", "--no-fixes", "--quiet").stdout
    assert ("registers" in quiet, "float64-promotion" in quiet) == (False, True)
    done = repo.run("check", ".", "--no-fixes", "--kernel", "sum")
    assert (done.returncode, "no kernel is named `sum`" in done.stderr) == (2, True)


def test_several_targets_give_each_its_counts_and_a_shared_finding_once(repo):
    repo.edit("src/legacy.cu", "__global__", "// kernelsight: budget shared_bytes=0\n__global__")
    staged = "__shared__ float s[32]; s[threadIdx.x] = a[threadIdx.x]; __syncthreads(); a[threadIdx.x] = s[1];"
    repo.edit("src/legacy.cu", "32];", f"32];\n#if __CUDA_ARCH__ < 900\n{staged}\n#endif")
    repo.write("kernelsight.toml", 'arch = ["sm_80", "sm_90"]\n')
    (file,) = repo.json("check", "src/legacy.cu", "--no-fixes")["files"]
    assert [each["arch"] for each in file["kernels"]] == ["sm_80", "sm_90"]
    assert [each["rule"] for each in file["findings"]] == ["over-budget", "float64-promotion"]
    assert file["findings"][0]["targets"] == ["sm_80"]
    text = repo.run("check", "src/legacy.cu", "--no-fixes", "--arch", "sm_90,sm_80").stdout
    assert ("halve [sm_90]" in text, "halve [sm_80]" in text, "(On sm_80.)" in text) == (True, True, True)


@pytest.mark.parametrize(("name", "includer"), [("k.cuh", ""), ("k.h", '#include "{}"\n')])
def test_a_kernel_that_does_not_compile_fails_in_a_header_too(tmp_path, name, includer):
    files = {name: "__global__ void broken(int* a) { *a = nothing; }\n", "main.cu": includer.format(name)}
    done = Repository(tmp_path, files).run("check", name, "--no-fixes")
    assert (done.returncode, "error[compile-error]" in done.stdout) == (1, True)


def test_so_does_one_that_its_includer_keeps_from_compiling(tmp_path):
    files = {"k.cuh": "__global__ void k(int* a) { *a = 1; }\n", "main.cu": '#include "k.cuh"\n__device__ int x = y;\n'}
    done = Repository(tmp_path, files).run("check", "k.cuh", "--quiet")
    assert (done.returncode, "in main.cu, line 2: Identifier `y` is undefined" in done.stdout) == (1, True)
