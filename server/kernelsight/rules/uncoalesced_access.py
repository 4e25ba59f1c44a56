"""A warp touches far more 32-byte sectors of global memory than its data would fill.

## Why it matters

Memory is fetched by sectors. Where neighbouring lanes are a row apart, each gets a sector of its own, and most of the
bandwidth is lost. The usual cause is that `threadIdx.x` selects the row of a row-major array.

The [dry run](../dry-run.md) counts the sectors from each lane's address. It is a warning from 4 times the need on,
where the waste is a quarter of the kernel's memory work. One side of a transpose has to be strided, and so is only
information, as is a field of small structures. So is a gather, whose cost depends on the data: a kernel's most
frequent one is named, if it is a quarter of the accesses and its array is not known to be small.

## Example

```cuda
__global__ void dim(float* image, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int column = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && column < columns) image[row * columns + column] *= 0.5f;
}

void run(float* image) { dim<<<dim3(64, 64), dim3(16, 16)>>>(image, 1024, 1024); }
```

## Remedy

Let `x` run along the last axis. Where each thread needs a row of its own, store the array transposed, or give each row
a warp.

## Fix safety

Swapping `x` and `y` is offered where the kernel uses only its threads' positions in the grid, and has one launch. The
same positions get a thread as before. The grid is swapped too, and must then fit the limit on `y`,
so it is not in the fix-all.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

from kernelsight.frontends.api import RefusedError, Subject, required
from kernelsight.model.dry_run import Access, DryRun
from kernelsight.model.findings import Finding
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node
from kernelsight.rules.support import blocks, propose
from kernelsight.rules.support.access_costs import (
    FEW_REQUESTS,
    SERIOUS,
    crosses_rows,
    described,
    is_x,
    stride,
    wasteful,
)
from kernelsight.rules.support.witnesses import VERBS, Witness, shown_run
from kernelsight.syntax import flow

NAME = "uncoalesced-access"
POOR, GOOD = 3.9, 1.9
"""Sectors, as a multiple of the need."""
SECTOR = 32
SMALL_TABLE = 1 << 16
"""Bytes. A table of this size stays in the first cache, however it is read."""


def _is_one_side(run: DryRun, access: Access) -> bool:
    """Whether the data goes to, or comes from, an access that is coalesced and about as frequent."""
    return any(
        each.memory.space == "global"
        and (each.action == "read") != (access.action == "read")
        and each.cost
        and each.excess < GOOD
        and stride(each)
        and 2 * each.moved >= access.moved
        for each in run.accesses
    )


def _swapped_builtin(node: Node) -> Edit | None:
    """The halves of `x, y = cuda.grid(2)` have no text, so their targets change places."""
    if not node.implied:
        at = node.unit.rindex(node.op[-1], node.start, node.end)
        return node.unit.edit(at, at + 1, "x" if node.op.endswith("y") else "y") if "(" not in node.text[1:] else None
    halves = node.parent.parent.children if node.parent and node.parent.parent else []
    own = "xy".index(node.op[-1])
    return halves[own].children[0].replace(halves[1 - own].children[0].text) if len(halves) > 1 else None


def _swapped(witness: Witness, program: Function) -> list[Edit]:
    subject, launch, block = witness.subject, witness.launch, witness.run.block
    callers, edits = subject.can.callers, subject.can.thread_edits
    if why := blocks.dependence(subject.kernel, program):
        raise RefusedError(why)
    if not callers or not edits or callers.uses.unfollowed or [e.span for e in callers.uses.places] != [launch.span]:
        raise RefusedError("the kernel has other launches")
    if callers.uses.places[0].shared or {e.proved.block for e in callers.uses.places[0].launches} != {launch.block}:
        raise RefusedError("its block is not the same for every caller")
    builtins = [each for each in program.nodes() if each.kind == "builtin" and each.op.endswith((".x", ".y"))]
    if not set(builtins) <= set(program.body.walk()):
        raise RefusedError("a device function reads the thread's position too")
    changes = required(dict.fromkeys(map(_swapped_builtin, builtins)))
    new_block = (block[1], block[0], *(launch.block or ())[2:]) if block[0] != block[1] else ()
    return changes + edits.regrid(launch, lambda old: [(*old, "1")[1], old[0], *old[2:]], new_block)


def _is_gather(node: Node) -> bool:
    """Whether the lanes' addresses differ only by what each lane loads."""
    parts = flow.origins_of_any(node.children[1:]) if node.kind == "index" else []
    loads = (each for each in parts if each.kind == "index" and not flow.is_shape(each))
    by_lane = any(map(is_x, flow.origins_of_any(subscript for each in loads for subscript in each.children[1:])))
    return by_lane and not any(map(is_x, parts))


def _gathers(witness: Witness) -> Iterator[Finding]:
    """The most frequent first."""
    accesses = [each for each in witness.run.accesses if each.memory.space == "global"]
    requests = sum(each.requests for each in accesses)
    for access in sorted(accesses, key=lambda each: -each.requests):
        is_small = access.memory.size is not None and access.memory.size <= SMALL_TABLE
        if (
            access.cost
            or is_small
            or access.action == "atomic"
            or access.requests < max(SERIOUS * requests, FEW_REQUESTS)
        ):
            continue
        if node := next(filter(_is_gather, witness.accesses(access.memory, access.mark, access.action)), None):
            message = (
                f"Each lane {VERBS[access.action]} {witness.array(access.memory, access.mark)} at an index that it "
                f"loads, so a request takes up to 32 sectors where {access.width} would do. Sorted indices take fewer."
            )
            yield Finding(NAME, "information", witness.within_line(access.mark, node), message)


def check(subject: Subject) -> Iterator[Finding]:
    if not (witness := shown_run(subject)):
        return
    yield from islice(_gathers(witness), 1)
    for access, severity in wasteful(witness, "global", POOR):
        message = described(witness, access, "sectors")
        proposals = []
        if _is_one_side(witness.run, access):
            severity, message = "information", f"{message} The other side of the copy is coalesced."
        elif stride(access) < SECTOR:
            severity = "information"
        elif subject.program and witness.run.block[1] > 1:
            swap = partial(_swapped, witness, subject.program)
            proposals = [propose("Swap the axes x and y", swap, safe=False, moves_work=True, speeds_up=access)]
        span = witness.span(access.memory, access.mark, access.action, crosses_rows)
        yield Finding(NAME, severity, span, message, proposals=tuple(proposals))
