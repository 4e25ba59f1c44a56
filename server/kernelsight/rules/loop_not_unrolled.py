"""`#pragma unroll` asked for a full unroll, and the loop is still a loop.

## Why it matters

The compiler unrolls in full only when it knows the number of trips, and says nothing when it does not. That is
harmless, and so a hint, unless the counter indexes an array of the thread: then the array moves to local memory,
and this is a warning.

## Example

```cuda
__global__ void reverse(float* rows, int width) {
    float row[16];
#pragma unroll
    for (int k = 0; k < width; ++k) row[k] = rows[threadIdx.x * 16 + k];
#pragma unroll
    for (int k = 0; k < width; ++k) rows[threadIdx.x * 16 + k] = row[15 - k];
}
```

## Remedy

Make the bound a compile-time constant, or loop to a constant limit and test the bound inside.

```cuda
constexpr int WIDTH = 16;

__global__ void reverse(float* rows) {
    float row[WIDTH];
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) row[k] = rows[threadIdx.x * 16 + k];
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) rows[threadIdx.x * 16 + k] = row[15 - k];
}
```

## Fix safety

There is no automatic fix.
"""

from __future__ import annotations

from collections.abc import Iterator

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding
from kernelsight.model.tree import Node
from kernelsight.rules.support import either, is_in_file, own_span, quote
from kernelsight.rules.support.local_arrays import in_local_memory
from kernelsight.rules.support.unrolling import fates
from kernelsight.syntax import flow

NAME = "loop-not-unrolled"


def _why(loop: Node) -> str:
    if trips := flow.trip_count(loop):
        return f"the compiler declined to make {trips:,} copies of it"
    values = [
        flow.loop_bound(loop),
        *(n.children[1] for at in (0, 2) for n in loop.children[at].walk() if n.kind == "assign"),
    ]
    varying = next((each for each in values if each and each.value is None), None)
    return f"{quote(varying)} is a run-time value" if varying else "its number of trips is not known at compile time"


def check(subject: Subject) -> Iterator[Finding]:
    if not subject.kernel.listing or not (program := subject.program):
        return
    asked = [node for node in program.nodes() if node.kind == "loop" and node.detail and not node.detail.op]
    outcomes = fates(subject.kernel, program) if asked else {}
    spilt = list(in_local_memory(subject.kernel, program, outcomes)) if asked else []
    for loop in asked:
        if loop not in outcomes or outcomes[loop].kind in ("fully unrolled", "removed"):
            continue
        arrays = [each.array.name for each in spilt if loop in each.loops]
        span = own_span(subject, loop.detail)
        if arrays or (loop.detail and is_in_file(subject, loop.detail)):
            cost = f" Its counter indexes {either(arrays)}, which therefore lives in local memory." if arrays else ""
            message = f"This loop is {outcomes[loop].label}, not fully unrolled, because {_why(loop)}.{cost}"
            yield Finding(NAME, "warning" if arrays else "hint", span, message)
