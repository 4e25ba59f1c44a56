"""What is proved of a C++ or Python function's integers, through each kind of control flow."""

import ast

import pytest

from kernelsight.launches.bounds.analysis import Analysis
from kernelsight.launches.bounds.known import Certainties
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.declarations import Declarations
from kernelsight.syntax.cpp.names import Resolver
from kernelsight.syntax.python.lowering import Program
from kernelsight.syntax.python.module import span_of

INT = (-(2**31), 2**31 - 1)


def stored(program, python):
    """The least and the greatest value that `out[0] = ...` is proved to store."""
    (store,) = (node for node in program.body.walk() if node.kind == "assign" and node.text.startswith("out[0]"))
    (value,) = Analysis(program, python, Certainties()).values(store.children[1])
    return value.extremes


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("int i = threadIdx.x; if (i >= 9) return; out[0] = i * 2 - 1;", (-1, 15)),
        ("int i = out[1]; if (i < 0 || i > 5) i = 0; out[0] = i;", (0, 5)),
        ("int i = out[1]; if (i < 9u) out[0] = i;", (INT[0], 8)),
        ("int i = out[1]; if (i > 9u) out[0] = i;", INT),
        ("unsigned i = threadIdx.x; out[0] = i - 1;", (0, 2**32 - 1)),
        ("for (int k = 3; k < 9; k += 2) out[0] = k;", (3, 8)),
        ("int k = 9; do { out[0] = k; } while (--k > 0);", (INT[0], INT[1])),
        (
            "int v = 1; for (int k = 0; k < 9; ++k) { out[0] = v; if (out[k]) { v = -7; continue; } v = 1; }",
            (INT[0], 1),
        ),
        ("int v = 0; while (out[1]) { v = 70; if (out[2]) break; v = 0; } out[0] = v;", (0, 70)),
        ("int v = 0; switch (out[1]) { case 1: v = -1; case 2: out[0] = v; }", INT),
        ("int v = 0; auto f = [&] { v = -1; }; v = 2; f(); out[0] = v;", INT),
        ("int v = 0; int* p = &v; *p = -1; out[0] = v;", INT),
        ("int v = 0; out[0] = v++;", INT),
        ("int i = threadIdx.x, q = i / 7; out[0] = i - q * 7;", (0, 6)),
        ("int i = threadIdx.x, q = i / 7; i = 0; out[0] = i - q * 7;", (-1022, 0)),
    ],
)
def test_cpp(tmp_path, body, expected):
    declarations = Declarations([MappedText.of(Source(tmp_path / "k.cu", f"__global__ void k(int* out) {{ {body} }}"))])
    assert stored(Resolver(declarations).function(declarations.kernels[0]), python=False) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a, b = 1, -2\n a, b = b, a\n out[0] = b", (1, 1)),
        ("for k in range(9, 0, -1):\n  out[0] = k", (1, 9)),
        ("n = 4\n for k in range(n):\n  out[0] = k\n  k = n = -5", (0, 3)),
        ("out[0] = out[1] % 7", (0, 6)),
        ("out[0] = max(0, min(out[1], 7))", (0, 7)),
        ("out[0] = out[1] or 1", None),
        ("k = 0\n while k < 9:\n  k += 20\n else:\n  out[0] = k", None),
        ("k = 0\n if (k := out[1]):\n  out[0] = k", None),
        ("for k in range(0, 9, out[1]):\n  out[0] = k", None),
    ],
)
def test_python(tmp_path, body, expected):
    source = Source(tmp_path / "k.py", f"def k(out):\n {body}\n")
    (function,) = ast.parse(source.text).body
    numbers = (node for node in ast.walk(function) if isinstance(node, ast.expr) and not isinstance(node, ast.Compare))
    program = Program({span_of(source, node): ("int64",) for node in numbers}, lambda *_: None).function(
        source, function
    )
    found = stored(program, python=True)
    assert found == expected if expected else found[1] >= 2**63 - 1


def test_nothing_is_proved_past_a_goto(tmp_path):
    text = "__global__ void k(int* out) { int v = 0; again: out[0] = v; v = -1; goto again; }"
    declarations = Declarations([MappedText.of(Source(tmp_path / "k.cu", text))])
    assert stored(Resolver(declarations).function(declarations.kernels[0]), python=False)[0] < INT[0]
