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

The new grid is written in terms of the launch's own arguments where one of them is the bound. It changes results, so
it is not in the fix-all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from kernelsight.frontends.api import Subject, ThreadEdits
from kernelsight.model.dry_run import Fault
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Launch, Related
from kernelsight.rules.support import in_file, propose
from kernelsight.rules.support.witnesses import VERBS, Witness, of_every_launch

NAME = "uncovered-data"


def _sizes(launch: Launch) -> Iterator[tuple[str, int]]:
    """The numbers that host code can name at a launch."""
    for argument in launch.arguments or ():
        name = argument.span.text if argument.span else ""
        if argument.is_scalar and argument.bounds and name.isidentifier():
            yield name, argument.bounds[0]
        elif name.isidentifier() and argument.library not in (None, "unknown"):
            yield from ((f"{name}.shape[{axis}]", each) for axis, each in enumerate(argument.shape or ()) if each)


def _extents(witness: Witness, edits: ThreadEdits, faults: list[Fault], old: list[str]) -> list[str]:
    """Of several sizes that would do, it cannot be told which is meant."""
    extents = old + ["1"] * (max(each.axis for each in faults) + 1 - len(old))
    for fault in faults:
        threads = witness.run.block[fault.axis]
        names = [name for name, size in _sizes(witness.launch) if -(-size // threads) == fault.amount]
        is_clear = len({name.rpartition(".")[2] for name in names}) == 1
        extents[fault.axis] = edits.blocks_for(names[0], threads) if is_clear else str(fault.amount)
    return extents


def _does_a_part(witness: Witness, fault: Fault) -> bool:
    """Whether another launch gives the same array other numbers."""

    def facts(launch: Launch) -> tuple[str, object]:
        argument = replace(witness, launch=launch).argument(fault.memory) if fault.memory else None
        numbers = [each.bounds for each in launch.arguments or () if each.is_scalar]
        return argument.span.text if argument and argument.span else "", (numbers, launch.grid)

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
