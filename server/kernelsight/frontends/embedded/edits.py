"""Spells edits of CUDA C++ that stands in a Python string, and of the Python that launches it."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from kernelsight.frontends import spelling
from kernelsight.frontends.api import (
    BakedValue,
    Capabilities,
    Lookup,
    ModuleNames,
    Packing,
    RefusedError,
    Rewrite,
    required,
)
from kernelsight.frontends.cuda_cpp.edits import CppDialect
from kernelsight.frontends.cuda_cpp.thread_edits import CppThreadEdits
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.embedded.addresses import array_behind
from kernelsight.frontends.embedded.callers import StringCallers
from kernelsight.frontends.embedded.calling import Calling
from kernelsight.frontends.embedded.holes import Hole, alike, also_fixed, holes, values_at
from kernelsight.frontends.embedded.host import Host
from kernelsight.frontends.embedded.runtime_parameter import StringParameter
from kernelsight.frontends.python_host import is_memoised
from kernelsight.frontends.python_names import is_primary, retype_array
from kernelsight.launches.python.certainty import happening, is_needed
from kernelsight.launches.python.values import Symbol, Value
from kernelsight.model.kernel import Launch
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Function, Node, Type, Variable
from kernelsight.syntax.python.module import span_of

_FEW_LAUNCHES = 3


def _asked_name(call: Symbol) -> Value:
    """In `RawKernel(code, name)` or `module.get_function(name)`."""
    return call.argument(1 if call.callee else 0, "name")


def formatted_values(
    host: Host, unit: Unit, program: Function, rewrite: Callable[[Sequence[Hole]], Rewrite]
) -> Iterator[BakedValue]:
    scope = host.site.scope
    in_function = scope is not None and scope.function is not None
    # At the top level, a loop that makes kernels and hardly launches them is a table of specialisations.
    table = not in_function and len(host.launches(program.name)) < _FEW_LAUNCHES
    meant = scope is None or is_memoised(scope) or table
    found = holes(program)
    for group in alike(found):
        span, uses = group[0].span, [use for hole in group for use in hole.uses]
        stays = meant or also_fixed(group[0], found, unit.texts.values())
        values, edits = values_at(span, host.constructions), partial(rewrite, group)
        yield BakedValue(span.text, "formatted", span, uses, values, stays, in_function, edits)


def _padded(block: Sequence[int], calling: Calling) -> tuple[int, ...]:
    return (*block, *[1] * (calling.block_axes - len(block)))


@dataclass(frozen=True)
class PythonThreadEdits(CppThreadEdits):
    """For CUDA C++ that Python launches."""

    calling: Calling
    python_host = True

    def give_shared(self, launch: Launch, size: str) -> list[Edit]:
        if launch.shared_span:
            return [launch.shared_span.replace(size)]
        return required([self.calling.with_shared(launch.span, size) if launch.span else None])

    def regrid(self, launch: Launch, change: Callable[[list[str]], list[str]], block: Sequence[int] = ()) -> list[Edit]:
        return super().regrid(launch, change, _padded(block, self.calling) if block else ())


@dataclass(frozen=True)
class StringDialect(CppDialect):
    host: Host = field(kw_only=True)

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            raw_arguments=self if self.host.is_raw else None,
            array_types=self,
            named_lookup=self,
            no_host_headers=None if self.host.calling.host_headers else self,
            device_tables=self,
            baked_values=self,
            callers=self.callers,
            thread_edits=PythonThreadEdits(self.host.calling) if self.host.is_raw else None,
        )

    @cached_property
    def callers(self) -> StringCallers:
        return StringCallers(self.users, self.kernel, self.host)

    def module_names(self) -> ModuleNames:
        asked = [
            Lookup(name if isinstance(name, MappedText) else MappedText(name), call.span, happening(call).certain)
            for name, call in self.host.lookups(self.host.made)
            if isinstance(name, str) and is_needed(call, _asked_name)
        ]
        defined = list(dict.fromkeys(each.name for each in self.unit.declarations.kernels))
        listed = self.host.name_expressions
        if self.host.calling.host_headers and self.kernel.template:
            listed = None  # nvcc takes no such list, so there is no name to suggest
        return ModuleNames(asked, defined, listed, self.kernel.template is not None)

    def unmangle(self) -> list[Edit]:
        start = self.kernel.outer.start_byte
        return required([self.kernel.unit.edit(start, start, 'extern "C" ')])

    def drop_includes(self, pattern: str) -> list[Edit | None]:
        return [
            spelling.remove_line(Node("other", text, *found.span()))
            for text in self.unit.texts.values()
            for found in re.finditer(rf"#\s*include\s*{pattern}", text)
        ]

    def baked_values(self, program: Function) -> Iterator[BakedValue]:
        return formatted_values(self.host, self.unit, program, self._parameter(program).of_holes)

    def retype(self, variable: Variable, kind: Type) -> list[Edit]:
        if variable.role == "parameter":
            raise RefusedError("a launch from Python does not convert its arguments")
        return super().retype(variable, kind)

    def retype_array(self, parameter: Variable, origins: Collection[Span], kind: Type) -> list[Edit]:
        if not self.host.is_raw or parameter.type_node is None:
            raise RefusedError("its type is not written in the kernel")
        made = [retype_array(self.host.run.scopes[each.path], each, str(kind)) for each in origins]
        return required([parameter.type_node.replace(self.spell(kind)), *made])

    def reshape(self, launch: Launch, block: tuple[int, ...], axis: int) -> list[Edit]:
        return spelling.reshape(launch, _padded(block, self.host.calling), axis, python=True)

    def opt_in(self, launch: Launch) -> list[Edit]:
        site = self.host.event(launch).site
        if site is None or not isinstance(site.node, ast.Call) or launch.shared_span is None:
            raise RefusedError("the launch is not written out")
        is_named = isinstance(site.node.func, ast.Name | ast.Attribute)
        kernel = span_of(site.source, site.node.func).text if is_named else ""
        return [spelling.line_before(site.span, self.host.calling.opting_in(kernel, launch.shared_span.text, site))]

    @property
    def packing(self) -> Packing:
        return self.host.calling.packing

    def convert_argument(self, launch: Launch, index: int, dtype: str | None, written_to: bool) -> list[Edit]:
        """Give an argument a dtype, or with None make it contiguous; one that is written to, where it is made."""
        event = self.host.event(launch)
        argument, value = (launch.arguments or ())[index], self.host.calling.values(event)[index]
        if self.host.calling.takes_addresses and not argument.is_scalar:
            if dtype and written_to and argument.origin and event.site and event.site.scope:
                return [retype_array(event.site.scope, argument.origin, dtype)]
            if dtype is None or written_to or array_behind(value) or argument.library == "unknown":
                raise RefusedError("only its address is passed, so a converted copy would not last")
        span = getattr(value, "span", None) if written_to else argument.span
        if span is None or event.site is None or event.site.scope is None or (written_to and span == argument.span):
            raise RefusedError("the argument is not written out")
        if dtype is None:
            return [span.prepend(f"{self.host.spelt(event.site, 'ascontiguousarray')}("), span.append(")")]
        name = self.host.spelt(event.site, "bool_" if dtype == "bool" else dtype)
        if argument.is_scalar:
            cast = re.match(r"[\w.]+\.(?:u?int|float)\d+(?=\()", span.text) if is_primary(span.text) else None
            return (
                [Span(span.source, span.start, span.start + cast.end()).replace(name)]
                if cast
                else [span.prepend(f"{name}("), span.append(")")]
            )
        if written_to and argument.origin:
            return [retype_array(event.site.scope, argument.origin, dtype)]
        return (
            [span.append(f".astype({name})")]
            if is_primary(span.text)
            else [span.prepend("("), span.append(f").astype({name})")]
        )

    def _parameter(self, program: Function) -> StringParameter:
        return StringParameter(self.users, self.kernel, self.host, program)

    def pass_hole(self, program: Function, hole: Hole) -> list[Edit]:
        """Stop formatting a number into the source, and pass it from every launch."""
        return list(self._parameter(program).of_holes([hole]).edits)

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        if hole := next((each for each in holes(program) if each.constant is constant), None):
            return self.pass_hole(program, hole)
        if self._parameter(program).reorders:
            raise RefusedError("with one more input, CuPy would add in another order")
        return self._parameter(program).of_constant(constant)
