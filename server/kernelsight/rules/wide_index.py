"""Index arithmetic divides in 64 bits, which the GPU emulates.

## Why it matters

The GPU is a 32-bit machine. It adds and multiplies 64-bit indices cheaply, but a 64-bit `/`, `//` or `%` is a call
of a helper of about 70 instructions. In numba every integer is 64 bits wide unless it is cast. The rule needs that
call in the machine code, and is silent on hashes and where known sizes need 64 bits.

As a hint, it also reports arrays of 64-bit integers that are used as subscripts: they take twice the bytes to load.

## Example

```python
from numba import cuda


@cuda.jit("void(float32[::1], float32[:, ::1], int64)")
def unflatten(flat, image, width):
    i = cuda.grid(1)
    if i < flat.size:
        image[i // width, i % width] = flat[i]
```

## Remedy

Divide in 32 bits. In numba both operands have to be unsigned.

## Fix safety

The fix keeps every value as it was, on a GPU and in numba's simulator, if the operands fit 32 bits. It is in the
fix-all only where that is proved for every launch. Otherwise it asserts its conditions before each launch, and its
title names them. A division whose operands depend on an array's contents is narrowed only on demand. See
[Fixes](../fixes.md#narrowing-indices). The helper is skipped at run time when its operands fit 32 bits, so fewer
instructions are not always faster: measure it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelsight.frontends.api import Subject
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.kernel import SameFault
from kernelsight.model.machine import Listing
from kernelsight.model.tree import Function
from kernelsight.rules.support import either, index_arrays, is_in_file, own_span, quote
from kernelsight.rules.support.conditions import Prover
from kernelsight.rules.support.divisions import Division, index_arithmetic, wide_divisions
from kernelsight.rules.support.narrowing import Narrowing

NAME = "wide-index"
_HELPER = re.compile(r"__cuda_sm\d+_(?:div|rem)_[su]64")


def _emulated(listing: Listing, program: Function, indexing: Sequence[Division], others: Sequence[Division]) -> bool:
    """Whether a call of the division helper is left that nothing else accounts for.

    A call may carry any nearby line, so lines can only rule a call out: that of another division, or
    of a loop's header, where the compiler divides to unroll.
    """
    own = {place for each in indexing for place in each.node.places}
    foreign = {place for each in others for place in each.node.places}
    foreign |= {
        place
        for loop in program.nodes()
        if loop.kind == "loop"
        for part in loop.children[:3]
        if part.end > part.start
        for place in part.places
    }
    return any(
        _HELPER.match(call.callee) and not set(call.places[:1]) & (foreign - own) for call in listing.instructions
    )


def _finding(subject: Subject, group: Sequence[Division], count: int, fix: Proposal) -> Finding:
    first = min(group, key=lambda each: (not is_in_file(subject, each.node), each.node.start, each.node.end))
    node, span = first.node, own_span(subject, first.node)
    if span == node.span and any(each.op in ("/", "//", "%") for each in first.dividend.walk()):
        # The division inside it may have a finding of its own.
        sign = node.unit.find(node.op, first.dividend.end, node.end)
        span = (node.unit.locate(sign, node.end) if sign >= 0 else None) or span
    return Finding(
        NAME,
        "warning",
        span,
        f"{quote(node)} is a 64-bit division, which the GPU emulates ({count} in this kernel).",
        tuple(SameFault(each.node.span, "a 64-bit division") for each in group if each.node.span and each is not first),
        proposals=(fix,),
    )


def _divisions(subject: Subject) -> Iterator[Finding]:
    listing = subject.kernel.listing
    if not listing or not any(_HELPER.match(each.callee) for each in listing.instructions):
        return
    if not subject.dialect or not (program := subject.program):
        return
    ranges = Ranges.for_launches(program, subject.kernel.launches)
    divisions = wide_divisions(program)
    indexing = index_arithmetic(divisions, program, ranges)
    if not indexing or not _emulated(listing, program, indexing, [each for each in divisions if each not in indexing]):
        return
    prover = Prover(program, subject.dialect, ranges)
    narrowing = Narrowing(prover, indexing)
    # A division that has to stay as it is must not hold up the fix of the rest.
    if mended := narrowing.plan.divisions:
        yield _finding(subject, mended, len(indexing), narrowing.proposal())
    if rest := [each for each in indexing if each not in mended]:
        finding = _finding(subject, rest, len(indexing), Narrowing(prover, rest).proposal())
        if any(each(operand).low < 0 for each in ranges for division in rest for operand in division.operands):
            message = f"{finding.message} An operand may be negative, so it cannot simply be made unsigned."
            finding = replace(finding, severity="information", message=message)
        yield finding


def _index_arrays(subject: Subject) -> Iterator[Finding]:
    kernel = subject.kernel
    if not kernel.listing or not any(
        each.opcode.startswith("LDG") and ".64" in each.opcode for each in kernel.listing.instructions
    ):
        return
    if kernel.signature_source == "assumed" or not (program := subject.program):
        return
    ranges = Ranges.for_launches(program, kernel.launches)
    if arrays := index_arrays.find(program, ranges):
        first = min((load for loads in arrays.values() for load in loads), key=lambda load: load.start)
        names = either([each.name.removeprefix("_raw_") for each in arrays])
        message = (
            f"The indices in {names} have 64 bits each. As 32-bit integers they would take half the bytes to load."
        )
        proposals = tuple(index_arrays.proposals(subject, program, arrays, ranges))
        yield Finding(NAME, "hint", own_span(subject, first), message, proposals=proposals)


def check(subject: Subject) -> Iterator[Finding]:
    yield from _divisions(subject)
    yield from _index_arrays(subject)
