"""Weighs slow accesses by how often they run."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from statistics import median_low

from kernelsight.model.dry_run import Access, DryRun, Space
from kernelsight.model.findings import Severity
from kernelsight.model.tree import Node
from kernelsight.rules.support.witnesses import Witness
from kernelsight.syntax import flow

NOTICED, SERIOUS = 0.05, 0.25
"""The share of a kernel's memory work that must be wasted."""
FEW_REQUESTS = 1000
"""A launch that makes fewer is over in a few microseconds, however it reads."""


def stride(access: Access) -> int:
    """The usual distance in bytes between the addresses of neighbouring lanes."""
    offsets = [each for each in access.worst if each is not None]
    return median_low([abs(b - a) for a, b in pairwise(offsets) if a != b] or [0])


def is_x(node: Node) -> bool:
    return node.op in ("threadIdx.x", "grid.x")


def crosses_rows(access: Node) -> bool:
    """Whether `threadIdx.x` selects a row in it, or is multiplied."""

    def has_x(node: Node) -> bool:
        return any(map(is_x, flow.origins(node)))

    *rows, last = access.children or [access]
    products = (each for each in flow.origins(last) if each.kind == "binary" and each.op in ("*", "<<"))
    return any(has_x(node) for row in rows for node in row.walk()) or any(map(has_x, products))


def _work(access: Access) -> float:
    """An access at unknown addresses counts as a good one."""
    return access.cost or (access.moved / 32 if access.memory.space == "global" else access.requests)


def wasted_share(run: DryRun, accesses: list[Access]) -> float:
    return sum(each.cost - each.least for each in accesses) / (sum(map(_work, run.accesses)) or 1)


def is_telling(witness: Witness, access: Access) -> bool:
    """An assumed argument may really be a stride of 1, unless it is the length of the rows that a 2-D block crosses."""
    if not witness.launch.block:
        return False
    return access.basis == "certain" or (witness.run.block[1] > 1 and access.memory.space == "global")


def wasteful(witness: Witness, space: Space, excess: float) -> Iterator[tuple[Access, Severity]]:
    """The worst access of each array and of each line."""
    run = witness.run
    poor = [each for each in run.accesses if each.memory.space == space and each.excess >= excess]
    poor = [each for each in poor if witness.place(each.mark) and is_telling(witness, each)]
    share = wasted_share(run, poor)
    worst = {each.memory: each for each in sorted(poor, key=lambda each: each.cost - each.least)}.values()
    for access in {witness.place(each.mark): each for each in sorted(worst, key=lambda e: e.cost - e.least)}.values():
        if wasted_share(run, [e for e in poor if e.memory == access.memory]) >= NOTICED:
            is_brief = witness.launch.grid and sum(each.requests for each in run.accesses) < FEW_REQUESTS
            is_known = access.basis == "certain" and witness.launch.proved.block
            yield access, "warning" if share >= SERIOUS and is_known and not is_brief else "information"


def amount(value: float) -> str:
    """An average."""
    return f"{value:,.0f}" if value >= 10 or abs(value - round(value)) < 0.05 else f"{value:.1f}"


def described(witness: Witness, access: Access, unit: str) -> str:
    verb, array = "read" if access.action == "read" else "write", witness.array(access.memory, access.mark)
    cost, least = amount(access.cost / access.requests), amount(access.least / access.requests)
    if stride(access) > access.width:
        text = f"Neighbouring lanes {verb} {array} {stride(access):,} bytes apart, "
    else:
        text = f"The lanes of a warp {verb} several parts of {array} at once, "
    text += f"so a request takes {cost} {unit} where {least} would do."
    return (
        f"{text} That is with assumed values for what the launch does not show." if access.basis == "assumed" else text
    )
