"""Edits of whole lines and of launch configurations, in any language."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Sequence

from kernelsight.frontends.api import Naming, RefusedError
from kernelsight.model.kernel import Launch
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Node, Type
from kernelsight.syntax.cpp.text import split_arguments
from kernelsight.syntax.python import forms
from kernelsight.syntax.python.scopes import scopes_of


def remove_line(node: Node) -> Edit | None:
    """Remove a node, with its line where nothing else stands on it."""
    span = node.span
    if span is None or node.replace("") is None:
        return None
    source = span.source
    if source.line_span(span.line).text.strip() != span.text or span.line + 1 >= len(source.lines.starts):
        return node.replace("")
    return Span(source, source.lines.starts[span.line], source.lines.starts[span.line + 1]).replace("")


def line_after(node: Node, text: str) -> Edit | None:
    """A new line after a statement and after any comment beside it, indented like it."""
    start, end = node.unit.lines.bounds(node.unit.lines.position(node.start)[0])
    line = node.unit[start:end]
    edit = node.unit.edit(node.end, node.end, "\n" + line[: len(line) - len(line.lstrip(" \t"))] + text)
    if edit is None:
        return None
    whole = edit.span.source.line_span(edit.span.line)
    beside = re.match(r"\s*(//|#)", edit.span.source.plain[edit.span.end : whole.end])
    return Edit(Span(whole.source, whole.end, whole.end), edit.text) if beside else edit


def line_before(statement: Span, text: str) -> Edit:
    """A new line before a statement of host code that starts its line, and is not the lone body of another."""
    source = statement.source
    before = source.plain[source.lines.starts[statement.line] : statement.start]
    if statement.is_python and re.fullmatch(r"\s*%\w+(?:\s+-?[\w.-]+)*\s+", before):  # as `%timeit -n 10`
        return source.line_span(statement.line).prepend(f"{statement.indent}{text}\n")
    above = source.line_span(max(statement.line - 1, 0)).text.strip()
    if before.strip() or (not statement.is_python and re.search(r"(\)|\belse|\\)$", above) and above[:2] != "//"):
        raise RefusedError(f"the launch on line {statement.shown_line} is not a statement of its own")
    return statement.prepend(f"{text}\n{statement.indent}")


def line_above(unit: MappedText, start: int, text: str) -> Edit | None:
    """Before a statement of device code: on a line of its own, above its comments and pragmas, if it starts a line."""
    line = unit.lines.position(start)[0]
    first = unit.lines.starts[line]
    first += unit.startswith("\f", first)  # a BOM stays first
    indent = unit[first:start]
    if indent.strip():
        return unit.edit(start, start, f"{text} ")
    while line and re.match(r"\s*#\s*pragma\s+unroll", unit[slice(*unit.lines.bounds(line - 1))]):
        line -= 1
        first = unit.lines.starts[line]
    edit = unit.edit(first, first, f"{indent}{text}\n")
    if edit is None or edit.span.source.line_span(edit.span.line).start != edit.span.start:
        return edit
    source, line = edit.span.source, edit.span.line
    comment = r"[ \t]*#(?!!|.*coding[:=])" if len(unit) == len(source.text) and edit.span.is_python else r"[ \t]*//"
    while line and re.match(comment, source.line_span(line - 1).text.lstrip("\f")):
        line -= 1
    at = source.lines.starts[line] + source.line_span(line).text.startswith("\f")
    return Edit(Span(source, at, at), edit.text)


def spelt_out(assignment: Node, left: str, closing: str, cast: Collection[Node]) -> list[Edit | None]:
    """`a /= b` as `a = left / b`, followed by `closing`. The nodes in `cast` are being converted."""
    target, value = assignment.children
    at = assignment.unit.index(assignment.op, target.end)
    loose = value.kind in ("binary", "select") and not value.grouped and value not in cast
    text = f"= {left} {assignment.op[:-1]}"
    return [
        assignment.unit.edit(at, at + len(assignment.op), text),
        *(value.wrap("(", ")") if loose else ()),
        *assignment.wrap("", closing),
    ]


def by_statement(named: Sequence[Naming]) -> list[list[Naming]]:
    """Those that can share a line."""
    groups: dict[tuple[Node, Type], list[Naming]] = {}
    for each in named:
        groups.setdefault((each.before, each.kind), []).append(each)
    return list(groups.values())


def renamed(named: Sequence[Naming]) -> list[Edit | None]:
    return [
        use.replace(f"({each.name})" if use.grouped else each.name)
        for each in named
        for use in each.uses
        if use.text != each.name
    ]


def _scaled(extent: str, old: int, new: int) -> str:
    """A grid's extent, for a block whose extent goes from `old` to `new`."""
    if re.fullmatch(r"[1-9]\d*", extent) and int(extent) * old % new == 0:
        return str(int(extent) * old // new)
    if new > old:
        raise RefusedError("the grid is not written as a number that the larger block divides")
    factor = extent if re.fullmatch(r"[\w.]+(\[\d\])?", extent) else f"({extent})"
    return f"{factor} * {old // new}"


def _python_extents(written: Span) -> tuple[list[str], bool] | None:
    """The text for each axis of a grid or a block, and whether it is a tuple."""
    file = scopes_of(written.source)
    node = next((each for each in file.nodes if isinstance(each, ast.expr) and file.span(each) == written), None)
    if node is None or (count := forms.length(file, node)) is None:
        return None
    if isinstance(node, ast.Tuple):
        return [file.span(each).text for each in node.elts], True
    return [f"{written.text}[{axis}]" for axis in range(count)] or [written.text], count > 0


def _cpp_extents(known: tuple[int, ...] | None, grid: Span) -> list[str]:
    """What is taken for a number here and is none does not compile."""
    listed = re.fullmatch(r"dim3\s*[({](.*)[)}]", grid.text, re.DOTALL)
    if listed and not re.search(r"[<>]", grid.text):
        return split_arguments(listed[1])
    declared = grid.text.isidentifier() and re.search(rf"\bdim3\b[^;{{}}]*?\b{grid.text}\b", grid.source.plain)
    if declared or len(known or ()) > 1:
        return [f"{grid.text}.{axis}" for axis in "xyz"[: len(known or "xyz")]]
    return [grid.text]


def block_extent(launch: Launch, axis: int, python: bool) -> str:
    written: list[str] = []
    if launch.block_span and not python:
        written = _cpp_extents(launch.block, launch.block_span)
    elif launch.block_span and (found := _python_extents(launch.block_span)):
        written = found[0]
    if axis < len(written) and re.fullmatch(r"[\w.]+(\[\d\])?", written[axis].strip()):
        return written[axis].strip()
    return str((*(launch.block or ()), 1, 1, 1)[axis])


def rounded_up(count: str, threads: str, python: bool) -> str:
    less_one = str(int(threads) - 1) if threads.isdigit() else f"{threads} - 1"
    return f"({count} + {less_one}) {'//' if python else '/'} {threads}"


def regrid(launch: Launch, change: Callable[[list[str]], list[str]], block: Sequence[int], python: bool) -> list[Edit]:
    """Rewrite the texts of a grid's extents, and the block if one is given."""
    if not launch.block or not launch.grid_span or not launch.block_span:
        raise RefusedError("its grid and block are not written at the launch")
    found = _python_extents(launch.grid_span) if python else (_cpp_extents(launch.grid, launch.grid_span), False)
    if found is None:
        raise RefusedError(f"the shape of `{launch.grid_span.text}` is not known")
    extents, tuples = found

    def spell(parts: list[str], was: Span) -> Edit:
        if len(parts) == 1:
            return was.replace(f"({parts[0]},)" if tuples else parts[0])
        return was.replace(f"{'' if python else 'dim3'}({', '.join(parts)})")

    edits = [spell(change(extents), launch.grid_span)]
    return [*edits, spell(list(map(str, block)), launch.block_span)] if block else edits


def reshape(launch: Launch, block: tuple[int, ...], axis: int, python: bool) -> list[Edit]:
    """The launch's grid, if it is known, has to be certain."""

    def change(extents: list[str]) -> list[str]:
        extents += ["1"] * (axis + 1 - len(extents))
        extents[axis] = _scaled(extents[axis], (launch.block or ())[axis], block[axis])
        return extents

    return regrid(launch, change, block, python)
