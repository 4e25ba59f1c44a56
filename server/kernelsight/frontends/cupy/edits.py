"""Spells edits of CUDA C++ that stands in a Python string."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.cuda_cpp.edits import CppDialect
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Variable


@dataclass(frozen=True)
class Host:
    """The Python code around a kernel."""

    run: Interpreter
    made: Sequence[Symbol]
    """The calls of its constructor that give this very source."""


@dataclass(frozen=True)
class CupyDialect(CppDialect):
    host: Host = field(kw_only=True)

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        raise RefusedError("the launches of a raw kernel are not edited")
