"""Some threads miss a barrier that the others wait at, or a shuffle reads lanes that do not take part.

## Why it matters

Threads that run past a barrier go on with data that is not ready, and a shuffle gives an undefined value for a lane
that is not there, as in the last warp of a block whose size is no multiple of 32. Neither need hang or fail.

A thread that has ended counts as having arrived, so returning before a barrier is allowed. The
[dry run](../dry-run.md) warns of it only where the others then read shared memory that nobody wrote. A barrier
inside an `if` that such a thread passes by is information. An undefined value from a shuffle counts once it reaches
global memory.

## Example

```cuda
__global__ void mirror(float* x) {
    __shared__ float copy[64];
    if (threadIdx.x < 64) {
        copy[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
    }
    x[threadIdx.x] = copy[63 - threadIdx.x % 64];
}

void run(float* x) { mirror<<<1, 128>>>(x); }
```

## Remedy

Move the barrier out of the branch. For shuffles, launch whole warps, and give idle threads a neutral value.

```cuda
__global__ void mirror(float* x) {
    __shared__ float copy[64];
    if (threadIdx.x < 64) copy[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = copy[63 - threadIdx.x % 64];
}

void run(float* x) { mirror<<<1, 128>>>(x); }
```

## Fix safety

There is no automatic fix.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from kernelsight.frontends.api import Subject
from kernelsight.model.dry_run import Fault
from kernelsight.model.findings import Finding, Severity
from kernelsight.model.tree import Node
from kernelsight.rules.support.statements import depends_on_thread
from kernelsight.rules.support.witnesses import Witness, of_every_launch

NAME = "divergent-barrier"
_MEETING = r"sync|shfl|ballot|reduce|scan"


def _waits(witness: Witness, fault: Fault) -> str:
    """How a sentence on the thread that misses a barrier starts."""
    assert fault.second
    return f"{witness.thread(fault.first)} waits at this barrier, but {witness.thread(fault.second, False)}"


def _of_barrier(witness: Witness, fault: Fault) -> str:
    assert fault.second
    waits = _waits(witness, fault)
    where = witness.where(fault.second.mark)
    if fault.kind == "barriers differ":
        return f"{waits} waits at another{where}. All the threads of a block must come to the same one."
    if fault.kind == "barrier skipped":
        return f"{waits} goes past it, and uses shared memory{where} without waiting."
    return f"{waits} never comes to it, and so leaves its part of the work before the barrier undone."


def _of_lanes(witness: Witness, fault: Fault) -> str:
    thread = witness.thread(fault.first)
    if fault.kind == "lane not named":
        return f"{thread} takes part here, but the mask {fault.amount:#010x} does not name its lane."
    assert fault.second
    if fault.kind == "lane elsewhere":
        other, where = witness.thread(fault.second, False), witness.where(fault.second.mark)
        return f"{thread} waits here for {other}, which its mask names, but which goes past and waits{where}."
    why = "which does not take part"
    if fault.kind == "lane absent":
        threads = prod(witness.run.block)
        why = f"but a block of {threads} threads has only {threads % 32} lanes in its last warp"
    reaches = witness.where(fault.second.mark, fault.first.mark)
    return f"{thread} reads lane {fault.amount} of its warp, {why}. The undefined value reaches global memory{reaches}."


def _is_in_branch(call: Node) -> bool:
    return any(each.kind == "if" and depends_on_thread(each.children[0]) for each in call.ancestors())


def _check(witness: Witness) -> Iterator[Finding]:
    """Once threads disagree about one barrier they do about the next, so only the first counts."""
    barriers = witness.faults("barriers differ", "barrier skipped")
    if not barriers and any(each.memory and each.memory.space == "shared" for each in witness.faults("unset")):
        barriers = witness.faults("barrier after exit")
    for fault in witness.faults("barrier after exit") if not barriers else ():
        call = witness.call(fault.first.mark, _MEETING)
        if call and _is_in_branch(call) and fault.second:
            waits = _waits(witness, fault)
            message = (
                f"{waits} takes a way around it. That works only because it then ends, and CUDA does not allow it."
            )
            yield witness.finding(NAME, fault, witness.within_line(fault.first.mark, call), message, "information")
            break
    lanes = witness.faults("lane absent", "lane idle", "lane elsewhere", "lane not named")
    for faults, describe in ((barriers, _of_barrier), (lanes, _of_lanes)):
        for fault in faults[:1]:
            mark = fault.first.mark
            severity: Severity = "warning" if fault.kind in ("barrier after exit", "lane elsewhere") else "error"
            span = witness.within_line(mark, witness.call(mark, _MEETING))
            yield witness.finding(NAME, fault, span, describe(witness, fault), severity)


def check(subject: Subject) -> Iterator[Finding]:
    return of_every_launch(subject, _check)
