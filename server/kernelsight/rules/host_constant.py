"""Device code reads a constant table that exists only on the host.

## Why it matters

A `constexpr` array can be read on the device only inside a constant expression. Unrolling a loop folds its counter
to constants, but does not make it a constant expression. nvcc either rejects the read or, through a `constexpr`
function under `--expt-relaxed-constexpr`, compiles it to a trap without a word.

## Example

```cuda
constexpr float WEIGHTS[3] = {1, 2, 1};

__global__ void blur(const float* in, float* out) {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 3; ++k) sum += WEIGHTS[k] * in[threadIdx.x + k];
    out[threadIdx.x] = sum;
}
```

## Remedy

At namespace scope, declare the table `__device__ constexpr`. A static member cannot be `__device__`: make it a
`constexpr` local of the function that reads it.

## Fix safety

The fix does one of these two. The table's values stay the same.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import HostOnly, Related
from kernelsight.rules.support import own_span, propose, quote
from kernelsight.syntax import flow

NAME = "host-constant"


def check(subject: Subject) -> Iterator[Finding]:
    tables, listing = subject.can.device_tables, subject.kernel.listing
    traps = listing and any(each.opcode == "BPT.TRAP" for each in listing.instructions)
    if not tables or not (traps or subject.problems) or not (program := subject.program):
        return
    seen = set()
    for function in program.reached():
        for node in function.body.walk():
            table = node.variable
            if table is None or table.role != "global" or table in seen or table.value is not None:
                continue
            if not table.qualifiers & {"constexpr", "const"} or table.qualifiers & {
                "__device__",
                "__constant__",
                "__managed__",
            }:
                continue
            read = (
                node.parent if node.parent and node.parent.kind == "index" and node.parent.children[0] is node else node
            )
            causes = HostOnly("variable", table.name), HostOnly("function", function.name)
            rejected = tuple(problem for problem in subject.problems if problem.cause in causes)
            silent = (
                traps
                and "constexpr" in function.definition.text.partition("(")[0]
                and table.shape
                and read.children[-1:]
                and read.children[-1].value is None
            )
            if not rejected and not silent:
                continue
            seen.add(table)
            unrolled = any(
                n.variable and any(map(flow.in_loop_header, n.variable.sources))
                for i in read.children[1:]
                for n in flow.origins(i)
            )
            message = (
                f"`{table.name}` is host data, and {quote(read)} reads it on the device outside a constant expression"
            )
            message += ": the compiler is silent, and the read is a trap." if silent else "."
            message += " Unrolling the loop does not make its counter one." if unrolled else ""
            declared = table.declaration.span if table.declaration else None
            yield Finding(
                NAME,
                "error",
                own_span(subject, read),
                message,
                (Related(declared, f"`{table.name}` is defined here"),) if declared else (),
                explains=rejected,
                proposals=(
                    propose(
                        f"Make {table.name} a device constant", partial(tables.device_table, table, node, function)
                    ),
                ),
            )
