"""The project's code that launches a numba kernel, or calls its device functions."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from kernelsight.frontends.api import KernelUses, RefusedError, required
from kernelsight.frontends.hostcode.following import Use
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.hostcode.places import Parts, SeenLaunch, python_uses
from kernelsight.frontends.numba import changes
from kernelsight.frontends.numba.discovery import launched, read_launch
from kernelsight.frontends.numba.parameter import definition_at, find_calls, made_alike
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.spelling import line_above
from kernelsight.launches.python.cell_order import unsettled
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node
from kernelsight.syntax.python.module import name_span
from kernelsight.syntax.python.scopes import Name


def _parts(call: ast.Call) -> Parts:
    sizes = call.func.slice if isinstance(call.func, ast.Subscript) else None
    if isinstance(sizes, ast.Tuple) and len(sizes.elts) > 1:
        return sizes.elts[0], sizes.elts[1], call.args
    return None, None, call.args


@dataclass(frozen=True)
class NumbaCallers:
    run: Interpreter
    globals: Globals

    @cached_property
    def _modules(self) -> Modules:
        return Modules(self.run.project.snapshot, self.globals.kernel.function.scope.source.path)

    def _launches(self) -> list[Use]:
        kernel = self.globals.kernel
        file, function = definition_at(self._modules, name_span(kernel.function.scope.source, kernel.node))
        found, own = find_calls(self._modules, file, function), Name(file, file.scope_of(function), function.name)
        for use in found:
            if isinstance(use.node, ast.Call) and self._modules.meaning(use.file, use.node.func) == own:
                raise RefusedError(f"{use.file.where(use.node)} calls `{function.name}` as a device function")
        return found

    @cached_property
    def uses(self) -> KernelUses:
        own = [event for each in made_alike(self.run, self.globals.kernel) for event in each.launches]
        others = {event.span for event in self.run.events if launched(event) is not None and event not in own}
        seen = [SeenLaunch(read_launch(event), event.parts[1:]) for event in own]
        return python_uses(self._modules, self._launches, _parts, seen, others)

    def calls_elsewhere(self, helper: Function) -> bool:
        try:
            calls = find_calls(self._modules, *definition_at(self._modules, helper.parameter_list.span))
        except RefusedError:
            return True
        return not {use.file.span(use.node) for use in calls} <= {call.span for call in helper.calls}

    def varying(self, program: Function) -> Collection[Node]:
        """The globals that are assigned again, or whose values are not known."""
        names = {each.name for each in changes.reassigned(self.run, self.globals.slice, self.globals.kernel.made.time)}
        names |= {*self.globals.slice.unsure, *unsettled(self.globals.kernel.function.scope.source)}
        return [
            node for node in program.nodes() if node.variable and node.variable.role == "global" and node.op in names
        ]

    def comment(self, program: Function, lines: Sequence[str]) -> list[Edit]:
        return required(line_above(program.definition.unit, program.definition.start, f"# {each}") for each in lines)
