"""The lanes of a warp touch different words in one bank of shared memory, and so are served one after another.

## Why it matters

Shared memory has 32 banks, each 4 bytes wide. An n-way conflict takes n times as long as an access with none. The
usual cause is reading a tile by columns, where a row's length is a multiple of 32 words.

The [dry run](../dry-run.md) counts wavefronts from each lane's address, at the width that the machine code uses. It is
a warning from 4 ways on, where the conflicts are a quarter of the kernel's memory work, and otherwise information.

## Example

```cuda
__global__ void flip(float* tiles) {
    __shared__ float tile[32][32];
    int x = threadIdx.x, y = threadIdx.y, i = blockIdx.x * 1024 + y * 32 + x;
    tile[y][x] = tiles[i];
    __syncthreads();
    tiles[i] = tile[x][y];
}

void run(float* tiles) { flip<<<500, dim3(32, 32)>>>(tiles); }
```

## Remedy

Make the rows one element longer, or let neighbouring lanes take neighbouring elements.

## Fix safety

Padding is offered only for an array whose every use gives all its subscripts, and once a second dry run shows the
conflict gone. It takes a little more shared memory. Code that runs over the end of a row on purpose would break, so it
is not in the fix-all.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from kernelsight.frontends.api import RefusedError, Subject, ThreadEdits
from kernelsight.model.dry_run import Access
from kernelsight.model.findings import Finding
from kernelsight.model.text import Edit
from kernelsight.model.tree import Node, Variable
from kernelsight.rules.support import propose
from kernelsight.rules.support.access_costs import amount, crosses_rows, described, wasteful
from kernelsight.rules.support.witnesses import Witness, shown_run, whole_access

NAME = "bank-conflict"
NOTICED, SERIOUS = 1.9, 3.9
"""Ways, on average."""


def _subscripts(access: Node) -> int:
    return len(access.children) - 1 + _subscripts(access.children[0]) if access.kind == "index" else 0


def _padded(edits: ThreadEdits, array: Variable) -> list[Edit]:
    if len(array.shape) < 2:
        raise RefusedError(f"`{array.name}` has no rows")
    for use in (whole_access(each) for each in array.uses if each is not array.declaration):
        if _subscripts(use) != len(array.shape) or (use.parent and use.parent.kind == "unary" and use.parent.op == "&"):
            raise RefusedError(f"`{array.name}` is used other than by its elements")
    return edits.pad(array)


def _is_confirmed(witness: Witness, access: Access) -> bool:
    """ptxas may have joined it with others in a way that the dry run does not follow, or have removed it."""
    listing, mnemonic = (
        witness.subject.kernel.listing,
        {"read": "LDS", "write": "STS", "atomic": "ATOMS"}[access.action],
    )
    own = [each.opcode for each in listing.at(witness.run.places[access.mark][:1])] if listing else []
    widths = {16 if ".128" in each else 8 if ".64" in each else 4 for each in own if each.partition(".")[0] == mnemonic}
    others = {e.width for e in witness.run.accesses if (e.mark, e.action) == (access.mark, access.action)}
    return max(access.width, 4) in widths and max(widths) <= max(4, *others)


def check(subject: Subject) -> Iterator[Finding]:
    if not (witness := shown_run(subject)):
        return
    for access, severity in wasteful(witness, "shared", NOTICED):
        if not _is_confirmed(witness, access):
            continue
        array, edits = witness.variable(access.memory, access.mark), subject.can.thread_edits
        message = f"Bank conflict, {amount(access.excess)} ways. {described(witness, access, 'wavefronts')}"
        fix = (
            [propose(f"Pad the rows of `{array.name}`", partial(_padded, edits, array), safe=False, speeds_up=access)]
            if array and edits
            else []
        )
        span = witness.span(access.memory, access.mark, access.action, crosses_rows)
        severity = severity if access.excess >= SERIOUS else "information"
        yield Finding(NAME, severity, span, message, proposals=tuple(fix))
