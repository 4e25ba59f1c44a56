"""Index arithmetic divides in 64 bits, which the GPU emulates."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kernelsight.frontends.api import Subject
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Related
from kernelsight.model.machine import Listing
from kernelsight.model.tree import Function
from kernelsight.rules import narrowing
from kernelsight.rules.divisions import Division, index_arithmetic, wide_divisions
from kernelsight.rules.support import own_span, quote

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


def check(subject: Subject) -> Iterator[Finding]:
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
