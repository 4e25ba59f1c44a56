"""Writes conversions into a numba kernel, with the names that its file imports."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from kernelsight.frontends import spelling
from kernelsight.frontends.api import PYTHON_INT, Naming, RefusedError, required
from kernelsight.frontends.python_names import add_import, spell_library
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Scope
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Node, Type
from kernelsight.syntax import flow
from kernelsight.syntax.python.module import parse, span_of

_TYPE_HOMES = ("numpy", "numba", "numba.types")


def _imported(use: Span, kind: Type) -> tuple[str, Edit]:
    """A name for a type that the file lacks: from its import of numba, if it has one, and otherwise from NumPy."""
    source = use.source
    tree = parse(source)
    taken = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    above = (each for each in tree.body if each.lineno <= use.line)
    for node in above if str(kind) not in taken else ():
        if isinstance(node, ast.ImportFrom) and node.module == "numba" and node.names[-1].name != "*":
            return str(kind), span_of(source, node.names[-1]).append(f", {kind}")
    if "np" in taken:
        return f"numpy.{kind}", add_import(source, "import numpy")
    return f"np.{kind}", add_import(source, "import numpy as np")


def _own_parenthesis(node: Node) -> int | None:
    """Where the parentheses open that group an operand, so that a call can use them."""
    before = node.unit[max(0, node.start - 200) : node.start].rstrip()
    grouped = node.parent and node.parent.kind == "binary" and node.unit[node.end : node.end + 200].lstrip()[:1] == ")"
    if not grouped or not re.search(r"[^\w)\]]\($", before):
        return None
    return max(0, node.start - 200) + len(before) - 1


class Casts:
    def __init__(self, run: Interpreter, kernel_scope: Scope, homes: Sequence[str] = _TYPE_HOMES) -> None:
        """`homes` are the modules whose types convert a value in the kernel."""
        self._run, self._kernel_scope, self._homes = run, kernel_scope, homes
        self._imports: dict[Edit, None] = {}

    def _name(self, kind: Type, near: Node) -> str:
        if kind == PYTHON_INT:
            return "int"
        if (span := near.span) is None:
            raise RefusedError("the expression has no text")
        factory = self._kernel_scope.function
        inside = factory and span_of(self._kernel_scope.source, factory.node).contains(span)
        scope = self._kernel_scope if inside else self._run.scopes[span.path]
        if name := spell_library(scope, [f"{home}.{kind}" for home in self._homes], span):
            return name
        name, edit = _imported(span, kind)
        self._imports[edit] = None
        return name

    def _definitions(self, named: Sequence[Naming]) -> list[Edit | None]:
        edits = []
        for group in spelling.by_statement(named):
            before, name = group[0].before, self._name(group[0].kind, group[0].before)
            pairs = [(each.name, f"{name}({each.uses[0].text})") for each in group]
            line = " = ".join(", ".join(side) for side in zip(*pairs, strict=True))
            lines = [line] if len(line) <= 80 else [" = ".join(pair) for pair in pairs]
            edits += [spelling.line_above(before.unit, before.start, each) for each in lines]
        return edits

    def _converted(self, node: Node, kind: Type, innermost: bool, cast: Sequence[Node]) -> list[Edit | None]:
        name = self._name(kind, node)
        if node.parent and flow.is_target(node):
            left = f"{self._name(node.parent.type, node)}({name}({node.text})"
            return spelling.spelt_out(node.parent, left, ")", cast)
        same_sort = node.type.integer == kind.integer and node.type.bits >= 32
        if innermost and node.kind == "cast" and node.detail and same_sort:
            return [node.detail.replace(name)]
        if cast.count(node) == 1 and not node.implied and (opening := _own_parenthesis(node)) is not None:
            return [node.unit.edit(opening, opening, name)]
        return node.wrap(f"{name}(", ")")

    def edits(self, casts: Sequence[tuple[Node, Type]], named: Sequence[Naming]) -> list[Edit]:
        edits, innermost, cast = self._definitions(named), dict(casts), [node for node, _ in casts]
        for node, kind in sorted(casts, key=lambda each: (each[0].start, -each[0].end)):
            edits += self._converted(node, kind, innermost[node] == kind, cast)
        return required([*self._imports, *edits, *spelling.renamed(named)])
