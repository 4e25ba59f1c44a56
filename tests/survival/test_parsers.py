"""Properties of the parsers: of compiler logs, SASS, cubins, PTX, comments and string maps."""

import contextlib
import re
import warnings
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kernelsight.binary.cubin import read_kernels
from kernelsight.binary.ptx.text import source_lines
from kernelsight.binary.remarks import read_remarks
from kernelsight.binary.sass import read_listing
from kernelsight.frontends.cuda_cpp.errors import parse_errors, read_errors
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import DisassemblyJob, NvccJob, Result, ToolError
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Place, Source, Span, apply_edits
from kernelsight.syntax import directives
from kernelsight.syntax.cpp.text import masked, without_comments
from kernelsight.syntax.python import literals
from kernelsight.toolchain import nvcc
from kernelsight.toolchain.process import Limits

PATH = Path("/kernelsight/k.cu")
GOOD = """__global__ void k(long* a) {
#pragma unroll
    for (int i = 0; i < 4; ++i) a[i] /= a[9];
}
"""
BAD = """template <class T> __device__ T f(T x) { return x.y; }
__global__ void k(int* a) { *a = f(typo) + f(1); }
"""


@pytest.fixture(scope="module")
def real(_warm):
    """What the tools really print: of a kernel, of its disassembly, and of errors."""
    loop, _ = _warm
    good, bad = (
        loop.run_until_complete(nvcc.compile_with_nvcc(NvccJob(PATH, ((PATH, text),), (), "sm_90"), Limits(180)))
        for text in (GOOD, BAD)
    )
    return good, loop.run_until_complete(nvcc.disassemble(DisassemblyJob(good.cubin), Limits(180))).log, bad


def damaged(text, random):
    """With parts dropped, repeated or overwritten. A number is as likely to be hit as anything else."""
    for _ in range(random.randint(1, 4)):
        start, end = random.choice([each.span() for each in re.finditer(r"\d+|\D{1,30}", text)])
        text = text[:start] + random.choice(["", "\n", "\0", "0", "9" * 20, '"', text[start:end] * 2]) + text[end:]
    return text


def somewhere(_file, line):
    return Place(PATH, line - 1)


RANDOM = st.randoms(use_true_random=True)


@given(RANDOM)
def test_errors_of_a_damaged_log_stay_inside_the_file(real, random):
    source, result = Source(PATH, BAD), Result(damaged(real[2].log, random), details=real[2].details)
    for problem in read_errors(result, Unit(PATH, {PATH: MappedText.of(source)}), [], source.line_span(0)):
        assert 0 <= problem.span.start <= problem.span.end <= len(BAD)
        assert problem.message.endswith(".")


@given(
    st.lists(st.tuples(st.text("ab é(1)", min_size=1), st.integers(1, 9999), st.text('ab "é', min_size=1))),
    st.sampled_from(["/{}.cu({}): error: {}\n  x;\n  ^\n\n", "/{}.cu:{}:7: fatal error: {}\n"]),
    st.sampled_from(["", "\0\x1b rubbish\n", "/a.cu(3): warning #177-D: unused\n"]),
)
def test_each_error_of_a_log_is_read_back(errors, form, noise):
    found = parse_errors(Result("".join(noise + form.format(*each) for each in errors)))
    assert [(each.places[0], each.message) for each in found] == [
        ((Path(f"/{name}.cu"), line), message) for name, line, message in errors
    ]


@settings(max_examples=40)
@given(RANDOM)
def test_damaged_output_never_gives_more_than_it_holds(real, random):
    good, sass, _ = real
    ((symbol, binary),) = read_kernels(good.cubin, good.log, 9).items()
    assert len(read_listing(damaged(sass, random), symbol, somewhere).instructions) <= binary.instructions + 4
    log = damaged(good.log, random)
    assert read_kernels(good.cubin, log, 9)[symbol].resources.registers == binary.resources.registers
    assert all(each.amount >= 0 for found in read_remarks(log, somewhere).values() for each in found if each.amount)
    assert all(line >= 0 for found in source_lines(damaged(good.ptx, random)).values() for _, line in found)


@given(RANDOM)
def test_a_damaged_cubin_is_read_or_refused(real, random):
    cubin = bytearray(real[0].cubin)
    for _ in range(random.randint(1, 30)):
        cubin[random.randrange(len(cubin))] = random.choice([0, 1, 127, 255])
    with contextlib.suppress(ToolError):
        assert len(read_kernels(bytes(cubin), real[0].log, 9)) <= 30
    with pytest.raises(ToolError, match="no cubin"):
        read_kernels(real[0].cubin[: random.randrange(len(cubin) // 2)], "", 9)


CODE = st.sampled_from(["a", "1'000", "+", '"// no"', r'"\"/*"', "'\"'", 'R"x(/* )" */)x"', "é"])
GAP = st.sampled_from([" ", "\n", "\r\n", "\t\f", "/* ' \" */", "/*\n//\n*/", '// " /*\n', "// a \\\n b\r\n", "/**/"])


@given(st.lists(st.tuples(CODE, st.lists(GAP, min_size=1, max_size=3).map("".join))))
def test_without_comments_the_code_stays_and_leads_back_to_where_it_was(parts):
    text = "".join(code + gap for code, gap in parts)
    bare = without_comments(MappedText.of(Source(PATH, text)))
    assert re.fullmatch("".join(rf"{re.escape(code)}\s+" for code, _ in parts), bare)
    assert all(bare.locate(at, at + 1).text == each for at, each in enumerate(bare) if not each.isspace())
    assert len(masked(text)) == len(text)


@given(
    st.lists(st.tuples(st.sampled_from(["#", "x = 1  # ", "\t//", "/// "]), st.text("a-,( \té😀\f", max_size=9))),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_each_directive_is_read_back_on_its_line(comments, newline):
    source = Source(PATH, newline.join(f"{marker}kernelsight: ignore {argument}" for marker, argument in comments))
    found = [(span.line, span.text) for span in directives.named(source, "ignore")]
    assert found == [(line, argument.strip(" \t")) for line, (_, argument) in enumerate(comments)]


PIECES = ["a", " ", "é😀", r"\n", r"\\", r"\'", r"\"", r"\x41", r"\101", r"\u00e9", r"\d"]
PIECES += [r"\N{EM DASH}", "\\\n", "\\\r\n", "\n", "\r\n", "'", '"', "{{", "}}", "#"]
LITERAL = st.builds(
    lambda prefix, quote, body: f"{prefix}{quote}{''.join(body)}{quote}",
    st.sampled_from(["", "r", "u", "f", "Rf"]),
    st.sampled_from(['"""', "'''", '"', "'"]),
    st.lists(st.sampled_from(PIECES), max_size=6),
)


def evaluated(text):
    with warnings.catch_warnings(action="ignore"):
        return eval(text, {})


@given(st.lists(LITERAL, min_size=1, max_size=2), st.text("b\\\"'{\n", max_size=3), st.data())
def test_a_string_s_map_agrees_with_python_and_so_does_an_edit_through_it(written, new, data):
    source = Source(Path("/a.py"), "(" + " # '\n".join(written) + "\n)")
    try:
        value = evaluated(source.text)
    except (SyntaxError, NameError):
        value = None
    assume(isinstance(value, str))
    text = MappedText.concat(literals.scan(Span(source, 1, len(source.text) - 2)))
    assert text == value
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    if edit := text.edit(start, end, new):
        assert evaluated(apply_edits([edit])[source.path].text) == value[:start] + new + value[end:]
