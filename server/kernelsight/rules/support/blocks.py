"""Other block shapes for a launch that start exactly the same threads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import prod

from kernelsight.binary import occupancy
from kernelsight.frontends.api import Dialect, RefusedError
from kernelsight.model.findings import Proposal
from kernelsight.model.kernel import Kernel, Launch
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node
from kernelsight.rules.support import propose
from kernelsight.syntax import liveness
from kernelsight.syntax.cpp.macros import Expanded

_COOPERATION = ("BAR", "SHFL", "VOTE", "MATCH", "REDUX", "LDS", "STS", "ATOMS", "WARPGROUP")
_PLACELESS = re.compile(
    r"atomic|printf?$|assert|^make_|^__\w+2\w+|^numba\.cuda\.(?:random|const|fp16)\.|^curand|^numpy\."
)
MAX_GRID = (2**31 - 1, 65535, 65535)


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


def _with_expansions(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if isinstance(node, Expanded) and node.expansion:
            yield from _with_expansions(node.expansion.walk())


def _is_unread_call(node: Node) -> bool:
    """Of code that is not in view, and so may read a thread's place in its block."""
    if node.kind != "call" or (isinstance(node, Expanded) and node.expansion):
        return False
    if node.callee:
        return node not in node.callee.calls
    return liveness.has_effect(node) and not _PLACELESS.search(node.op)


def dependence(kernel: Kernel, program: Function) -> str:
    """Why a kernel may depend on the shape of its block; empty if it cannot."""
    if kernel.listing is None or kernel.binary is None:
        return "its machine code is not known"
    if kernel.binary.resources.shared or any(each.mnemonic in _COOPERATION for each in kernel.listing.instructions):
        return "the threads of a block work together"
    for node in _with_expansions(program.nodes()):
        hidden = node.kind == "name" and node.variable and node.variable.role == "macro" and node.value is None
        if (
            hidden
            or _is_unread_call(node)
            or (node.kind == "builtin" and not _is_global(node))
            or re.search(r"this_|_rank|asm", node.op)
        ):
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


def _for_every_run(kernel: Kernel, dialect: Dialect, launch: Launch, block: tuple[int, ...], axis: int) -> list[Edit]:
    """The new numbers have to start the same threads each time that the launch's text runs."""
    callers = dialect.capabilities.callers
    place = next((each for each in callers.uses.places if each.span == launch.span), None) if callers else None
    if place is None or not launch.block or not kernel.binary:
        raise RefusedError("the launch is not written out")
    if place.shared:
        raise RefusedError("the same line launches other kernels too")
    if {each.proved.block for each in place.launches} != {launch.block}:
        raise RefusedError("its block is not the same for every caller")
    grids = {each.proved.grid for each in place.launches}
    fails_now = prod(launch.block) > occupancy.max_threads(kernel.target.capability, kernel.binary.resources)
    most = max((*grid, 1, 1)[axis] if grid else MAX_GRID[axis] for grid in grids)
    if axis and not fails_now and most * launch.block[axis] > MAX_GRID[axis] * block[axis]:
        raise RefusedError(f"the grid could pass {MAX_GRID[axis]:,} blocks in {'xyz'[axis]}")
    return dialect.reshape(replace(launch, grid=grids.pop() if len(grids) == 1 else None), block, axis)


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
    return propose(title, partial(_for_every_run, kernel, dialect, launch, block, axis), assumes=assumes)
