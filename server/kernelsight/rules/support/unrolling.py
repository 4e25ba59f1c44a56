"""What became of each loop, from the back edges in the machine code and the optimiser's remarks."""

from __future__ import annotations

import re
from itertools import compress
from typing import Literal, NamedTuple

from kernelsight.model.kernel import Kernel
from kernelsight.model.machine import Instruction, Listing
from kernelsight.model.text import Place
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax import flow, liveness

_ACCESSES = ("LDG", "STG", "LDS", "STS", "LD", "ST", "ATOMG", "ATOMS", "REDG", "RED")


class Fate(NamedTuple):
    kind: Literal["removed", "fully unrolled", "unrolled", "rolled", "kept"]
    """A loop is `kept` where it is not known whether it was partly unrolled."""
    factor: int | None = None
    """The trips of one that is fully unrolled, where they are known; the copies of the body in one that is partly."""

    @property
    def label(self) -> str:
        return (
            f"unrolled by {self.factor}"
            if self.kind == "unrolled"
            else "kept as a loop"
            if self.kind == "kept"
            else self.kind
        )


def header_places(loop: Node) -> frozenset[Place]:
    parts = (part for part in loop.children[:3] if part.end > part.start)
    return frozenset({place for part in parts for place in part.places} | ({loop.span.place} if loop.span else set()))


def _bodies(listing: Listing) -> list[list[Instruction]]:
    """The instructions of each loop in the machine code, its closing branch last."""
    code = listing.instructions
    index = {(each.function, each.address): at for at, each in enumerate(code)}
    edges = ((index.get((each.function, each.jump)), at) for at, each in enumerate(code) if each.jump is not None)
    return [list(code[start : end + 1]) for start, end in edges if start is not None and start < end]


def _owner(
    body: list[Instruction], loops: dict[Node, frozenset[Place]], headers: dict[Node, frozenset[Place]]
) -> Node | None:
    """The loop on whose header the closing branch stands, or else the outermost whose header is inside."""
    closing = body[-1].places[:1]
    if own := [loop for loop in loops if closing and closing[0] in headers[loop]]:
        return own[-1]
    inside = {each.places[0] for each in body if each.places}
    around = [loop for loop in loops if closing and closing[0] in loops[loop]]
    if headed := [loop for loop in around if headers[loop] & inside]:
        return headed[0]
    # The header of `while True` has no instruction. What goes round within one line is a library function's loop.
    endless = [loop for loop in around if loop.children[1].value or loop.children[1].kind == "block"]
    return endless[-1] if endless and len(inside) > 1 else None


def _is_copied(loop: Node, listing: Listing) -> bool:
    """Whether the trips of a loop that is gone still stand in the machine code, and did not become a formula."""
    if not listing.at(loop.places):
        return False
    run_time = ("builtin", "index", "member", "call")
    counted = not any(
        each.kind in run_time or (each.variable and each.variable.role == "parameter" and not each.variable.sources)
        for each in flow.origins(loop.children[1])
    )
    return counted or any(map(liveness.has_effect, loop.children[3].walk()))


def _moved_bits(loop: Node, counter: Variable) -> int:
    """What one trip loads and stores at addresses that change with the loop, a thread's own arrays aside."""
    moved: dict[tuple[str, str], int] = {}
    for node in loop.children[3].walk():
        array = flow.root_variable(node) if node.kind == "index" and node.type.kind != "array" else None
        if array is None or array.type.kind != "array" or (array.shape and "__shared__" not in array.qualifiers):
            continue
        if any(origin.variable is counter for part in node.walk() for origin in flow.origins(part)):
            stores = flow.is_target(node)
            loads = not stores or (node.parent is not None and node.parent.op != "=")
            moved |= {(node.text, way): node.type.bits or -(1 << 30) for way in compress("ls", (loads, stores))}
    return sum(moved.values())


def _copies(loop: Node, body: list[Instruction]) -> int | None:
    """How many trips' worth of memory the machine code moves, where that is a power of two."""
    counter = flow.loop_counter(loop)
    if counter is None or any(node.kind == "loop" or node.callee for node in loop.children[3].walk()):
        return None
    widths = (re.search(r"\.[USF]?(8|16|64|128|256)\b", each.opcode) for each in body if each.mnemonic in _ACCESSES)
    made, each_trip = sum(int(width[1]) if width else 32 for width in widths), _moved_bits(loop, counter)
    return (
        made // each_trip if each_trip > 0 and made % each_trip == 0 and (made // each_trip).bit_count() == 1 else None
    )


def fates(kernel: Kernel, program: Function) -> dict[Node, Fate]:
    if kernel.listing is None:
        return {}
    remarks = {(each.place, each.kind): each.amount for each in kernel.loops}
    loops = {node: node.places for node in program.nodes() if node.kind == "loop" and node.span}
    headers = {loop: header_places(loop) for loop in loops}

    def remark(loop: Node, kind: str) -> int | None:
        return next(
            (amount for (place, said), amount in remarks.items() if said == kind and place in headers[loop]), None
        )

    standing = {
        loop: places for loop, places in loops.items() if not (remark(loop, "unrolled") and flow.trip_count(loop))
    }
    largest: dict[Node | None, list[Instruction]] = {}
    for body in sorted(_bodies(kernel.listing), key=len):
        largest[_owner(body, standing, headers)] = body
    found = {}
    for loop, places in loops.items():
        trips = flow.trip_count(loop) or remark(loop, "unrolled")
        if loop in largest:
            copies = max(_copies(loop, largest[loop]) or 0, remark(loop, "partly unrolled") or 0) or None
            found[loop] = (
                Fate("kept") if copies is None else Fate("rolled") if copies == 1 else Fate("unrolled", copies)
            )
        elif (trips and kernel.listing.at(places)) or _is_copied(loop, kernel.listing):
            found[loop] = Fate("fully unrolled", trips)
        else:
            found[loop] = Fate("removed")
    return found
