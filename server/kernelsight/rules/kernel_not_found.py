"""Python asks for a kernel by a name that the compiled module does not have.

## Why it matters

C++ mangles a kernel's name unless it is `extern "C"`, and the driver's `NOT_FOUND` comes only at the first launch.
A template, or any mangled kernel, can be looked up only by an entry of `name_expressions`.

A name that is not [certain](../host-code.md), or whose failure a handler catches, gets no finding. One that is asked
for under a run-time condition gets a warning.

## Example

```python
import cupy as cp

clear = cp.RawKernel("__global__ void clear(float* x) { x[threadIdx.x] = 0; }", "clear")
```

## Remedy

Add `extern "C"`, correct the name, or list it in `name_expressions`.

## Fix safety

Both fixes change only a name.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from functools import partial

from kernelsight.frontends.api import Subject, required
from kernelsight.model.findings import Finding, Severity
from kernelsight.rules.support import in_file, propose

NAME = "kernel-not-found"


def check(subject: Subject) -> Iterator[Finding]:
    lookup, kernel = subject.can.named_lookup, subject.kernel
    if not lookup or subject.problems:
        return
    asked, names, listed, template = lookup.module_names()
    entries = re.findall(r"\.entry\s+([\w$]+)", kernel.binary.ptx) if kernel.binary else []
    if listed is None or not (entries if kernel.binary else template):
        return
    for name, call, certain in asked:
        if name in entries or name in listed:
            continue
        base = name.partition("<")[0].rpartition("::")[2].strip()
        meant = base if base in names else next(iter(difflib.get_close_matches(base, names, 1)), None)
        if kernel.name != (meant or names[0]) or (meant != base and not kernel.binary):
            continue
        span = in_file(subject, name.locate(0, len(name)), call)
        severity: Severity = "error" if certain else "warning"
        if meant == base and (template or listed):
            yield Finding(NAME, severity, span, f"`{name}` has a mangled name, and is not in `name_expressions`.")
        elif meant == base:
            fix = propose('Add extern "C"', lookup.unmangle)
            message = f'`{name}` is not `extern "C"`, so the module knows it only by its mangled name.'
            yield Finding(NAME, severity, span, message, proposals=(fix,))
        else:
            fixes = [propose(f"Ask for {meant}", partial(required, [name.edit(0, len(name), meant)]))] if meant else []
            hint = f"Did you mean `{meant}`?" if meant else f"It has {', '.join(f'`{each}`' for each in names[:8])}."
            yield Finding(NAME, severity, span, f"The source has no kernel `{name}`. {hint}", proposals=tuple(fixes))
