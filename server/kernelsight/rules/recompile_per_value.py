"""A value that varies at run time is baked into the kernel, so each new value is a new compile.

## Why it matters

A compile takes from a tenth of a second to many seconds, and a launch takes microseconds. The value is formatted
into CuPy source, or captured by a numba kernel from its factory. It is a warning where the file is seen to make
the kernel with three values or more, and information where the value is an argument of an unknown caller.

Type names, values that size an array, and factories that are memoised (by a decorator or a dictionary) are taken
as meant.

numba also compiles a kernel again each time its `def` runs, even with the same values. That is a warning where the
function that holds it is called three times or in a loop, and information where the function launches the kernel
itself and has no caller in view.

## Example

```python
import cupy as cp


def shift(x, by):
    source = f'extern "C" __global__ void shift(int* x) {{ x[threadIdx.x] += {by}; }}'
    cp.RawKernel(source, "shift")((1,), (32,), (x,))


x = cp.zeros(32, dtype=cp.int32)
for step in range(100):
    shift(x, step)
```

## Remedy

Pass the value as an argument. Define a numba kernel at the top level, or memoise its factory.

## Fix safety

The fix adds the parameter and updates every launch; a numba kernel also moves out of its factory. A launch passes
the number that was formatted in, rounded as the format rounded it. It is in the fix-all where one type is proved to
hold every value with the same results. [Runtime parameters](../runtime-parameters.md) has the other cases.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from kernelsight.frontends.api import RefusedError, Subject
from kernelsight.frontends.parameters import check_free
from kernelsight.model.findings import Finding
from kernelsight.model.tree import Function, Node
from kernelsight.rules.support import in_file, parameters, propose

NAME = "recompile-per-value"
MANY = 3
_HOW = {"formatted": "is formatted into the source", "captured": "is frozen into the kernel by its factory"}


def _must_stay(program: Function, uses: Collection[Node]) -> bool:
    try:
        check_free(program, uses)
    except RefusedError:
        return True
    return False


def _values(subject: Subject, program: Function) -> Iterator[Finding]:
    baking = subject.can.baked_values
    for baked in baking.baked_values(program) if baking else ():
        known = sum(each is not None for each in baked.values)
        open_ended = None in baked.values and subject.kernel.value_source == "known"
        if baked.meant or not (known >= MANY or (open_ended and baked.in_function)) or _must_stay(program, baked.uses):
            continue
        fix = parameters.of_baked(baked)
        span, what = in_file(subject, baked.span), f"`{baked.name}` {_HOW[baked.how]}"
        if known >= MANY:
            seen = f"at least {known}" if open_ended else str(known)
            message = f"{what}, so each value is a new compile: this file makes {seen}."
            yield Finding(NAME, "warning", span, message, proposals=(fix,))
        else:
            yield Finding(NAME, "information", span, f"{what}, so each new value is a new compile.", proposals=(fix,))


def _defined_again(subject: Subject, program: Function) -> Finding | None:
    made = subject.can.redefinitions and subject.can.redefinitions.redefinition(program)
    if not made or not (made.times >= MANY or made.in_loop or made.has_unseen_callers):
        return None
    name = subject.kernel.name
    message = f"`{name}` is defined inside `{made.function}`, so each call of that compiles it again"
    fix = propose(f"Define {name} once, outside {made.function}", made.hoist)
    if made.has_unseen_callers:
        return Finding(NAME, "information", subject.kernel.span, f"{message}.", proposals=(fix,))
    seen = "it is called in a loop" if made.in_loop else f"it is called {made.times} times"
    return Finding(NAME, "warning", subject.kernel.span, f"{message}: {seen}.", proposals=(fix,))


def check(subject: Subject) -> Iterator[Finding]:
    if not subject.kernel.binary or not (program := subject.program):
        return
    found, again = list(_values(subject, program)), _defined_again(subject, program)
    if again and not any(each.serious for each in found) and (again.serious or not found):
        found = [again]
    yield from found
