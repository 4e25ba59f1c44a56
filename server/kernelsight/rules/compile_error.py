"""The compiler rejects the kernel, and no other rule knows the cause.

## Why it matters

The launch would fail in the same way, later and with a longer message. The error is shown at the expression, in
the file as you wrote it: inside a CuPy string, at the `#include` of a header, or at the call of a device function.

## Example

```python
import cupy as cp

source = '''
#include <math.h>
extern "C" __global__ void root(float* x) { x[threadIdx.x] = sqrtf(x[threadIdx.x]); }
'''
root = cp.RawKernel(source, "root")
```

## Remedy

It depends on the error. Here, NVRTC has no host headers, and its maths functions need none.

## Fix safety

"Drop the host header" removes the includes of C headers from CuPy source. It is offered only if the kernel then
compiles.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial

from kernelsight.frontends.api import Subject, required
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Problem
from kernelsight.rules.support import propose

NAME = "compile-error"
_C_HEADERS = "math|stdio|stdlib|string|assert|stddef|stdint|float|limits|time"
_HOST_HEADER = rf'[<"](?:(?:{_C_HEADERS})\.h|c(?:{_C_HEADERS})|iostream|vector|algorithm)[>"]'


def check(subject: Subject) -> Iterator[Finding]:
    if not (headers := subject.can.no_host_headers):
        return
    for problem in subject.problems:
        if re.fullmatch(_HOST_HEADER, problem.span.text):
            lines = headers.drop_includes(_HOST_HEADER)
            fix = propose("Drop the host header" + "s" * (len(lines) > 1), partial(required, lines))
            message = (
                f"NVRTC has no host headers such as `{problem.span.text[1:-1]}`. Its maths functions and `printf` "
                "need none."
            )
            yield Finding(NAME, "error", problem.span, message, explains=(problem,), proposals=(fix,))


def unexplained(problems: Iterable[Problem], findings: Iterable[Finding]) -> Iterator[Finding]:
    explained = {problem for finding in findings for problem in finding.explains}
    for problem in problems:
        if problem not in explained:
            yield Finding(NAME, "error", problem.span, problem.message, problem.related)
