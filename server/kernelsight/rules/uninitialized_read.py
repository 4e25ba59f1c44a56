"""Shared or local memory is read before anything was written there, and the value reaches the kernel's output.

## Why it matters

Such memory holds what an earlier block left, which is often zero in a first test and rarely afterwards.
compute-sanitizer's memcheck and racecheck do not look for it. The [dry run](../dry-run.md) follows the value, so a
read whose result is thrown away, as in the idle lanes of a reduction, is no finding.

## Example

```cuda
__global__ void total(const int* votes, int* sums) {
    __shared__ int sum;
    atomicAdd(&sum, votes[blockIdx.x * 128 + threadIdx.x]);
    __syncthreads();
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

void run(const int* votes, int* sums) { total<<<64, 128>>>(votes, sums); }
```

## Remedy

Write every element that will be read, and then wait for the writers.

```cuda
__global__ void total(const int* votes, int* sums) {
    __shared__ int sum;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, votes[blockIdx.x * 128 + threadIdx.x]);
    __syncthreads();
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

void run(const int* votes, int* sums) { total<<<64, 128>>>(votes, sums); }
```

## Fix safety

There is no automatic fix: only you know the value to start with.
"""

from __future__ import annotations

from collections.abc import Iterator

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding
from kernelsight.rules.support.witnesses import VERBS, Witness, of_every_launch

NAME = "uninitialized-read"


def _check(witness: Witness) -> Iterator[Finding]:
    """A read that only comes too early is for `data-race`."""
    racy = {each.memory for each in witness.faults("race", "warp race", "outside")}
    faults = sorted(witness.faults("unset"), key=lambda each: each.first.mark)
    for memory, fault in {each.memory: each for each in reversed(faults) if each.memory not in racy}.items():
        assert memory and fault.second
        event = fault.first
        message = (
            f"{witness.thread(event)} {VERBS[event.action]} {witness.element(memory, event)}, which nothing has "
            f"written yet. The value reaches global memory{witness.where(fault.second.mark, event.mark)}."
        )
        yield witness.finding(NAME, fault, witness.span(memory, event.mark, event.action), message)


def check(subject: Subject) -> Iterator[Finding]:
    return of_every_launch(subject, _check)
