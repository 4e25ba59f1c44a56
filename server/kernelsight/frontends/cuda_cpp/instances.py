"""The instantiations of kernel templates that launches and comments ask for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.findings import Proposal
from kernelsight.model.kernel import Launch
from kernelsight.model.mapped import MappedText, Piece
from kernelsight.model.text import Source, Span
from kernelsight.model.tree import BOOL, Node
from kernelsight.syntax import directives
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.names import Resolver, template_parameters
from kernelsight.syntax.cpp.text import Syntax, split_arguments, words

PIN = "kernelsight_pin"
_PINNED = re.compile(rf"{PIN}\d+ = &(?:\w*::)*(\w+)\s*<(.*)>;")


class Instance(NamedTuple):
    kernel: Declared
    name: str | None
    """With its template arguments; None where the launch does not show them."""
    launch: Span | None = None


def _agree(wanted: Sequence[Node | None], given: Sequence[Node | None]) -> bool:
    return not any(
        (a.type.bits and b.type.bits and a.type != b.type)
        if a.op == "type"
        else None not in (a.value, b.value) and a.value != b.value
        for a, b in zip(wanted, given, strict=False)
        if a and b
    )


def _given(resolver: Resolver, kernel: Declared, launch: Node) -> list[Node | None]:
    return resolver.template_arguments(kernel, launch.detail.children if launch.detail else [], launch.children[1:])


def _may_launch(unit: Unit, node: Node, kernel: Declared, template: Sequence[Node | None] = ()) -> bool:
    """Of overloads, and of kernels of one name in several namespaces, a launch may be of those that fit it."""
    rivals = [each for each in unit.declarations.kernels if each.name == kernel.name]
    written = re.match(r"[\w:\s]*", node.text)
    qualifier = tuple(written[0].replace(" ", "").split("::")[:-1]) if written else ()
    if len(rivals) > 1 and any(qualifier) and kernel.scope[-len(qualifier) :] != qualifier:
        return False
    return Resolver(unit.declarations).fit(kernel, node.children[1:], template) is not None


def launches_of(unit: Unit, kernel: Declared | None, name: str, template: Sequence[str]) -> list[Launch]:
    """The launches that may be of this instantiation."""
    resolver = Resolver(unit.declarations)
    wanted = resolver.spelt_arguments(template)
    overloaded = sum(each.name == name for each in unit.declarations.kernels) > 1
    found = (
        launch
        for node, launch in unit.launch_sites
        if node.op == name
        and (kernel is None or _agree(wanted, _given(resolver, kernel, node)))
        and (kernel is None or not overloaded or _may_launch(unit, node, kernel, wanted))
    )
    return list(dict.fromkeys(found))


def _spelt(argument: Node | None, parameter: Syntax) -> str | None:
    """A template argument in words that hold outside the function of its launch."""
    if argument is None or argument.op == "type":
        return types.name_of(argument.type) if argument else None
    if isinstance(argument.value, int):
        written = words(parameter.child_by_field_name("type"))
        kind = types.parse_type(written, lambda _: None)
        plain = kind.integer or not re.fullmatch(r"[\w:]{2,}", written) or written == "auto"
        return str(bool(argument.value)).lower() if kind == BOOL else f"({written})" * (not plain) + str(argument.value)
    local = (node.variable and node.variable.role not in ("global", "macro") for node in argument.walk())
    return None if any(local) else argument.text


def launched(unit: Unit) -> list[Instance]:
    """What the compiler would emit for the launches in host code, beyond the kernels that it always emits."""
    resolver, found = Resolver(unit.declarations), []
    for kernel in unit.declarations.kernels:
        parameters = template_parameters(kernel)
        rivals = sum(each.name == kernel.name for each in unit.declarations.kernels) > 1
        for node, launch in unit.launch_sites:
            if node.op != kernel.name or (rivals and not _may_launch(unit, node, kernel)):
                continue
            if parameters:
                padded = [*parameters, *parameters[-1:] * 16]
                spelt = list(map(_spelt, _given(resolver, kernel, node), padded))
                name = f"{kernel.name}<{', '.join(filter(None, spelt))}>" if all(spelt) else None
                found.append(Instance(kernel, name, None if name else launch.span))
        if not kernel.template and not rivals:
            found.append(Instance(kernel, kernel.name))  # or one that is private to its file would be left out
    return list(dict.fromkeys(found))


def reference(variable: str, name: str, scope: Sequence[str]) -> MappedText:
    """One line that makes the compiler emit a kernel. A global pointer to it would cost registers in NVRTC 13.0."""
    opening, closing = "".join(f"namespace {each} {{ " for each in scope), " }" * len(scope)
    head = f"\n{opening}void {variable}_user() {{ auto* {variable} = &"
    return MappedText.concat([head, name, f"; (void){variable}; }}{closing}"])


def _pins(unit: Unit, parts: Sequence[Span]) -> Iterator[tuple[MappedText, tuple[str, ...]]]:
    for span in (
        each for part in parts for each in directives.named(part.source, "instantiate") if part.contains(each)
    ):
        text = span.text.partition("//")[0].rstrip("; \t")
        named = [each for each in unit.declarations.kernels if each.name == text.partition("<")[0].strip()]
        below = [each for each in named if each.span and each.span.path == span.path and each.span.start > span.start]
        name = MappedText(text, [Piece(0, len(text), Span(span.source, span.start, span.start + len(text)))])
        word = re.compile(rf"\b{re.escape(text.partition('<')[0].strip())}\b")
        excluded = any(map(word.search, unit.texts.values())) and not any(map(word.search, unit.live.values()))
        if text and not excluded:
            yield name, (below or named)[0].scope if named else ()


def with_pins(unit: Unit, sources: Sequence[Source], parts: Sequence[Span] = ()) -> Unit:
    """The unit with the instantiations that `kernelsight: instantiate` comments name, in some files and parts."""
    parts = [*(Span(each, 0, len(each.text)) for each in sources), *parts]
    lines = [reference(f"{PIN}{at}", name, scope) for at, (name, scope) in enumerate(_pins(unit, parts))]
    main = MappedText.concat([unit.texts[unit.main], "\n", *lines])
    return replace(unit, texts={**unit.texts, unit.main: main}) if lines else unit


def has_defaults(kernel: Declared) -> bool:
    """Whether it is a template that needs no argument."""
    parameters = template_parameters(kernel)
    return bool(parameters) and all("optional" in each.type for each in parameters)


def with_defaults(unit: Unit, kernels: Sequence[Declared]) -> Unit:
    lines = [reference(f"kernelsight_default{at}", f"{each.name}<>", each.scope) for at, each in enumerate(kernels)]
    return replace(unit, texts={**unit.texts, unit.main: MappedText.concat([unit.texts[unit.main], "\n", *lines])})


def is_pinned(unit: Unit, name: str, template: Sequence[str]) -> bool:
    spelt = Resolver(unit.declarations).spelt_arguments
    pins = (found[2] for found in _PINNED.finditer(unit.texts[unit.main]) if found[1] == name)
    return any(_agree(spelt(template), spelt(split_arguments(arguments))) for arguments in pins)


def _guess(parameter: Syntax) -> str:
    default = parameter.child_by_field_name("default_type") or parameter.child_by_field_name("default_value")
    written = words(parameter.child_by_field_name("type"))
    if default and not re.search(r"\b[A-Z]", words(default)):
        return words(default)
    if "type_parameter" in parameter.type:
        return "int" if re.search(r"(?i:index|idx|offset|size|int)|\bI$", words(parameter)) else "float"
    kind = types.parse_type(written, lambda _: None)
    return "true" if kind == BOOL else "32" if kind.integer or written == "auto" else f"({written})0"


def pin_proposals(kernel: Declared) -> tuple[Proposal, ...]:
    """A comment to start from, with guessed arguments."""
    start = kernel.unit.locate(kernel.outer.start_byte, kernel.outer.start_byte)
    if start is None or not template_parameters(kernel):
        return ()
    name = f"{kernel.name}<{', '.join(map(_guess, template_parameters(kernel)))}>"
    edit = start.source.line_span(start.line).prepend(f"{start.indent}// kernelsight: instantiate {name}\n")
    return (Proposal(f"Instantiate {name}", (edit,)),)
