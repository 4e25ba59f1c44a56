"""Files of device functions, in Python and C++: their errors, findings, fixes, hovers, hints and machine code."""

import json

import pytest
from lsprotocol import types

from support.checking import command_line
from support.repository import Repository

SHADING = """from numba import cuda


@cuda.jit(device=True)
def shade(x):
    return x * 0.3 + x
"""
PAINT = """from numba import cuda
from shading import shade


@cuda.jit("void(float32[::1])")
def paint(a):
    a[cuda.grid(1)] = shade(a[cuda.grid(1)])


@cuda.jit("void(float32[::1])")
def clear(a):
    a[cuda.grid(1)] = 0
"""
HEADER = """#pragma once
#define SHADED 1
__device__ inline float shade(float x) {
    return x * 0.3 + x;
}
"""
MAIN = """#include "shading.cuh"
template <int N> __global__ void paint(float* a) {
    for (int k = 0; k < N; ++k) a[threadIdx.x + 32 * k] = shade(a[threadIdx.x + 32 * k]);
}
void run(float* a) { paint<1><<<1, 32>>>(a); paint<4><<<1, 32>>>(a); }
"""
PYTHON = {"shading.py": SHADING, "paint.py": PAINT}
CPP = {"shading.cuh": HEADER, "paint.cu": MAIN}
both_languages = pytest.mark.parametrize("files", [PYTHON, CPP], ids=["python", "cpp"])


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return list(files)


async def hints(editor, name):
    whole = types.Range(types.Position(0, 0), types.Position(99, 0))
    params = types.InlayHintParams(types.TextDocumentIdentifier(editor.uri(name)), whole)
    return await editor.client.text_document_inlay_hint_async(params)


def close(editor, name):
    identifier = types.TextDocumentIdentifier(editor.uri(name))
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(identifier))


@both_languages
async def test_a_helper_that_is_open_alone_has_its_finding_fix_hover_and_hints(editor, files):
    helper, main = write(editor.folder, files)
    await editor.start()
    editor.open(helper, files[helper])
    (found,) = await editor.reach(helper)
    assert (found.code, found.range) == ("float64-promotion", editor.range(helper, "0.3"))
    assert "(For the kernel `paint" in found.message
    assert found.related_information[-1].location.uri == editor.uri(main)
    assert "instructions on this line in `paint" in await editor.hover(helper, "0.3")
    assert editor.position(helper, "0.3").line in [each.position.line for each in await hints(editor, helper)]
    fix = (await editor.actions(helper, "0.3"))[0]
    assert f"edits {helper}" in fix.title
    editor.apply(fix.edit)
    assert await editor.reach(helper) == []


@both_languages
async def test_a_kernel_marks_its_helper_until_it_is_closed_and_links_to_its_lines(editor, files):
    helper, main = write(editor.folder, files)
    await editor.start()
    editor.open(main, files[main])
    assert await editor.reach(main) == []
    (found,) = editor.client.diagnostics[editor.uri(helper)]
    line = found.range.start.line
    place = {"uri": editor.uri(main), "kernel": "paint"}
    code = await editor.client.protocol.send_request_async("kernelsight/machineCode", place)
    (other,) = code.others
    rows = [row for row, lines in zip(code.text.splitlines(), other.lines, strict=True) if line in lines]
    assert (other.uri, line in dict(other.live)) == (editor.uri(helper), True)
    assert rows[0] == f"// {helper}:{line + 1}: {files[helper].splitlines()[line].strip()}"
    (fix,) = (await editor.client.protocol.send_request_async("kernelsight/fixes", place)).fixes
    assert ("x * 0.3 " in fix.before, "x * 0.3 " in fix.after, f"// {helper}: " in fix.after) == (True, False, True)

    editor.open(helper, files[helper])
    assert len(await editor.reach(helper)) == 1
    close(editor, helper)
    await editor.hover(main, "paint")
    assert len(editor.client.diagnostics[editor.uri(helper)]) == 1
    close(editor, main)
    await editor.hover(main, "paint")
    assert list(editor.client.diagnostics[editor.uri(helper)]) == []


async def test_a_python_helpers_errors_stand_in_it_also_behind_another_helper(editor):
    outer = (
        "from numba import cuda\nimport shading\n@cuda.jit(device=True)\ndef shade(x):\n    return shading.shade(x)\n"
    )
    write(editor.folder, PYTHON | {"outer.py": outer, "paint.py": PAINT.replace("shading", "outer")})
    await editor.start()
    editor.open("shading.py", SHADING.replace("0.3", "gain"))
    (error,) = await editor.reach("shading.py")
    assert (error.code, error.range) == ("compile-error", editor.range("shading.py", "gain"))
    assert error.message.endswith("(For the kernel `paint` of paint.py.)")
    assert editor.statuses[editor.uri("shading.py")].state == "no counts"

    editor.replace("shading.py", "gain", "*")
    editor.open("paint.py", (editor.folder / "paint.py").read_text())
    assert await editor.reach("paint.py") == []
    (error,) = await editor.reach("shading.py")
    assert (error.range.start.line, error.message.startswith("Python syntax error")) == (5, True)
    reason = await editor.hover("paint.py", "paint")
    assert ("has a syntax error on line 6" in reason, "assume" in reason) == (True, False)


async def test_a_preview_is_of_the_picked_instantiation_and_names_it(editor):
    write(editor.folder, CPP)
    await editor.start()
    editor.open("paint.cu", MAIN)
    pick = {"uri": editor.uri("paint.cu"), "kernel": "paint", "signature": "paint<4>(float*)"}
    editor.client.protocol.notify("kernelsight/chooseSignature", pick)
    await editor.reach("paint.cu")
    editor.replace("paint.cu", "= shade", "= 2 * shade")
    seen = set()
    while editor.statuses[pick["uri"]].version == 1 or editor.statuses[pick["uri"]].stage != "done":
        params = types.CodeLensParams(types.TextDocumentIdentifier(pick["uri"]))
        lenses = await editor.client.text_document_code_lens_async(params)
        seen.add((lenses[0].command.title.startswith("Preview"), lenses[-1].command.title))
    assert seen == {(False, "paint<4>(float*) (2 of 2)"), (True, "paint<4>(float*) (2 of 2)")}


async def test_a_header_and_the_views_follow_the_pick_and_name_it(editor):
    write(editor.folder, CPP)
    await editor.start()
    editor.open("paint.cu", MAIN)
    editor.open("shading.cuh", HEADER)
    await editor.reach("paint.cu")
    assert "`paint<1>`" in (await editor.reach("shading.cuh"))[0].message
    before = (await hints(editor, "shading.cuh"))[0]
    place = {"uri": editor.uri("paint.cu"), "kernel": "paint"}
    editor.client.protocol.notify("kernelsight/chooseSignature", place | {"signature": "paint<4>(float*)"})
    await editor.hover("paint.cu", "paint")
    editor.replace("shading.cuh", "once", "once ")
    assert "`paint<4>`" in (await editor.reach("shading.cuh"))[0].message
    after = (await hints(editor, "shading.cuh"))[0]
    assert int(after.label.split()[0]) > int(before.label.split()[0])
    assert after.tooltip.value.startswith("`paint<4>`")
    hover = await editor.hover("shading.cuh", "0.3")
    assert ("paint<4>" in hover, "paint<1>" in hover) == (True, False)
    for uri in map(editor.uri, CPP):
        code = await editor.client.protocol.send_request_async("kernelsight/machineCode", place | {"uri": uri})
        assert code.text.startswith("// paint<4>")
    report = await editor.client.protocol.send_request_async("kernelsight/report", place)
    assert "<h1>paint&lt;4&gt;</h1>" in report.html


def test_a_helper_on_the_line_number_of_its_call_still_has_its_finding(checker):
    header = checker.write("shading.cuh", HEADER.replace("#define SHADED 1\n", ""))
    (found,) = checker.report("paint.cu", MAIN).findings
    assert (found.span.path, found.span.text, found.span.line) == (header, "0.3", 2)


def test_the_command_line_reports_a_shared_helpers_finding_in_it_once(tmp_path):
    repo = Repository(tmp_path, CPP | {"stain.cu": MAIN.replace("paint", "stain")})
    report = repo.json("check", "paint.cu", "stain.cu", "--no-fixes")
    found = {file["path"]: [(each["line"], each["code"]) for each in file["findings"]] for file in report["files"]}
    assert found == {"paint.cu": [], "stain.cu": [], "shading.cuh": [(4, "0.3")]}
    text = repo.run("check", ".", "--no-fixes")
    assert (text.returncode, text.stdout.count("[float64-promotion]")) == (1, 1)
    assert "shading.cuh:4:16: " in text.stdout

    repo.write("kernels.json", json.dumps(report))
    assert repo.run("check", ".", "--no-fixes", "--baseline", "kernels.json").returncode == 0
    repo.edit("shading.cuh", "#pragma once", "#pragma once\n")
    assert repo.json("diff")["findings"] == []
    repo.edit("shading.cuh", "x * 0.3 + x", "x * 0.3f + x")
    repo.commit()
    repo.edit("shading.cuh", "0.3f", "0.7")
    found = [each for each in repo.json("diff")["findings"] if each["rule"] != "regression"]
    assert [(each["path"], each["line"]) for each in found] == [("shading.cuh", 5)]


def test_the_command_line_reports_a_helpers_syntax_error_in_it_once(tmp_path):
    write(tmp_path, PYTHON | {"shading.py": SHADING.replace("0.3", "*")})
    for paths in ("paint.py", "shading.py", "."):
        run = command_line("check", paths, "--arch", "sm_90", "--quiet", cwd=tmp_path)
        assert (run.returncode, run.stdout.count("error["), run.stdout.startswith("shading.py:6:")) == (1, 1, True)


def test_a_literal_that_the_compiler_narrows_does_not_take_the_blame_for_a_headers(checker):
    checker.write("ops.cuh", "__device__ inline float smooth(float x) { return x * 0.7 + x; }")
    text = '#include "ops.cuh"\n\n__global__ void k(float* a) { a[0] = smooth(a[0]) / 3.0; }'
    (finding,) = checker.report("k.cu", text).findings
    assert (finding.span.path.name, finding.span.text) == ("ops.cuh", "0.7")
