"""Turns a template parameter, macro or constant of CUDA C++ into a parameter of the kernel."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kernelsight.frontends.api import RefusedError, required
from kernelsight.frontends.cuda_cpp.constants import Constant, check_is_value
from kernelsight.frontends.cuda_cpp.dependants import dependants
from kernelsight.frontends.cuda_cpp.users import Users as Users
from kernelsight.frontends.embedded.launching import PythonLaunches, loaded_by_python
from kernelsight.frontends.parameters import check_free, fresh_name, means_only, needing, rename, uses_of
from kernelsight.frontends.spelling import remove_line
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.names import Resolver, parameter_name, template_parameters
from kernelsight.syntax.cpp.text import Syntax, find, masked, words


def _append(unit: MappedText, listed: Syntax, text: str) -> Edit | None:
    items = listed.named_children
    if [words(item) for item in items] == ["void"]:
        return unit.edit(items[0].start_byte, items[0].end_byte, text)
    at = items[-1].end_byte if items else listed.start_byte + 1
    return unit.edit(at, at, f", {text}" if items else text)


def _remove_item(unit: MappedText, listed: Syntax, index: int) -> Edit | None:
    items = listed.named_children
    if len(items) == 1:
        return unit.edit(listed.start_byte, listed.end_byte, "")
    if index:
        return unit.edit(items[index - 1].end_byte, items[index].end_byte, "")
    return unit.edit(items[0].start_byte, items[1].start_byte, "")


def _drop_template_parameter(declared: Declared, index: int) -> Edit | None:
    if declared.template is None or declared.template.parent is None or not declared.template.named_children:
        raise RefusedError(f"`{declared.name}` is instantiated or specialised explicitly")
    if len(declared.template.named_children) > 1:
        return _remove_item(declared.unit, declared.template, index)
    end = declared.template.end_byte + declared.unit.startswith(" ", declared.template.end_byte)
    return remove_line(Node("other", declared.unit, declared.template.parent.start_byte, end))


def _place(text: MappedText, offset: int) -> object:
    """The same for one place of a file in each unit that holds it."""
    return text.locate(offset, offset + 1) or (id(text), offset)


def _ungrouped_start(node: Node) -> int:
    return node.end - len(node.unit[node.start : node.end].lstrip("( \t\n"))


@dataclass(frozen=True)
class Threading:
    """A value that becomes the last parameter of a kernel, and of the device functions on the way to its uses."""

    users: Users
    program: Function
    uses: Sequence[Node]
    old: str
    spelling: str
    positions: Mapping[str, int]
    """Of its template parameter, in the functions that have it as one."""
    passed_on: Sequence[Node] = ()
    constant: Constant | None = None
    """What a call names to pass the value that was compiled in."""
    rewritten: Sequence[Node] | None = None
    """The text that the name replaces, where that is not just the uses."""
    reserved: Collection[str] = ()
    own_name: bool = False
    """`old` is a local that the parameter takes the place of."""
    nvrtc: bool = False
    """NVRTC compiles this text, if perhaps not it alone."""

    @cached_property
    def _functions(self) -> list[Function]:
        return needing(self.program, self.uses)

    @cached_property
    def name(self) -> str:
        """It hides nothing that the functions name, through a macro either, and no macro replaces it."""
        if self.own_name:
            return self.old
        known = self.users.unit.declarations
        written = {word for each in self._functions for word in re.findall(r"\w+", each.definition.text)}
        listed = (p for f in self._functions for each in known.functions.get(f.name, ()) for p in each.parameters)
        hidden = {*known.macros, *known.function_macros, *known.words_behind(written), *self.reserved}
        hidden |= {word for parameter in listed for word in re.findall(r"\w+", words(parameter))}
        reusable = bool(self.positions) and means_only(self.old, self._functions, self.uses)
        return fresh_name(self.old, self._functions, reusable, hidden)

    def definition(self, function: Function) -> Declared:
        whole, found = function.definition, self.users.unit.declarations.functions[function.name]
        return next(each for each in found if each.unit is whole.unit and each.outer.start_byte == whole.start)

    def body_edits(self) -> list[Edit | None]:
        """The uses, and what needed them to be constant."""
        check_free(self.program, self.uses, self.passed_on)
        renamed = (use for use in self.uses if use not in self.passed_on) if self.rewritten is None else self.rewritten
        following = dependants(self.users.unit, self.program, self.uses, self.old, self.nvrtc)
        return [*rename(renamed, self.name), *following]

    def _check_template(self, function: Function, own: Declared, index: int) -> None:
        """A mention that is left would be an error, or would come to mean a global of the same name."""
        name, text = words(parameter_name(template_parameters(own)[index])), masked(own.unit)
        nodes = [n for each in self._functions if each.name == function.name for n in each.body.walk()]
        edited = [use for use in self.uses if use.unit is own.unit and not use.implied]
        edited += (node.detail for node in nodes if node.kind == "loop" and node.detail)
        mentions = re.compile(rf"(?<![\w.]){name}\b").finditer(text, own.outer.start_byte, own.outer.end_byte)
        left = [each.start() for each in mentions if not any(n.start <= each.start() < n.end for n in edited)][1:]
        left += (use.start for use in self.uses if use.implied and use in nodes)
        if left:
            span = own.unit.locate(left[0], left[0] + 1)
            raise RefusedError(f"line {span.shown_line if span else 1} needs `{name}` at compile time")
        for local in (node.variable for node in nodes if node.variable and node.variable.role == "local"):
            if "static" in local.qualifiers and not local.qualifiers & {"const", "constexpr", "__shared__"}:
                raise RefusedError(f"each instantiation has its own `{local.name}`")

    def device_edits(self) -> list[Edit | None]:
        """Every edit but those of the kernel's launches."""
        edits = self.body_edits()
        inside = {node for function in self._functions for node in function.body.walk()}
        calls_inside = (call for function in self._functions for call in function.calls if call in inside)
        own_calls = {_place(call.unit, _ungrouped_start(call)) for call in calls_inside}
        for own, function in {self.definition(each): each for each in self._functions}.items():
            declared, calls = self.users.of(own.name, own)
            if own.name in self.positions:
                self._check_template(function, own, self.positions[own.name])
            for each in declared:
                listed = each.declarator.parameters
                if listed is None or "..." in words(listed) or any("optional" in p.type for p in each.parameters):
                    raise RefusedError(f"`{own.name}` has default or variable arguments")
                edits.append(_append(each.unit, listed, f"{self.spelling} {self.name}"))
                if own.name in self.positions:
                    edits.append(_drop_template_parameter(each, self.positions[own.name]))
            for text, call in calls if function is not self.program else ():
                value = self.name if _place(text, call.start_byte) in own_calls else None
                edits += self.call_edits(text, call, own, value)
        return list(dict.fromkeys(edits))

    def _named(self, constant: Constant, text: MappedText, call: Syntax, callee: Declared) -> str:
        unit = self.users.unit_of(text)
        return constant.at(unit, text, call.start_byte, self.users.compiles(unit, callee))

    def _default(self, text: MappedText, call: Syntax, callee: Declared, index: int) -> str:
        """A default argument is written in the scope of its template."""
        written = words(template_parameters(callee)[index].child_by_field_name("default_value"))
        if written and not re.search(r"(?<![\w.])(?!true\b|false\b)[A-Za-z_]", written):
            return written
        variable = Resolver(self.users.unit.declarations).outer(written, callee.scope)
        if variable is None or written in (words(parameter_name(each)) for each in template_parameters(callee)):
            raise RefusedError(f"a call of `{callee.name}` leaves it to be worked out")
        constant = Constant(self.users.unit, variable)
        constant.check_host_has_it()
        return self._named(constant, text, call, callee)

    def call_edits(self, text: MappedText, call: Syntax, callee: Declared, value: str | None) -> list[Edit | None]:
        """With no `value`, the call passes what it had at compile time."""
        edits: list[Edit | None] = []
        if (index := self.positions.get(callee.name)) is not None:
            function = call.child_by_field_name("function") or call
            lists = find(function, "template_argument_list")
            listed = next((each for each in lists if each.end_byte == function.end_byte), None)
            if listed and (given := listed.named_children[index : index + 1]):
                edits.append(_remove_item(text, listed, index))
                place = _place(text, given[0].start_byte)
                passes = any(_place(node.unit, node.start) == place for node in self.passed_on)
                value = value if passes else text[given[0].start_byte : given[0].end_byte]
            else:
                value = self._default(text, call, callee, index)
                if listed and len(template_parameters(callee)) == 1:
                    edits.append(text.edit(listed.start_byte, listed.end_byte, ""))
        elif value is None and self.constant:
            value = self._named(self.constant, text, call, callee)
        if value is None:
            raise RefusedError(f"other code calls `{callee.name}` too")
        return [*edits, _append(text, call.child_by_field_name("arguments") or call, value)]

    def launch_edits(self) -> list[Edit | None]:
        """Of the launches that are written in C++."""
        kernel = self.definition(self.program)
        launches = self.users.of(kernel.name, kernel)[1]
        return [edit for text, call in launches for edit in self.call_edits(text, call, kernel, None)]


def _template_position(declared: Declared, variable: Variable) -> int | None:
    names = [parameter_name(each) for each in template_parameters(declared)]
    place = variable.declaration
    return next(
        (
            at
            for at, name in enumerate(names)
            if place and name and place.unit is declared.unit and place.start == name.start_byte
        ),
        None,
    )


def _spelling(constant: Variable) -> str | None:
    """As it was declared, where that means the same everywhere."""
    written = constant.type_node.text if constant.type_node else ""
    if constant.role == "template":
        return written if written not in ("", "auto") else None
    plain = constant.type.bits and types.parse_type(written, lambda _: None) == constant.type
    return written if plain else types.spell(constant.type)


def threading_of(users: Users, kernel: Declared, program: Function, constant: Variable) -> Threading:
    if constant.role not in ("template", "macro", "global") or not (spelling := _spelling(constant)):
        raise RefusedError("it is not a number that is defined outside the kernel or as its template parameter")
    positions, constants, passed_on = {}, [constant], []
    outer = None if constant.role == "template" else Constant(users.unit, constant)
    if outer:
        outer.check_host_has_it()
        spelling = outer.enumeration or spelling
    elif (position := _template_position(kernel, constant)) is None:
        raise RefusedError("it is a template parameter of a device function")
    else:
        positions[kernel.name] = position
    # A template argument that is the constant itself makes the callee's template parameter a part of the same value.
    for call in (node for node in program.nodes() if node.kind == "call" and node.callee and node.detail):
        assert call.callee and call.detail
        for at, argument in enumerate(call.detail.children):
            inner = (n.variable for n in call.callee.body.walk() if n.variable and n.variable.role == "template")
            if argument.variable in constants and (
                received := next((v for v in inner if any(s.variable in constants for s in v.sources)), None)
            ):
                if received.type != constant.type or positions.setdefault(call.callee.name, at) != at:
                    raise RefusedError(f"it is a template argument of `{call.op}`")
                constants.append(received)
                passed_on.append(argument)
    uses = uses_of(program, constants)
    for use in uses:
        check_is_value(use)
    return Threading(users, program, [*uses, *passed_on], constant.name, spelling, positions, passed_on, outer)


def python_launch_edits(threading: Threading, launches: PythonLaunches, edits: Sequence[Edit]) -> list[Edit]:
    """Python cannot name a constant of C++, so its launches write the value out. `edits` are those of the C++."""
    constant = threading.constant
    if constant is None:
        raise RefusedError("it is part of the name that Python looks the kernel up by")
    spans = [*(each.span for each in constant.definitions), *(edit.span for edit in edits)]
    launches.check_same_source((span for span in spans if span and span.is_python), edits)
    if constant.conditional:
        launches.check_options(constant.words, constant.unit.flags)
    return launches.passing_constant(constant.as_python(), constant.variable.type)


def runtime_parameter(users: Users, kernel: Declared, program: Function, constant: Variable) -> list[Edit]:
    launches = loaded_by_python(users.snapshot, kernel.span, kernel.name) if kernel.span else None
    threading = replace(threading_of(users, kernel, program, constant), nvrtc=launches is not None)
    edits = required([*threading.device_edits(), *threading.launch_edits()])
    return list(dict.fromkeys([*edits, *(python_launch_edits(threading, launches, edits) if launches else ())]))
