"""`kernelsight check`, `explain` and `doctor`, as a user runs them."""

import codecs
import json
import os
import re
import sys
from pathlib import Path

import pytest

from kernelsight.rules.registry import NAMES
from support.checking import command_line

WIDE = """// café
__global__ void rows(float* a, size_t width) {
\tsize_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
\ta[i / width] = 1;
}
template <typename T> __global__ void unused(T* a) { *a = 0; }
void run(float* a) { rows<<<4, 32>>>(a, 8); }
"""
NARROW = WIDE.replace("size_t i = (size_t)", "unsigned i = ").replace("/ width", "/ (unsigned)width")


@pytest.fixture
def check(tmp_path):
    (tmp_path / "k.cu").write_text(WIDE)
    return lambda *arguments, **more: command_line("check", "--arch", "sm_90", *arguments, cwd=tmp_path, **more)


def test_json_has_the_documented_keys(check):
    done = check("k.cu", "--format", "json")
    report = json.loads(done.stdout)
    (file,) = report["files"]
    rows, unused = file["kernels"]
    assert (done.returncode, report["version"], file["path"]) == (1, 1, "k.cu")
    wanted = {
        "name": "rows",
        "line": 2,
        "arch": "sm_90",
        "signature_source": "declared",
        "spill_bytes": 0,
        "stack_bytes": 0,
    }
    assert wanted.items() <= rows.items()
    assert (unused["registers"], unused["instructions"], "instantiate" in unused["reason"]) == (None, None, True)
    (finding,) = file["findings"]
    assert {
        "rule": "wide-index",
        "severity": "warning",
        "line": 4,
        "column": 4,
        "end_column": 13,
    }.items() <= finding.items()
    assert f"({rows['instructions']} -> " in finding["fixes"][0]["title"]


def test_text_shows_the_excerpt_and_counts_what_was_not_compiled(check):
    text = check(".").stdout
    assert "    4 |     a[i / width] = 1;\n      |       ^^^^^^^^^\n" in text
    assert re.search(r"1 kernel compiled .*; 1 not compiled, and so not checked\. 0 errors, 1 warning\.", text)


def test_a_fix_keeps_the_bom_the_line_ends_a_latin_1_byte_and_the_mode(check, tmp_path):
    path, saved = tmp_path / "é [x].cu", codecs.BOM_UTF8 + WIDE.replace("\n", "\r\n").encode("latin-1")
    path.write_bytes(saved)
    path.chmod(0o640)
    assert "+\ta[i / (unsigned)width] = 1;" in check("k.cu", "--fix", "wide-index", "--diff").stdout
    assert (tmp_path / "k.cu").read_text() == WIDE
    assert check(path.name, "--fix", "wide-index").returncode == 0
    assert path.read_bytes() == codecs.BOM_UTF8 + NARROW.replace("\n", "\r\n").encode("latin-1")
    assert (path.stat().st_mode & 0o777, len(list(tmp_path.iterdir()))) == (0o640, 2)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["absent.cu"], "absent.cu: No such file"),
        (["k.cu", "--fix", "wide"], "no rule `wide`"),
        (["k.cu", "--arch", "90"], "such as sm_90"),
        (["k.cu", "--arch", "sm_11"], "sm_11"),
    ],
)
def test_what_it_cannot_do_is_exit_2_with_the_cause(check, arguments, complaint):
    done = check(*arguments)
    assert (done.returncode, complaint in done.stdout + done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_github_commands_escape_what_would_end_them(check, tmp_path):
    (tmp_path / "a,b:%.cu").write_text(WIDE.replace("/ width", "% width"))
    first = check("a,b:%.cu", "--format", "github").stdout.splitlines()[0]
    assert first.startswith(
        "::warning file=a%2Cb%3A%25.cu,line=4,endLine=4,title=kernelsight wide-index,col=4,endColumn=13::`i %25 width`"
    )


def test_sarif_has_the_rule_the_region_and_a_fix_that_applies(check):
    (run,) = json.loads(check("k.cu", "--format", "sarif").stdout)["runs"]
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "wide-index"
    assert result["locations"][0]["physicalLocation"]["region"] == {
        "startLine": 4,
        "startColumn": 4,
        "endLine": 4,
        "endColumn": 13,
    }
    lines = WIDE.splitlines()
    for each in reversed(result["fixes"][0]["artifactChanges"][0]["replacements"]):
        region = each["deletedRegion"]
        line, text = lines[at := region["startLine"] - 1], each["insertedContent"]["text"]
        lines[at] = line[: region["startColumn"] - 1] + text + line[region["endColumn"] - 1 :]
    assert lines == NARROW.splitlines()


def test_explain_prints_a_page_or_lists_the_rules():
    assert (
        command_line("explain", "dead-code").stdout
        == (Path(__file__).parents[2] / "docs/rules/dead-code.md").read_text()
    )
    assert len(command_line("explain").stdout.splitlines()) == len(NAMES)
    assert command_line("explain", "nothing").returncode == 2


def test_doctor_names_a_missing_host_compiler_and_its_cure():
    assert command_line("doctor").returncode == 0
    done = command_line("doctor", env=os.environ | {"PATH": str(Path(sys.executable).parent)})
    assert done.returncode == 1
    assert re.search(r"MISSING +host compiler .*apt-get install g\+\+", done.stdout)
