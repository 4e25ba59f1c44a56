"""Spells edits of a string that holds both a kernel and the C++ that launches it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernelsight.frontends.api import BakedValue, Callers, Capabilities, RefusedError, Rewrite
from kernelsight.frontends.cuda_cpp.callers import CppCallers
from kernelsight.frontends.cuda_cpp.edits import CppDialect
from kernelsight.frontends.cuda_cpp.users import Users
from kernelsight.frontends.embedded.callers import defined_by_options
from kernelsight.frontends.embedded.edits import formatted_values
from kernelsight.frontends.embedded.host import Host
from kernelsight.frontends.embedded.launching import PythonLaunches
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.model.kernel import Launch
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Function, Node
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.text import Syntax


@dataclass(frozen=True)
class _UsersInStrings(Users):
    host: Host = field(kw_only=True)

    def _extensions(self, span: Span | None, name: str) -> set[object]:
        """The calls of `load_inline` that the text at a place goes to."""
        if span is None:
            raise RefusedError(f"the text of `{name}` is not written out")
        modules = Modules(self.snapshot, self.host.site.source.path)
        return set(PythonLaunches(modules, span, name, calling=self.host.calling).flow_from(span).constructions)

    def of(self, name: str, own: Declared | None = None) -> tuple[list[Declared], list[tuple[MappedText, Syntax]]]:
        """Another extension may join the same kernel to other launches, which this unit does not have."""
        declared, calls = super().of(name, own)
        places = [each.span for each in declared] + [text.locate(c.start_byte, c.start_byte + 1) for text, c in calls]
        first, *others = [self._extensions(each, name) for each in places] or [set()]
        if any(each != first for each in others) or (len(first) > 1 and not self._is_one_source(first)):
            raise RefusedError(f"another call of `load_inline` takes a part of the source of `{name}`")
        return declared, calls

    def _is_one_source(self, extensions: Collection[object]) -> bool:
        """Whether all the calls are known to be given this very text."""
        return len({each.span for each in self.host.made}) >= len(extensions)


class _InlineCallers(CppCallers):
    def varying(self, program: Function) -> Collection[Node]:
        return [*super().varying(program), *defined_by_options(self.users.unit, program)]


def _refuse() -> Rewrite:
    raise RefusedError("the extension's own functions would have to pass it on")


@dataclass(frozen=True)
class InlineDialect(CppDialect):
    host: Host = field(kw_only=True)

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, baked_values=self)

    @cached_property
    def users(self) -> Users:
        return _UsersInStrings(self.unit, self.snapshot, host=self.host)

    @cached_property
    def callers(self) -> Callers:
        return _InlineCallers(self.users, self.kernel)

    def opt_in(self, launch: Launch) -> list[Edit]:
        before = launch.span.source.plain[: launch.span.start] if launch.span else ""
        if not re.search(r"[;{}](?:\s|//.*)*\Z", before[-400:]):
            raise RefusedError("the launch is not a statement of its own")
        return super().opt_in(launch)

    def baked_values(self, program: Function) -> Iterator[BakedValue]:
        return formatted_values(self.host, self.unit, program, lambda _holes: _refuse())
