"""A compile-time constant makes the compiler expand a great deal of code.

## Why it matters

Compile time grows faster than the code: unrolling 256, 1,024 and 4,096 trips of a small loop takes about 1, 10 and
60 seconds. An explosion is defined by size, so a file that is only slow through its headers is not reported.

| Cause | Reported from | Not compiled from |
|---|---|---|
| `#pragma unroll` | 8,000 operations, as the optimiser estimates them | 16,000 |
| The same with a barrier or a shuffle in the loop, which compiles far sooner | 8,000 instructions as well | |
| A global tuple that numba indexes at run time | 128 entries | 4,000 |
| A global array in numba | 64 KiB, the size of constant memory | |
| A numba device function called with different integer literals, each a compile of its own | 32 variants | |
| Device functions that are inlined into each other | 256 copies of one, and 8,000 instructions | |
| The same under numba's `inline="always"` | 32 copies of one | 256 |

A template's other instantiations keep their counts: they are compiled without the one that explodes.

## Example

```cuda
constexpr int TERMS = 2500;

__global__ void series(const float* terms, float* out) {
    float sum = 0.0f;
#pragma unroll
    for (int k = 0; k < TERMS; ++k) sum = sum * terms[k] + terms[k + threadIdx.x];
    out[threadIdx.x] = sum;
}
```

## Remedy

Pass the size, or the table, at run time; or bound the unrolling, as in `#pragma unroll 8`.

## Fix safety

The fixes keep the results. A table is copied to the device at each launch, so move that copy out of a loop.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import prod

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding, Proposal, Severity
from kernelsight.model.kernel import MemoryLimit, Related
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.rules.support import own_span, parameters, quote
from kernelsight.syntax import flow
from kernelsight.syntax.cpp.library import SYNCHRONISES

NAME = "compile-explosion"
UNROLLED_SIZE = 8000
"""The unroll probe's estimate from which a loop is reported."""
TABLE_ENTRIES = 128
"""numba selects from a tuple with about twelve instructions for each entry."""
CONSTANT_BYTES = 64 * 1024
LITERAL_VARIANTS = 32
INLINED_COPIES = 256
FORCED_COPIES = 32
BOUNDED_UNROLL = 8


def _bounded(loop: Node) -> tuple[Proposal, ...]:
    edit = loop.detail.replace(f"#pragma unroll {BOUNDED_UNROLL}") if loop.detail else None
    return (Proposal(f"Unroll by {BOUNDED_UNROLL} only", (edit,)),) if edit else ()


def _defined(constant: Variable | None) -> tuple[Related, ...]:
    span = constant.declaration.span if constant and constant.declaration else None
    return (Related(span, f"`{constant.name}` is defined here"),) if constant and span else ()


def _constant_behind(loop: Node) -> Variable | None:
    """The largest named constant that the loop's bound comes from; of equal ones, the first to be given."""
    bound = flow.loop_bound(loop)
    named = [node.variable for node in (flow.origins(bound) if bound else ()) if node.variable and node.value]
    return max(
        (each for each in reversed(named) if each.role != "local"), key=lambda each: each.value or 0, default=None
    )


def _loops(subject: Subject, program: Function) -> Iterator[Finding]:
    kernel = subject.kernel
    sizes = {
        each.place: each.amount for each in sorted(kernel.loops, key=lambda r: r.amount) if each.kind == "too large"
    }
    for loop in program.nodes():
        size = sizes.get(loop.span.place, 0) if loop.kind == "loop" and loop.span else 0
        if size < UNROLLED_SIZE:
            continue
        least = UNROLLED_SIZE if SYNCHRONISES.search(loop.text) else UNROLLED_SIZE // 8
        if kernel.binary and kernel.binary.instructions < least:
            continue
        # In a nest, the loop with the most trips is the one to make dynamic.
        widest = max(
            (n for n in loop.walk() if n.kind == "loop" and (n.detail or n is loop)),
            key=lambda n: flow.trip_count(n) or 0,
        )
        constant, trips = _constant_behind(widest), flow.trip_count(widest)
        cause = f"`{constant.name}` is {constant.value} at compile time, so " if constant else ""
        copies = f"asks for {trips:,} copies of this loop" if trips else "expands this loop in full"
        result = (
            f"the kernel has {kernel.binary.instructions:,} instructions"
            if kernel.binary
            else f"about {size:,} operations, which would take minutes to compile"
        )
        yield Finding(
            NAME,
            "warning",
            own_span(subject, flow.loop_bound(widest) or widest),
            f"{cause}`#pragma unroll` {copies}: {result}. With a run-time bound it stays a loop.",
            _defined(constant),
            proposals=(*([parameters.of_constant(subject, program, constant)] if constant else ()), *_bounded(widest)),
        )


def _tables(subject: Subject, program: Function) -> Iterator[Finding]:
    kernel, seen = subject.kernel, set()
    for node in program.nodes():
        table = flow.root_variable(node) if node.kind == "index" else None
        if table is None or table.role != "global" or not table.shape or table in seen:
            continue
        entries = prod(extent or 0 for extent in table.shape)
        size = entries * (table.type.element.bits // 8 if table.type.element else 0)
        at_line = len(kernel.listing.at(node.places)) if kernel.listing else None
        overflow = tuple(
            p for p in subject.problems if isinstance(p.cause, MemoryLimit) and p.cause.space == "constant"
        )
        if (
            table.type.kind == "tuple"
            and entries >= TABLE_ENTRIES
            and any(i.value is None for i in node.children[1:] or [node])
        ):
            if at_line is not None and at_line < entries:
                continue
            cost = f": {at_line:,} instructions on this line" if at_line else ""
            message = (
                f"`{table.name}` is a tuple of {entries:,} entries that is frozen into the kernel, so {quote(node)} "
                f"becomes a branch for each entry{cost}. As an array argument it is one load."
            )
        elif size > CONSTANT_BYTES and overflow:
            message = (
                f"`{table.name}` is a global array, so its {size:,} bytes are frozen into constant memory, "
                f"which holds {CONSTANT_BYTES:,}. Pass it as an argument."
            )
        else:
            continue
        seen.add(table)
        explains = overflow if table.type.kind == "array" else ()
        proposals = (parameters.of_constant(subject, program, table),)
        severity: Severity = "error" if explains else "warning"
        yield Finding(
            NAME, severity, own_span(subject, node), message, _defined(table), explains=explains, proposals=proposals
        )


def _inlining(subject: Subject, program: Function) -> Iterator[Finding]:
    copies, binary = flow.inlined_copies(program), subject.kernel.binary
    most = max(copies, key=lambda function: copies[function])
    inlining = subject.can.forced_inlining
    forced = {function: span for function in copies if inlining and (span := inlining.forced_inline(function))}
    by_numba = most in forced and copies[most] >= FORCED_COPIES
    if by_numba or (copies[most] >= INLINED_COPIES and binary and binary.instructions >= UNROLLED_SIZE):
        size = f": the kernel has {binary.instructions:,} instructions" if binary else ""
        cause = '`inline="always"`' if by_numba else "Inlining"
        message = f"{cause} makes {copies[most]:,} copies of `{most.name}`, as each level multiplies them{size}."
        fix = Proposal("Leave inlining to the compiler", tuple(span.replace('"never"') for span in forced.values()))
        yield Finding(NAME, "warning", own_span(subject, most.calls[0]), message, proposals=(fix,) * bool(forced))


def _literal_calls(subject: Subject, program: Function) -> Iterator[Finding]:
    for function in program.reached():
        variants = {
            tuple(n.value if isinstance(n.value, int) else None for n in call.children) for call in function.calls
        }
        declared = re.match(r"@[^@]*jit\(\s*[\"'(\[]", function.definition.text)
        if len(variants) >= LITERAL_VARIANTS and not declared:
            message = (
                f"numba compiles `{function.name}` once for each integer literal that it is called with: "
                f"{len(variants)} times here. Call it in a loop, or give it a signature."
            )
            yield Finding(NAME, "warning", own_span(subject, function.calls[0]), message)


def check(subject: Subject) -> Iterator[Finding]:
    if subject.dialect and (program := subject.program):
        for cause in (_tables, _literal_calls) if subject.dialect.language == "python" else (_loops,):
            yield from cause(subject, program)
        yield from _inlining(subject, program)
