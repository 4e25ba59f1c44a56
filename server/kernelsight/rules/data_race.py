"""Two threads touch the same element, one of them writes it, and nothing orders the two.

## Why it matters

The result depends on timing, so a race may pass every test on one GPU. The [dry run](../dry-run.md) finds a missing
barrier, a tile that the next trip overwrites, a plain `+=` by many threads on one element, and neighbours that are
written in place, in shared and in global memory.

Threads that all store the same value do not race, and neither do atomics or `volatile` accesses among themselves.
A race within one warp is a warning: it works for as long as the warp happens to run in step. So is one that rests on
made-up data, such as a read of a table at an index that is loaded.

## Example

```cuda
__global__ void reverse(float* x) {
    __shared__ float copy[256];
    copy[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
    x[blockIdx.x * 256 + threadIdx.x] = copy[255 - threadIdx.x];
}

void run(float* x) { reverse<<<40, 256>>>(x); }
```

## Remedy

Put a barrier between the two accesses, or use an atomic. No barrier orders different blocks: write to a second array.

## Fix safety

A barrier or an atomic is offered once a second dry run shows the race gone and nothing new. A barrier goes only where
all the threads of a block come. Both are proved for the launches in view alone, so they are not in the fix-all.
No atomic is offered where every thread or every block would add the same amount again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from kernelsight.frontends.api import Subject, ThreadEdits
from kernelsight.model.dry_run import Event, Fault, Memory
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.text import Edit
from kernelsight.model.tree import Node
from kernelsight.rules.support import propose
from kernelsight.rules.support.statements import is_body, is_reached_by_all, statements_around
from kernelsight.rules.support.variation import is_alike_in_every, is_shuffled
from kernelsight.rules.support.witnesses import VERBS, Witness, of_every_launch
from kernelsight.syntax import flow

NAME = "data-race"
MAX_FOR_AN_ARRAY = 2
_BARRIERS = {1: "Add a barrier", 2: "Add two barriers"}


def _message(witness: Witness, fault: Fault, memory: Memory, second: Event) -> str:
    first, element = fault.first, witness.element(memory, second)
    same_block = first.block == second.block
    other = f"{witness.thread(first, not same_block)}"
    if fault.update and witness.place(first.mark) == witness.place(second.mark):
        return f"{other} and {witness.thread(second)} both read {element} and then write it, so an update is lost."
    also = "also " if first.action == second.action else ""
    text = f"{witness.thread(second)} {VERBS[second.action]} {element}, which {other} {also}{VERBS[first.action]}"
    text += witness.where(first.mark, second.mark)
    if fault.kind == "warp race":
        return f"{text}, with no barrier between. They share a warp, but its lanes need not run in step."
    return f"{text}, with no barrier between." if same_block else f"{text}. Nothing orders two blocks."


def _addition(access: Node) -> tuple[Node, Node, bool] | None:
    """The assignment that adds to an element, what it adds, and whether it subtracts that."""
    assignment = access.parent
    if not assignment or not flow.is_target(access) or not assignment.parent or assignment.parent.kind != "block":
        return None
    value = assignment.children[1]
    if assignment.op in ("+=", "-="):
        found = value, assignment.op == "-="
    elif (
        assignment.op == "="
        and value.kind == "binary"
        and value.op in ("+", "-")
        and value.children[0].text == access.text
    ):
        found = value.children[1], value.op == "-"
    else:
        return None
    reads_itself = any(each.variable and each.variable is flow.root_variable(access) for each in found[0].walk())
    return None if reads_itself else (assignment, *found)


def _repeated(witness: Witness, assignment: Node, amount: Node) -> str:
    """Why an atomic would add too much, as a sentence. Empty if it would not, as where threads count themselves."""
    program, run = witness.subject.program, witness.run
    if not program or amount.implied or amount.value is not None or program.body not in assignment.ancestors():
        return ""
    if prod(run.block) > 1 and (is_alike_in_every("thread", assignment) or is_shuffled(amount, assignment)):
        return " Every thread adds to it, where one alone should."
    if prod(run.grid) > 1 and is_alike_in_every("block", assignment):
        return " Every block does the same work, as `blockIdx` has no part in it."
    return ""


def _is_taken_as_index(witness: Witness, fault: Fault, memory: Memory) -> bool:
    """Whether a counter's value becomes a subscript, which two threads may then share."""
    program, events = witness.subject.program, (each for each in (fault.first, fault.second) if each)
    reads = [node for each in events if each.action == "read" for node in witness.accesses(memory, each.mark, "read")]
    loads = [each.parent if each.parent and each.parent.kind == "unary" else each for each in reads]
    uses = (use for each in loads if program and not flow.is_target(each) for use in flow.consumers(each, program))
    return any(map(flow.subscripted, uses))


def _meeting_points(witness: Witness, fault: Fault, second: Event) -> list[list[tuple[Node, bool]]]:
    """Choices of statements, with whether a barrier goes after each: between the two, at the loop's end, or both."""
    if fault.first.block != second.block:
        return []
    first, other = (
        [each for node in witness.nodes_at(event.mark) for each in statements_around(node)]
        for event in (fault.first, second)
    )
    pair = next(((a, b) for a in first for b in other if a.parent is b.parent and is_reached_by_all(a)), None)
    if pair is None:
        return []
    earlier, later = sorted(pair, key=lambda each: each.start)
    between = [(later, False)] if earlier is not later else []
    body = next((each.children[-1] for each in later.ancestors() if each.kind == "loop"), None)
    at_end = [(body.children[-1], True)] if body and is_body(body) and body.children[-1].kind != "jump" else []
    if pair[0] is later:  # the second access is of the next trip
        return [at_end, between + at_end]
    return [between, between + at_end]


def _barriers(edits: ThreadEdits, points: Sequence[tuple[Node, bool]]) -> list[Edit]:
    return [edit for statement, after in points for edit in edits.barrier(statement, after)]


def _remedy(
    witness: Witness, fault: Fault, memory: Memory, second: Event, choices: Sequence[Sequence[tuple[Node, bool]]]
) -> tuple[str, list[Proposal]]:
    """A sentence on the cause, if that is evident, and the edits to try."""
    edits, store = witness.subject.can.thread_edits, second if second.action == "write" else fault.first
    written = next(iter(witness.accesses(memory, store.mark, "write")), None)
    if (fault.update or fault.before_atomic) and _is_taken_as_index(witness, fault, memory):
        return " To give each thread a place of its own, use the value that an atomic addition returns.", []
    if fault.update and written and (addition := _addition(written)):
        if (cause := _repeated(witness, *addition[:2])) or not edits:
            return cause, []
        title = f"Update `{written.text}` atomically"
        return "", [propose(title, partial(edits.atomic, *addition), safe=False, changes_results=True)]
    return "", [
        propose(_BARRIERS[len(points)], partial(_barriers, edits, points), contest="barrier", safe=False)
        for points in choices
        if edits and points
    ]


def _in_reading_order(witness: Witness, fault: Fault) -> Fault:
    """Outside a loop, an access that ran first but stands later only got ahead in a branch."""
    assert fault.second
    first, second = witness.place(fault.first.mark), witness.place(fault.second.mark)
    looped = any(each.kind == "loop" for node in witness.nodes_at(fault.second.mark) for each in node.ancestors())
    if first and second and first > second and not looped:
        return fault._replace(first=fault.second, second=fault.first)
    return fault


def _is_of_assumed_output(witness: Witness, fault: Fault) -> bool:
    """CuPy gives each element of an output one thread. Made-up sizes of an array with no axes would give it many."""
    unnamed = fault.memory is not None and fault.memory.space == "global" and fault.memory.argument is None
    return witness.subject.kernel.passing == "generated" and unnamed and fault.basis == "assumed" and not fault.update


def _check(witness: Witness) -> Iterator[Finding]:
    """An update's read and write make several pairs, so each two lines have one finding.

    So has a line that lacks one barrier for several arrays.
    """
    faults = sorted(witness.faults("race", "warp race"), key=lambda e: (e.kind, e.basis != "certain", not e.update))
    seen: dict[Memory, set[object]] = {}
    gaps: set[object] = set()
    for fault in faults:
        fault = _in_reading_order(witness, fault)
        memory, second = fault.memory, fault.second
        assert memory and second
        lines, known = (
            frozenset(witness.place(each.mark) for each in (fault.first, second)),
            seen.setdefault(memory, set()),
        )
        if lines in known or len(known) >= MAX_FOR_AN_ARRAY or _is_of_assumed_output(witness, fault):
            continue
        if fault.before_atomic and not _is_taken_as_index(witness, fault, memory):
            continue
        known.add(lines)
        choices = _meeting_points(witness, fault, second)
        if not fault.update and choices and choices[0]:
            if (gap := (witness.place(second.mark), *choices[0])) in gaps:
                continue
            gaps.add(gap)
        cause, proposals = _remedy(witness, fault, memory, second, choices)
        span, message = witness.span(memory, second.mark, second.action), _message(witness, fault, memory, second)
        finding = witness.finding(
            NAME, fault, span, message + cause, "warning" if fault.kind == "warp race" else "error"
        )
        yield replace(finding, proposals=tuple(proposals))


def check(subject: Subject) -> Iterator[Finding]:
    return of_every_launch(subject, _check)
