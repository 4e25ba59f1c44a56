"""The kernel needs more registers than it may have, and keeps the rest in local memory.

## Why it matters

Each spilled value is a store and at least one load. The cap comes from launch bounds, from `max_registers` or
`-maxrregcount`, or from the hardware's 255 registers per thread. A few bytes are often a fair price for occupancy,
so spills under 64 bytes are information, and larger ones a warning. The lines with the most spill instructions
are given as related places.

## Example

```cuda
__global__ void __launch_bounds__(256, 8) outer(const float* a, float* out, int steps) {
    float sums[48] = {};
    for (int s = 0; s < steps; ++s)
#pragma unroll
        for (int k = 0; k < 48; ++k) sums[k] += a[s * 48 + k] * a[threadIdx.x];
#pragma unroll
    for (int k = 0; k < 48; ++k) out[k * 256 + threadIdx.x] = sums[k];
}
```

## Remedy

Ask for fewer blocks on each multiprocessor, or keep fewer values alive at once.

## Fix safety

"Relax" drops the minimum number of blocks, or `max_registers`. Results stay the same. Occupancy may fall, so
measure it. Without a cap a large block may no longer fit, so that fix is in the fix-all only if every launch's block
is certain.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.kernel import Related
from kernelsight.model.text import Span
from kernelsight.rules.support import written

NAME = "register-spill"
WARNING_BYTES = 64
_BALANCED = r"(?:[^()]|\((?:[^()]|\([^()]*\))*\))*"
_CAP = rf"__(?:launch_bounds|maxnreg)__\s*\({_BALANCED}\)|(?:max_registers|launch_bounds)\s*=\s*(?:\([^()]*\)|\w+)"


def _blocks_are_known(subject: Subject) -> bool:
    """Then the compile of the fix shows whether each launch still fits."""
    places, unfollowed = subject.can.callers.uses if subject.can.callers else ((), "")
    certain = (place.launches and all(each.proved.block for each in place.launches) for place in places)
    return bool(places) and not unfollowed and all(certain)


def _relaxed(subject: Subject, cap: Span) -> tuple[Proposal, ...]:
    if cap.text.startswith(("max_registers", "__maxnreg__")):
        after = re.compile(r"\s*,?\s*").match(cap.source.plain, cap.end)
        whole = Span(cap.source, cap.start, after.end() if after else cap.end)
        safe = _blocks_are_known(subject)
        assumes = "" if safe else "needs blocks that fit these registers"
        return (Proposal("Drop the cap on registers", (whole.replace(""),), assumes, safe=safe),)
    if minimum := re.search(r"\((?:[^(),]|\([^()]*\))*(,.*)\)$", cap.text, re.DOTALL):
        rest = Span(cap.source, cap.start + minimum.start(1), cap.start + minimum.end(1))
        return (Proposal("Relax the launch bounds", (rest.replace(""),)),)
    return ()


def check(subject: Subject) -> Iterator[Finding]:
    kernel = subject.kernel
    if not kernel.binary or not kernel.listing or not (resources := kernel.binary.resources).spill_stores:
        return
    source = kernel.span.source
    lines = Counter(
        next((place.line for place in each.places if place.path == source.path), None)
        for each in kernel.listing.instructions
        if each.spill
    )
    related = tuple(
        Related(source.line_span(line), f"{amount} spill instruction{'s' * (amount > 1)} on this line")
        for line, amount in lines.most_common(4)
        if line is not None
    )
    cap = written(subject, _CAP) if resources.registers < 254 else None
    if cap:
        cause = f"`{' '.join(cap.text.split())}` caps the kernel at {resources.registers} registers"
    elif resources.registers >= 254:
        cause = "The kernel needs more than the 255 registers that a thread can have"
    else:
        cause = f"The kernel is held to {resources.registers} registers, by a compiler flag or by ptxas's own choice"
    yield Finding(
        NAME,
        "warning" if resources.spill_stores >= WARNING_BYTES else "information",
        cap or kernel.span,
        f"{cause}, so it spills: {resources.spill_stores:,} bytes stored and {resources.spill_loads:,} loaded "
        "per thread.",
        related,
        proposals=_relaxed(subject, cap) if cap else (),
    )
