"""Spells edits of CUDA C++ that stands in a Python string, and of the Python that launches it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

from kernelsight.frontends import spelling
from kernelsight.frontends.api import BakedValue, Capabilities, Lookup, ModuleNames, RefusedError, required
from kernelsight.frontends.cuda_cpp.edits import CppDialect
from kernelsight.frontends.cupy.callers import CupyCallers
from kernelsight.frontends.cupy.host import Host as Host
from kernelsight.frontends.cupy.runtime_parameter import CupyParameter
from kernelsight.frontends.cupy.thread_edits import CupyThreadEdits
from kernelsight.frontends.embedded.holes import Hole, alike, also_fixed, holes, values_at
from kernelsight.frontends.python_host import is_memoised
from kernelsight.frontends.python_names import is_primary, retype_array
from kernelsight.launches.python.certainty import happening, is_needed
from kernelsight.launches.python.operators import items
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


@dataclass(frozen=True)
class CupyDialect(CppDialect):
    host: Host = field(kw_only=True)

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            raw_arguments=self if self.host.kind.startswith("Raw") else None,
            array_types=self,
            named_lookup=self,
            no_host_headers=self,
            device_tables=self,
            baked_values=self,
            callers=self.callers,
            thread_edits=CupyThreadEdits() if self.host.kind.startswith("Raw") else None,
        )

    @cached_property
    def callers(self) -> CupyCallers:
        return CupyCallers(self.users, self.kernel, self.host)

    def module_names(self) -> ModuleNames:
        asked = [
            Lookup(name if isinstance(name, MappedText) else MappedText(name), call.span, happening(call).certain)
            for name, call in self.host.lookups(self.host.made)
            if isinstance(name, str) and is_needed(call, _asked_name)
        ]
        defined = list(dict.fromkeys(each.name for each in self.unit.declarations.kernels))
        listed = items(self.host.made[0].keywords.get("name_expressions") or ())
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
        scope = self.host.site.scope
        in_function = scope is not None and scope.function is not None
        # At the top level, a loop that makes kernels and hardly launches them is a table of specialisations.
        table = not in_function and len(self.host.launches(self.kernel.name)) < _FEW_LAUNCHES
        meant = scope is None or is_memoised(scope) or table
        found = holes(program)
        for group in alike(found):
            span, uses = group[0].span, [use for hole in group for use in hole.uses]
            stays = meant or also_fixed(group[0], found, self.unit.texts.values())
            values, edits = values_at(span, self.host.constructions), partial(self._parameter(program).of_holes, group)
            yield BakedValue(span.text, "formatted", span, uses, values, stays, in_function, edits)

    def retype(self, variable: Variable, kind: Type) -> list[Edit]:
        if variable.role == "parameter":
            raise RefusedError("a launch from Python does not convert its arguments")
        return super().retype(variable, kind)

    def retype_array(self, parameter: Variable, origins: Collection[Span], kind: Type) -> list[Edit]:
        if not self.host.kind.startswith("Raw") or parameter.type_node is None:
            raise RefusedError("its type is not written in the kernel")
        made = [retype_array(self.host.run.scopes[each.path], each, str(kind)) for each in origins]
        return required([parameter.type_node.replace(self.spell(kind)), *made])

    def reshape(self, launch: Launch, block: tuple[int, ...], axis: int) -> list[Edit]:
        return spelling.reshape(launch, block, axis, python=True)

    def opt_in(self, launch: Launch) -> list[Edit]:
        site = self.host.event(launch).site
        if site is None or not isinstance(site.node, ast.Call) or launch.shared_span is None:
            raise RefusedError("the launch is not written out")
        if not isinstance(site.node.func, ast.Name | ast.Attribute):
            raise RefusedError("the kernel has no name at its launch")
        kernel = span_of(site.source, site.node.func).text
        return [spelling.line_before(site.span, f"{kernel}.max_dynamic_shared_size_bytes = {launch.shared_span.text}")]

    def convert_argument(self, launch: Launch, index: int, dtype: str | None, written_to: bool) -> list[Edit]:
        """Give an argument a dtype, or with None make it contiguous; one that is written to, where it is made."""
        event = self.host.event(launch)
        argument, value = (launch.arguments or ())[index], (items(event.argument(2, "args")) or [])[index]
        span = getattr(value, "span", None) if written_to else argument.span
        if span is None or event.site is None or event.site.scope is None or (written_to and span == argument.span):
            raise RefusedError("the argument is not written out")
        if dtype is None:
            return [span.prepend(f"{self.host.cupy(event.site, 'ascontiguousarray')}("), span.append(")")]
        name = self.host.cupy(event.site, "bool_" if dtype == "bool" else dtype)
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

    def _parameter(self, program: Function) -> CupyParameter:
        return CupyParameter(self.users, self.kernel, self.host, program)

    def pass_hole(self, program: Function, hole: Hole) -> list[Edit]:
        """Stop formatting a number into the source, and pass it from every launch."""
        return list(self._parameter(program).of_holes([hole]).edits)

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        if hole := next((each for each in holes(program) if each.constant is constant), None):
            return self.pass_hole(program, hole)
        if self._parameter(program).reorders:
            raise RefusedError("with one more input, CuPy would add in another order")
        return self._parameter(program).of_constant(constant)
