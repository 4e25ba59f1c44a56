"""What the editor shows stays true: with bad settings, unsaved headers, picks, new names and plainer clients."""

import asyncio
import json
import runpy
import tomllib
from pathlib import Path

import jsonschema
import pytest
import pytest_lsp
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidRequest

from support.repository import LEGACY, SUMS, WEIGHTS

ROOT = Path(__file__).parents[2]
TEMPLATE = """template <int N> __global__ void apply(float* a) {
    for (int k = 0; k < N; ++k) a[threadIdx.x + 32 * k] *= 0.3;
}
void run(float* a) { apply<2><<<1, 32>>>(a); apply<8><<<1, 32>>>(a); }
"""


async def lenses(editor, name):
    params = types.CodeLensParams(types.TextDocumentIdentifier(editor.uri(name)))
    return [each.command.title for each in await editor.client.text_document_code_lens_async(params)]


async def again(editor, name, action):
    editor.expect_refresh(name)
    action()
    return await editor.reach(name)


def configure(editor, settings):
    editor.client.workspace_did_change_configuration(types.DidChangeConfigurationParams(settings))


async def test_a_bad_setting_is_marked_at_its_key_and_the_others_hold(editor):
    file = editor.folder / "kernelsight.toml"
    file.write_text(
        '# rules = no\narch = "sm_80"\nrules = { float64-promotoin = "off", float64-promotion = "error" }\n'
    )
    await editor.start({"timeout": 80})
    editor.open("k.cu", LEGACY)
    (found,) = await editor.reach("k.cu")
    (mistake,) = editor.client.diagnostics[file.as_uri()]
    assert (mistake.range.start.line, mistake.range.start.character, mistake.range.end.character) == (2, 10, 27)
    assert mistake.message == "There is no rule `float64-promotoin`; did you mean `float64-promotion`?"
    status = editor.statuses[editor.uri("k.cu")]
    assert (found.severity, status.state, status.arch) == (types.DiagnosticSeverity.Error, "bad settings", "sm_80")

    file.write_text('arch = "sm_80"\nrules = {\n')
    assert await again(editor, "k.cu", lambda: None)
    assert editor.client.diagnostics[file.as_uri()][0].range.start.line == 1

    file.write_text('[tool.kernelsight]\narch = "sm_80"\n')
    await again(editor, "k.cu", lambda: configure(editor, {"kernelsight": {"timeout": "long", "arch": "sm_90"}}))
    status = editor.statuses[editor.uri("k.cu")]
    assert (status.state, status.arch, list(editor.client.diagnostics[file.as_uri()])) == ("bad settings", "sm_90", [])
    assert "`timeout` is 'long'" in editor.client.messages[-1].message


async def test_a_mistake_stays_marked_until_it_is_mended(editor):
    file = editor.folder / "kernelsight.toml"
    file.write_text("hints = { instrucions = false }\nrules = { wide-indx = 'off' }\n")
    await editor.start()
    editor.open("k.cu", LEGACY)
    await editor.reach("k.cu")
    assert all(each in editor.statuses[editor.uri("k.cu")].detail for each in ("`instructions`?", "`wide-index`?"))
    editor.client.text_document_did_close(
        types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(editor.uri("k.cu")))
    )
    await editor.hover("k.cu", "halve")
    assert len(editor.client.diagnostics[file.as_uri()]) == 2

    file.write_text("")
    change = types.FileEvent(file.as_uri(), types.FileChangeType.Changed)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([change]))
    await editor.hover("k.cu", "halve")
    assert not editor.client.diagnostics[file.as_uri()]


def test_an_unknown_kind_of_hint_stops_no_command(checker):
    checker.write("kernelsight.toml", "hints = { instrucions = false }")
    assert checker.kernel("k.cu", LEGACY).binary


def test_the_schema_is_up_to_date_and_takes_the_examples_of_the_docs():
    schema = runpy.run_path(str(ROOT / "scripts/settings_schema.py"))["schema"]()
    assert json.loads((ROOT / "docs/kernelsight.schema.json").read_text()) == schema
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("reference.md", "ci.md"))
    examples = [each.partition("```")[0] for each in pages.split("```toml")[1:]]
    assert [jsonschema.validate(tomllib.loads(each), schema) for each in examples] == [None] * 3
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"rules": {"float64-promotoin": "off"}}, schema)


async def test_since_saved_counts_an_unsaved_header_and_a_view_follows_a_new_name(editor):
    for name, text in (("sums.cu", SUMS), ("weights.cuh", WEIGHTS)):
        (editor.folder / name).write_text(text)
    await editor.start()
    editor.open("sums.cu", SUMS)
    await editor.reach("sums.cu")
    saved = int((await lenses(editor, "sums.cu"))[0].split()[3])
    await again(editor, "sums.cu", lambda: editor.open("weights.cuh", WEIGHTS.replace("WIDTH 4", "WIDTH 9")))
    title = (await lenses(editor, "sums.cu"))[0]
    assert f"{int(title.split()[3]) - saved:+} instructions" in title

    (editor.folder / "weights.cuh").write_text(editor.texts["weights.cuh"])
    editor.client.text_document_did_save(
        types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(editor.uri("weights.cuh")))
    )
    assert "since saved" not in (await lenses(editor, "sums.cu"))[0]

    for old, new in (("sums", "total"), ("total", "totals")):
        editor.replace("sums.cu", f"void {old}(", f"void {new}(")
        editor.replace("sums.cu", f"{old}<<<", f"{new}<<<")
        await editor.reach("sums.cu")
    place = {"uri": editor.uri("sums.cu"), "kernel": "sums"}
    assert (await editor.client.protocol.send_request_async("kernelsight/signatures", place)).kernel == "totals"


async def test_a_fix_speaks_of_the_picked_instantiation_also_once_the_file_is_opened_again(editor):
    await editor.start()
    editor.open("k.cu", TEMPLATE)
    await editor.reach("k.cu")
    assert "registers in apply<2>" in (await editor.actions("k.cu", "0.3"))[0].title
    pick = {"uri": editor.uri("k.cu"), "kernel": "apply", "signature": "apply<8>(float*)"}
    editor.client.protocol.notify("kernelsight/chooseSignature", pick)
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(pick["uri"])))
    await editor.hover("k.cu", "apply")  # so that no status of the closed file is still on its way
    await again(editor, "k.cu", lambda: editor.open("k.cu", TEMPLATE))
    titles = await lenses(editor, "k.cu")
    title = (await editor.actions("k.cu", "0.3"))[0].title
    assert (f"({titles[0].split()[3]} -> " in title, "in apply<8>" in title) == (True, True)
    assert titles[-1] == "apply<8>(float*) (2 of 2)"
    (fix,) = (await editor.client.protocol.send_request_async("kernelsight/fixes", pick)).fixes
    assert ("apply<8>" in fix.before, "apply<8>" in fix.after, fix.of) == (True, True, "apply<8>")

    for old, new in (("void apply", "void scale"), ("apply<2>", "scale<2>"), ("apply<8>", "scale<8>")):
        editor.replace("k.cu", old, new)
    await editor.reach("k.cu")
    assert (await lenses(editor, "k.cu"))[-1] == "scale<8>(float*) (2 of 2)"


async def test_a_finding_and_its_fix_name_an_instantiation_that_is_not_shown(editor):
    text = """template <typename T> __global__ void apply(T* a) { a[threadIdx.x] *= 0.3; }
    void run(double* a, float* b) { apply<double><<<1, 32>>>(a); apply<float><<<1, 32>>>(b); }"""
    await editor.start()
    editor.open("k.cu", text)
    (found,) = await editor.reach("k.cu")
    assert found.message.endswith("(In `apply<float>`.)")
    answer = await editor.client.protocol.send_request_async(
        "kernelsight/fixes", {"uri": editor.uri("k.cu"), "line": 0}
    )
    assert (answer.title, answer.fixes[0].of) == ("apply<double>", "apply<float>")


async def test_an_editor_that_is_asked_for_its_settings(editor):
    editor.client.set_configuration({"arch": "sm_80"}, section="kernelsight")
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    await editor.start({}, capabilities)
    await editor.client.text_document_code_lens_async(types.CodeLensParams(types.TextDocumentIdentifier("file:///x")))
    editor.open("k.cu", "__global__ void k() {}")
    await editor.reach("k.cu")
    assert editor.statuses[editor.uri("k.cu")].arch == "sm_80"
    editor.client.set_configuration({"arch": "sm_86"}, section="kernelsight")
    await again(editor, "k.cu", lambda: configure(editor, None))
    assert editor.statuses[editor.uri("k.cu")].arch == "sm_86"


async def test_a_plain_client_gets_text_and_commands_and_an_answer_after_shutdown(editor):
    applied = asyncio.Future()

    @editor.client.feature(types.WORKSPACE_APPLY_EDIT)
    def apply(params):
        applied.set_result(params.edit)
        return types.ApplyWorkspaceEditResult(True)

    await editor.start(
        capabilities=types.ClientCapabilities(workspace=types.WorkspaceClientCapabilities(apply_edit=True))
    )
    editor.open("k.cu", LEGACY)
    await editor.reach("k.cu")
    text = await editor.hover("k.cu", "halve")
    assert ("(float*)" in text, "**" in text, "`" in text, "\\" in text) == (True, False, False, False)
    actions = await editor.actions("k.cu", "0.3")
    assert {type(each) for each in actions} == {types.Command}
    await editor.client.workspace_execute_command_async(
        types.ExecuteCommandParams(actions[0].command, actions[0].arguments)
    )
    assert [each.new_text for each in (await applied).changes[editor.uri("k.cu")]] in (["f"], ["0.3f"])
    await editor.client.shutdown_async(None)
    with pytest.raises(JsonRpcInvalidRequest):
        await editor.hover("k.cu", "halve")
    await editor.exit()


async def test_an_exit_while_a_report_compiles_is_quiet(editor):
    await editor.start()
    editor.open("k.cu", LEGACY)
    await editor.reach("k.cu")
    place = {"uri": editor.uri("k.cu"), "line": 0, "architectures": True}
    report = asyncio.create_task(editor.client.protocol.send_request_async("kernelsight/report", place))
    await editor.hover("k.cu", "halve")
    await editor.client.shutdown_async(None)
    await editor.exit()
    report.cancel()
    assert editor.client._server.returncode == 0
