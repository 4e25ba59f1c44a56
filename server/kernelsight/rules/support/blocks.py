"""Other block shapes for a launch that start exactly the same threads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from math import prod

from kernelsight.frontends.api import Dialect
from kernelsight.model.findings import Proposal
from kernelsight.model.kernel import Kernel, Launch
from kernelsight.model.tree import Function, Node
from kernelsight.rules.support import propose

_COOPERATION = ("BAR", "SHFL", "VOTE", "MATCH", "REDUX", "LDS", "STS", "ATOMS", "WARPGROUP")


def _bare(node: Node) -> str:
    if node.kind == "binary":
        return f"({node.op.join(sorted(map(_bare, node.children)))})"
    return _bare(node.children[0]) if node.kind == "cast" else node.op if node.kind == "builtin" else "?"


def _is_global(builtin: Node) -> bool:
    """Whether it is part of a thread's position in the grid, or of the grid's size."""
    pattern = r"\(\(blockDim\.(.)\*blockIdx\.\1\)\+threadIdx\.\1\)|\(blockDim\.(.)\*gridDim\.\2\)"
    return builtin.op.startswith(("grid.", "gridsize.")) or any(
        re.fullmatch(pattern, _bare(each)) for each in builtin.ancestors()
    )


def dependence(kernel: Kernel, program: Function) -> str:
    """Why a kernel may depend on the shape of its block; empty if it cannot."""
    if kernel.listing is None or kernel.binary is None:
        return "its machine code is not known"
    if kernel.binary.resources.shared or any(each.mnemonic in _COOPERATION for each in kernel.listing.instructions):
        return "the threads of a block work together"
    for node in program.nodes():
        hidden = node.kind == "name" and node.variable and node.variable.role == "macro" and node.value is None
        if hidden or (node.kind == "builtin" and not _is_global(node)) or re.search(r"this_|_rank|asm", node.op):
            return f"the kernel uses `{node.text[:40]}`"
    return ""


def reshapes(launch: Launch) -> Iterator[tuple[tuple[int, ...], int]]:
    """Blocks that differ on one axis, with that axis: the nearest first, and the last axis before the first."""
    block = launch.block or ()
    for factor in (2, 4, 8, 16):
        for axis in reversed(range(len(block))):
            for extent in ([block[axis] // factor] if block[axis] % factor == 0 else []) + [block[axis] * factor]:
                changed = (*block[:axis], extent, *block[axis + 1 :])
                if prod(changed) <= 1024 and prod(changed) % 32 == 0:
                    yield changed, axis


def proposal(
    kernel: Kernel,
    program: Function,
    dialect: Dialect,
    launch: Launch,
    block: tuple[int, ...],
    axis: int,
    assumes: str = "",
) -> Proposal:
    title = f"Launch blocks of {' x '.join(map(str, block))} threads, with the grid to match"
    if why := dependence(kernel, program):
        return Proposal(title, (), refusal=why)
    return propose(title, partial(dialect.reshape, launch, block, axis), assumes=assumes)
