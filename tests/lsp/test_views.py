"""Lens, hints, status and the views beside the source, on the real server."""

import asyncio
import re
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from lsprotocol import types

EXAMPLES = Path(__file__).parents[2] / "examples"
MOSAIC = (EXAMPLES / "numba_mosaic.py").read_text()
TWO = """\
#include "size.h"
__device__ float twice(float x) { return sinf(x) * 2; }
__global__ void first(float* a, long n) {
    __shared__ float tile[SIZE];
    tile[threadIdx.x] = twice(a[0]);
    __syncthreads();
    if (n > 1) a[1] = tile[n]; // <b>
}
template <typename T> __global__ void fill(T* a) { a[threadIdx.x] = a[0] / a[1]; }
template __global__ void fill<float>(float*);
template __global__ void fill<double>(double*);
template <int N> __global__ void unused(int* a) { *a = N; }
"""


@pytest.fixture
async def opened(editor):
    """k.cu is saved, open and compiled."""
    editor.refreshes = []
    editor.client.feature(types.WORKSPACE_CODE_LENS_REFRESH)(lambda _params: editor.refreshes.append("lens"))
    (editor.folder / "size.h").write_text("#define SIZE 64\n")
    (editor.folder / "k.cu").write_bytes(TWO.replace("\n", "\r\n").encode("utf-8-sig"))
    await editor.start()
    editor.open("k.cu", TWO)
    await editor.reach("k.cu")
    return editor


def line_of(editor, name, needle):
    return editor.position(name, needle).line


async def lenses(editor, name, needle):
    found = await editor.client.text_document_code_lens_async(
        types.CodeLensParams(types.TextDocumentIdentifier(editor.uri(name)))
    )
    return [each.command for each in found if each.range.start.line == line_of(editor, name, needle)]


async def titles(editor, name, needle):
    return [each.title for each in await lenses(editor, name, needle)]


async def hints(editor, name, needle):
    whole = types.Range(types.Position(0, 0), types.Position(999, 0))
    found = await editor.client.text_document_inlay_hint_async(
        types.InlayHintParams(types.TextDocumentIdentifier(editor.uri(name)), whole)
    )
    return [each.label.strip() for each in found if each.position.line == line_of(editor, name, needle)]


async def view(editor, method, name, needle, **more):
    params = {"uri": editor.uri(name), "line": line_of(editor, name, needle), **more}
    return await editor.client.protocol.send_request_async(f"kernelsight/{method}", params)


async def run(editor, command, *arguments):
    params = types.ExecuteCommandParams(command, list(arguments))
    return Path(unquote(urlparse(await editor.client.workspace_execute_command_async(params)).path))


def instructions(text):
    return int(re.search(r"(\d+) instructions", text)[1])


def state(editor, name):
    return editor.statuses[editor.uri(name)].state


async def test_the_lens_has_the_figures_and_their_change_since_saving(opened):
    saved, *commands = await titles(opened, "k.cu", "void first")
    assert re.fullmatch(r"\d+ registers · \d+ instructions · \d+% occupancy assuming 256 threads per block", saved)
    assert saved in await opened.hover("k.cu", "first")
    assert (commands, state(opened, "k.cu")) == (["Report", "Measure"], "ready")
    assert (await titles(opened, "k.cu", "unused"))[0].startswith("No counts: ")

    opened.replace("k.cu", "sinf(x)", "x")
    await opened.reach("k.cu")
    edited = (await titles(opened, "k.cu", "void first"))[0]
    assert f"{instructions(edited) - instructions(saved)} instructions since saved)" in edited
    assert opened.refreshes

    (opened.folder / "k.cu").write_text(opened.texts["k.cu"])
    identifier = types.TextDocumentIdentifier(opened.uri("k.cu"))
    opened.client.text_document_did_save(types.DidSaveTextDocumentParams(identifier))
    assert (await titles(opened, "k.cu", "void first"))[0] == edited.partition(" (")[0]
    opened.replace("k.cu", "return x", "return sinf(x)")
    await opened.reach("k.cu")
    assert f"+{instructions(saved) - instructions(edited)} " in (await titles(opened, "k.cu", "void first"))[0]


async def test_figures_of_broken_code_are_stale_and_move_with_several_edits(opened):
    figures, (hint,) = (await titles(opened, "k.cu", "void first"))[0], await hints(opened, "k.cu", "twice(a[0])")
    opened.replace("k.cu", "__device__", "// one\n// two\n__device__")
    opened.replace("k.cu", "a[1] = tile[n];", "a[1] = tile[n] +;")
    for _ in ("compiling", "broken"):
        assert (await titles(opened, "k.cu", "void first"))[0] == f"Stale: {figures}"
        assert await hints(opened, "k.cu", "twice(a[0])") == [f"{hint} (stale)"]
        assert re.search(rf"Stale.*{figures}", await opened.hover("k.cu", "first"), re.DOTALL)
        assert "Stale" in await opened.hover("k.cu", "    tile[threadIdx")
        await opened.reach("k.cu")
    assert state(opened, "k.cu") == "stale"
    code = await view(opened, "machineCode", "k.cu", "void first")
    assert "STALE" in code.text
    assert [line_of(opened, "k.cu", "__syncthreads")] in code.lines

    opened.replace("k.cu", opened.texts["k.cu"], "/*\n" + TWO + "*/\n")
    await opened.reach("k.cu")
    assert (await titles(opened, "k.cu", "void first"), state(opened, "k.cu")) == ([], "none")


async def test_machine_code_is_tied_to_lines_and_has_live_registers(opened):
    sass = await view(opened, "machineCode", "k.cu", "__syncthreads")
    rows = sass.text.splitlines()
    code = [row for row in rows if re.match(r"  [0-9a-f]{4} +\d+  ", row)]
    assert len(code) == instructions(rows[0])
    assert {row.split()[-1][2:] for row in code if " BRA " in row} <= {row.split()[0] for row in code}
    inlined = [line_of(opened, "k.cu", "float twice"), line_of(opened, "k.cu", "twice(a[0])")]
    live = dict(map(tuple, sass.live))
    assert 0 < live[line_of(opened, "k.cu", "__syncthreads")] < live[inlined[1]] <= int(rows[0].split()[2])

    ptx = await view(opened, "machineCode", "k.cu", "void first", kind="ptx")
    assert ptx.text.count(".entry") == 1
    for found, barrier in ((sass, "BAR.SYNC"), (ptx, "bar.sync")):
        (at,) = [at for at, row in enumerate(found.text.splitlines()) if barrier in row]
        assert found.lines[at] == [line_of(opened, "k.cu", "__syncthreads")]
        assert inlined in found.lines

    lens = (await lenses(opened, "k.cu", "void first"))[0]
    file = await run(opened, lens.command, *lens.arguments)
    assert file.read_text() == sass.text
    assert (await run(opened, "kernelsight.ptx")).read_text().count(".entry") == 2


async def test_picking_an_instantiation_changes_lens_and_machine_code(opened):
    choices = await view(opened, "signatures", "k.cu", "void fill")
    assert len(choices.signatures) == 2
    for choice in choices.signatures:
        picked = {"uri": opened.uri("k.cu"), "kernel": choices.kernel, "signature": choice.signature}
        opened.client.protocol.notify("kernelsight/chooseSignature", picked)
        assert (await titles(opened, "k.cu", "void fill"))[0] == choice.figures
        assert ("DFMA" in (await view(opened, "machineCode", "k.cu", "void fill")).text) == (
            "double" in choice.signature
        )


async def test_the_report_agrees_with_a_compile_for_another_target(opened):
    html = (await view(opened, "report", "k.cu", "void first", architectures=True)).html
    assert "default-src 'none'" in html
    assert (html.count("<svg"), html.count('class="present"'), "<script" in html) == (3, 2, False)
    registers, count = re.search(r"sm_75 .*?<td>(\d+)</td><td>(\d+)</td>", html).groups()

    opened.expect_refresh("k.cu")
    settings = {
        "arch": "sm_90",
        "folders": {opened.folder.as_uri(): {"arch": "sm_75", "hints": {"instructions": False}}},
    }
    opened.client.workspace_did_change_configuration(types.DidChangeConfigurationParams({"kernelsight": settings}))
    opened.open("untitled:elsewhere", "__global__ void one(float* a) { *a = 1; }", "cuda-cpp")
    await asyncio.gather(opened.reach("k.cu"), opened.reach("untitled:elsewhere"))
    assert (await titles(opened, "k.cu", "void first"))[0].startswith(f"{registers} registers · {count} instructions")
    assert [opened.statuses[opened.uri(name)].arch for name in ("k.cu", "untitled:elsewhere")] == ["sm_75", "sm_90"]
    assert await hints(opened, "k.cu", "twice(a[0])") == []
    assert await hints(opened, "untitled:elsewhere", "one") != []


async def test_a_file_that_changes_on_disk_is_noticed_without_a_watcher(opened):
    assert "256 B shared" in await opened.hover("k.cu", "first")
    opened.expect_refresh("k.cu")
    (opened.folder / "size.h").write_text("#define SIZE 128\n")
    await opened.reach("k.cu")
    assert "512 B shared" in await opened.hover("k.cu", "first")


async def test_a_numba_fix_has_a_diff_and_a_broken_kernel_leaves_its_neighbour_current(editor):
    editor.client.feature(types.WORKSPACE_CODE_LENS_REFRESH)(lambda _params: None)
    await editor.start()
    editor.open("k.py", MOSAIC + '\n\n@cuda.jit("void(float32[::1])")\ndef other(a):\n    a[0] = a[1] * 0.1\n')
    await editor.reach("k.py")
    assert (await titles(editor, "k.py", "def mosaic"))[1:] == [
        "Types from a launch",
        "Report",
        "Measure",
        "Compare fix",
    ]
    fix = (await view(editor, "fixes", "k.py", "i // width")).fixes[0]
    before, after = (len(re.findall(r"^  \S", text, re.MULTILINE)) for text in (fix.before, fix.after))
    assert f"{before} -> {after} instructions" in fix.title
    diff = await run(editor, "kernelsight.fixDiff", {"uri": editor.uri("k.py"), "kernel": "mosaic"})
    assert re.search(r"^-.*CALL", diff.read_text(), re.MULTILINE)
    assert "// 11: row = i // width" in (await view(editor, "machineCode", "k.py", "row =", kind="ptx")).text
    assert await hints(editor, "k.py", "def main") == []

    editor.replace("k.py", "a[1] * 0.1", "a.nothing")
    await editor.reach("k.py")
    assert (await titles(editor, "k.py", "def mosaic"))[0][0].isdigit()
    stale, reason = (await titles(editor, "k.py", "def other"))[:2]
    assert (stale[:6], reason[:4]) == ("Stale:", "Now:")


async def test_type_and_loop_hints_each_have_a_switch(editor):
    await editor.start()
    editor.open(
        "k.py",
        """
        from numba import cuda

        @cuda.jit("void(float32[::1])")
        def mean(a):
            half = a[0] * 0.1
            for k in range(4):
                half += a[k + 1]
            a[0] = half
        """,
    )
    await editor.reach("k.py", "checked")
    assert (await hints(editor, "k.py", "half = a[0]"))[0] == ": float64"
    assert "unrolled" in (await hints(editor, "k.py", "for k"))[0]

    editor.expect_refresh("k.py")
    settings = {"arch": "sm_90", "hints": {"types": False, "loops": False}}
    editor.client.workspace_did_change_configuration(types.DidChangeConfigurationParams({"kernelsight": settings}))
    await editor.reach("k.py")
    left = await hints(editor, "k.py", "half = a[0]") + await hints(editor, "k.py", "for k")
    assert left
    assert all(label.endswith(" instr") for label in left)


async def test_an_on_demand_edit_is_compiled_for_its_diff_and_dead_code_is_faded(editor):
    await editor.start()
    editor.open(
        "k.cu",
        """
        template <int N> __global__ void sum(float* a) {
            float total = 0, lost = a[0];
            for (int k = 0; k < N; ++k) total += a[k];
            for (int k = 0; k < 64; ++k) lost = lost * lost + a[k];
            a[0] = total;
        }
        void go(float* a) { sum<16><<<1, 1>>>(a); }
        """,
    )
    faded = [each.code for each in await editor.reach("k.cu") if types.DiagnosticTag.Unnecessary in (each.tags or ())]
    assert set(faded) == {"dead-code"}
    at = {"character": editor.position("k.cu", "N; ++k").character}
    offer = (await view(editor, "fixes", "k.cu", "k < N", **at)).offers[0]
    (fix,) = (await view(editor, "fixes", "k.cu", "k < N", offer=offer, **at)).fixes
    assert fix.title.startswith(offer)
    assert f"{instructions(fix.before)} -> {instructions(fix.after)} instructions" in fix.title


async def test_a_kernel_in_a_cupy_string_has_live_registers_and_the_lens_can_measure(editor):
    started = await editor.start()
    editor.open("k.py", (EXAMPLES / "cupy_block_sum.py").read_text())
    await editor.reach("k.py")
    live = dict(map(tuple, (await view(editor, "machineCode", "k.py", "__shared__")).live))
    assert live[line_of(editor, "k.py", "__syncthreads")] > 0
    commands = {each.command for each in await lenses(editor, "k.py", "__global__")}
    assert "kernelsight.measure" in commands
    assert commands <= set(started.capabilities.execute_command_provider.commands)


async def test_a_long_reason_is_cut_in_the_lens_and_whole_in_its_tooltip_the_hover_and_the_view(editor):
    name = "a_name_that_nothing_declares_and_that_is_long_enough_to_run_off_the_window"
    await editor.start()
    editor.open("k.cu", f"__global__ void k(int* a) {{ *a = {name}; }}")
    await editor.reach("k.cu")
    params = types.CodeLensParams(types.TextDocumentIdentifier(editor.uri("k.cu")))
    (lens,) = [each.command for each in await editor.client.text_document_code_lens_async(params)]
    assert lens.title == "No counts: it does not compile (line 1: Identifier…"
    view = await editor.client.protocol.send_request_async("kernelsight/machineCode", lens.arguments[0])
    assert name in lens.tooltip and name in view.text
    assert name in (await editor.hover("k.cu", "k(int")).replace("\\", "")
