"""A wide access, such as that of a `float4`, is at an address that is no multiple of its width.

## Why it matters

The GPU ends the launch with `misaligned address`, and the whole context is lost. It mostly comes from reading rows as
vectors where a row's length is no multiple of the vector's. Where the [dry run](../dry-run.md) does not know how an
array itself starts, it reports only accesses that cannot all be aligned.

## Example

```cuda
__global__ void clear_rows(float* image, int width) {
    float2* pairs = reinterpret_cast<float2*>(image + blockIdx.x * width);
    pairs[threadIdx.x] = make_float2(0.0f, 0.0f);
}

void run(float* image) { clear_rows<<<480, 64>>>(image, 129); }
```

## Remedy

Pad the rows to a multiple of the vector, as `cudaMallocPitch` does, or read them one element at a time.

```cuda
__global__ void clear_rows(float* image, int width) {
    float2* pairs = reinterpret_cast<float2*>(image + blockIdx.x * width);
    pairs[threadIdx.x] = make_float2(0.0f, 0.0f);
}

void run(float* image) { clear_rows<<<480, 64>>>(image, 130); }
```

## Fix safety

There is no automatic fix.
"""

from __future__ import annotations

from collections.abc import Iterator

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding
from kernelsight.rules.support.witnesses import VERBS, Witness, of_every_launch

NAME = "misaligned-access"


def _check(witness: Witness) -> Iterator[Finding]:
    for memory, fault in {each.memory: each for each in reversed(witness.faults("misaligned"))}.items():
        assert memory
        event = fault.first
        message = (
            f"{witness.thread(event)} {VERBS[event.action]} {event.width} bytes at {witness.element(memory, event)}, "
            f"which is {event.offset % event.width} bytes past a multiple of {event.width}. The launch will fail."
        )
        yield witness.finding(NAME, fault, witness.span(memory, event.mark, event.action), message)


def check(subject: Subject) -> Iterator[Finding]:
    return of_every_launch(subject, _check)
