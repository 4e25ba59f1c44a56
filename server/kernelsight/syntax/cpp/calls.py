"""Lowers all that is written like a call: casts, launches, and calls of macros, methods and functions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from kernelsight.model.tree import Function, Node
from kernelsight.syntax.cpp import library, types
from kernelsight.syntax.cpp.declarations import last_name
from kernelsight.syntax.cpp.macros import Expanded, escape, is_grouped, macro_arguments
from kernelsight.syntax.cpp.text import LAUNCH, Syntax, find, words

if TYPE_CHECKING:
    from kernelsight.syntax.cpp.lowering import Lowering

_DECLARES = re.compile(r"\b(?:using|typedef|const|constexpr)\b")


def lower_call(at: Lowering, syntax: Syntax) -> Node:
    function, listed = syntax.child_by_field_name("function") or syntax, syntax.child_by_field_name("arguments")
    name, method = words(last_name(function)), function.type == "field_expression"
    arguments = _arguments(at, name, listed.named_children if listed else ())
    if listed and function.type == "identifier" and name in at.resolver.declarations.function_macros:
        return _macro(at, Expanded("call", at.unit, syntax.start_byte, syntax.end_byte, arguments, name), listed)
    lists = find(function, "template_argument_list")
    template = next((each for each in lists if each.end_byte == function.end_byte), None)
    if len(arguments) == 1 and name.endswith("_cast") and template and template.named_children:
        return at.cast(syntax, template.named_children[0], arguments[0])
    written = function.named_children[0] if function.type == "parenthesized_expression" else function
    if len(arguments) == 1 and not method and at.type_of(words(written)).kind != "other":
        return at.cast(syntax, written, arguments[0])
    detail = template and at.node("list", template, map(at.template_argument, template.named_children))
    if launch := next((child for child in syntax.children if child.type == "kernel_call_syntax"), None):
        return at.node("launch", syntax, [at.expression(launch), *arguments], op=name, detail=detail)
    if method:
        return _method(
            at, at.node("call", syntax, [at.part(function, "argument"), *arguments], op=f".{name}", detail=detail)
        )
    call = at.node("call", syntax, arguments, op=name, detail=detail)
    return call if name in at.names else _function(at, call, function)


def _arguments(at: Lowering, name: str, listed: Sequence[Syntax]) -> list[Node]:
    """The last argument of one of PyTorch's dispatch macros is lowered once for each of its types."""
    dispatch = library.dispatched(name, map(words, listed[:-3])) if listed else None
    if dispatch is None:
        return [at.expression(each) for each in listed]
    found = [at.expression(each) for each in listed[:-1]]
    for text in dispatch[1]:
        at.names = at.names.new_child({dispatch[0]: at.type_of(text)})
        found.append(at.expression(listed[-1]))
        at.names = at.names.parents
    return found


def _macro(at: Lowering, call: Expanded, listed: Syntax) -> Node:
    macros, written = at.resolver.declarations.function_macros[call.op], (listed.text or b"").decode()
    text = macros[0].expand(macro_arguments(written)) if len({each.text for each in macros}) == 1 else None
    pasted = re.findall(r"\w+", text) if text and "##" in macros[0].text else ()
    hidden = at.note_hidden_uses(call, [call.op], pasted)
    if text is None:
        escape(hidden)
    # A launch in an argument is better read where it stands, unless the macro declares names for it.
    if text is None or (LAUNCH.search(written) and not _DECLARES.search(macros[0].text)):
        return call
    if value := at.resolver.expression(text, at):
        call.expansion, call.type, call.value = value, value.type, value.value
        call.bare = value.op if value.kind in ("binary", "select") and not is_grouped(text) else None
    else:
        call.expansion = at.resolver.expression(text, at, statements=True)
    return call


def _method(at: Lowering, call: Node) -> Node:
    receiver, *arguments = (each.type for each in call.children)
    owner, name = receiver.element or receiver, call.op[1:]
    template = [each.type for each in call.detail.children] if call.detail else []
    call.type = at.resolver.method(owner, name, len(arguments)) or library.method_type(owner, name, arguments, template)
    _note_references(at, name, call.children[1:])
    return call


def _function(at: Lowering, call: Node, function: Syntax) -> Node:
    explicit = call.detail.children if call.detail else []
    qualifier = at.unit[function.start_byte : last_name(function).start_byte].strip().removesuffix("::")
    if callee := at.resolver.callee(call.op, explicit, call.children, at, qualifier):
        _link(call, callee, at.phantom)
    elif call.op in at.resolver.declarations.records:
        call.type = at.type_of(words(function))
    else:
        call.type = library.function_type(
            call.op, [each.type for each in call.children], [each.type for each in explicit]
        )
        if call.op in ("min", "max") and len(call.children) == 2:
            call.value = types.convert(types.fold(call.op, *(each.value for each in call.children)), call.type)
        _note_references(at, call.op, call.children)
    return call


def _note_references(at: Lowering, name: str, arguments: Sequence[Node]) -> None:
    """A function that was not resolved may write what any of its overloads takes by reference."""
    overloads = [list(map(words, each.parameters)) for each in at.resolver.declarations.functions.get(name, ())]
    for index, argument in enumerate(arguments):
        written = any("&" in text and "const" not in text for each in overloads for text in each[index : index + 1])
        if argument.variable and (written or name in ("swap", "tie")):
            argument.variable.escapes = True


def _link(call: Node, callee: Function, phantom: bool) -> None:
    call.callee, call.type = callee, callee.definition.type
    callee.calls += [] if phantom else [call]
    for parameter, argument in zip_longest(callee.parameters, call.children[: len(callee.parameters)]):
        parameter.sources.append(argument or Node("other", call.unit, call.end, call.end, implied=True))
        if argument and argument.variable and "&" in parameter.qualifiers and "const" not in parameter.qualifiers:
            argument.variable.escapes = True
