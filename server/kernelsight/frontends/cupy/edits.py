"""Spells edits of CUDA C++ that stands in a Python string, and of the Python that launches it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from kernelsight.frontends import spelling
from kernelsight.frontends.api import BakedValue, Capabilities, Lookup, ModuleNames, RefusedError, required
from kernelsight.frontends.cuda_cpp.edits import CppDialect
from kernelsight.frontends.cuda_cpp.parameter import Threading, threading_of
from kernelsight.frontends.embedded.holes import Hole, formatted, holes, values_at
from kernelsight.frontends.parameters import check_free, fresh_name, rename
from kernelsight.frontends.python_host import is_memoised
from kernelsight.frontends.python_names import append_argument, at_launch, is_primary, retype_array, spell_library
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.operators import items
from kernelsight.launches.python.values import Site, Symbol, Value
from kernelsight.model.kernel import Launch
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Function, Node, Type, Variable
from kernelsight.syntax.python.module import span_of

_FEW_LAUNCHES = 3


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
        )

    def module_names(self) -> ModuleNames:
        asked = [
            Lookup(name if isinstance(name, MappedText) else MappedText(name), call.span)
            for name, call in self.host.lookups(self.host.made)
            if isinstance(name, str)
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
        for hole in holes(program):
            # At the top level, a loop that makes kernels and hardly launches them is a table of specialisations.
            table = not in_function and len(self.host.launches(self.kernel.name)) < _FEW_LAUNCHES
            meant = scope is None or is_memoised(scope) or table
            values, edits = values_at(hole.span, self.host.constructions), partial(self.pass_hole, program, hole)
            name = hole.span.text
            yield BakedValue(name, "formatted", hole.span, hole.uses, values, meant, in_function, edits, hole.rounds)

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
        if argument.shape == ():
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

    def _launch_sites(self) -> list[tuple[Site, Site]]:
        """Each launch, with where its kernel was made. Refuses if a launch may have been missed."""
        events = self.host.launches(self.kernel.name)
        sites = {event.site.node: event.site for event in events if event.site}
        others = {event.site.node for event in self.host.run.events if event.site and event not in events}
        if not sites or others & sites.keys():
            raise RefusedError(
                "its launches cannot be told from other kernels'" if sites else "no launch of it was found"
            )
        for site in sites.values():
            callee = getattr(site.node, "func", None)
            tree = (
                site.scope.function.node
                if site.scope
                and site.scope.function
                and isinstance(callee, ast.Name)
                and callee.id in site.scope.values
                else self.host.run.tree(site.source)
            )
            calls = (
                n for n in ast.walk(tree) if isinstance(n, ast.Call) and callee and ast.dump(n.func) == ast.dump(callee)
            )
            if missed := next((call for call in calls if call not in sites), None):
                raise RefusedError(f"the launch on line {missed.lineno} could not be followed")
        roots = {
            event.site.node: event.parts[0] if event.parts[0].callee else event.parts[0].parts[0].parts[0]
            for event in events
            if event.site
        }
        return [(site, roots[node].site) for node, site in sites.items()]

    def _pass(self, expression: str, kind: Type) -> Iterator[Edit]:
        for site, made in self._launch_sites():
            call, text = site.node, at_launch(expression, made, site)
            assert isinstance(call, ast.Call)
            if text is None:
                raise RefusedError(f"the launch on line {call.lineno} cannot name the value")
            text = f"{self.host.cupy(site, str(kind))}({text})"
            if not self.host.kind.startswith("Raw"):
                inputs = len(str(self.host.made[0].argument(0, "in_params")).split(","))
                if len(call.args) < inputs or any(isinstance(each, ast.Starred) for each in call.args):
                    raise RefusedError(f"the arguments on line {call.lineno} are not written out")
                yield span_of(site.source, call.args[inputs - 1]).append(f", {text}")
                continue
            listed = next((k.value for k in call.keywords if k.arg == "args"), call.args[2] if call.args[2:] else None)
            if not isinstance(listed, ast.Tuple | ast.List):
                raise RefusedError(f"the arguments on line {call.lineno} are not written out")
            yield append_argument(span_of(site.source, listed), text)

    def _thread(self, threading: Threading, kind: Type) -> list[Edit]:
        if self.host.kind.startswith("Raw"):
            return required(threading.device_edits())
        inputs = self.host.made[0].argument(0, "in_params")
        if (
            not isinstance(inputs, MappedText)
            or not inputs.strip()
            or not set(threading.uses) <= set(threading.program.body.walk())
        ):
            raise RefusedError("it is used in the preamble, or the parameters are not written out")
        check_free(threading.program, threading.uses)
        end = len(inputs.rstrip())
        return required([*rename(threading.uses, threading.name), inputs.edit(end, end, f", {kind} {threading.name}")])

    def pass_hole(self, program: Function, hole: Hole) -> list[Edit]:
        """Stop formatting a number into the source, and pass it from every launch."""
        pieces = (piece for text in self.unit.texts.values() for piece in text.pieces if piece.kind == "hole")
        expression, edits = formatted(hole.span, self.host.site, list(dict.fromkeys(piece.span for piece in pieces)))
        kind, name = hole.uses[0].type, re.findall(r"[A-Za-z_]\w*|$", expression)[0] or "value"
        if hole.constant and (defined := hole.constant.declaration):
            if (
                sum(len(re.findall(rf"\b{hole.constant.name}\b", text)) for text in self.unit.texts.values())
                > len(hole.uses) + 1
            ):
                raise RefusedError(f"other code uses `{hole.constant.name}` too")
            start, end = defined.unit.lines.bounds(defined.unit.lines.position(defined.start)[0])
            line = defined.unit[start:end]
            name, start = hole.constant.name, end - len(line.lstrip())
            edits += required([spelling.remove_line(Node("other", defined.unit, start, end))])
        threading = Threading(self.users, program, hole.uses, fresh_name(name, [], reusable=True), self.spell(kind), {})
        return [*edits, *self._thread(threading, kind), *self._pass(expression, kind)]

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        if hole := next((each for each in holes(program) if each.constant is constant), None):
            return self.pass_hole(program, hole)
        if constant.role == "template":
            raise RefusedError("it is part of the name that the kernel is looked up by")
        threading = threading_of(self.users, self.kernel, program, constant)
        return [*self._thread(threading, constant.type), *self._pass(repr(constant.value), constant.type)]
