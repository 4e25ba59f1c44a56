"""`check`, `--fix` and `diff` on notebooks."""

import codecs
import json
import subprocess

import pytest

from support.notebooks import IMPORTS, Markdown, notebook
from support.repository import Repository

KERNEL = """
    %%cuda
    __global__ void halve(float* a) {  // é
        a[threadIdx.x] = a[threadIdx.x] * 0.3 + a[threadIdx.x + 32];
    }
    void launch(float* a) { halve<<<1, 32>>>(a); }
"""
BOOK = notebook(Markdown("# 0.3"), IMPORTS, KERNEL).decode()
FIXED = BOOK.replace("* 0.3", "* 0.3f")
FILE_LINE = BOOK[: BOOK.index("* 0.3")].count("\n") + 1
FIX = "--fix", "float64-promotion"


@pytest.fixture
def project(tmp_path):
    return Repository(tmp_path, {"n.ipynb": BOOK, ".ipynb_checkpoints/n-checkpoint.ipynb": BOOK})


def test_every_format_gives_the_cell_and_its_line(project):
    text = project.run("check", ".")
    assert text.returncode == 1
    assert "n.ipynb:cell 3:2:17: halve" in text.stdout and "n.ipynb:cell 3:3:39: warning[float64-" in text.stdout
    assert "    3 |     a[threadIdx.x]" in text.stdout
    assert "`n.ipynb:cell 3:3`" in project.run("check", ".", "--format", "markdown").stdout

    (file,) = project.json("check", ".")["files"]
    (kernel,), (finding,) = file["kernels"], file["findings"]
    assert (file["path"], kernel["cell"], kernel["line"]) == ("n.ipynb", 3, 2)
    assert {(each["cell"], each["line"]) for each in kernel["dry_run"]["accesses"]} == {(3, 3)}
    assert [finding[key] for key in ("cell", "line", "column", "end_line", "code")] == [3, 3, 39, 3, "0.3"]

    annotation = project.run("check", ".", "--format", "github").stdout
    assert f"file=n.ipynb,line={FILE_LINE}," in annotation and "::Cell 3, line 3: " in annotation

    (result,) = json.loads(project.run("check", ".", "--format", "sarif").stdout)["runs"][0]["results"]
    (location,), lines = result["locations"], BOOK.splitlines(keepends=True)

    def offsets(region):
        return [
            len("".join(lines[: region[f"{end}Line"] - 1])) + region[f"{end}Column"] - 1 for end in ("start", "end")
        ]

    assert BOOK[slice(*offsets(location["physicalLocation"]["region"]))] == "0.3"
    assert (location["properties"]["cell"], location["properties"]["line"]) == (3, 3)
    (change,) = result["fixes"][0]["artifactChanges"][0]["replacements"]
    start, end = offsets(change["deletedRegion"])
    assert BOOK[:start] + change["insertedContent"]["text"] + BOOK[end:] == FIXED


def test_a_fix_changes_nothing_else(project):
    def spelt(text):
        return codecs.BOM_UTF8 + text.rstrip().replace("\n", "\r\n").encode()

    patch = project.run("check", "n.ipynb", *FIX, "--diff").stdout
    subprocess.run(["git", "apply", "-p0"], input=patch, text=True, cwd=project.root, check=True)
    assert (project.root / "n.ipynb").read_text() == FIXED

    (project.root / "n.ipynb").write_bytes(spelt(BOOK))
    assert project.run("check", "n.ipynb", *FIX).returncode == 0
    assert (project.root / "n.ipynb").read_bytes() == spelt(FIXED)


def test_diff_and_baseline_follow_cells(project):
    project.keep_baseline()
    project.write("n.ipynb", BOOK.replace("café", "other output"))
    assert "reach no kernel" in project.run("diff").stdout

    project.write("n.ipynb", notebook("x = 1", Markdown(""), IMPORTS, KERNEL).decode())
    assert project.run("check", ".", "--baseline", "kernels.json").returncode == 0

    slower = KERNEL.replace("    }", "        a[64] = a[65] / a[66];\n    }")
    project.write("n.ipynb", notebook("x = 1", Markdown(""), IMPORTS, slower).decode())
    (change,) = project.json("diff")["kernels"]
    assert (change["status"], change["cell"], change["line"]) == ("changed", 4, 2)
    assert (change["lines"][0]["cell"], change["lines"][0]["line"]) == (4, 4)
    assert "at n.ipynb:cell 4:4: a[64]" in project.run("diff").stdout


def test_a_new_definition_above_is_not_taken_for_a_change_of_the_old(project):
    other = KERNEL.replace("* 0.3", "/ a[0]")
    project.write("n.ipynb", notebook(other, KERNEL).decode())
    assert [(each["status"], each["cell"]) for each in project.json("diff")["kernels"]] == [("added", 1)]


@pytest.mark.parametrize(("at", "why"), [("3:39", "must be a cell, a line and a column"), ("3:9:1", "has no text")])
def test_measure_takes_a_cell(project, at, why):
    done = project.run("measure", "n.ipynb", "--at", at)
    assert done.returncode == 2 and why in done.stderr


def test_a_damaged_notebook_is_an_error_and_costs_no_other_file(project):
    project.write("cut.ipynb", BOOK[:200])
    done = project.run("check", ".", *FIX)
    assert done.returncode == 2
    assert "error[tool-error]: This notebook is damaged, and was not checked: it is not valid JSON" in done.stdout
    assert "1 kernel compiled" in done.stdout and (project.root / "cut.ipynb").read_text() == BOOK[:200]
