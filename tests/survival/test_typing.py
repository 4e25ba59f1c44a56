"""Half-written and mistyped code raises nothing, and what is shown is of the text as it is now."""

import asyncio
import contextlib
import logging
import random
import re
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kernelsight.model.text import Source
from support import dry

EXAMPLES = Path(__file__).parents[2] / "examples"
TYPED = {
    "numba_mosaic.py": ("@cuda.jit", "\n\n\ndef main"),
    "cupy_block_sum.py": ("block_sum = ", "\n\nif __name__"),
    "cuda_filter.cu": ("template <int", "\n\n// A second"),
}


def example(name):
    text = (EXAMPLES / name).read_text().replace("fir<8192>", "fir<8>")
    return text, *map(text.index, TYPED[name])


@pytest.mark.parametrize("name", TYPED)
async def test_every_text_on_the_way_to_a_kernel_and_slips_in_it_are_analysed(tmp_path, caplog, name):
    text, start, end = example(name)
    seeded = random.Random(name)
    slips = [dry.mutated(text, seeded) for _ in range(150)]
    for each, cursor in [*slips, *dry.typed(text, start, end, closing=True)]:
        report, programs = await dry.analyse(Source(tmp_path / name, each), cursor)
    assert each == text and report.kernels and all(programs)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING], caplog.text


def overwrite(editor, name, text):
    editor._change(name, text, types.TextDocumentContentChangeWholeDocument(text))


def close(editor, name):
    identifier = types.TextDocumentIdentifier(editor.uri(name))
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(identifier))
    editor.expect_refresh(name)


def requests(editor, name, cursor):
    """What an editor asks after a keystroke."""
    document, before = types.TextDocumentIdentifier(editor.uri(name)), editor.texts[name][:cursor].split("\n")
    at = types.Position(len(before) - 1, len(before[-1]))
    whole = types.Range(types.Position(0, 0), types.Position(99, 0))
    return {
        types.TEXT_DOCUMENT_HOVER: types.HoverParams(document, at),
        types.TEXT_DOCUMENT_CODE_LENS: types.CodeLensParams(document),
        types.TEXT_DOCUMENT_INLAY_HINT: types.InlayHintParams(document, whole),
        types.TEXT_DOCUMENT_CODE_ACTION: types.CodeActionParams(
            document, types.Range(at, at), types.CodeActionContext([])
        ),
    }


async def ask_all(editor, name, cursor):
    asked = requests(editor, name, cursor).items()
    return await asyncio.gather(*(editor.client.protocol.send_request_async(*each) for each in asked))


async def test_kernels_are_typed_a_character_at_a_time_into_a_server(launch):
    editor = await launch()
    for name in TYPED:
        text, start, end = example(name)
        editor.open(name, text)
        await editor.reach(name)
        kernel = re.search(r"(?:def|void) (\w+\()", text[:end])[1]
        figures = await editor.hover(name, kernel)
        overwrite(editor, name, text[:start] + text[end:])
        for at in range(start, end):
            before = text[:at].split("\n")
            position = types.Position(len(before) - 1, len(before[-1]))
            change = types.TextDocumentContentChangePartial(types.Range(position, position), text[at])
            editor._change(name, text[: at + 1] + text[end:], change)
            if at % 8 == 0:
                await ask_all(editor, name, at)
            if at % 64 == 0:
                await editor.reach(name, "planned")
        await editor.reach(name)
        assert "registers" in figures and await editor.hover(name, kernel) == figures
        close(editor, name)


SIZED = """\
__global__ void sized(float* a, long n) {{
    __shared__ char tile[{size}];
    tile[threadIdx.x] = a[0];
    __syncthreads();
    a[threadIdx.x] = tile[3] * a[1] * 0.1;
}}
"""


async def test_through_edits_closes_renames_and_cancels_nothing_old_is_shown_as_current(launch):
    """The text says how much shared memory the kernel has, so each answer tells which text it is of."""
    editor, seeded = await launch(), random.Random(8)
    name, size, figures, fixes = "k0.cu", 100, 0, 0
    editor.open(name, SIZED.format(size=size))
    for step in range(80):
        deed = seeded.choice(["edit", "edit", "edit", "slip", "reopen", "rename", "cancel", "plan", "wait"])
        if deed in ("edit", "reopen", "rename"):
            size = seeded.choice([100, 200, 300])
        text = "\n" * (step % 3) + SIZED.format(size=size)
        if deed in ("reopen", "rename"):
            close(editor, name)
            name = f"k{step}.cu" if deed == "rename" else name
            editor.open(name, text)
        elif deed in ("edit", "slip"):
            overwrite(editor, name, text.replace("a[0];", "a[0") if deed == "slip" else text)
        elif deed == "cancel":
            for method, params in requests(editor, name, 30).items():
                answer = editor.client.protocol.send_request_async(method, params, msg_id=f"{step}{method}")
                editor.client.cancel_request(types.CancelParams(f"{step}{method}"))
                with contextlib.suppress(JsonRpcException):
                    await answer
        else:
            await editor.reach(name, "planned" if deed == "plan" else "done")
        broken = "a[0];" not in editor.texts[name]
        hover = await editor.hover(name, "sized") or ""
        if "registers" in hover and "Stale" not in hover:
            assert f"{size} B shared" in hover and not broken
            figures += 1
        for action in await editor.actions(name, "0.1"):
            if action.edit and "float32" in action.title:
                (change,) = action.edit.document_changes
                assert (change.text_document.uri, change.text_document.version) == (
                    editor.uri(name),
                    editor.versions[name],
                )
                assert change.edits[0].range.start.line == editor.position(name, "0.1").line and not broken
                fixes += 1
    assert figures and fixes
    assert not [uri for uri, found in editor.client.diagnostics.items() if found and uri != editor.uri(name)]


async def test_an_action_of_an_older_version_is_refused(editor):
    await editor.start()
    editor.open("k.cu", "constexpr int N = 4;\n__global__ void k(int* a) { *a = N * a[1]; }\n")
    await editor.reach("k.cu")
    action = next(each for each in await editor.actions("k.cu", "N * a") if each.data)
    editor.replace("k.cu", "constexpr", "\nconstexpr")
    await editor.reach("k.cu")
    with pytest.raises(JsonRpcException, match="has changed"):
        await editor.client.code_action_resolve_async(action)
