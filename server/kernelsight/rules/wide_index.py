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

Divide in 32 bits. In numba a cast is lost at the next operator, so each operand needs its own, and unsigned pays most.

## Fix safety

The title states the bound that the fix assumes; under it, results are identical. A size that no launch gives is
taken not to be negative. No value that can be negative is made unsigned. The helper is skipped at run time when
its operands fit 32 bits, so fewer instructions are not always faster: measure it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kernelsight.frontends.api import Subject
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Related
from kernelsight.model.machine import Listing
from kernelsight.model.tree import Function
from kernelsight.rules.support import either, index_arrays, narrowing, own_span, quote
from kernelsight.rules.support.divisions import Division, index_arithmetic, wide_divisions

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
    # Python's division of a negative number has no cheap 32-bit spelling, so it must not hold up the fix of the rest.
    python = subject.dialect.language == "python"
    signed = [d for d in indexing if python and any(each(operand).low < 0 for each in ranges for operand in d.operands)]
    for group in filter(None, ([each for each in indexing if each not in signed], signed)):
        first = min(group, key=lambda each: (own_span(subject, each.node) != each.node.span, each.node.start))
        message = f"{quote(first.node)} is a 64-bit division, which the GPU emulates ({len(indexing)} in this kernel)."
        if group is signed:
            message += " An operand may be negative, so it cannot simply be made unsigned."
        yield Finding(
            NAME,
            "information" if group is signed else "warning",
            own_span(subject, first.node),
            message,
            tuple(
                Related(each.node.span, "a 64-bit division") for each in group if each.node.span and each is not first
            ),
            proposals=tuple(narrowing.proposals(program, subject.dialect, ranges, group)),
        )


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
