"""The Python code that launches a kernel whose source is a string."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from kernelsight.frontends.api import KernelUses, RefusedError
from kernelsight.frontends.cuda_cpp.callers import CppCallers
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.embedded.host import Host
from kernelsight.frontends.embedded.launching import PythonLaunches
from kernelsight.frontends.hostcode.following import Use
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.hostcode.places import SeenLaunch, python_uses
from kernelsight.model.tree import Function, Node


def defined_by_options(unit: Unit, program: Function) -> list[Node]:
    """The uses of macros that another call may define otherwise."""
    given = {flag[2:].partition("=")[0] for flag in unit.flags if flag.startswith("-D")}
    return [
        node
        for node in program.nodes()
        if node.variable and given & {node.op, *unit.declarations.words_behind([node.op])}
    ]


@dataclass(frozen=True)
class StringCallers(CppCallers):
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
        sole = len(self.users.unit.declarations.kernels) == 1
        return PythonLaunches(self._modules, head, self.kernel.name, sole, calling=self.host.calling)

    def _launches(self) -> list[Use]:
        if self.users.of(self.kernel.name, self.kernel)[1]:
            raise RefusedError(f"C++ code launches `{self.kernel.name}` too")
        return list(self._from_python.flow.launches)

    @cached_property
    def uses(self) -> KernelUses:
        if not self.host.is_raw:
            return KernelUses((), f"{self.host.calling.title} generates its launches")
        own, calling = self.host.launches(self.kernel.name), self.host.calling
        seen = [SeenLaunch(calling.read(event), calling.values(event)) for event in own]
        others = {event.span for event in self.host.run.events if event not in own}
        return python_uses(self._modules, self._launches, calling.parts, seen, others, calling.takes_addresses)

    def calls_elsewhere(self, helper: Function) -> bool:
        """Its text may also be a preamble that other sources are joined to."""
        try:
            if not self.host.is_raw or helper.definition.span is None:
                return True
            self._from_python.check_same_source([helper.parameter_list.span or helper.definition.span], ())
        except RefusedError:
            return True
        return super().calls_elsewhere(helper)

    def varying(self, program: Function) -> Collection[Node]:
        templates = [node for node in program.nodes() if node.variable and node.variable.role == "template"]
        return [*templates, *defined_by_options(self.users.unit, program)]
