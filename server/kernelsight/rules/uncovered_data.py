"""The grid is smaller than the bounds that the kernel itself tests, so a part of the data gets no thread.

## Why it matters

Nothing fails: the rest of the output just keeps its old values. It comes from a grid that is rounded down, fixed in
size, or has its axes swapped. The [dry run](../dry-run.md) also runs a block beyond each edge of the grid. It is a
finding if that block passes the kernel's tests and reaches new elements, and a later block does not.

A kernel that reads the grid's size, as a grid-stride loop does, is left alone. So is one that is launched several
times on the same array with different arguments, each of which may do a part.

## Example

```cuda
__global__ void reset(int* count, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) count[i] = 0;
}

void run(int* count) {
    const int n = 70000;
    reset<<<n / 256, 256>>>(count, n);
}
```

## Remedy

Round the number of blocks up, on each axis, or loop with the grid's stride.

## Fix safety

The new grid is written in terms of the launch's own arguments where the kernel's bound is made of them. It
changes results, so it is not in the fix-all.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from kernelsight.frontends.api import Subject, ThreadEdits
from kernelsight.model.dry_run import Fault
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Launch, Related
from kernelsight.model.tree import Node
from kernelsight.rules.support import in_file, propose
from kernelsight.rules.support.witnesses import VERBS, Witness, of_every_launch
from kernelsight.syntax import flow

NAME = "uncovered-data"
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def _on_host(witness: Witness, node: Node) -> tuple[str, int] | None:
    """A bound in the kernel as host code can write it at the launch, and its value."""
    program = witness.subject.program
    passed = dict(zip(program.parameters if program else (), witness.launch.arguments or (), strict=False))
    if node.kind == "number" and isinstance(node.value, int):
        return str(node.value), node.value
    if node.kind == "binary" and node.op in _ARITHMETIC:
        a, b = (_on_host(witness, each) for each in node.children)
        return (f"({a[0]} {node.op} {b[0]})", _ARITHMETIC[node.op](a[1], b[1])) if a and b else None
    variable = next((each.variable for each in node.walk() if each.variable), None)
    if variable not in passed:
        is_alias = node.kind == "name" and variable and len(variable.sources) == 1 and variable.role == "local"
        return _on_host(witness, flow.inputs(node)[0]) if is_alias else None
    argument = passed[variable]
    name = re.sub(r"^[\w.]*int\d+\((.*)\)$", r"\1", argument.span.text if argument.span else "")
    if not name.replace(".", "_").isidentifier() or any(map(flow.is_target, variable.uses)):
        return None
    if node.kind == "name":
        return (name, argument.bounds[0]) if argument.is_scalar and argument.bounds else None
    if not flow.is_shape(node) or not argument.shape:
        return None
    if node.op == "size" and len(argument.shape) > 1:
        return (f"{name}.size", argument.size) if argument.size and argument.library != "torch" else None
    axis = int(node.children[1].value or 0) if node.kind == "index" else 0
    return (f"{name}.shape[{axis}]", extent) if (extent := argument.shape[axis]) else None


def _limits(witness: Witness, fault: Fault) -> Iterator[tuple[str, int]]:
    """What the index on the fault's axis is kept below, on the way to the access."""
    axis = "xyz"[fault.axis]
    for node in witness.accesses(fault.memory, fault.first.mark, fault.first.action) if fault.memory else ():
        for index, op, bound in flow.conditions(node):
            is_on_axis = any(each.op in (f"blockIdx.{axis}", f"grid.{axis}") for each in flow.origins(index))
            if op == "<" and is_on_axis and (found := _on_host(witness, bound)):
                yield found


def _extents(witness: Witness, edits: ThreadEdits, faults: list[Fault], old: list[str]) -> list[str]:
    extents = old + ["1"] * (max(each.axis for each in faults) + 1 - len(old))
    for fault in faults:
        threads = witness.run.block[fault.axis]
        limit = next((text for text, size in _limits(witness, fault) if -(-size // threads) == fault.amount), None)
        divisor = edits.threads(witness.launch, fault.axis)
        extents[fault.axis] = edits.blocks_for(limit, divisor) if limit else str(fault.amount)
    return extents


def _does_a_part(witness: Witness, fault: Fault) -> bool:
    """Whether another launch gives the same array other numbers."""

    def facts(launch: Launch) -> tuple[object, object]:
        argument = replace(witness, launch=launch).argument(fault.memory) if fault.memory else None
        numbers = [each.bounds for each in launch.arguments or () if each.is_scalar]
        return (argument.span.text, argument.shape) if argument and argument.span else "", (numbers, launch.grid)

    array, numbers = facts(witness.launch)
    others = (facts(each) for each in witness.subject.kernel.launches if witness.launch not in (each, each.proved))
    return any(name == array and given != numbers for name, given in others)


def _check(witness: Witness) -> Iterator[Finding]:
    faults, launch = witness.faults("uncovered"), witness.launch
    if not faults or not (memory := faults[0].memory) or _does_a_part(witness, faults[0]):
        return
    event = faults[0].first
    has = " and ".join(f"{witness.run.grid[each.axis]:,} in {'xyz'[each.axis]}" for each in faults)
    needs = " and ".join(f"{each.amount:,}" for each in faults)
    message = (
        f"No thread {VERBS[event.action]} {witness.element(memory, event)}, though the tests in "
        f"`{witness.subject.kernel.name}` allow it. The grid has too few blocks: {has}, where it takes {needs}."
    )
    access = witness.span(memory, event.mark, event.action)
    finding = witness.finding(
        NAME, faults[0], in_file(witness.subject, launch.grid_span, launch.span, access), message, "warning"
    )
    finding = replace(finding, related=(Related(access, "the access is here"),))
    if edits := witness.subject.can.thread_edits:
        change = partial(edits.regrid, launch, partial(_extents, witness, edits, faults))
        finding = replace(
            finding, proposals=(propose("Size the grid to cover the data", change, changes_results=True),)
        )
    yield finding


def check(subject: Subject) -> Iterator[Finding]:
    return of_every_launch(subject, _check)
