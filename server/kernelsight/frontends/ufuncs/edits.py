"""Spells edits of a function whose kernel, and every launch of it, numba writes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from kernelsight.frontends.api import Capabilities, KernelUses, RefusedError
from kernelsight.frontends.numba.callers import NumbaCallers
from kernelsight.frontends.numba.edits import NumbaDialect
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Variable

GENERATED = "numba generates its launches"


class _Callers(NumbaCallers):
    @cached_property
    def uses(self) -> KernelUses:
        return KernelUses((), GENERATED)


@dataclass(frozen=True)
class UfuncDialect(NumbaDialect):
    @cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities(forced_inlining=self, callers=_Callers(self.run, self.globals))

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        raise RefusedError("its signatures would have to change too")
