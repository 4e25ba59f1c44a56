"""Edits of whole lines and of launch configurations, in any language."""

from __future__ import annotations

import re

from kernelsight.frontends.api import RefusedError
from kernelsight.model.kernel import Launch
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Node
from kernelsight.syntax.cpp.text import split_arguments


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
    above = source.line_span(max(statement.line - 1, 0)).text.strip()
    if before.strip() or (source.path.suffix != ".py" and re.search(r"(\)|\belse|\\)$", above) and above[:2] != "//"):
        raise RefusedError(f"the launch on line {statement.line + 1} is not a statement of its own")
    return statement.prepend(f"{text}\n{statement.indent}")


def _scaled(extent: str, old: int, new: int) -> str:
    """A grid's extent, for a block whose extent goes from `old` to `new`."""
    if extent.isdigit() and int(extent) * old % new == 0:
        return str(int(extent) * old // new)
    if new > old:
        raise RefusedError("the grid is not written as a number that the larger block divides")
    return f"{extent if re.fullmatch(r'[A-Za-z_0-9.]+', extent) else f'({extent})'} * {old // new}"


def reshape(launch: Launch, block: tuple[int, ...], axis: int, python: bool) -> list[Edit]:
    if not launch.block or not launch.grid_span or not launch.block_span:
        raise RefusedError("its grid and block are not written at the launch")
    grid = launch.grid_span.text
    listed = re.fullmatch(r"\((.*,.*)\)" if python else r"dim3\s*[({](.*)[)}]", grid, re.DOTALL)
    if listed and re.search(r"[<>]", grid) is None:
        extents = split_arguments(listed[1])
    elif not re.fullmatch(r"[\w.]+", grid) or grid.isdigit():
        extents = [grid]
    elif launch.grid and len(launch.grid) > 1:
        extents = [f"{grid}[{at}]" if python else f"{grid}.{'xyz'[at]}" for at in range(len(launch.grid))]
    elif launch.grid and not re.search(
        rf"\bdim3\b[^;]*\b{grid}\b|\b{grid}\s*=\s*\([^()]*,\s*\)", launch.grid_span.source.plain
    ):
        extents = [grid]
    else:
        raise RefusedError(f"the shape of `{grid}` is not known")
    extents += ["1"] * (axis + 1 - len(extents))
    extents[axis] = _scaled(extents[axis], launch.block[axis], block[axis])

    def spell(parts: list[str], was: Span) -> Edit:
        if python and (len(parts) > 1 or re.fullmatch(r"\(.*,\s*\)", was.text, re.DOTALL)):
            return was.replace(f"({', '.join(parts)}{',' * (len(parts) == 1)})")
        return was.replace(parts[0] if len(parts) == 1 else f"dim3({', '.join(parts)})")

    return [spell(extents, launch.grid_span), spell(list(map(str, block)), launch.block_span)]
