"""The Python code that makes and launches a kernel, as the interpreter saw it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.cuda_cpp.kernels import Entry
from kernelsight.frontends.embedded.addresses import typed_allocations
from kernelsight.frontends.embedded.calling import Calling
from kernelsight.frontends.embedded.definitions import Library, constructor_of
from kernelsight.frontends.python_names import spell_library
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.operators import items
from kernelsight.launches.python.values import Site, Symbol, Value
from kernelsight.model.kernel import Launch
from kernelsight.syntax.cpp.declarations import Declared


@dataclass(frozen=True)
class Host:
    """The Python code around a kernel."""

    run: Interpreter
    made: Sequence[Symbol]
    """The calls of its constructor that give this very source."""
    library: Library

    @property
    def calling(self) -> Calling:
        return self.library.calling

    @property
    def site(self) -> Site:
        assert self.made[0].site
        return self.made[0].site

    @property
    def kind(self) -> str:
        return constructor_of(self.made[0])

    @property
    def is_raw(self) -> bool:
        """Whether the user wrote the whole kernel."""
        return self.calling.made(self.made[0].callee) in ("kernel", "module")

    @property
    def given(self) -> dict[str, Value]:
        """The constructor's arguments."""
        return self.library.arguments(self.made[0])

    @property
    def constructions(self) -> list[Symbol]:
        """Every call of the constructor at the same places, whatever its source."""
        places = {each.site.node for each in self.made if each.site}
        return [event for event in self.run.events if event.callee and event.site and event.site.node in places]

    def calls_of(self, method: str, made: Sequence[Symbol]) -> Iterator[Symbol]:
        for event in self.run.events:
            callee = event.parts[0]
            if callee.op == "attribute" and callee.name == method and self.calling.holder(callee.parts[0]) in made:
                yield event

    def lookups(self, made: Sequence[Symbol]) -> Iterator[tuple[Value, Symbol]]:
        """The names that kernels are asked for by, each with the call that gives the kernel."""
        if self.calling.made(self.made[0].callee) == "kernel":
            yield from ((each.argument(1, "name"), each) for each in made)
        yield from ((event.argument(0, "name"), event) for event in self.calls_of(self.calling.lookup, made))

    @property
    def name_expressions(self) -> list[Value] | None:
        """Those of the constructor and of each compile. None if they are not known."""
        given = [self.made[0].keywords.get("name_expressions")]
        given += (each.argument(1, "name_expressions") for each in self.calls_of("compile", self.made))
        listed = [items(each or ()) for each in given]
        return None if None in listed else [name for each in listed for name in each or ()]

    def launches(self, kernel: str) -> list[Symbol]:
        made = self.constructions
        named = [
            call
            for name, call in self.lookups(made)
            if not isinstance(name, str) or re.match(rf"(.*::)?{kernel}\b", name)
        ]
        return [event for event in self.run.events if self.calling.launched(event) in (named if self.is_raw else made)]

    def named_launches(self) -> list[tuple[str, Launch]]:
        """Those of this very source, each with the name that its kernel was asked for by."""
        names = {call: str(name) for name, call in self.lookups(self.made) if isinstance(name, str)}
        kernels = ((self.calling.launched(event), event) for event in self.run.events)
        return [(names[kernel], self.calling.read(event)) for kernel, event in kernels if kernel in names]

    def event(self, launch: Launch) -> Symbol:
        found = next((event for event in self.run.events if event.site and event.site.span == launch.span), None)
        if found is None:
            raise RefusedError("the launch is not written out")
        return found

    def spelt(self, site: Site | None, name: str) -> str:
        """A dtype or a function for arrays, as the code at a site can name it. One of NumPy's would copy an array."""
        homes = self.calling.scalars if name[-1].isdigit() else self.calling.scalars[:1]
        found = (
            spell_library(site.scope, [f"{home}.{name}" for home in homes], site.span) if site and site.scope else None
        )
        if found is None:
            raise RefusedError(f"the launch's file does not import `{homes[0]}.{name}`")
        return found


def _squeezed(name: str) -> str:
    return "".join(name.split())


def launches_among(named: Sequence[tuple[str, Launch]], declared: Declared | None, entry: Entry) -> list[Launch]:
    """A launch of one instantiation is not one of another. Where the spellings differ, it is left out."""

    def fits(name: str) -> bool:
        base, bracket, template = _squeezed(name).partition("<")
        same = not bracket or not entry.template or template[:-1] == _squeezed(",".join(entry.template))
        return same and base.rpartition("::")[2] == entry.name

    return list(dict.fromkeys(typed_allocations(launch, declared) for name, launch in named if fits(name)))
