"""Turns a template parameter, macro or constant of CUDA C++ into a parameter of the kernel."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kernelsight.frontends.api import RefusedError, required
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.parameters import check_free, fresh_name, needing, rename, uses_of
from kernelsight.frontends.spelling import remove_line
from kernelsight.model.mapped import MappedText
from kernelsight.model.snapshot import Snapshot, project_root
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax import flow
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declarations, Declared, last_name
from kernelsight.syntax.cpp.names import parameter_name, template_parameters
from kernelsight.syntax.cpp.text import Syntax, find, parse, without_comments, words

_SOURCES = (".cu", ".cuh", ".h", ".hpp", ".cpp", ".cc")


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
    return remove_line(Node("other", declared.unit, declared.template.parent.start_byte, declared.template.end_byte))


@dataclass(frozen=True)
class Users:
    """The texts that may declare or call a function: those of its compile, and the project's others."""

    unit: Unit
    snapshot: Snapshot

    def _others(self, name: str) -> Iterator[Declarations]:
        root = project_root(self.unit.main)
        files = self.snapshot.files(root or self.unit.main.parent, deep=root is not None)
        others = (path for path in files if path.name.endswith(_SOURCES) and path not in self.unit.texts)
        for path in self.snapshot.holding(others, [name]):
            if source := self.snapshot.read(path):
                found = Declarations([without_comments(MappedText.of(source))])
                reaches = found.functions.get(name) or any(each.name in source.text for each in self.unit.texts)
                if reaches and not any(each.body for each in found.functions.get(name, ())):
                    yield found

    def of(self, name: str) -> tuple[list[Declared], list[tuple[MappedText, Syntax]]]:
        """Its declarations and its calls. Any other use, as in a macro or by address, is refused."""
        declared: list[Declared] = []
        calls: list[tuple[MappedText, Syntax]] = []
        for index in (self.unit.declarations, *self._others(name)):
            declared += index.functions.get(name, ())
            for text in index.units:
                callees = {
                    call: last_name(call.child_by_field_name("function") or call)
                    for call in find(parse(text), "call_expression")
                }
                calls += ((text, call) for call, callee in callees.items() if words(callee) == name)
                seen = {each.name_node.start_byte for each in declared if each.unit is text}
                seen |= {callee.start_byte for callee in callees.values()}
                for use in re.finditer(rf'"(?:\\.|[^"\\\n])*"|#[ \t]*include.*|\b({re.escape(name)})\b', text):
                    if use[1] and use.start() not in seen and (span := text.locate(*use.span())):
                        raise RefusedError(
                            f"line {span.line + 1} of {span.path.name} uses `{name}` in a way that cannot be edited"
                        )
        if sum(each.body is not None for each in declared) > 1:
            raise RefusedError(f"`{name}` is overloaded")
        return declared, calls


def _depends(node: Node, uses: Collection[Node]) -> bool:
    return any(origin in uses for each in node.walk() for origin in flow.origins(each))


def _dependants(program: Function, uses: Collection[Node], old: str) -> Iterator[Edit | None]:
    """A loop can no longer be unrolled in full, and a local is no longer a constant expression."""
    for node in program.nodes():
        if node.kind == "loop" and node.detail:
            full = not node.detail.op and any(_depends(part, uses) for part in node.children[:3])
            if full or re.search(rf"\b{re.escape(old)}\b", node.detail.op):
                yield remove_line(node.detail)
        elif node.kind == "assign" and node.parent:
            at = node.unit.find("constexpr", node.parent.start, node.start)
            if at >= 0 and node.parent.op == ";" and _depends(node, uses):
                yield node.unit.edit(at, at + len("constexpr"), "const")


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

    @property
    def name(self) -> str:
        return fresh_name(self.old, needing(self.program, self.uses), bool(self.positions))

    def device_edits(self) -> list[Edit | None]:
        """Every edit but those of the kernel's launches."""
        check_free(self.program, self.uses, self.passed_on)
        functions, name = needing(self.program, self.uses), self.name
        edits = rename((use for use in self.uses if use not in self.passed_on), name)
        edits += _dependants(self.program, self.uses, self.old)
        own = {(id(call.unit), call.end - call.grouped) for function in functions for call in function.calls}
        for function in dict.fromkeys(each.name for each in functions):
            declared, calls = self.users.of(function)
            for each in declared:
                if each.declarator.parameters is None or any("optional" in p.type for p in each.parameters):
                    raise RefusedError(f"`{function}` has default arguments")
                edits.append(_append(each.unit, each.declarator.parameters, f"{self.spelling} {name}"))
                edits += (
                    [_drop_template_parameter(each, self.positions[function])] if function in self.positions else []
                )
            for text, call in calls if function != self.program.name else ():
                edits += self.call_edits(text, call, declared[0], name if (id(text), call.end_byte) in own else None)
        return list(dict.fromkeys(edits))

    def call_edits(self, text: MappedText, call: Syntax, callee: Declared, value: str | None) -> list[Edit | None]:
        """With no `value`, the call passes what it had at compile time."""
        edits: list[Edit | None] = []
        before = self.old
        if (index := self.positions.get(callee.name)) is not None:
            listed = next(find(call.child_by_field_name("function") or call, "template_argument_list"), None)
            given = listed.named_children[index : index + 1] if listed else []
            written = given[0] if given else template_parameters(callee)[index].child_by_field_name("default_value")
            if written is None:
                raise RefusedError(f"a call of `{callee.name}` leaves it to be deduced")
            before = (text if given else callee.unit)[written.start_byte : written.end_byte]
            edits += [_remove_item(text, listed, index)] if listed and given else []
            passes = any(node.unit is text and node.start == written.start_byte for node in self.passed_on)
            value = value if passes else None
        elif value is None and not re.fullmatch(r"\w+", before):
            raise RefusedError(f"other code calls `{callee.name}` too")
        return [*edits, _append(text, call.child_by_field_name("arguments") or call, value or before)]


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


def threading_of(users: Users, kernel: Declared, program: Function, constant: Variable) -> Threading:
    if constant.role not in ("template", "macro", "global") or not (spelling := types.spell(constant.type)):
        raise RefusedError("it is not a number that is defined outside the kernel or as its template parameter")
    positions, constants, passed_on = {}, [constant], []
    if constant.role == "template":
        if (position := _template_position(kernel, constant)) is None:
            raise RefusedError("it is a template parameter of a device function")
        positions[kernel.name] = position
        spelling = constant.type_node.text if constant.type_node else spelling
    # A template argument that is the constant itself makes the callee's template parameter a part of the same value.
    for call in (node for node in program.nodes() if node.kind == "call" and node.callee and node.detail):
        assert call.callee and call.detail
        for at, argument in enumerate(call.detail.children):
            inner = (n.variable for n in call.callee.body.walk() if n.variable and n.variable.role == "template")
            if argument.variable in constants and (
                received := next((v for v in inner if any(s.variable in constants for s in v.sources)), None)
            ):
                positions[call.callee.name] = at
                constants.append(received)
                passed_on.append(argument)
    return Threading(
        users, program, [*uses_of(program, constants), *passed_on], constant.name, spelling, positions, passed_on
    )


def runtime_parameter(users: Users, kernel: Declared, program: Function, constant: Variable) -> list[Edit]:
    threading = threading_of(users, kernel, program, constant)
    edits = threading.device_edits()
    defined = constant.declaration.span if constant.declaration else None
    for text, call in users.of(kernel.name)[1]:
        elsewhere = all(text is not own for own in users.unit.texts.values())
        if (
            elsewhere
            and constant.role != "template"
            and constant.name not in text
            and not (defined and defined.path.name in text)
        ):
            raise RefusedError(f"a launch in another file cannot name `{constant.name}`")
        edits += threading.call_edits(text, call, kernel, None)
    return required(edits)
