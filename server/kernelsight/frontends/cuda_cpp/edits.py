"""Spells edits in CUDA C++."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kernelsight.frontends.api import RefusedError, required
from kernelsight.frontends.cuda_cpp.parameter import runtime_parameter
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node, Type, Variable
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declared

_PRIMARY = ("name", "number", "builtin", "member", "index", "call", "cast", "unary")


@dataclass(frozen=True)
class CppDialect:
    unit: Unit
    snapshot: Snapshot
    kernel: Declared
    language: Literal["cpp"] = "cpp"

    def arithmetic(self, op: str, a: Type, b: Type) -> Type:
        return types.arithmetic(op, a, b)

    def spell(self, kind: Type) -> str:
        if (name := types.spell(kind)) is None:
            raise RefusedError("its type is not known")
        return name

    def cast(self, casts: Sequence[tuple[Node, Type]]) -> list[Edit]:
        edits: list[Edit | None] = []
        for node, kind in sorted(casts, key=lambda cast: (cast[0].start, -cast[0].end)):
            if node.kind == "cast" and node.detail:
                spelling = self.spell(kind)
                functional = node.detail.start == node.start + node.grouped
                edits.append(node.detail.replace(f"({spelling})" if functional and " " in spelling else spelling))
            else:
                bare = node.grouped or node.kind in _PRIMARY
                edits += node.wrap(f"({self.spell(kind)})" + ("" if bare else "("), "" if bare else ")")
        return required(edits)

    def retype(self, variable: Variable, kind: Type) -> list[Edit]:
        if variable.type_node is None:
            raise RefusedError(f"`{variable.name}` is declared together with other variables")
        return required([variable.type_node.replace(self.spell(kind))])

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        return runtime_parameter(self.unit, self.snapshot, self.kernel, program, constant)
