"""`kernelsight diff`, on real repositories."""

import json
import re
import shutil

import pytest
from markdown_it import MarkdownIt

from support.checking import command_line
from support.repository import LEGACY, SUMS, WEIGHTS, Repository

NUMBA = """import numpy as np
from numba import cuda

from shape import TERMS

@cuda.jit
def series(a):
    i = cuda.grid(1)
    x = a[i]
    for _ in range(TERMS):
        x = x * x + a[i]
    a[i] = x

series[1, 64](cuda.to_device(np.zeros(64, np.float32)))
"""


def state_of(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_a_header_that_costs_registers_is_shown_with_its_lines_and_nothing_is_touched(repo):
    repo.edit("src/weights.cuh", "WIDTH 4", "WIDTH 150")
    (repo.root / "src/legacy.cu").touch()
    before = state_of(repo.root)
    done = repo.run("--log-level", "debug", "diff")
    assert (done.returncode, state_of(repo.root) == before, "legacy.cu" in done.stderr) == (0, True, False)
    assert re.search(r"^sums +\d\d -> \d{3} +\d+ -> [\d,]+ +0 +0 +100 -> \d\d  worse$", done.stdout, re.MULTILINE)
    assert re.search(r"\+\d+ at src/sums.cu:7: for \(int k = 0; k < WIDTH; \+\+k\) kept", done.stdout)
    assert "the changes reach 1 kernel; 1 changed (1 worse), 0 the same. 0 new findings." in done.stdout
    (change,) = repo.json("diff")["kernels"]
    (checked,) = repo.json("check", "src/sums.cu")["files"][0]["kernels"]
    assert [change["after"][name] for name in ("registers", "instructions")] == [
        checked["registers"],
        checked["instructions"],
    ]
    assert repo.run("diff", "--exit-code", "--format", "github", inside="src").stdout.startswith(
        "::error file=src/sums.cu,line=3,"
    )
    assert repo.run("diff", "--exit-code").returncode == 1
    assert repo.run("diff", "--exit-code", "src/legacy.cu").returncode == 0


def test_only_new_findings_are_listed_though_lines_move_and_end_otherwise(repo):
    repo.write("src/legacy.cu", "\ufeff// é\n\n" + LEGACY.replace("\n", "\r\n"))
    report = repo.json("diff")
    assert (report["kernels"], report["findings"], report["unchanged"]) == ([], [], 1)
    repo.edit("src/legacy.cu", "32];", "32];\r\n    a[threadIdx.x + 64] *= 1.7;")
    report = repo.json("diff")
    (finding,) = (each for each in report["findings"] if each["rule"] == "float64-promotion")
    assert finding["message"].endswith("This place is old, but that on line 5 is new.")
    assert (report["kernels"][0]["lines"][0]["line"], report["kernels"][0]["lines"][0]["before"]) == (5, 0)


def test_files_that_were_added_removed_and_moved(repo):
    first = repo.git("rev-parse", "HEAD").strip()
    repo.git("checkout", "--quiet", "-b", "work")
    shutil.move(repo.root / "src", repo.root / "moved")
    (repo.root / "moved/sums.cu").unlink()
    repo.commit()
    repo.git("checkout", "--quiet", "main")
    repo.edit("src/legacy.cu", "0.3", "0.3f")
    repo.commit()
    repo.git("checkout", "--quiet", "work")
    repo.write("fresh.cu", "__global__ void fresh(int* a) { *a = 1; }\n")
    report = repo.json("diff", "main...")
    assert sorted((each["status"], each["name"]) for each in report["kernels"]) == [
        ("added", "fresh"),
        ("removed", "sums"),
    ]
    assert (report["revision"], report["findings"], report["unchanged"]) == (first, [], 1)
    assert {each["name"] for each in repo.json("diff", "main", "src")["kernels"]} == {"halve", "sums"}


def test_each_side_has_its_own_flags_and_a_broken_kernel_is_worse(repo):
    repo.edit("src/weights.cuh", "#define WIDTH 4", "#ifndef WIDTH\n#define WIDTH 4\n#endif")
    repo.commit()
    repo.write("kernelsight.toml", 'arch = "sm_80"\nflags = ["-DWIDTH=40"]\n')
    repo.edit("src/legacy.cu", "0.3", "nothing")
    by_name = {each["name"]: each for each in repo.json("diff")["kernels"]}
    assert (by_name["halve"]["after"], by_name["halve"]["worse"]) == (None, True)
    assert (by_name["sums"]["status"], by_name["sums"]["arch"], by_name["sums"]["worse"]) == ("changed", "sm_80", True)


def test_a_python_kernel_changes_with_a_constant_of_another_module(tmp_path):
    repo = Repository(tmp_path, {"series.py": NUMBA, "shape.py": "TERMS = 2\n"})
    repo.write("shape.py", "TERMS = 12\n")
    (change,) = repo.json("diff")["kernels"]
    assert change["after"]["instructions"] > change["before"]["instructions"]
    assert (change["lines"][0]["line"], change["lines"][0]["after"] - change["lines"][0]["before"]) == (11, 10)


def test_a_template_has_one_row_and_markdown_keeps_the_users_text_as_text(tmp_path):
    text = "template <int N> __global__ void mask(int* a) {\n    a[0] = a[N];\n}\n"
    text += "".join(f"template __global__ void mask<{n}>(int*);\n" for n in (1, 2, 3))
    repo = Repository(tmp_path, {"a|b_<i>_.cu": text})
    repo.edit("a|b_<i>_.cu", "a[N];", "a[N] | a[9] / a[7]; // `<b>`")
    html = MarkdownIt("commonmark").enable("table").render(repo.run("diff", "--format", "markdown").stdout)
    assert (html.count("<tr>"), html.count("<td"), "<i>" in html, "<b>" in html) == (2, 6, False, False)
    assert "<code>a|b_&lt;i&gt;_.cu:1</code>" in html
    assert "2 more instantiations changed" in html


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["nowhere"], "`nowhere` is no revision"),
        (["--", "--output=x"], "is no revision"),
        (["HEAD", "absent.cu"], "absent.cu: No such file"),
        (["HEAD", "/"], "not in a git repository"),
    ],
)
def test_what_it_cannot_do_is_exit_2(repo, arguments, complaint):
    done = repo.run("diff", *arguments)
    assert (done.returncode, complaint in done.stderr, done.stdout) == (2, True, "")


def test_a_folder_outside_git_is_exit_2(tmp_path):
    done = command_line("diff", cwd=tmp_path)
    assert (done.returncode, "is not in a git repository" in done.stderr) == (2, True)


def test_headers_behind_links_submodules_and_macros_are_never_taken_for_the_same(repo, tmp_path):
    library = Repository(tmp_path / "library", {"weights.cuh": WEIGHTS})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(library.root), "library")
    (repo.root / "linked").symlink_to("src")
    for name, include in (("sub", '"library/weights.cuh"'), ("link", '"linked/weights.cuh"'), ("macro", "CONFIG")):
        text = SUMS.replace('"weights.cuh"', include).replace("sums", name)
        repo.write(f"{name}.cu", f'#define CONFIG "src/weights.cuh"\n{text}')
    repo.write("kernelsight.toml", "oops = 1\n")
    repo.commit()
    repo.write("kernelsight.toml", 'arch = "sm_90"\n')
    for name in ("src/weights.cuh", "library/weights.cuh"):
        repo.edit(name, "WIDTH 4", "WIDTH 9")
    done = repo.run("diff", "--format", "json", inside="src")
    report = json.loads(done.stdout)
    assert sorted(each["name"] for each in report["kernels"]) == ["link", "sub", "sums"]
    assert (done.returncode, "included through a macro" in report["notes"][0]) == (2, True)


def test_a_file_that_moves_into_the_path_is_not_new(repo):
    repo.write("lib/legacy.cu", LEGACY)
    (repo.root / "src/legacy.cu").unlink()
    report = repo.json("diff", "HEAD", "lib")
    assert (report["kernels"], report["findings"], report["unchanged"]) == ([], [], 1)
