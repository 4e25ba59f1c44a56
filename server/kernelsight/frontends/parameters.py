"""What turning a constant into a parameter takes in any language."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable

from kernelsight.frontends.api import RefusedError
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Variable

_CPP_KEYWORDS = {"auto", "case", "char", "const", "default", "double", "float", "int", "long", "new", "short", "signed"}


def needing(program: Function, constant: Variable) -> list[Function]:
    """The kernel, and the device functions through which the value must be passed."""
    found: list[Function] = []
    while fresh := [
        function
        for function in program.reached()
        if function not in found and any(n.variable is constant or n.callee in found for n in function.body.walk())
    ]:
        found += fresh
    if program not in found:
        raise RefusedError("the kernel does not use it")
    return found


def fresh_name(constant: Variable, functions: Iterable[Function]) -> str:
    """The constant's name in lower case, made different from every other word in the functions."""
    taken = {word for each in functions for word in re.findall(r"\w+", each.definition.text)} - {constant.name}
    name = constant.name.rpartition(".")[2]
    name = (name[1:] if re.match(r"k[A-Z]", name) else name).lower()
    while (
        name in taken
        or name in _CPP_KEYWORDS
        or keyword.iskeyword(name)
        or (name == constant.name and constant.role == "macro")
    ):
        name += "_value"
    return name


def append_item(unit: MappedText, opening: int, last_end: int | None, text: str) -> Edit | None:
    """Add to a comma-separated list, given where its bracket opens and where its last item ends."""
    return unit.edit(opening + 1, opening + 1, text) if last_end is None else unit.edit(last_end, last_end, f", {text}")


def rename_uses(program: Function, constant: Variable, name: str) -> list[Edit | None]:
    uses = {
        (id(node.unit), node.start): node for node in program.nodes() if node.variable is constant and not node.implied
    }
    return [use.replace(f"({name})" if use.grouped else name) for use in uses.values() if use.text.strip("( )") != name]
