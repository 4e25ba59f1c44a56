"""The kernel passes a limit that you set for it.

## Why it matters

A small edit can cost a tuned kernel half its occupancy and still give the right results, so that no test notices.
A budget holds the kernel to its figures, in the editor and in CI.

A `kernelsight: budget` comment above the kernel gives any of `registers`, `instructions`, `spill_bytes`,
`stack_bytes` and `shared_bytes`, each the most allowed, and `occupancy`, the least in percent. The setting `budgets`
gives the same by pattern, and a comment overrides it. Every instantiation must keep each limit, and the worst is named.

## Example

```cuda
// kernelsight: budget registers=16 spill_bytes=0
__global__ void weigh(const float* a, float* out, int steps) {
    float sums[24] = {};
    for (int s = 0; s < steps; ++s)
#pragma unroll
        for (int k = 0; k < 24; ++k) sums[k] += a[s * 24 + k] * a[threadIdx.x];
#pragma unroll
    for (int k = 0; k < 24; ++k) out[k * 256 + threadIdx.x] = sums[k];
}
```

## Remedy

`kernelsight diff` shows the lines whose instructions have grown since a commit. If that is wanted, raise the budget.

## Fix safety

There is no automatic fix.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from kernelsight.binary.figures import assumptions, block_of, figures_of
from kernelsight.frontends.api import Subject
from kernelsight.model.budgets import UNITS, read_limits
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Related
from kernelsight.model.text import Span
from kernelsight.syntax import directives

NAME = "over-budget"
_ENTRY = r"(\w+)\s*=\s*([0-9]{1,9})%?(?:[\s,]+|$)"


def _limits(comment: Span) -> dict[str, int]:
    """Raises ValueError."""
    text = re.split(r"#|//", comment.text)[0]  # a remark may follow
    if not re.fullmatch(f"(?:{_ENTRY})+", text):
        raise ValueError("write it as `registers=64 spill_bytes=0 occupancy=50`")
    return read_limits({name: int(value) for name, value in re.findall(_ENTRY, text)})


def check(subject: Subject) -> Iterator[Finding]:
    kernel, limits, related = subject.kernel, dict(subject.budget), []
    for comment in directives.of_kernel(kernel, "budget"):
        try:
            limits |= _limits(comment)
            related.append(Related(comment, "The budget"))
        except ValueError as error:
            yield Finding(NAME, "warning", comment, f"This budget cannot be read, and so is not checked: {error}.")
    if not limits or not (figures := figures_of(kernel)):
        return
    for name, limit in limits.items():
        amount = getattr(figures, name)
        if amount is None:
            continue
        if name == "occupancy":
            over, text = limit - amount, f"{amount}{UNITS[name]}{assumptions(block_of(kernel))} (at least {limit}%)"
        else:
            over, text = amount - limit, f"{amount:,}{UNITS[name]} (at most {limit:,})"
        if over > 0:
            message = f"`{kernel.label}` is over its budget: {text}."
            yield Finding(NAME, "warning", kernel.span, message, tuple(related), aspect=name, excess=over)
