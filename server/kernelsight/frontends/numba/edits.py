"""Spells edits of a numba kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kernelsight.frontends.api import RefusedError, required
from kernelsight.frontends.numba.parameter import runtime_parameter
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.python_names import add_import, spell_library
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node, Type, Variable
from kernelsight.syntax.python import lowering

_TYPE_HOMES = ("numpy", "numba", "numba.types", "numba.cuda.types")


@dataclass(frozen=True)
class NumbaDialect:
    run: Interpreter
    globals: Globals
    language: Literal["python"] = "python"

    def arithmetic(self, op: str, a: Type, b: Type) -> Type:
        return lowering.arithmetic(op, a, b)

    def spell(self, kind: Type) -> str:
        return str(kind)

    def cast(self, casts: Sequence[tuple[Node, Type]]) -> list[Edit]:
        edits: list[Edit | None] = []
        imports: dict[Edit, None] = {}
        for node, kind in sorted(casts, key=lambda cast: (cast[0].start, -cast[0].end)):
            if (span := node.span) is None:
                raise RefusedError("the expression has no text")
            name = spell_library(self.run.scopes[span.path], [f"{home}.{kind}" for home in _TYPE_HOMES])
            if name is None:
                name, imports[add_import(span.source, "import numpy as np")] = f"np.{kind}", None
            edits += [node.detail.replace(name)] if node.kind == "cast" and node.detail else node.wrap(f"{name}(", ")")
        return [*imports, *required(edits)]

    def retype(self, variable: Variable, kind: Type) -> list[Edit]:
        raise RefusedError("a Python variable has no declared type")

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        return runtime_parameter(self.run, self.globals, program, constant)
