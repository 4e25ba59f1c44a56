"""What turning a constant into a parameter takes in any language."""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection, Iterable

from kernelsight.frontends.api import RefusedError
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax import flow

_CPP_KEYWORDS = {"auto", "case", "char", "const", "default", "double", "float", "int", "long", "new", "short", "signed"}


def needing(program: Function, uses: Collection[Node]) -> list[Function]:
    """The kernel, and the device functions through which a value must be passed to reach its uses."""
    found: list[Function] = []
    while fresh := [
        function
        for function in program.reached()
        if function not in found and any(node in uses or node.callee in found for node in function.body.walk())
    ]:
        found += fresh
    if program not in found:
        raise RefusedError("the kernel does not use it")
    return found


def uses_of(program: Function, constants: Collection[Variable]) -> list[Node]:
    return [node for node in program.nodes() if node.variable in constants]


def fresh_name(old: str, functions: Iterable[Function], reusable: bool) -> str:
    """A constant's name in lower case, made different from every other word in the functions."""
    taken = {word for each in functions for word in re.findall(r"\w+", each.definition.text)}
    taken = (taken - {old} if reusable else taken) | _CPP_KEYWORDS
    name = old.rpartition(".")[2]
    name = (name[1:] if re.match(r"k[A-Z]", name) else name).lower()
    while name in taken or keyword.iskeyword(name):
        name += "_value"
    return name


def rename(uses: Iterable[Node], name: str) -> list[Edit | None]:
    distinct = {(id(use.unit), use.start): use for use in uses if not use.implied}
    return [
        use.replace(f"({name})" if use.grouped else name) for use in distinct.values() if use.text.strip("( )") != name
    ]


def check_free(program: Function, uses: Collection[Node], passed_on: Collection[Node] = ()) -> None:
    """Refuse a value that the language needs at compile time, but for template arguments that are `passed_on`."""
    for node in program.nodes():
        if node.variable and node.variable.shape and node is node.variable.declaration and node.children:
            parts, why = node.children, f"it sizes the array `{node.variable.name}`"
        elif node.kind == "call" and node.op.endswith((".shared.array", ".local.array", ".const.array_like")):
            parts, why = node.children[:1], f"`{node.op.partition('cuda.')[2]}` needs it at compile time"
        elif node.kind == "call" and node.detail:
            parts, why = node.detail.children, f"it is a template argument of `{node.op}`"
        else:
            continue
        if any(origin in uses for part in parts if part not in passed_on for origin in flow.origins(part)):
            raise RefusedError(why)
