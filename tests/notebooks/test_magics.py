"""What is read of a cell, and what is set aside."""

import ast
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from kernelsight.model import cells
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import as_python, parse, span_of, syntax_problem
from support.notebooks import place

RUN = [
    "go(1)",
    "%time go(1)",
    "%timeit go(1)",
    "%timeit -n 10 -r3 -q go(1); x = 2",
    "%timeit -qn5 go(1)",
    "é = %time go(1)",
    "best = %timeit -o go(1)",
    "%prun -s time -l 5 go(1)",
    "%time for i in x: go(1)",
    "for i in x:\n    %time go(1)\n    y = 1",
    "%%time\ngo(1)",
    "\n\n%%time\n\ngo(1)",
    "%%timeit -n 3 go(1)\nx",
    "%%timeit -n 3 -r 2\ngo(1)",
    "%%capture --no-stderr out\n%%time\n!ls\ngo(1)",
    "  if x:\n      go(1)\n  y = 1",
    "x = (5\n% go(1))",
    "x = 5 \\\n% go(1)",
    "x = y != go(1)",
    "x = '''\n!ls (\n''' + go(1)",
    '!echo "it\'s ("\ngo(1)  # why?',
    "await go(1)",
]
SET_ASIDE = [
    "!nvidia-smi go(1)",
    "!pip install \\\n   go(1)",
    "%matplotlib inline",
    "a, b = !ls go(1)",
    "a['k'] = %env HOME",
    "if x:\n    !ls\nelse:\n    %cd ..",
    "np.zeros?",
    "np.*load*??",
    "?np.zeros",
    "%time !ls go(1)",
    "%%bash\nls go(1) <",
    "%%writefile a.txt\ngo(1)",
    "%%cuda\nint x = go(1);",
    "%%unheard_of\ngo(1)",
    "'''\n%time go(1)\n'''",
    "",
]


def module(*texts):
    return Source(Path("n.ipynb"), cells.joined(texts))


def calls(source):
    found = (each for each in ast.walk(parse(source)) if isinstance(each, ast.Call))
    return [span_of(source, each) for each in found if getattr(each.func, "id", "") == "go"]


@pytest.mark.parametrize("text", RUN + SET_ASIDE)
def test_ipython_accepts_these_cells(text):
    ast.parse(TransformerManager().transform_cell(text))


@given(st.lists(st.sampled_from([*RUN, *SET_ASIDE, "def broken(:", "x = '''", "  )", "f(\n"]), max_size=8))
def test_code_keeps_its_place_whatever_stands_around_it(texts):
    source = module(*texts)
    found = sorted((each.cell.number, each.text) for each in calls(source))
    assert found == [(number, "go(1)") for number, text in enumerate(texts, 1) if text in RUN]
    broken = {each.statement.cell.number for each in as_python(source).mistakes}
    assert broken == {number for number, text in enumerate(texts, 1) if text not in RUN + SET_ASIDE}


@pytest.mark.parametrize("text", RUN + SET_ASIDE + ["pip install numba", "cd /content/my-work", "ls -l *.cu"])
def test_each_kind_of_cell(text):
    source = module(text)
    assert not as_python(source).mistakes
    assert [each.text for each in calls(source)] == ["go(1)"] * (text in RUN)


@given(st.lists(st.text("ab =:()[]'\"\\%!?#@\n\t\f ,é", max_size=30), max_size=3))
def test_no_text_costs_another_cell_its_code(texts):
    source = module(*texts, "go(1)")
    assert [place(each) for each in calls(source)] == [(len(texts) + 1, 1)]


def test_only_the_broken_statement_of_a_cell_is_lost():
    source = module("", "x = [\n1,\n]\n@deco\ndef f():\n    y = (1,\ntry:\n    go(1)\nexcept E:\n    pass")
    (mistake,) = as_python(source).mistakes
    problem = syntax_problem(source, mistake.error)
    assert (place(problem.span), problem.message) == ((2, 6), "Python syntax error: '(' was never closed.")
    assert mistake.statement.text == "@deco\ndef f():\n    y = (1,"
    assert list(map(place, calls(source))) == [(2, 8)]
