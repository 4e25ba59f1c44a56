"""nvcc or ptxas warns of a kernel's code, or of a device function that it calls.

## Why it matters

Some of these warnings mean that the kernel does not do what it says. A call of a host function from a
`__host__ __device__` one is dropped, with all that depends on it. Others cost speed: ptxas may serialize `wgmma`
instructions, or ignore launch bounds or `setmaxnreg`. In a build's log they are easily missed.

Those that tell of wrong results or lost speed are warnings, and the rest are information. Warnings of host code are
not shown, nor are those of unused names, which [dead-code](dead-code.md) judges by what they cost.

## Example

```cuda
float gain(float v) { return 2.0f * v; }
__host__ __device__ float louder(float v) { return gain(v) + 1.0f; }

__global__ void amplify(float* samples) { samples[threadIdx.x] = louder(samples[threadIdx.x]); }
```

## Remedy

It depends on the warning. Here, make the function one for the device too. nvcc's `--diag-suppress` flag and its
`#pragma nv_diag_suppress` silence a warning by its number.

```cuda
__host__ __device__ float gain(float v) { return 2.0f * v; }
__host__ __device__ float louder(float v) { return gain(v) + 1.0f; }

__global__ void amplify(float* samples) { samples[threadIdx.x] = louder(samples[threadIdx.x]); }
```

## Fix safety

There is no automatic fix.
"""

from __future__ import annotations

from collections.abc import Iterator

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding, Severity
from kernelsight.model.kernel import CompilerWarning
from kernelsight.rules.support import written

NAME = "compiler-warning"

_DROPPED_CALLS = {20011, 20013, 20014, 20015}
_WRONG_RESULTS = {
    39: "division by zero", 61: "an integer overflows", 62: "a negative shift", 63: "too large a shift",
    69: "a constant is truncated", 175: "a subscript is out of range", 179: "a remainder by zero",
    181: "printf's argument does not fit its format", 224: "printf lacks an argument", 549: "a variable is not set",
    940: "no value is returned", 1056: "a local's address is returned", 20091: "a device variable is read on the host",
    20094: "a host variable is read", 20096: "a host variable is written",
}  # fmt: skip


def _severity(warning: CompilerWarning) -> Severity:
    if warning.tool == "ptxas":
        return "warning" if warning.costs_speed else "information"
    return "warning" if warning.number in _DROPPED_CALLS or warning.number in _WRONG_RESULTS else "information"


def check(subject: Subject) -> Iterator[Finding]:
    for warning in subject.kernel.warnings:
        instruction = written(subject, rf"\b{warning.about}\b") if warning.about else None
        span = warning.span or instruction or subject.kernel.span
        number = f" #{warning.number}" if warning.number and warning.tool == "nvcc" else ""
        message = f"{warning.tool} warns{number}: {warning.message}"
        if warning.tool == "nvcc" and warning.number in _DROPPED_CALLS:
            message += " Where the device reaches this call it is dropped, with all that depends on it."
        yield Finding(NAME, _severity(warning), span, message)
