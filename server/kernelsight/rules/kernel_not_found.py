"""CuPy is asked for a kernel by a name that the compiled module does not have.

## Why it matters

C++ mangles a kernel's name unless it is `extern "C"`, and the driver's `NOT_FOUND` comes only at the first launch.
A template, or any mangled kernel, can be looked up only by an entry of `name_expressions`.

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
from kernelsight.frontends.cupy.edits import CupyDialect
from kernelsight.launches.python.operators import items
from kernelsight.model.findings import Finding
from kernelsight.model.mapped import MappedText
from kernelsight.rules.support import in_file, propose

NAME = "kernel-not-found"


def check(subject: Subject) -> Iterator[Finding]:
    dialect, kernel = subject.dialect, subject.kernel
    if not isinstance(dialect, CupyDialect) or subject.problems or not (kernel.binary or dialect.kernel.template):
        return
    host, declared = dialect.host, dialect.kernel
    listed = items(host.made[0].keywords.get("name_expressions") or ())
    entries = re.findall(r"\.entry\s+([\w$]+)", kernel.binary.ptx) if kernel.binary else []
    names = list(dict.fromkeys(each.name for each in dialect.unit.declarations.kernels))
    for name, call in host.lookups(host.made):
        if (
            listed is None
            or not isinstance(name, str)
            or name in entries
            or name in listed
            or (kernel.binary and not entries)
        ):
            continue
        base = name.partition("<")[0].rpartition("::")[2].strip()
        meant = base if base in names else next(iter(difflib.get_close_matches(base, names, 1)), None)
        if kernel.name != (meant or names[0]) or (meant != base and not kernel.binary):
            continue
        text = name if isinstance(name, MappedText) else MappedText(name)
        span = in_file(subject, text.locate(0, len(text)), call.span)
        if meant == base and (declared.template or listed):
            yield Finding(NAME, "error", span, f"`{name}` has a mangled name, and is not in `name_expressions`.")
        elif meant == base:
            start = declared.outer.start_byte
            fix = propose('Add extern "C"', partial(required, [declared.unit.edit(start, start, 'extern "C" ')]))
            message = f'`{name}` is not `extern "C"`, so the module knows it only by its mangled name.'
            yield Finding(NAME, "error", span, message, proposals=(fix,))
        else:
            fixes = [propose(f"Ask for {meant}", partial(required, [text.edit(0, len(text), meant)]))] if meant else []
            hint = f"Did you mean `{meant}`?" if meant else f"It has {', '.join(f'`{each}`' for each in names[:8])}."
            yield Finding(NAME, "error", span, f"The source has no kernel `{name}`. {hint}", proposals=tuple(fixes))
