"""Notebook synchronisation, with a real client and a real server."""

from pathlib import Path

import pytest_lsp
from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import converters, types

from kernelsight.lsp.cell_messages import CellMessages, Layout, PlacedCell
from kernelsight.lsp.convert import NOTEBOOK, Converter
from kernelsight.model import cells
from kernelsight.model.text import Edit, Source, Span, apply_edits
from support.checking import clean
from support.notebooks import IMPORTS, Markdown, notebook

KERNEL = """
    @cuda.jit
    def rows(a, width):
        i = cuda.grid(1)  # é😀
        if i < a.size:
            a[i] = i // width + twice(a[i])
"""
TWICE = "@cuda.jit(device=True)\ndef twice(x):\n    return x * x + x"
LAUNCH = "x, n = cuda.to_device(np.zeros(4096, np.float32)), int(input())\n%timeit rows[32, 128](x, n)"


class Book:
    """Each cell is a document of the test editor, under a name of its own."""

    def __init__(self, editor, **texts):
        self.editor, self.client, self.uri = editor, editor.client, (editor.folder / "n.ipynb").as_uri()
        editor.uri = lambda name: f"vscode-notebook-cell:{editor.folder}/n.ipynb#{name}"
        editor._change = self._change_text
        self.cells = dict(texts)

    def _cell(self, name):
        kind = types.NotebookCellKind.Markup if isinstance(self.cells[name], Markdown) else types.NotebookCellKind.Code
        return types.NotebookCell(kind, self.editor.uri(name))

    def _item(self, name):
        self.editor.texts[name], self.editor.versions[name] = clean(self.cells[name]).rstrip(), 7
        language = "markdown" if isinstance(self.cells[name], Markdown) else "python"
        return types.TextDocumentItem(self.editor.uri(name), language, 7, self.editor.texts[name])

    async def open(self):
        capabilities = pytest_lsp.client_capabilities("visual-studio-code")
        capabilities.notebook_document = types.NotebookDocumentClientCapabilities(
            types.NotebookDocumentSyncClientCapabilities()
        )
        assert (await self.editor.start(capabilities=capabilities)).capabilities.notebook_document_sync.save
        document = types.NotebookDocument(self.uri, "jupyter-notebook", 1, list(map(self._cell, self.cells)))
        items = list(map(self._item, self.cells))
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))

    def send(self, **changes):
        self.editor.statuses.clear()
        change = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**changes))
        identifier = types.VersionedNotebookDocumentIdentifier(1, self.uri)
        self.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(identifier, change))

    def _change_text(self, name, text, change):
        self.editor.texts[name] = text
        self.editor.versions[name] += 1
        identifier = types.VersionedTextDocumentIdentifier(self.editor.versions[name], self.editor.uri(name))
        self.send(text_content=[types.NotebookDocumentCellContentChanges(identifier, [change])])

    def splice(self, start, deleted, **new):
        self.cells |= new
        array = types.NotebookCellArrayChange(start, deleted, list(map(self._cell, new)))
        self.send(structure=types.NotebookDocumentCellChangeStructure(array, list(map(self._item, new))))

    def identifier(self, name):
        return types.TextDocumentIdentifier(self.editor.uri(name))

    async def lenses(self, name):
        return list(await self.client.text_document_code_lens_async(types.CodeLensParams(self.identifier(name))))

    async def hints(self, name):
        whole = types.Range(types.Position(0, 0), types.Position(99, 0))
        return await self.client.text_document_inlay_hint_async(types.InlayHintParams(self.identifier(name), whole))

    async def view(self, method, params):
        return await self.client.protocol.send_request_async(f"kernelsight/{method}", params)


async def test_everything_lands_in_its_cell(editor):
    book = Book(editor, title=Markdown("# T\n\nrows"), imports=IMPORTS, twice=TWICE, kernel=KERNEL, launch=LAUNCH)
    await book.open()
    (finding,) = [each for each in await editor.reach("kernel") if each.code == "wide-index"]
    assert finding.range == editor.range("kernel", "i // width")
    assert not await editor.reach("launch")

    figures, *_ = await book.lenses("kernel")
    assert figures.range.start.line == 1 and "registers" in figures.command.title
    assert not await book.lenses("launch") and not await book.lenses("title")
    assert "launched on line 2 of cell 5" in await editor.hover("kernel", "rows")
    assert "instruction" in await editor.hover("twice", "return")
    assert {each.position.line for each in await book.hints("twice")} == {2}
    assert {2, 4} <= {each.position.line for each in await book.hints("kernel")} <= set(range(5))

    (place,) = figures.command.arguments
    assert (place["uri"], place["line"]) == (editor.uri("kernel"), 1)
    code = await book.view("machineCode", place)
    assert (code.line, code.version) == (1, 7) and "// line 5 of cell 4: a[i] =" in code.text
    assert {line for row in code.lines for line in row} <= set(range(5)) and code.live
    assert [(each.uri, {line for row in each.lines for line in row}) for each in code.others] == [
        (editor.uri("twice"), {2})
    ]
    nearest = await book.view("signatures", {"uri": editor.uri("launch"), "line": 1})
    assert (nearest.uri, nearest.line) == (editor.uri("kernel"), 1)

    fix = next(each for each in await editor.actions("kernel", "i // width") if each.is_preferred)
    assert {each.text_document.uri for each in fix.edit.document_changes} == set(map(editor.uri, ["kernel", "launch"]))
    editor.apply(fix.edit)
    assert editor.texts["launch"].splitlines()[-1].startswith("%timeit rows[")
    assert "wide-index" not in [each.code for each in await editor.reach("launch") + await editor.reach("kernel")]
    assert f"-> {(await book.lenses('kernel'))[0].command.title.split()[3]} instructions" in fix.title


async def test_cells_come_go_and_change(editor):
    cuda = "%%cuda\n__global__ void one(float* a) {\n    *a = missing;\n}"
    (editor.folder / "n.ipynb").write_bytes(notebook(IMPORTS, cuda))
    book = Book(editor, imports=IMPORTS, cuda=cuda)
    await book.open()
    (error,) = await editor.reach("cuda")
    assert error.range == editor.range("cuda", "missing")

    book.splice(0, 0, note=Markdown("Above"), again=cuda.replace("missing", "1"))
    assert [each.range for each in await editor.reach("cuda")] == [error.range]
    assert "registers" in (await book.lenses("again"))[0].command.title
    assert "line 3 of cell 4" in (await book.lenses("cuda"))[0].command.title

    editor.replace("again", "1;", "absent;")
    assert [each.range for each in await editor.reach("again")] == [editor.range("again", "absent")]

    book.splice(3, 1)
    await editor.reach("again")
    assert not editor.client.diagnostics[editor.uri("cuda")] and not await book.lenses("cuda")

    closing = types.DidCloseNotebookDocumentParams(types.NotebookDocumentIdentifier(book.uri), [])
    editor.client.notebook_document_did_close(closing)
    assert not await book.lenses("again") and not editor.client.diagnostics[editor.uri("again")]


async def test_a_notebook_that_the_editor_shows_as_a_script(editor):
    await editor.start()
    editor.open("n.ipynb", f"{IMPORTS}\n# %%\n@cuda.jit\ndef one(a):\n    a[0] = missing", "python")
    assert [each.code for each in await editor.reach("n.ipynb", "checked")] == ["compile-error"]


TEXTS = st.lists(st.sampled_from(["a", "é😀", "\n", " "]), max_size=6).map("".join)


@given(st.lists(TEXTS, min_size=1, max_size=4), st.data())
def test_an_edit_of_the_document_is_the_same_edit_of_its_cells(texts, data):
    convert, json = Converter(), converters.get_converter()
    messages, edits = CellMessages(), []
    source = Source(convert.open("file:///n.ipynb", NOTEBOOK), cells.joined(texts))
    placed = [PlacedCell(str(c.number), 1, c.line, source.lines.position(c.end)[0], True) for c in source.cells]
    messages.layouts["book"] = Layout("book", placed)
    for cell in source.cells:
        start = data.draw(st.integers(cell.start, cell.end + 1))
        end = data.draw(st.integers(start, cell.end + 1))
        edits.append(Edit(Span(source, start, end), data.draw(TEXTS) + "\n" * (end > cell.end)))
    changes = {"book": [json.unstructure(each) for each in convert.text_edits(edits)[source.path]]}
    (answer,) = messages.outgoing({"id": 1, "result": {"edit": {"changes": changes}}})
    wanted = apply_edits(edits)[source.path]
    for cell, text in zip(wanted.cells, texts, strict=True):
        (edit,) = (
            json.structure(each, types.TextEdit) for each in answer["result"]["edit"]["changes"][str(cell.number)]
        )
        change = types.TextDocumentContentChangePartial(edit.range, edit.new_text)
        assert convert.changed(Source(Path(), text), [change]).text == wanted.text[cell.start : cell.end]
