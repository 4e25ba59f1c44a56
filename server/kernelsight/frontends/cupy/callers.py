"""The Python code that launches a kernel of CuPy's."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from kernelsight.frontends.api import KernelUses, RefusedError
from kernelsight.frontends.cuda_cpp.callers import CppCallers
from kernelsight.frontends.cupy.host import Host
from kernelsight.frontends.cupy.launch import read_launch
from kernelsight.frontends.embedded.launching import PythonLaunches
from kernelsight.frontends.hostcode.following import Use
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.hostcode.places import SeenLaunch, python_uses, raw_parts
from kernelsight.launches.python.operators import items
from kernelsight.model.tree import Function, Node


@dataclass(frozen=True)
class CupyCallers(CppCallers):
    host: Host

    @cached_property
    def _modules(self) -> Modules:
        return Modules(self.users.snapshot, self.host.site.source.path)

    @cached_property
    def _from_python(self) -> PythonLaunches:
        listed = self.kernel.declarator.parameters
        head = self.kernel.unit.locate(listed.end_byte - 1, listed.end_byte) if listed else None
        if head is None:
            raise RefusedError("its parameters are not written out")
        return PythonLaunches(self._modules, head, self.kernel.name, len(self.users.unit.declarations.kernels) == 1)

    def _launches(self) -> list[Use]:
        if self.users.of(self.kernel.name, self.kernel)[1]:
            raise RefusedError(f"C++ code launches `{self.kernel.name}` too")
        return list(self._from_python.flow.launches)

    @cached_property
    def uses(self) -> KernelUses:
        if not self.host.kind.startswith("Raw"):
            return KernelUses((), "CuPy generates its launches")
        own = self.host.launches(self.kernel.name)
        seen = [SeenLaunch(read_launch(event), items(event.argument(2, "args")) or ()) for event in own]
        others = {event.span for event in self.host.run.events if event not in own}
        return python_uses(self._modules, self._launches, raw_parts, seen, others)

    def calls_elsewhere(self, helper: Function) -> bool:
        """Its text may also be a preamble that other sources are joined to."""
        try:
            if not self.host.kind.startswith("Raw") or helper.definition.span is None:
                return True
            self._from_python.check_same_source([helper.parameter_list.span or helper.definition.span], ())
        except RefusedError:
            return True
        return super().calls_elsewhere(helper)

    def varying(self, program: Function) -> Collection[Node]:
        """Template arguments, and the macros that options define."""
        given = {flag[2:].partition("=")[0] for flag in self.users.unit.flags if flag.startswith("-D")}
        named = ((node, node.variable) for node in program.nodes() if node.variable)
        return [
            node
            for node, variable in named
            if variable.role == "template" or given & {node.op, *self.users.unit.declarations.words_behind([node.op])}
        ]
