"""Spells, for a numba kernel, the mends of what a dry run finds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernelsight.frontends import spelling
from kernelsight.frontends.api import RefusedError, required
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.python_names import spell_library
from kernelsight.model.kernel import Launch
from kernelsight.model.text import Edit
from kernelsight.model.tree import Node, Variable


def _indent(statement: Node) -> str:
    """Refuses a statement that shares its line with a colon or a semicolon before it."""
    span = statement.span
    if span is None or span.source.lines.position(span.start)[1] != len(span.indent):
        raise RefusedError("the statement does not start its line")
    return span.indent


@dataclass(frozen=True)
class NumbaThreadEdits:
    globals: Globals

    def _cuda(self, near: Node) -> str:
        scope = self.globals.kernel.function.scope
        found = (
            spell_library(scope, ["numba.cuda"], near.span)
            if near.span and near.span.path == scope.source.path
            else None
        )
        if not found:
            raise RefusedError("`numba.cuda` has no name there")
        return found

    def barrier(self, statement: Node, after: bool) -> list[Edit]:
        _indent(statement)
        call = f"{self._cuda(statement)}.syncthreads()"
        edit = (
            spelling.line_after(statement, call)
            if after
            else spelling.line_above(statement.unit, statement.start, call)
        )
        return required([edit])

    def atomic(self, assignment: Node, amount: Node, subtracts: bool) -> list[Edit]:
        target = assignment.children[0]
        if target.kind != "index":
            raise RefusedError(f"`{target.text}` is no element of an array")
        array, *subscripts = (each.text for each in target.children)
        index = subscripts[0] if len(subscripts) == 1 else f"({', '.join(subscripts)})"
        function = f"{self._cuda(assignment)}.atomic.{'sub' if subtracts else 'add'}"
        return required([assignment.replace(f"{function}({array}, {index}, {amount.text})")])

    def extent(self, array: Variable, axis: int) -> str:
        return f"{array.name}.shape[{axis}]"

    def guard(self, statement: Node, limits: Sequence[tuple[str, str]], leave: bool) -> list[Edit]:
        indent = _indent(statement)
        step = "\t" if "\t" in indent else "    "
        if leave:
            test = " or ".join(f"{index} >= {limit}" for index, limit in limits)
            return required([spelling.line_above(statement.unit, statement.start, f"if {test}:\n{indent}{step}return")])
        if len(statement.places) > 1:
            raise RefusedError("the statement has several lines")
        return required(statement.wrap(f"if {' and '.join(f'{a} < {b}' for a, b in limits)}:\n{indent}{step}", ""))

    def pad(self, array: Variable) -> list[Edit]:
        made = array.sources[0].children[1] if len(array.sources) == 1 and array.sources[0].kind == "assign" else None
        shape = made.children[0] if made and made.children else None
        if not shape or shape.kind != "list":
            raise RefusedError(f"the extents of `{array.name}` are not written where it is made")
        if not array.shape[-1]:
            raise RefusedError(f"the rows of `{array.name}` have no known length")
        last = shape.children[-1]
        return required([last.replace(str(array.shape[-1] + 1))] if last.text.isdigit() else last.wrap("", " + 1"))

    def give_shared(self, launch: Launch, size: str) -> list[Edit]:
        if launch.shared_span:
            return [launch.shared_span.replace(size)]
        block = launch.block_span
        if not block or not block.source.plain[block.end :].lstrip().startswith("]"):
            raise RefusedError("the launch is not written out")
        return [block.append(f", 0, {size}")]

    def regrid(self, launch: Launch, change: Callable[[list[str]], list[str]], block: Sequence[int] = ()) -> list[Edit]:
        return spelling.regrid(launch, change, block, python=True)

    def threads(self, launch: Launch, axis: int) -> str:
        return spelling.block_extent(launch, axis, python=True)

    def blocks_for(self, count: str, threads: str) -> str:
        return spelling.rounded_up(count, threads, python=True)
