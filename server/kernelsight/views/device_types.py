"""The types that a kernel's values have on the device, in words."""

from __future__ import annotations

import re
from collections.abc import Iterator

from kernelsight.frontends.api import Subject
from kernelsight.model.kernel import Argument
from kernelsight.model.text import Span
from kernelsight.model.tree import FLOAT64, Node
from kernelsight.syntax import flow
from kernelsight.syntax.cpp.text import split_arguments

_NO_VALUE = re.compile(r"(?:Module|Function|type|class|Dim3|range_state)\b|range_state|<")


def _one_line(text: str) -> str:
    return " ".join(text.split())[:80]


def _merged(subject: Subject, span: Span) -> list[str]:
    """The different types that the variable at a span is assigned."""
    nodes = subject.program.nodes() if subject.program else ()
    variable = next((node.variable for node in nodes if node.variable and node.span == span), None)
    assigned = [each for each in variable.sources if each.kind == "assign"] if variable else []
    kinds = dict.fromkeys(str(each.children[1].type if each.op == "=" else each.type) for each in assigned)
    return [kind for kind in kinds if kind != "other"]


def type_at(subject: Subject, point: Span) -> tuple[Span, str] | None:
    """The smallest expression at a point whose type the compiler inferred, and a sentence on it."""
    typed = {
        span: kinds
        for span, kinds in subject.kernel.types.items()
        if span.contains(point) and not _NO_VALUE.match(kinds[0])
    }
    if not typed:
        return None
    span = min(typed, key=lambda each: each.end - each.start)
    text = f"`{_one_line(span.text)}` is {' or '.join(f'`{kind}`' for kind in typed[span])} on the device"
    text += " (with assumed types)." if subject.kernel.signature_source == "assumed" else "."
    if len(kinds := _merged(subject, span)) > 1:
        text += (
            f" It is assigned {' and '.join(f'`{kind}`' for kind in kinds)}, which merge where branches or trips "
            "of a loop meet."
        )
    return span, text


def _widens(assignment: Node) -> bool:
    """Whether a value is wider than all that it is computed from, or than what it is first given."""
    target, value = assignment.children
    inputs = [
        node.type
        for node in value.walk()
        if node.kind in ("name", "index", "builtin") and node.type.kind in ("int", "uint", "float")
    ]
    merges = (
        target.variable is not None
        and value.type != FLOAT64
        and any(use.type == FLOAT64 for use in target.variable.uses)
    )
    promoted = value.type == FLOAT64 and any(kind.kind == "float" and kind.bits < 64 for kind in inputs)
    return (
        merges
        or promoted
        or (value.type.wide and bool(inputs) and all(kind.bits < 64 for kind in inputs) and value.kind != "cast")
    )


def surprising_types(subject: Subject) -> list[tuple[Span, str]]:
    """Variables, where they are first assigned, whose device type is not what the host's rules would give."""
    found: dict[Span, str] = {}
    for node in subject.program.nodes() if subject.kernel.types and subject.program else ():
        target = node.children[0] if node.kind == "assign" and node.op == "=" else None
        if (
            target
            and target.variable
            and target is target.variable.declaration
            and target.span
            and not flow.in_loop_header(node)
            and _widens(node)
        ):
            found[target.span] = (
                "float64" if any(use.type == FLOAT64 for use in target.variable.uses) else str(target.type)
            )
    return list(found.items())


def _on_host(argument: Argument) -> str:
    if argument.python:
        return f"a Python {(argument.dtype or '').rstrip('0123456789')}"
    if argument.dtype is None or argument.shape is None:
        return "of a type that is not known"
    return f"a {len(argument.shape)}-D array of {argument.dtype}" if argument.shape else f"a {argument.dtype}"


def launch_types(subject: Subject, point: Span) -> Iterator[str]:
    """For a launch at a point, a sentence on what each argument becomes."""
    kernel = subject.kernel
    launch = next((each for each in kernel.launches if each.span and each.span.contains(point)), None)
    listed = re.search(r"\((.*)\)$", kernel.signature)
    for at, (argument, kind) in enumerate(
        zip(launch.arguments or (), split_arguments(listed[1]), strict=False) if launch and listed else ()
    ):
        name = f"`{_one_line(argument.span.text)}`" if argument.span else f"Argument {at + 1}"
        if kernel.passing == "bytes":
            passed = (
                f", passed as {argument.dtype}"
                if argument.python
                else ", passed as its address"
                if argument.shape
                else ""
            )
            yield f"{name} is {_on_host(argument)}{passed}, and is read unconverted as `{kind}`."
        elif kernel.passing == "converted":
            yield f"{name} is converted to `{kind}`."
        else:
            yield f"{name} is {_on_host(argument)}, and becomes `{kind}`."
