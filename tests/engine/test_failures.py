"""An exception of our own is a `tool-error`: it costs only what depends on it, and nothing reads as clean."""

import asyncio
import json
import pickle

import pytest

from kernelsight.cli import check
from kernelsight.engine.report import Stage
from kernelsight.frontends.cupy import raw
from kernelsight.frontends.numba.build import NumbaBuild
from kernelsight.launches.python import trace
from kernelsight.rules.registry import CHECKS
from kernelsight.views.status import status
from support.checking import command_line

HALVE = "__global__ void halve(float* a) { a[threadIdx.x] = a[threadIdx.x] * 0.37 + 0.1; }\n"
BOTH = """
    import cupy
    from numba import cuda
    @cuda.jit("(float32[::1],)")
    def clear(a):
        a[0] = 0
    fill = cupy.RawKernel('extern "C" __global__ void fill(float* a) { a[0] = 1; }', "fill")
    """


def broken(*_arguments):
    raise KeyError("oops")


@pytest.mark.logs_exceptions
@pytest.mark.parametrize("output", ["json", "sarif", "text", "github"])
def test_a_rule_that_raises_is_a_tool_error_and_exit_2(output, checker, monkeypatch, capsys):
    monkeypatch.setitem(CHECKS, "local-memory", broken)
    path = checker.write("k.cu", "// kernelsight: ignore tool-error\n" + HALVE)
    assert asyncio.run(check.run([path], {"arch": "sm_90"}, output, [], False)) == 2
    printed = capsys.readouterr().out
    assert "the rule local-memory failed (KeyError: 'oops')" in printed
    if output == "json":
        (file,) = json.loads(printed)["files"]
        assert [each["rule"] for each in file["findings"]] == ["tool-error", "float64-promotion"]
        assert file["kernels"][0]["registers"]


@pytest.mark.logs_exceptions
def test_a_rule_that_raises_on_the_edited_kernel_verifies_no_fix(checker, monkeypatch):
    real = CHECKS["float64-promotion"]
    monkeypatch.setitem(
        CHECKS, "float64-promotion", lambda each: broken() if "0.37f" in each.kernel.span.source.text else real(each)
    )
    report = checker.report("k.cu", HALVE, until=Stage.DONE)
    assert [(each.rule, each.fixes) for each in report.findings] == [("tool-error", ()), ("float64-promotion", ())]
    assert status(report, []).state == "tool failed"


@pytest.mark.logs_exceptions
@pytest.mark.parametrize(("owner", "name", "left"), [(raw, "builds", "clear"), (NumbaBuild, "run", "fill")])
def test_one_front_ends_exception_leaves_the_others_kernels(owner, name, left, checker, monkeypatch):
    monkeypatch.setattr(owner, name, broken)
    report = checker.report("both.py", BOTH)
    assert [kernel.name for kernel in report.kernels if kernel.listing] == [left]
    assert [each.rule for each in report.findings] == ["tool-error"]
    assert report.result.failed


def test_host_code_is_traced_once_for_all_libraries(checker, monkeypatch):
    made, real = [], trace.Project
    monkeypatch.setattr(trace, "Project", lambda *arguments: made.append(1) or real(*arguments))
    assert [kernel.name for kernel in checker.report("both.py", BOTH).kernels] == ["clear", "fill"]
    assert len(made) == 1


@pytest.mark.parametrize(("name", "text"), [("k.cu", HALVE), ("both.py", BOTH)])
def test_a_finished_result_is_plain_data(name, text, checker):
    result = checker.report(name, text, until=Stage.DONE).result
    assert pickle.loads(pickle.dumps(result)) == result


def test_the_log_says_why_something_is_silent(checker):
    checker.write("none.py", "print(1)\n")
    checker.write("k.cu", f"// kernelsight: ignore float64-promotion\n{HALVE}template <int N> __global__ void k() {{}}")
    quiet, told = (
        command_line(*level, "check", checker.folder, "--arch=sm_90") for level in ((), ["--log-level=info"])
    )
    assert (quiet.stderr, quiet.stdout) == ("", told.stdout)
    for why in ("none.py: no front end found", "k.cu:2: float64-promotion is silenced", "k has no counts: nothing"):
        assert why in told.stderr


def test_a_file_with_no_kernel_of_its_own_that_a_tool_fails_on_is_not_clean(checker):
    checker.write("fill.cuh", "template <int N> __global__ void fill(int* a) { a[N] = 9; }")
    report = checker.report("k.cu", '#include "fill.cuh"\ntemplate __global__ void fill<2>(int*);', timeout=0.01)
    assert ([each.rule for each in report.findings], report.result.failed) == (["tool-error"], True)
