"""A value that varies at run time is baked into the kernel, so each new value is a new compile.

## Why it matters

A compile takes from a tenth of a second to many seconds, and a launch takes microseconds. The value is formatted
into CuPy source, or captured by a numba kernel from its factory. It is a warning where the file is seen to make
the kernel with three values or more, and information where the value is an argument of an unknown caller.

Type names, values that size an array, and factories that are memoised (by a decorator or a dictionary) are taken
as meant.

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

Pass the value as an argument.

## Fix safety

The fix adds the parameter and updates the launches; a numba kernel also moves out of its factory. Where the format
rounded the value, as `{gain:.3f}` does, the fix drops that rounding and is marked as changing results.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from functools import partial

from kernelsight.frontends.api import RefusedError, Subject
from kernelsight.frontends.cupy.edits import CupyDialect
from kernelsight.frontends.cupy.holes import holes, values_at
from kernelsight.frontends.numba.edits import NumbaDialect
from kernelsight.frontends.parameters import check_free, uses_of
from kernelsight.launches.python.calls import MEMOISERS
from kernelsight.launches.python.values import Scope
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.text import Span
from kernelsight.model.tree import Function, Node
from kernelsight.rules.support import in_file, own_span, propose

NAME = "recompile-per-value"
MANY = 3


def _is_memoised(scope: Scope) -> bool:
    """By a decorator, or by a test of whether a dictionary has the key."""
    functions = [each.function for each in scope.chain() if each.function]
    tests = (node for function in functions for node in ast.walk(function.node))
    return any(function.marks & MEMOISERS for function in functions) or any(
        isinstance(node, ast.NotIn | ast.In)
        or getattr(node, "attr", "") in ("get", "setdefault")
        or getattr(node, "id", "") == "KeyError"
        for node in tests
    )


def _must_stay(program: Function, uses: Collection[Node]) -> bool:
    try:
        check_free(program, uses)
    except RefusedError:
        return True
    return False


def _finding(span: Span, what: str, values: Collection[object], looped: bool, fix: Proposal) -> Iterator[Finding]:
    known = [each for each in values if each is not None]
    if len(known) >= MANY:
        seen = f"at least {len(known)}" if None in values else str(len(known))
        yield Finding(
            NAME, "warning", span, f"{what}, so each value is a new compile: this file makes {seen}.", proposals=(fix,)
        )
    elif None in values and looped:
        yield Finding(NAME, "information", span, f"{what}, so each new value is a new compile.", proposals=(fix,))


def _formatted(subject: Subject, dialect: CupyDialect, program: Function) -> Iterator[Finding]:
    host = dialect.host
    scope, made = host.site.scope, host.constructions
    if scope is None or _is_memoised(scope):
        return
    # At the top level, a loop that makes kernels and launches none is a table of specialisations.
    if scope.function is None and len(host.launches(dialect.kernel.name)) < MANY:
        return
    for hole in holes(program):
        if not _must_stay(program, hole.uses):
            fix = propose(
                f"Make {hole.span.text} a runtime parameter",
                partial(dialect.pass_hole, program, hole),
                changes_results=hole.rounds,
            )
            what = f"`{hole.span.text}` is formatted into the source"
            yield from _finding(
                in_file(subject, hole.span), what, values_at(hole.span, made), scope.function is not None, fix
            )


def _captured(subject: Subject, dialect: NumbaDialect, program: Function) -> Iterator[Finding]:
    for constant in dict.fromkeys(
        node.variable for node in program.nodes() if node.variable and node.value is not None
    ):
        found, uses = dialect.closure_values(constant), uses_of(program, [constant])
        if constant.role == "global" and found and not _is_memoised(found[1]) and not _must_stay(program, uses):
            values = {each if isinstance(each, int | float) else None for each in found[0]}
            fix = propose(
                f"Make {constant.name} a runtime parameter", partial(dialect.out_of_factory, program, constant)
            )
            yield from _finding(
                own_span(subject, uses[0]),
                f"`{constant.name}` is frozen into the kernel by its factory",
                values,
                True,
                fix,
            )


def check(subject: Subject) -> Iterator[Finding]:
    if isinstance(subject.dialect, CupyDialect) and subject.kernel.binary and (program := subject.program):
        yield from _formatted(subject, subject.dialect, program)
    elif isinstance(subject.dialect, NumbaDialect) and subject.kernel.binary and (program := subject.program):
        yield from _captured(subject, subject.dialect, program)
