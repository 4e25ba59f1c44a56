"""What turning a constant into a parameter takes in any language."""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection, Iterable

from kernelsight.frontends.api import RefusedError
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax import flow

_CPP_WORDS = frozenset(
    """alignas alignof asm auto bitand bitor bool case catch char compl concept const constexpr decltype default delete
    do double enum explicit export extern false float friend goto inline int long mutable namespace new noexcept nullptr
    operator private protected public register requires short signed sizeof static struct switch template this throw
    true typedef typeid typename union unsigned using virtual void volatile xor
    errno linux unix stdin stdout stderr""".split()
)
"""The keywords that Python lacks, and the lower-case macros of the compiler and the C library."""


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


def means_only(name: str, functions: Iterable[Function], uses: Collection[Node]) -> bool:
    """Whether, in the functions, a name stands for nothing but these uses."""
    return not any(
        any(each.name == name for each in function.parameters)
        or any(node.variable and node.variable.name == name and node not in uses for node in function.body.walk())
        for function in functions
    )


def fresh_name(old: str, functions: Iterable[Function], reusable: bool, hidden: Collection[str] = ()) -> str:
    """A constant's name in lower case, made different from every other word in the functions and from `hidden`."""
    taken = {word for each in functions for word in re.findall(r"\w+", each.definition.text)}
    taken = (taken - {old} if reusable else taken) | _CPP_WORDS | set(hidden)
    name = re.sub(r"^_+(?=[^\W\d])|^k(?=[A-Z])", "", old.rpartition(".")[2])
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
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
        elif node.op == "case_statement" and node.text.startswith("case"):
            parts, why = node.children[:1], "it is the label of a `case`"
        elif node.op == "gnu_asm_input_operand" and node.text.startswith(('"n"', '"C"')):
            parts, why = node.children, "it is an immediate operand of `asm`"
        else:
            continue
        if any(origin in uses for part in parts if part not in passed_on for origin in flow.origins(part)):
            raise RefusedError(why)
