"""A launch, or the kernel itself, passes a limit of the GPU, and will fail.

## Why it matters

The driver's errors (`LAUNCH_OUT_OF_RESOURCES`, `INVALID_VALUE`) do not say which limit was passed, and ptxas names
no line. The rule checks the launch's block against the kernel's registers and launch bounds, the sizes of block
and grid, static and dynamic shared memory, and constant memory. A grid or a block with an extent of 0 fails too.

It is an error only where the launch and its sizes are [certain](../host-code.md). A launch under a run-time condition,
or with sizes from a parameter's default, gets a warning. One that a handler or a test of its sizes guards gets
nothing. An opt-in counts wherever in the project it stands.

## Example

```cuda
__global__ void fill(float* image) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    image[y * 1024 + x] = 1.0f;
}

void run(float* image) { fill<<<dim3(16, 16), dim3(64, 64)>>>(image); }
```

## Remedy

Use a smaller block or less shared memory. More than 48 KiB of shared memory must be dynamic, and needs an opt-in.

## Fix safety

A smaller block is offered only where the kernel does not depend on its block's shape, and the grid is changed so
that exactly the same threads start. The opt-in changes no result.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import prod

from kernelsight.binary import occupancy
from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.kernel import Launch, MemoryLimit, Related
from kernelsight.model.machine import Resources
from kernelsight.model.text import Span
from kernelsight.rules.support import blocks, in_file, own_span, propose
from kernelsight.rules.support.launch_findings import graded
from kernelsight.rules.support.local_arrays import array_bytes

NAME = "launch-limit"


def _at_launch(subject: Subject, launch: Launch, part: Span | None, message: str, *proposals: Proposal) -> Finding:
    span = in_file(subject, part, launch.span)
    related = (Related(launch.span, "launched here"),) if launch.span and span == subject.kernel.span else ()
    return Finding(NAME, "error", span, message, related, proposals=proposals)


def _block(subject: Subject, launch: Launch, resources: Resources) -> Iterator[Finding]:
    kernel, threads = subject.kernel, launch.threads or 0
    most = occupancy.max_threads(kernel.target.capability, resources)
    if threads > most:
        if threads > occupancy.MAX_BLOCK:
            cause = "A block can have at most 1,024 threads"
        elif most == resources.max_threads:
            cause = f"The launch bounds of `{kernel.name}` allow {most:,} threads per block"
        else:
            cause = f"`{kernel.name}` uses {resources.registers} registers, which allows {most:,} threads per block"
        fitting = next((each for each in blocks.reshapes(launch) if prod(each[0]) <= most), None)
        program, dialect = subject.program, subject.dialect
        fix = [blocks.proposal(kernel, program, dialect, launch, *fitting)] if fitting and program and dialect else []
        yield _at_launch(
            subject, launch, launch.block_span, f"{cause}. This launch has {threads:,}, and will fail.", *fix
        )
    elif launch.block and launch.block[2:] > (64,):
        yield _at_launch(
            subject, launch, launch.block_span, f"A block can be 64 threads deep in z, not {launch.block[2]}."
        )
    for axis, extent, limit in zip("xyz", launch.grid or (), (2**31 - 1, 65535, 65535), strict=False):
        if extent > limit:
            yield _at_launch(
                subject, launch, launch.grid_span, f"A grid can have {limit:,} blocks in {axis}, not {extent:,}."
            )


def _empty(subject: Subject, launch: Launch) -> Iterator[Finding]:
    if launch.empty:
        part = launch.grid_span if launch.empty == "grid" else launch.block_span
        advice = " Round the division up, as in `(n + block - 1) / block`." if launch.empty == "grid" else ""
        message = f"This {launch.empty} has an extent of 0, so the launch fails and the kernel never runs.{advice}"
        yield _at_launch(subject, launch, part, message)


def _dynamic_shared(subject: Subject, launch: Launch, resources: Resources) -> Iterator[Finding]:
    target, total = subject.kernel.target, resources.shared + (launch.shared or 0)
    asked = f"This launch needs {total:,} bytes of shared memory" + (
        f" ({resources.shared:,} of them static)" if resources.shared else ""
    )
    if launch.shared and total > (most := occupancy.max_shared(target.capability)):
        yield _at_launch(
            subject, launch, launch.shared_span, f"{asked}, and a block on {target.arch} can have {most:,}."
        )
    elif (
        launch.shared
        and total > occupancy.DEFAULT_SHARED_LIMIT
        and launch.span
        and subject.dialect
        and not launch.opted_in
    ):
        fix = propose("Opt in to large shared memory", partial(subject.dialect.opt_in, launch))
        yield _at_launch(
            subject, launch, launch.shared_span, f"{asked}. Above 49,152 it fails unless the kernel opts in.", fix
        )


def _static(subject: Subject) -> Iterator[Finding]:
    """ptxas refuses these, and names no line."""
    for problem in subject.problems:
        cause = problem.cause
        if not isinstance(cause, MemoryLimit) or not subject.program:
            continue
        if cause.space == "shared" and problem.span != subject.kernel.span:
            continue
        space = f"__{cause.space}__"
        arrays = {
            node.variable for node in subject.program.nodes() if node.variable and space in node.variable.qualifiers
        }
        if largest := max(
            arrays, key=lambda each: (array_bytes(each) or prod(filter(None, each.shape)), each.name), default=None
        ):
            total, limit = cause.size, cause.limit
            share = "takes" if array_bytes(largest) == total else "is the largest part of"
            advice = (
                "Make it smaller, or dynamic with an opt-in." if cause.space == "shared" else "Pass it as an argument."
            )
            message = f"`{largest.name}` {share} {total:,} bytes of static {cause.space} memory, "
            message += f"where the limit is {limit:,}. {advice}"
            yield Finding(NAME, "error", own_span(subject, largest.declaration), message, explains=(problem,))


def check(subject: Subject) -> Iterator[Finding]:
    yield from _static(subject)
    kernel = subject.kernel
    if not kernel.binary or kernel.target.capability not in occupancy.HARDWARE:
        return
    resources = kernel.binary.resources

    def faults(launch: Launch) -> Iterator[Finding]:
        yield from _empty(subject, launch)
        yield from _block(subject, launch, resources)
        yield from _dynamic_shared(subject, launch, resources)

    yield from graded(kernel.launches, {"caught", "limits"}, faults)
