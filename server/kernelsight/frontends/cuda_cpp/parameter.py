"""Turns a template parameter, macro or constant of CUDA C++ into a parameter of the kernel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kernelsight.frontends.api import RefusedError, required
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.parameters import append_item, fresh_name, needing, rename_uses
from kernelsight.model.mapped import MappedText
from kernelsight.model.snapshot import Snapshot, project_root
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax import flow
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declared, last_name
from kernelsight.syntax.cpp.names import parameter_name, template_parameters
from kernelsight.syntax.cpp.text import Syntax, find, parse, words

_SOURCES = (".cu", ".cuh", ".h", ".hpp", ".cpp", ".cc")


def remove_line(node: Node) -> Edit | None:
    """Remove a node, with its line where nothing else stands on it."""
    span = node.span
    if span is None or node.replace("") is None:
        return None
    source = span.source
    if source.line_span(span.line).text.strip() != span.text or span.line + 1 >= len(source.lines.starts):
        return node.replace("")
    return Span(source, source.lines.starts[span.line], source.lines.starts[span.line + 1]).replace("")


def _append(unit: MappedText, listed: Syntax, text: str) -> Edit | None:
    items = listed.named_children
    if [words(item) for item in items] == ["void"]:
        return unit.edit(items[0].start_byte, items[0].end_byte, text)
    return append_item(unit, listed.start_byte, items[-1].end_byte if items else None, text)


def _remove_item(unit: MappedText, listed: Syntax, index: int) -> Edit | None:
    items = listed.named_children
    if len(items) == 1:
        return unit.edit(listed.start_byte, listed.end_byte, "")
    if index:
        return unit.edit(items[index - 1].end_byte, items[index].end_byte, "")
    return unit.edit(items[0].start_byte, items[1].start_byte, "")


def _drop_template_parameter(declared: Declared, index: int) -> Edit | None:
    assert declared.template and declared.template.parent
    if len(declared.template.named_children) > 1:
        return _remove_item(declared.unit, declared.template, index)
    return remove_line(Node("other", declared.unit, declared.template.parent.start_byte, declared.template.end_byte))


def _calls(texts: Sequence[MappedText], name: str, declared: Sequence[Declared]) -> Iterator[tuple[MappedText, Syntax]]:
    """Every call or launch of a function. Any other use of its name, as in a macro or by address, is refused."""
    for text in texts:
        seen = {each.name_node.start_byte for each in declared if each.unit is text}
        for call in find(parse(text), "call_expression"):
            callee = last_name(call.child_by_field_name("function") or call)
            if words(callee) == name:
                seen.add(callee.start_byte)
                yield text, call
        for use in re.finditer(rf'"(?:\\.|[^"\\\n])*"|#[ \t]*include.*|\b({re.escape(name)})\b', text):
            if use[1] and use.start() not in seen and (span := text.locate(*use.span())):
                raise RefusedError(
                    f"`{name}` is used on line {span.line + 1} of {span.path.name} in a way that cannot be edited"
                )


def _check_other_files(unit: Unit, snapshot: Snapshot, name: str) -> None:
    root = project_root(unit.main)
    for path in snapshot.files(root or unit.main.parent, deep=root is not None):
        other = snapshot.peek(path) if path.suffix in _SOURCES and path not in unit.texts else None
        if (
            other
            and re.search(rf"\b{re.escape(name)}\b[^;(){{}}]*<<<", other.text)
            and not re.search(rf"__global__[^;{{}}]*\b{re.escape(name)}\s*\([^;{{}}]*\{{", other.text)
        ):
            raise RefusedError(f"{path.name} launches `{name}` too, and is not part of this compile")


def _unroll_pragmas(program: Function, constant: Variable) -> Iterator[Edit | None]:
    """A full unroll cannot be had once a loop's bound is a run-time value."""
    for loop in program.nodes():
        limits = [node for part in loop.children[:3] for node in part.walk()] if loop.kind == "loop" else []
        dynamic = any(origin.variable is constant for node in limits for origin in flow.origins(node))
        if dynamic and loop.detail and (not loop.detail.op or re.search(rf"\b{constant.name}\b", loop.detail.op)):
            yield remove_line(loop.detail)


def _relax_dependants(program: Function, constant: Variable) -> Iterator[Edit | None]:
    """Locals that were computed from the constant stop being constant expressions."""
    for node in program.nodes():
        variable = node.children[0].variable if node.kind == "assign" else None
        if variable and node.parent and "constexpr" in variable.qualifiers:
            at = node.unit.find("constexpr", node.parent.start, node.start)
            if at >= 0 and any(origin.variable is constant for origin in flow.origins(node)):
                yield node.unit.edit(at, at + len("constexpr"), "const")


def check_free(program: Function, constant: Variable) -> None:
    """Refuse a constant that the language needs at compile time."""
    for node in program.nodes():
        if node.kind == "name" and node.variable and node.variable.shape and node is node.variable.declaration:
            parts, why = node.children, f"it sizes the array `{node.variable.name}`"
        elif node.kind == "call" and node.detail:
            parts, why = node.detail.children, f"it is a template argument of `{node.op}`"
        else:
            continue
        if any(origin.variable is constant for part in parts for origin in flow.origins(part)):
            raise RefusedError(why)


def inside_device_code(
    unit: Unit, kernel: Declared, program: Function, constant: Variable
) -> tuple[str, list[Edit | None]]:
    """The new parameter's name, and every edit but those of launches."""
    if constant.role not in ("template", "macro", "global") or not (spelling := types.spell(constant.type)):
        raise RefusedError("it is not a number that is defined outside the kernel or as its template parameter")
    check_free(program, constant)
    functions = needing(program, constant)
    name = fresh_name(constant, functions)
    if constant.role == "template":
        if (
            constant.declaration is None
            or constant.declaration.start > kernel.name_node.start_byte
            or constant.declaration.start < kernel.outer.start_byte
        ):
            raise RefusedError("it is a template parameter of a device function")
        spelling = constant.type_node.text if constant.type_node else spelling
    edits = rename_uses(program, constant, name)
    edits += [*_unroll_pragmas(program, constant), *_relax_dependants(program, constant)]
    texts = list(unit.texts.values())
    for function_name in dict.fromkeys(function.name for function in functions):
        declared = unit.declarations.functions[function_name]
        if sum(each.body is not None for each in declared) > 1 or any(
            "optional" in p.type for d in declared for p in d.parameters
        ):
            raise RefusedError(f"`{function_name}` is overloaded or has default arguments")
        edits += (
            _append(each.unit, each.declarator.parameters, f"{spelling} {name}")
            for each in declared
            if each.declarator.parameters
        )
        if function_name != kernel.name:
            own = {
                (id(call.unit), call.end - call.grouped)
                for f in functions
                if f.name == function_name
                for call in f.calls
            }
            for text, call in _calls(texts, function_name, declared):
                arguments = call.child_by_field_name("arguments") or call
                edits.append(_append(text, arguments, name if (id(text), call.end_byte) in own else constant.name))
    return name, edits


def runtime_parameter(
    unit: Unit, snapshot: Snapshot, kernel: Declared, program: Function, constant: Variable
) -> list[Edit]:
    _, edits = inside_device_code(unit, kernel, program, constant)
    _check_other_files(unit, snapshot, kernel.name)
    declared = unit.declarations.functions[kernel.name]
    names = [words(parameter_name(each)) for each in template_parameters(kernel)]
    index = names.index(constant.name) if constant.role == "template" else None
    if index is not None:
        if any(each.template is None for each in declared):
            raise RefusedError(f"`{kernel.name}` is instantiated explicitly")
        edits += (_drop_template_parameter(each, index) for each in declared)
    for text, call in _calls(list(unit.texts.values()), kernel.name, declared):
        value = constant.name
        if index is not None:
            listed = next(find(call.child_by_field_name("function") or call, "template_argument_list"), None)
            given = listed.named_children[index : index + 1] if listed else []
            written = given[0] if given else template_parameters(kernel)[index].child_by_field_name("default_value")
            if written is None:
                raise RefusedError("a launch leaves it to be deduced")
            value = (text if given else kernel.unit)[written.start_byte : written.end_byte]
            edits += [_remove_item(text, listed, index)] if listed and given else []
        edits.append(_append(text, call.child_by_field_name("arguments") or call, value))
    return required(edits)
