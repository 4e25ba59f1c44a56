"""A thread reads or writes outside an array.

## Why it matters

Most overruns land in a neighbouring allocation or variable, and give wrong results with no error. The
[dry run](../dry-run.md) checks global, shared, local and constant memory, wherever the array's size is certain and
neither the index nor the way to it depends on data. Dynamic shared memory has the size that the launch gives it.

## Example

```cuda
__global__ void halve(float* level, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    level[i] *= 0.5f;
}

void run() {
    const int count = 5000;
    float* level;
    cudaMalloc(&level, count * sizeof(float));
    halve<<<(count + 127) / 128, 128>>>(level, count);
}
```

## Remedy

Test the index against the array's length, or make the array as large as the kernel needs.

## Fix safety

A guard, a `<` for a `<=`, or the bytes of dynamic shared memory are offered once a second dry run shows the overrun
gone. They change what the program does, so they are not in the fix-all. Threads are sent home early only from a kernel
that has no barrier and no shuffle.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import permutations

from kernelsight.frontends.api import RefusedError, Subject, ThreadEdits, required
from kernelsight.model.dry_run import Fault, Memory
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Node, Variable
from kernelsight.rules.support import propose
from kernelsight.rules.support.statements import depends_on_thread, statements_around
from kernelsight.rules.support.witnesses import VERBS, Witness, of_every_launch
from kernelsight.syntax import flow

NAME = "out-of-bounds"
_MEETINGS = ("BAR", "SHFL", "VOTE", "MATCH", "REDUX", "WARPSYNC")


def _distance(witness: Witness, fault: Fault, memory: Memory) -> str:
    event, size = fault.first, memory.size or 0
    width, unit = witness.geometry(memory, event.mark)[0], "elements"
    if not width:
        width, unit = 1, "bytes"
    if event.offset < 0:
        before = -(event.offset // width)
        return f"{'one' if before == 1 else f'{before:,} {unit}'} before its start"
    if event.offset < size:
        return f"with {event.width} bytes that run over its end"
    past = (event.offset - size) // width + 1
    return "one past its end" if past == 1 and width > 1 else f"where it has {size // width:,} {unit}"


def _lengths(witness: Witness) -> dict[Variable, int]:
    """The integer parameters that the kernel leaves as they were passed."""
    parameters = witness.subject.program.parameters if witness.subject.program else ()
    return {
        parameter: argument.bounds[0]
        for parameter, argument in zip(parameters, witness.launch.arguments or (), strict=False)
        if argument.is_scalar and argument.bounds and argument.bounds[0] == argument.bounds[1]
        if not any(map(flow.is_target, parameter.uses))
    }


def _row_and_column(subscript: Node, lengths: dict[Variable, int], length: int) -> list[tuple[Node, Variable]]:
    """For `row * width + column`, in any order, where one parameter is the width and one other the height."""
    if subscript.variable and len(subscript.variable.sources) == 1:
        subscript = flow.inputs(subscript)[0]
    terms = subscript.children if subscript.kind == "binary" and subscript.op == "+" else ()
    for product, column in permutations(terms, 2):
        for row, width in permutations(product.children if product.op == "*" else (), 2):
            if width.variable in lengths:
                rows = length / (lengths[width.variable] or 1)
                heights = [each for each, value in lengths.items() if value == rows and each is not width.variable]
                height = heights[0] if len(heights) == 1 else width.variable
                if len(heights) <= 1 and lengths[height] == rows:
                    return [(row, height), (column, width.variable)]
    return []


def _reach(witness: Witness, index: Node) -> int:
    """The least extent that gives the last block on an index's axis something to do."""
    used = {each.op for each in flow.origins(index)}
    axes = (at for at, axis in enumerate("xyz") if f"blockIdx.{axis}" in used)
    return max(((witness.run.grid[at] - 1) * witness.run.block[at] + 1 for at in axes), default=0)


def _limits(witness: Witness, edits: ThreadEdits, access: Node, memory: Memory, mark: int) -> list[tuple[Node, str]]:
    """Each index that differs from thread to thread, with what it must stay below."""
    array = access.children[0].variable if access.kind == "index" else None
    if not array or array is not witness.variable(memory, mark) or memory.argument is None:
        raise RefusedError("the access is no subscript of an array that was passed")
    if witness.subject.kernel.passing == "numba":
        subscripts = enumerate(access.children[1:])
        return [(each, edits.extent(array, axis)) for axis, each in subscripts if depends_on_thread(each)]
    subscript, lengths = access.children[1], _lengths(witness)
    length = (memory.size or 0) // (witness.geometry(memory, mark)[0] or 1)
    if by_axis := _row_and_column(subscript, lengths, length):
        if any(_reach(witness, index) > lengths[limit] for index, limit in by_axis):
            raise RefusedError("whole blocks would be left out, so rows and columns may be mixed up")
        return [(index, limit.name) for index, limit in by_axis if depends_on_thread(index)]
    count = next((each.name for each, value in lengths.items() if value == length), None)
    return [(subscript, count or edits.extent(array, 0))] if depends_on_thread(subscript) else []


def _guard(witness: Witness, edits: ThreadEdits, access: Node, fault: Fault, leave: bool) -> list[Edit]:
    """Only for an index that is a plain variable: an offset from one is a neighbour, which needs its own rule."""
    assert fault.memory and witness.subject.program
    found = _limits(witness, edits, access, fault.memory, fault.first.mark)
    names, limits = [index for index, _ in found], [(index.text, limit) for index, limit in found]
    statements = list(statements_around(access))
    if not statements or not names or not all(each.variable for each in names):
        raise RefusedError("its index is no plain variable")
    if not leave:
        if statements[0].op != ";" and (statements[0].kind != "assign" or statements[0].children[0].kind == "name"):
            raise RefusedError("what the statement computes is needed afterwards")
        if not flow.is_target(access) and any(
            e.kind == "assign" and e.children[0].variable for e in statements[0].walk()
        ):
            raise RefusedError("what the statement computes is needed afterwards")
        return edits.guard(statements[0], limits, leave=False)
    listing, body = witness.subject.kernel.listing, witness.subject.program.body
    if not listing or any(each.mnemonic in _MEETINGS for each in listing.instructions):
        raise RefusedError("the threads of a block work together")
    sources = [source for each in names if each.variable for source in each.variable.sources]
    if statements[-1].parent is not body or any(each.end > statements[-1].start for each in sources):
        raise RefusedError("the index changes in a loop")
    defined = max(each.end for each in sources)
    users = (e for e in body.children if e.start >= defined and any(node.kind == "index" for node in e.walk()))
    return edits.guard(next(users), limits, leave=True)


def _strict_tests(access: Node) -> Iterator[tuple[str, Edit | None]]:
    """The tests on the way to an access that let an index equal its limit."""
    tests = dict.fromkeys(a.parent for a, op, _ in flow.conditions(access) if op == "<=" and a.variable and a.parent)
    used = {each.variable for each in flow.origins_of_any(access.children[1:])}
    for test in tests:
        if test.op in ("<=", ">") and test.children[0].variable in used and not test.implied:
            at, new = test.unit.index(test.op, test.children[0].end), "<" if test.op == "<=" else ">="
            yield f"{test.children[0].text} {new} {test.children[1].text}", test.unit.edit(at, at + len(test.op), new)


def _more_shared(witness: Witness, edits: ThreadEdits, memory: Memory, mark: int) -> Proposal:
    """A size that was given in elements is multiplied."""
    needed = max(each.amount for each in witness.faults("outside") if each.memory == memory)
    launch, width = witness.launch, witness.geometry(memory, mark)[0]
    size = str(needed)
    if launch.shared_span and launch.shared and width and launch.shared * width >= needed > launch.shared * (width - 1):
        written = launch.shared_span.text
        size, needed = (
            f"{written if written.replace('.', '').isalnum() else f'({written})'} * {width}",
            launch.shared * width,
        )
    elif width and launch.block == (needed / width,):
        size = f"{edits.threads(launch, 0)} * {width}"
    title = f"Give the launch {needed:,} bytes of dynamic shared memory"
    return propose(title, partial(edits.give_shared, launch, size), safe=False, changes_results=True)


def _proposals(witness: Witness, fault: Fault, memory: Memory) -> Iterator[Proposal]:
    edits, event = witness.subject.can.thread_edits, fault.first
    access = next(iter(witness.accesses(memory, event.mark, event.action)), None)
    if edits and memory.dynamic and event.offset >= 0:
        yield _more_shared(witness, edits, memory, event.mark)
    if not edits or not access or event.offset < 0 or memory.dynamic:
        return
    strict = [
        propose(f"Test `{text}`", partial(required, [edit]), changes_results=True)
        for text, edit in _strict_tests(access)
    ]
    yield from strict
    for leave in (True, False) if not strict else ():
        guard = partial(_guard, witness, edits, access, fault, leave)
        yield propose("Leave out the threads past the end", guard, contest="guard", changes_results=True)


def _has_operator(op: str, access: Node) -> bool:
    return any(each.kind == "binary" and each.op == op for each in access.walk())


def _element(witness: Witness, fault: Fault, memory: Memory, span: Span) -> str:
    """An address does not tell which of several subscripts is too large, so such an access is quoted."""
    if len(witness.geometry(memory, fault.first.mark)[1]) < 2:
        return witness.element(memory, fault.first)
    is_access = span != witness.line(fault.first.mark) and len(span.places) == 1
    return f"`{span.text}`" if is_access else witness.array(memory, fault.first.mark)


def _check(witness: Witness) -> Iterator[Finding]:
    for memory, fault in {each.memory: each for each in reversed(witness.faults("outside"))}.items():
        assert memory
        event = fault.first
        leans = partial(_has_operator, "-" if event.offset < 0 else "+")
        span = witness.span(memory, event.mark, event.action, leans)
        message = f"{witness.thread(event)} {VERBS[event.action]} {_element(witness, fault, memory, span)}, "
        if memory.dynamic:
            given = f"only {memory.size:,} bytes of" if memory.size else "no"
            message += (
                f"but the launch gives it {given} dynamic shared memory." if event.offset >= 0 else "before its start."
            )
        else:
            message += f"{_distance(witness, fault, memory)}."
        finding = witness.finding(NAME, fault, span, message)
        yield replace(finding, proposals=tuple(_proposals(witness, fault, memory)))


def check(subject: Subject) -> Iterator[Finding]:
    """A made-up constant need not fit the launch."""
    return of_every_launch(subject, _check) if subject.kernel.value_source != "assumed" else iter(())
