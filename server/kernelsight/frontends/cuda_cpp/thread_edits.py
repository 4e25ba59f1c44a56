"""Spells, in CUDA C++, the mends of what a dry run finds."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from kernelsight.frontends import spelling
from kernelsight.frontends.api import RefusedError, required
from kernelsight.model.kernel import Launch
from kernelsight.model.text import Edit
from kernelsight.model.tree import Node, Variable


def factor(text: str) -> str:
    """An expression, as an operand of any operator."""
    return text if re.fullmatch(r"[\w.]+(\[\d\])?", text) else f"({text})"


class CppThreadEdits:
    python_host = False

    def barrier(self, statement: Node, after: bool) -> list[Edit]:
        if after:
            return required([spelling.line_after(statement, "__syncthreads();")])
        return required([spelling.line_above(statement.unit, statement.start, "__syncthreads();")])

    def atomic(self, assignment: Node, amount: Node, subtracts: bool) -> list[Edit]:
        target = assignment.children[0]
        is_pointee = target.text.startswith("*") and target.children[0].kind == "name"
        address = target.children[0].text if is_pointee else f"&{target.text}"
        added = "1" if amount.implied else amount.text
        return required([assignment.replace(f"atomicAdd({address}, {f'-{factor(added)}' if subtracts else added})")])

    def extent(self, array: Variable, axis: int) -> str:
        raise RefusedError(f"no parameter holds the length of `{array.name}`")

    def guard(self, statement: Node, limits: Sequence[tuple[str, str]], leave: bool) -> list[Edit]:
        if not leave:
            return required(statement.wrap(f"if ({' && '.join(f'{a} < {b}' for a, b in limits)}) ", ""))
        test = " || ".join(f"{index} >= {limit}" for index, limit in limits)
        return required([spelling.line_above(statement.unit, statement.start, f"if ({test}) return;")])

    def pad(self, array: Variable) -> list[Edit]:
        name = array.declaration
        found = name and re.compile(r"(?:\s*\[([^\[\]]+)\])+").match(name.unit, name.end)
        if not name or not found:
            raise RefusedError(f"the extents of `{array.name}` are not written beside it")
        if found[1].strip().isdigit():
            return required([name.unit.edit(*found.span(1), str(int(found[1]) + 1))])
        opening, closing = ("", "") if re.fullmatch(r"[\w\s*+{}]+", found[1]) else ("(", ")")
        return required(Node("other", name.unit, *found.span(1)).wrap(opening, f"{closing} + 1"))

    def give_shared(self, launch: Launch, size: str) -> list[Edit]:
        if launch.shared_span:
            return [launch.shared_span.replace(size)]
        return required([launch.block_span.append(f", {size}") if launch.block_span else None])

    def regrid(self, launch: Launch, change: Callable[[list[str]], list[str]], block: Sequence[int] = ()) -> list[Edit]:
        return spelling.regrid(launch, change, block, self.python_host)

    def threads(self, launch: Launch, axis: int) -> str:
        return spelling.block_extent(launch, axis, self.python_host)

    def blocks_for(self, count: str, threads: str) -> str:
        return spelling.rounded_up(count, threads, self.python_host)
