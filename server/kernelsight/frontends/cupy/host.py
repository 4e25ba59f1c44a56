"""The Python code that makes and launches a CuPy kernel, as the interpreter saw it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.python_names import spell_library
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Site, Symbol, Value
from kernelsight.model.kernel import Launch


@dataclass(frozen=True)
class Host:
    """The Python code around a kernel."""

    run: Interpreter
    made: Sequence[Symbol]
    """The calls of its constructor that give this very source."""

    @property
    def site(self) -> Site:
        assert self.made[0].site
        return self.made[0].site

    @property
    def kind(self) -> str:
        return self.made[0].callee.rpartition(".")[2]

    @property
    def constructions(self) -> list[Symbol]:
        """Every call of the constructor at the same places, whatever its source."""
        places = {each.site.node for each in self.made if each.site}
        return [event for event in self.run.events if event.callee and event.site and event.site.node in places]

    def lookups(self, made: Sequence[Symbol]) -> Iterator[tuple[Value, Symbol]]:
        """The names that kernels are asked for by, each with the call that gives the kernel."""
        if self.kind == "RawKernel":
            yield from ((each.argument(1, "name"), each) for each in made)
        for event in self.run.events:
            callee = event.parts[0]
            if callee.op == "attribute" and callee.name == "get_function" and callee.parts[0] in made:
                yield event.argument(0, "name"), event

    def launches(self, kernel: str) -> list[Symbol]:
        made = self.constructions
        named = [
            call
            for name, call in self.lookups(made)
            if not isinstance(name, str) or re.match(rf"(.*::)?{kernel}\b", name)
        ]
        return [
            event for event in self.run.events if event.parts[0] in (named if self.kind.startswith("Raw") else made)
        ]

    def event(self, launch: Launch) -> Symbol:
        found = next((event for event in self.run.events if event.site and event.site.span == launch.span), None)
        if found is None:
            raise RefusedError("the launch is not written out")
        return found

    def cupy(self, site: Site | None, name: str) -> str:
        found = (
            spell_library(site.scope, [f"cupy.{name}", f"numpy.{name}"][: 2 if name[-1].isdigit() else 1])
            if site and site.scope
            else None
        )
        if found is None:
            raise RefusedError(f"the launch's file does not import `cupy.{name}`")
        return found
