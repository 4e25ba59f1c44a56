"""A thread's own arrays that ended up in local memory, and why."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod
from typing import NamedTuple

from kernelsight.model.kernel import Kernel
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.rules.support.unrolling import Fate
from kernelsight.syntax import flow


class Spilt(NamedTuple):
    array: Variable
    access: Node
    """Its first access with a subscript that is not constant in the machine code."""
    loops: list[Node]
    """The loops whose counters are all that keeps its subscripts from being constant; empty if more does."""


def array_bytes(array: Variable) -> int | None:
    element = array.type
    while element.element:
        element = element.element
    return prod(filter(None, array.shape)) * element.bits // 8 if all(array.shape) and element.bits else None


def _varying(index: Node, fates: Mapping[Node, Fate]) -> Iterator[Node | None]:
    """The standing loops whose counters go into a subscript, and None for any other run-time value."""
    pending, seen = [index], set()
    for node in pending:
        if node.value is not None or node in seen:
            continue
        seen.add(node)
        counted = (
            each for each in (*node.ancestors(), *fates) if each in fates and flow.loop_counter(each) is node.variable
        )
        if loop := next(counted, None) if node.variable else None:
            yield from [] if fates[loop].kind in ("fully unrolled", "removed") else [loop]
        elif parts := flow.inputs(node):
            pending += parts
        else:
            yield None


def in_local_memory(kernel: Kernel, program: Function, fates: Mapping[Node, Fate]) -> Iterator[Spilt]:
    """The maths library and spills use local memory too, so an array counts only with a run-time subscript."""
    if kernel.listing is None or not kernel.binary or not kernel.binary.resources.stack:
        return
    accesses: dict[Variable, list[tuple[Node, list[Node | None]]]] = {}
    for node in program.nodes():
        named = (each.variable for each in flow.origins(node.children[0])) if node.kind == "index" else ()
        base = flow.root_variable(node) if node.kind == "index" else None
        array = next((each for each in (base, *named) if each and each.shape and each.role == "local"), None)
        if array and not array.qualifiers & {"__shared__", "static", "extern"}:
            causes = [cause for index in node.children[1:] for cause in _varying(index, fates)]
            accesses.setdefault(array, []).extend([(node, causes)] if causes else [])
    for array, varying in accesses.items():
        places = {place for use in array.uses for place in use.places} | {p for node, _ in varying for p in node.places}
        if varying and any(each.mnemonic in ("LDL", "STL") and not each.spill for each in kernel.listing.at(places)):
            data = [node for node, causes in varying if None in causes]
            loops = list(dict.fromkeys(cause for _, causes in varying for cause in causes if cause))
            yield Spilt(array, (data or [varying[0][0]])[0], [] if data else loops)
