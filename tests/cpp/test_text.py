"""What needs no compile: comments, conditionals, outlines, flags and logs."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelsight.frontends.cuda_cpp import database, flags
from kernelsight.frontends.cuda_cpp.errors import parse_errors, read_errors
from kernelsight.frontends.cuda_cpp.includes import gather
from kernelsight.frontends.cuda_cpp.kernels import read_entry
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import Result
from kernelsight.model.mapped import MappedText
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.outline import outline
from kernelsight.syntax.cpp.preprocessor import preprocess
from kernelsight.syntax.cpp.text import without_comments
from kernelsight.toolchain import tools

MAIN = Path("/project/main.cu")
PIECES = [
    "a", "b1", "1'000", "+", "/ ", "* ", " ", "\t", "\n", "\r\n", "\n\n", "\\\n", " \\\r\n", "// c\n",
    "// é \\\n c\r\n", "/**/", "/* c\n // */", '"//"', '"\\"/*"', " '\"' ", " L'\"' ", ' R"x(// )"\n\n/*)x" ',
    "\n#define M 1 /* c\n */ + 2 ", "\n#undef M\n", " M ",
]  # fmt: skip
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def stripped(text):
    return without_comments(MappedText.of(Source(MAIN, text)))


def preprocessed(text):
    command = [tools.find_host_compiler(), "-E", "-P", "-w", "-x", "c++", "-"]
    return subprocess.run(command, input=f"{text}\n\n".encode(), capture_output=True, check=False).stdout.split()


@settings(max_examples=60)
@given(texts)
def test_stripping_comments_changes_nothing_for_the_preprocessor(text):
    assert preprocessed(stripped(text)) == preprocessed(text)


@given(texts)
def test_every_character_that_is_kept_maps_to_itself(text):
    kept = stripped(text)
    assert all(kept.locate(at, at + 1).text == letter for at, letter in enumerate(kept) if not letter.isspace())


def test_only_branches_that_are_surely_left_out_are_blanked():
    header = "#ifndef H\n#define H\n#if LEVEL > 1 && !defined(OFF)\nhigh\n#elif 1\nlow\n#else\nnever\n#endif\n#endif\n"
    main = '#define LEVEL (1 + GIVEN)\n#include "h.h"\n#if __CUDACC_VER_MAJOR__ > 12\nnew\n#else\nold\n#endif\n'
    main += '#ifdef _WIN32\n#include "w.h"\n#endif\n#ifdef __DRIVER_TYPES_H__\nmaybe\n#endif\n'
    files = {MAIN: main, MAIN.with_name("h.h"): header, MAIN.with_name("w.h"): ""}
    found = preprocess(MAIN, files, {"GIVEN": "1"})
    words = {word for text in found.texts.values() for word in text.split()}
    assert words & {"high", "low", "never", "new", "old", "maybe"} == {"high", "new", "old", "maybe"}
    assert {path.name for path in found.reached} == {"main.cu", "h.h"}


def test_the_outline_is_not_misled_by_macros_or_literals():
    items = outline(
        """
        namespace a { extern "C" {
        REGISTER(float)
        const char* brace = "}"; int table[] = {1, 2};
        template <class T = int> __global__ void __launch_bounds__(max(1, 2)) k(T* a) { if (a) { } }
        } }
        struct S { S() : n{1}, m{2} {} int n, m; };
        MODULE(name, m) { m.def("}"); }
        """
    )
    assert [item.function for item in items] == ["REGISTER", "", "", "k", "", "MODULE"]
    assert [member.function for member in items[4].members] == ["S", ""]


def test_flags_are_read_in_every_spelling():
    given = "-I inc --include-path=/x -isystem sys -D A=1 --define-macro B -DC,D=2 --ptxas-options -v,-O1 -std c++20"
    given += " -gencode arch=compute_80,code=sm_80 -dc -o k.o -ccbin g++ -Xcompiler -DHOST --run"
    kept, refused = flags.sift(given.split(), Path("/p"))
    assert " ".join(kept) == "-I/p/inc -I/x -isystem=/p/sys -DA=1 -DB -DC -DD=2 -Xptxas=-O1 -std=c++20 -rdc=true"
    assert refused == ["-ccbin=g++", "-Xcompiler=-DHOST", "--run"]
    assert flags.settled(["-DA=1", "-std=c++17", "-DA=2", "--std=c++20"]) == ["-DA=2", "--std=c++20"]


@given(st.lists(st.sampled_from(["-Xptxas", "-Xptxas=", "-O2", "-std=c++17", "-maxrregcount=", "8", *" ;$`,\n"])))
def test_no_flag_that_reaches_the_shell_holds_its_syntax(parts):
    kept, _ = flags.sift(["".join(parts), *parts], Path("/p"))
    assert not set("".join(kept)) & set(" ;$`\n")


@pytest.mark.parametrize("text", ["[", "{}x", "[1]", '[{"file": "k.cu"}]'])
def test_a_damaged_database_is_a_clear_error(tmp_path, text):
    (tmp_path / "compile_commands.json").write_text(text)
    with pytest.raises(database.DatabaseError, match=r"compile_commands\.json are not used"):
        database.flags_for(tmp_path / "k.cu", Snapshot())


def test_an_unlisted_file_takes_the_flags_of_the_nearest(tmp_path):
    entries = [{"directory": str(tmp_path), "file": f"{name}/k.cu", "command": f"nvcc -D{name}"} for name in "AB"]
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries), encoding="utf-8-sig")
    assert database.flags_for(tmp_path / "B" / "new.cu", Snapshot()) == ["-DB"]


def test_symbols_become_readable_names():
    entry = read_entry("_ZN2ns4gemmIfLi32EEEvPT_")
    assert (entry.instantiation, entry.parameters) == ("ns::gemm<float, 32>", "(float*)")


FORMS = ["{}({}): error: {}", "{}({}): catastrophic error: {}", "{}:{}:7: fatal error: {}", "{}({}): error #20-D: {}"]


@given(st.sampled_from(FORMS), st.text("ab é(1):.", max_size=8), st.integers(1, 999), st.text("ab \"'()", max_size=9))
def test_an_error_is_read_whatever_its_file_is_called(form, name, line, message):
    log = f"/w.cu(1): warning #177-D: unused\n\n{form.format(f'/p/{name}.cu', line, message)}\n\n1 error detected.\n"
    (error,) = parse_errors(Result(log))
    assert (error.places, error.message) == (((Path(f"/p/{name}.cu"), line),), message)


@given(st.integers(0, 9), st.text(' \n^xy"', max_size=30))
def test_every_error_lands_in_the_open_file(line, rest):
    source = Source(MAIN, "// c\nint x;\n\n  x = y; // d\n")
    unit = Unit(MAIN, {MAIN: stripped(source.text)})
    (problem,) = read_errors(Result(f"{MAIN}({line}): error: bad\n{rest}"), unit, [], source.line_span(0))
    assert problem.span.source == source
    assert 0 <= problem.span.start <= problem.span.end <= len(source.text)


def test_a_header_is_taken_from_the_folder_that_gave_an_earlier_one(checker):
    for name in ("Makefile", "common/first.h", "common/second.h", "apps/other/second.h", "common/cuda_fp16.h"):
        checker.write(name, "")
    main = checker.write("apps/mine/k.cu", '#include "first.h"\n#include "second.h"\n#include "cuda_fp16.h"\n')
    unit = gather(Snapshot().read(main), [], Snapshot())
    assert [str(path.relative_to(checker.folder)) for path in unit.texts][1:] == ["common/first.h", "common/second.h"]
