"""`kernelsight check --baseline`."""

import json
import re
import shutil
from pathlib import Path

from support.repository import LEGACY, SUMS, WEIGHTS, Repository

GATE = "check", ".", "--no-fixes", "--baseline", "kernels.json"


def new_findings(repo):
    files = repo.json(*GATE)["files"]
    return [each for file in files for each in file["findings"] if not each["in_baseline"]]


def test_old_findings_pass_when_lines_files_and_names_change_and_from_another_folder(repo):
    assert repo.run("check", ".", "--no-fixes").returncode == 1
    repo.keep_baseline()
    (repo.root / "src/legacy.cu").unlink()
    repo.write("old/half.cu", "// moved\n\n" + LEGACY.replace(" * 0.3 +", "*0.3\n        +"))
    repo.edit("src/sums.cu", "sums", "totals")
    done = repo.run("check", "..", "--no-fixes", "--baseline", "../kernels.json", inside="src")
    assert (done.returncode, "float64" in done.stdout) == (0, False)
    assert "0 errors, 0 warnings. Not shown: 1 finding that the baseline has too." in done.stdout


def test_a_second_finding_of_the_same_code_is_new_and_keys_outlast_moves(repo):
    repo.keep_baseline()
    repo.edit("src/legacy.cu", "float* a) {\n", "float* a) {\n    a[threadIdx.x + 64] += a[threadIdx.x] * 0.3;\n")
    assert [each["line"] for each in new_findings(repo) if each["rule"] == "float64-promotion"] == [2]
    repo.write("kernels.json", json.dumps(both := repo.json("check", ".", "--no-fixes")))
    assert len(both["files"][0]["findings"]) == 1
    repo.write("src/legacy.cu", LEGACY)  # mending the first of two places makes the other no news
    assert repo.run(*GATE).returncode == 0
    repo.keep_baseline()
    repo.write("src/legacy.cu", "\n\n" + LEGACY)
    old = json.loads((repo.root / "kernels.json").read_text())["files"][0]
    new = repo.json("check", "legacy.cu", "--no-fixes", inside="src")["files"][0]
    for part in ("kernels", "findings"):
        assert (new[part][0]["key"], new[part][0]["line"]) == (old[part][0]["key"], old[part][0]["line"] + 2)


def test_growth_fails_beyond_its_tolerance_and_a_lost_step_or_a_spill_always(repo):
    repo.keep_baseline()
    repo.edit("src/weights.cuh", "a * b", "a * b / (a + 1.0f)")
    (finding,) = new_findings(repo)
    assert (finding["rule"], "instructions (" in finding["message"]) == ("regression", True)
    repo.write("kernelsight.toml", 'arch = "sm_90"\ntolerance = { registers = 255, instructions = "100000%" }\n')
    repo.edit("src/weights.cuh", "a * b / (a + 1.0f)", "a * b + 1.0f")
    assert repo.run(*GATE).returncode == 0
    repo.edit("src/weights.cuh", "WIDTH 4", "WIDTH 300")
    done = repo.run(*GATE)
    assert (done.returncode, "it now spills" in done.stdout, "100% -> 12% occupancy" in done.stdout) == (1, True, True)


def test_a_kernel_that_loses_its_counts_fails_and_one_that_is_deleted_does_not(tmp_path):
    text = "template <typename T> __global__ void zero(T* a) { *a = 0; }\nvoid go(int* a) { zero<<<1, 1>>>(a); }\n"
    repo = Repository(tmp_path, {"zero.cu": text})
    repo.keep_baseline()
    repo.edit("zero.cu", "zero<<<1, 1>>>(a);", "")
    assert ["has lost its counts" in each["message"] for each in new_findings(repo)] == [True]
    repo.write("zero.cu", "void go() {}\n")
    assert repo.run(*GATE).returncode == 0


def test_a_report_of_the_first_release_is_a_baseline(repo):
    shutil.copy(Path(__file__).parents[1] / "release/report-0.1.0.json", repo.root / "kernels.json")
    repo.write("kernelsight.toml", 'arch = "sm_90"\ntolerance = { registers = 16, instructions = "100%" }\n')
    repo.write("src/legacy.cu", "\n" + LEGACY)
    assert repo.run(*GATE).returncode == 0
    repo.edit("src/weights.cuh", "WIDTH 4", "WIDTH 150")
    assert [each["rule"] for each in new_findings(repo)] == ["regression"]


def test_a_damaged_or_foreign_baseline_is_exit_2(repo):
    repo.keep_baseline()
    good = (repo.root / "kernels.json").read_text()
    for text, complaint in [
        (good[:200], "is damaged"),
        (good.replace('"registers": ', '"registers": "x", "_": '), "`registers` is missing or is no int"),
        ('{"version": "2.1.0", "runs": []}', "is no report of `kernelsight check`"),
        (good.replace('"version": 1', '"version": 2'), "version 2"),
        (good.replace("src/", "elsewhere/"), "another project"),
        (good.replace("halve", "x1").replace('"sums"', '"x2"'), "none of its kernels is here"),
        (good.replace("sm_90", "sm_80"), "is for sm_80, and has nothing for sm_90"),
    ]:
        repo.write("kernels.json", text)
        done = repo.run(*GATE)
        assert (done.returncode, complaint in done.stderr, done.stdout) == (2, True, ""), done.stderr
    (repo.root / "kernels.json").write_bytes(good.encode("utf-16"))  # as PowerShell redirects it
    assert repo.run(*GATE).returncode == 0


def test_instantiations_with_new_arguments_are_paired_with_their_like(tmp_path):
    text = SUMS.replace("__global__", "template <typename T, int WIDTH> __global__").replace(
        "sums<<<4, 256>>>(a, out, 8);", "sums<int, 4><<<4, 256>>>(a, out, 8); sums<int, 96><<<4, 256>>>(a, out, 8);"
    )
    repo = Repository(tmp_path, {"sums.cu": text, "weights.cuh": WEIGHTS.replace("#define WIDTH 4", "")})
    repo.keep_baseline()
    repo.write("sums.cu", re.sub(r"<(int|typename T), ([\w ]+)>", r"<\2, \1>", text).replace("<96", "<92"))
    assert new_findings(repo) == []


def test_an_old_finding_hides_neither_another_limit_nor_another_target(repo):
    repo.write("kernelsight.toml", 'arch = ["sm_80", "sm_90"]\n')
    repo.edit("src/legacy.cu", "__global__", "// kernelsight: budget instructions=1 shared_bytes=0\n__global__")
    repo.edit("src/legacy.cu", "* 0.3", "\n#if __CUDA_ARCH__ >= 900\n* 0.3\n#endif\n")
    repo.keep_baseline()
    repo.edit("src/legacy.cu", "900", "800")
    repo.edit("src/legacy.cu", "32];", "32]; __shared__ volatile float s[32]; s[threadIdx.x] = 1;")
    found = {(each["rule"], each["aspect"]) for each in new_findings(repo)}
    assert ({("over-budget", "shared_bytes"), ("float64-promotion", None)} <= found, len(found) <= 3) == (True, True)


def test_new_names_numbers_and_a_first_launch_are_no_regressions(tmp_path):
    kernels = LEGACY.partition("void launch")[0] + "__global__ void zero(int* a) { a[threadIdx.x] = 0; }\n"
    repo = Repository(tmp_path, {"old/k.cu": kernels, "kept.cu": "__global__ void kept() {}\n"})
    repo.keep_baseline()
    (repo.root / "old/k.cu").unlink()
    renamed = re.sub(r"\ba\b", "data", kernels).replace("halve", "damp").replace("zero", "clear").replace("0.3", "0.35")
    repo.write("new/k.cu", renamed + "void go(float* data) { damp<<<1, 32>>>(data); }\n")
    assert new_findings(repo) == []
