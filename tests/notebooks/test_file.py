"""The map between cells and the one text, and the way back into the file."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelsight.model import cells
from kernelsight.model.notebook_file import DamagedNotebookError, NotebookFile
from kernelsight.model.text import Edit, Source, Span, apply_edits
from support.notebooks import notebook, sources

PIECES = st.sampled_from(
    ["a", "b = 1", "\n", "\n", " ", "\t", '"', "\\", "/", "é", "😀", "\u2028", "\f", "%%time", "#"]
)
TEXTS = st.lists(PIECES, max_size=12).map("".join)


def module(*texts):
    return Source(Path("n.ipynb"), cells.joined(texts))


@given(st.lists(st.lists(PIECES | st.just(cells.MARK + "\n"), max_size=12).map("".join), max_size=6))
def test_every_character_leads_back_to_its_cell_and_line(texts):
    source = module(*texts)
    assert [source.text[each.start : each.end] for each in source.cells] == [
        each.replace(cells.MARK, "\ufffd") for each in texts
    ]
    for number, (cell, text) in enumerate(zip(source.cells, texts, strict=True), 1):
        for at in range(len(text) + 1):
            span = Span(source, cell.start + at, cell.start + at)
            assert span.shown_line == (text.count("\n", 0, at) + 1, number)


@st.composite
def files(draw):
    """A notebook in one of many spellings, with what spells other sources in the same way."""
    texts = draw(st.lists(TEXTS.filter(bool), min_size=1, max_size=4))
    as_list, cell_end, file_end = draw(st.booleans()), *(draw(st.sampled_from(["\n", "\r\n"])) for _ in range(2))
    style = {"indent": draw(st.sampled_from([None, 0, 1, 2, "\t"])), "ensure_ascii": draw(st.booleans())}
    style["separators"] = (",", draw(st.sampled_from([":", ": "])))
    last = draw(st.sampled_from(["", "\n"]))

    def spell(texts):
        def source(text):
            lines = [f"{each}{cell_end}" for each in text.split("\n")]
            lines[-1] = lines[-1].removesuffix(cell_end)
            return (list(filter(None, lines)) or [""]) if as_list else "".join(lines)

        listed = [{"cell_type": "code", "outputs": [{"source": "é]}"}], "source": source(each)} for each in texts]
        content = {"metadata": {"cells": 1.10}, "cells": [{"cell_type": "markdown", "source": "x"}, *listed]}
        return (json.dumps(content, **style) + last).replace("\n", file_end)

    return [f"{each}\n." for each in texts], spell


@given(files(), st.data())
def test_an_edited_notebook_is_spelt_as_its_writer_would_spell_it(file, data):
    texts, spell = file
    stored = NotebookFile(spell(texts))
    source, edits, wanted = Source(Path("n.ipynb"), stored.module), [], []
    for cell, text in zip(source.cells[1:], texts, strict=True):
        start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
        new = data.draw(TEXTS)
        edits.append(Edit(Span(source, cell.start + start, cell.start + end), new))
        wanted.append(text[:start] + new + text[end:])
    assert stored.with_module(stored.module) == stored.text
    assert stored.with_module(apply_edits(edits)[source.path].text) == spell(wanted)


@given(files())
def test_the_place_of_a_character_in_the_file(file):
    texts, spell = file
    stored = NotebookFile(spell(texts))
    for number, text in enumerate(texts, 2):
        for at in (at for at, each in enumerate(text) if each in "ab#."):
            assert stored.text[stored.offset(number, at)] == text[at]


def test_unusual_spellings_stay_even_on_an_edited_line():
    text = r'{"cells": [{"cell_type": "code", "source": ["a \u003C b \/ 2.0\nc\n", "", "d"]}]}'
    stored = NotebookFile(text)
    assert stored.with_module(stored.module.replace("2.0", "f(2.0)\n")) == text.replace("2.0", r"f(2.0)\n")


def test_a_list_of_one_line_gets_more():
    stored = NotebookFile(notebook("b").decode())
    assert stored.with_module(stored.module.replace("b", "a\nb")) == notebook("a\nb").decode()


def test_the_last_line_of_a_cell_can_be_removed_with_its_line_end():
    stored = NotebookFile(notebook("a\nb", "c").decode())
    assert sources(stored.with_module(stored.module.replace("b\n", ""))) == ["a", "c"]


def test_other_formats_and_languages():
    old = {"worksheets": [{"cells": [{"cell_type": "heading"}, {"cell_type": "code", "input": ["a\n", "b"]}]}]}
    assert NotebookFile(json.dumps(old)).sources == ["", "a\nb"]
    assert NotebookFile(notebook("x <- 1").decode().replace('"python"', '"R"')).sources == [""]
    assert NotebookFile(" \n").sources == []


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (notebook("a").decode()[:90], "not valid JSON"),
        ('{"cells": [\n<<<<<<< HEAD\n', "merge conflict"),
        ("[]", "no list of `cells`"),
        ('{"cells": {}}', "no list of `cells`"),
        ('{"cells": [3]}', "cell 1 has no `cell_type`"),
        ('{"cells": [{"cell_type": "code"}]}', "source of cell 1"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "source of cell 1"),
        ("[" * 100_000, "cannot be read"),
    ],
    ids=range(8),
)
def test_damage_is_named(text, why):
    with pytest.raises(DamagedNotebookError, match=why):
        NotebookFile(text)
