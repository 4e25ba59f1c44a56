"""An array of one thread lives in local memory, not in registers.

## Why it matters

Registers cannot be indexed. One subscript that is not a constant in the machine code moves the whole array to
local memory, which is as slow as global memory once it falls out of the cache. The rule needs such a subscript
and a load or store of local memory at the array's lines, so the maths library's own stack is not reported.

## Example

```cuda
__global__ void vote(const int* labels, int* winner, int n) {
    int votes[8] = {};
    for (int k = 0; k < n; ++k) votes[labels[k]] += 1;
    *winner = votes[0] > votes[7];
}
```

## Remedy

Select with a loop that unrolls, so that every subscript is a constant, or move the array to shared memory.

```cuda
__global__ void vote(const int* labels, int* winner, int n) {
    int votes[8] = {};
    for (int k = 0; k < n; ++k)
        for (int c = 0; c < 8; ++c) votes[c] += labels[k] == c;
    *winner = votes[0] > votes[7];
}
```

## Fix safety

There is no automatic fix.
"""

from __future__ import annotations

from collections.abc import Iterator

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Related
from kernelsight.rules.support import own_span, quote
from kernelsight.rules.support.local_arrays import array_bytes, in_local_memory
from kernelsight.rules.support.unrolling import fates

NAME = "local-memory"
REGISTER_BYTES = 255 * 4


def check(subject: Subject) -> Iterator[Finding]:
    binary = subject.kernel.binary
    if not binary or not binary.resources.stack or not (program := subject.program):
        return
    for array, access, loops in in_local_memory(subject.kernel, program, fates(subject.kernel, program)):
        if loops and all(loop.detail and not loop.detail.op for loop in loops):
            continue  # loop-not-unrolled names the cause
        size, declared = array_bytes(array), array.declaration.span if array.declaration else None
        cause = "the counter of a loop that is not fully unrolled" if loops else "a run-time value"
        yield Finding(
            NAME,
            "warning" if (size or 0) <= REGISTER_BYTES else "information",
            own_span(subject, access),
            f"`{array.name}` lives in local memory{f' ({size:,} bytes per thread)' if size else ''}, not in registers, "
            f"because {quote(access)} indexes it with {cause}.",
            (Related(declared, f"`{array.name}` is declared here"),) if declared else (),
        )
