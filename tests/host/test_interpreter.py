"""What the interpreter calls known is what Python computes."""

import contextlib
import itertools
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelsight.launches.python.assuming import assume
from kernelsight.launches.python.trace import trace
from kernelsight.launches.python.values import is_known, why_unknown
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source


def read(text, path=Path("/nowhere/host.py")):
    run = trace(Source(path, textwrap.dedent(text)), Snapshot(), lambda _: False, set())
    return run.scopes[path].values


NAMES = st.sampled_from("abc")
NUMBERS = st.recursive(
    NAMES | st.sampled_from(["0", "1", "2", "u", "v", "len(items)", "items[-1]", "table['k']", "table.get('m', 0)"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "==", "<", "and"]), inner)
        | st.builds("({} if {} else {})".format, inner, inner, inner)
        | st.builds("helper({})".format, inner)
    ),
    max_leaves=3,
)
TESTS = st.sampled_from(["u", "v", "u > 1", "'m' in table", "2 in items"]) | NUMBERS
SIMPLE = st.one_of(
    st.builds("{} {} {}".format, NAMES, st.sampled_from(["=", "+="]), NUMBERS),
    st.builds(
        str.format,
        st.sampled_from(["items.append({})", "alias += [{}]", "table['k'] = {}", "table['m'] = {}", "store({})"]),
        NUMBERS,
    ),
)


def block(depth, looping):
    simple = SIMPLE | st.sampled_from(["break", "continue"]) if looping else SIMPLE
    if depth:
        inner, body = block(depth - 1, looping), block(depth - 1, True)
        counts = st.sampled_from(["2", "3", "u", "v"])
        simple |= st.builds("if {}:\n{}\nelse:\n{}".format, TESTS, inner, inner | st.just("    pass"))
        simple |= st.builds("for {} in range({}):\n{}".format, st.sampled_from("a_"), counts, body)
    return st.lists(simple, min_size=1, max_size=3).map(lambda lines: textwrap.indent("\n".join(lines), "    "))


PROLOGUE = """
a = b = c = stored = 0
alias = items = [1]
table = {'k': 1}
def helper(x):
    if x > 1:
        return 2
    return x
def store(x):
    global stored
    if x == 1:
        return
    stored = x
if True:
"""


@settings(max_examples=400)
@given(block(2, False))
def test_a_known_value_is_right_whatever_the_unknown_inputs_are(program):
    values = read("from outside import u, v" + PROLOGUE + program)
    for u, v in itertools.product(range(4), repeat=2):
        real = {"u": u, "v": v}
        exec(PROLOGUE + program, real)
        for name in ("a", "b", "c", "stored", "items", "table"):
            assert not is_known(values[name]) or values[name] == real[name], (name, u, v)


@given(block(2, False))
def test_a_program_without_unknown_inputs_is_known(program):
    text, real = "u, v = 2, 1" + PROLOGUE + program, {}
    exec(text, real)
    values = read(text)
    assert [values[name] for name in ("a", "b", "c", "items")] == [real[name] for name in ("a", "b", "c", "items")]


FRAGMENTS = ["x", " ", "é", "\\n", "\\t", "\\\\", "\\x41", "\\\n", "\n", "\r\n", "{{", "}}", "{n}", "{n:>4}", "{s}"]
FRAGMENTS += ["{n:{n}}", "{s!r}", "%(n)d", "%(s)s", "%%", "$n", "${s}", "$$"]
USES = ["{}", "{}.format(n=n, s=s)", "{} % dict(n=n, s=s)", "Template({}).substitute(n=n, s=s)", "dedent({})"]
USES += ["{}.strip()", "{}.replace('x', s)", "s.join([{}, 'y'])", "({} + s)[1:]"]


@settings(max_examples=400)
@given(st.sampled_from(["", "r", "f", "rf"]), st.lists(st.sampled_from(FRAGMENTS), max_size=8), st.sampled_from(USES))
def test_strings_equal_pythons_and_lead_back_to_their_letters(prefix, fragments, use):
    text = "from string import Template\nfrom textwrap import dedent\nn, s = 7, 'word'\nresult = "
    text += use.format(f'{prefix}"""{"".join(fragments)}"""')
    real = {}
    with contextlib.suppress(KeyError, ValueError, TypeError):
        exec(text, real)
    result = trace(Source(Path("/nowhere/a.py"), text), Snapshot(), bool, set()).scopes[Path("/nowhere/a.py")]
    result = result.values["result"]
    if "result" in real and ("{n:{n}}" not in fragments or is_known(result)):
        assert result == real["result"]
        for piece in getattr(result, "pieces", ()):
            assert piece.kind != "exact" or piece.span.text == result[piece.start : piece.end]


def test_what_follows_a_possible_exit_is_not_certain():
    values = read("""
        from outside import u, v
        items, size = [], 1
        for step in range(2):
            if u:
                if v:
                    break
            items.append(step)
        def grow():
            global size
            if u:
                return
            size = 2
        grow()
        """)
    assert not is_known(values["items"])
    assert not is_known(values["size"])


def test_methods_of_a_base_class_and_match_are_followed():
    values = read("""
        class Base:
            def __init__(self, n):
                self.n = n
        class Tiled(Base):
            def __init__(self):
                super().__init__(16)
        match Tiled().n:
            case 8: size = "small"
            case 16: size = "medium"
            case _: size = "large"
        """)
    assert values["size"] == "medium"


@pytest.mark.parametrize(
    "reading",
    [
        "open(os.path.join(os.path.dirname(os.path.abspath(__file__)), 'cuda', 'k.cu')).read()",
        "(Path(__file__).resolve().parent / 'cuda' / 'k.cu').read_text(encoding='utf-8')",
        "''.join(Path(__file__).parents[0].joinpath('cuda/k.cu').open().readlines())",
        "open('cuda/k.cu', 'r').read()",
    ],
)
def test_a_file_beside_the_module_is_read_and_mapped(tmp_path, reading):
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda/k.cu").write_bytes(b"\xef\xbb\xbfint a;\r\nint b;\r\n")
    text = read(f"import os\nfrom pathlib import Path\ntext = {reading}", tmp_path / "host.py")["text"]
    assert text == "int a;\nint b;\n"
    assert text.locate_line(1).place == (tmp_path / "cuda/k.cu", 1)


def test_an_imported_name_has_the_value_of_the_time_of_its_import(tmp_path):
    (tmp_path / "config.py").write_text("SIZE, TILE = 1, 2")
    text = "TILE = 0\nfrom config import *\nfrom config import SIZE\nimport config\nconfig.SIZE = 3\nall = SIZE, TILE"
    assert read(text, tmp_path / "a.py")["all"] == (1, 2)


def test_a_missing_file_is_named(tmp_path):
    assert why_unknown(read("text = open('k.cu').read()", tmp_path / "a.py")["text"]) == "the file `k.cu` was not found"


def test_numbers_and_types_are_assumed_by_where_they_stand_but_statements_are_not():
    values = read("""
        from outside import n, gain, real, body
        fits = f"void f({real}* a) {{ a[{n + 1}] = " + "%sf; }" % gain
        code = "void f() {{ {}; }}".format(body)
        """)
    text, assumptions = assume(values["fits"])
    assert text == "void f(float* a) { a[33] = 0.5f; }"
    assert [piece.span.text for piece in text.pieces if piece.kind == "hole"] == ["{real}", "{n + 1}", "%s"]
    assert len(assumptions) == 3
    assert assume(values["code"]) is None
