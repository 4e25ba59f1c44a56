"""The compiler removed work, because nothing observes its result.

## Why it matters

A kernel that is being timed, with its store commented out, does nothing at all. Then one harmless line "makes it
37 times slower", because the work is done for the first time. The removed statements are faded.

The count is the difference of two compiles: one with the result stored, and one with the thread's index stored
in its place. It is a warning when the whole kernel is empty. A lone unused value is not reported.

## Example

```cuda
__global__ void orbit(float* out, int steps) {
    float x = threadIdx.x;
    for (int s = 0; s < steps; ++s) x = x * x + 0.25f;
}
```

## Remedy

Store the result, or delete the work.

## Fix safety

"Keep alive" stores the value to a `volatile` variable in C++, and adds it atomically to shared memory in numba.
No output changes, but the kernel then does work that it did not, so the fix is in no fix-all.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from kernelsight.frontends.api import Dialect, RefusedError, Subject
from kernelsight.model.findings import Experiment, Finding, Proposal
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.rules.support import either, is_in_file, own_span
from kernelsight.syntax import flow, liveness

NAME = "dead-code"
FEWEST_OPERATIONS = 3
"""Outside a loop, less work than this is not worth two more compiles."""


def _operations(node: Node) -> int:
    own = sum(each.kind in ("binary", "call", "index") and each.value is None for each in node.walk()) + (
        node.op != "="
    )
    return own * (
        FEWEST_OPERATIONS if any(each.kind == "loop" for each in node.ancestors()) or node.children[1].callee else 1
    )


def _results(dead: Sequence[Node]) -> list[Variable]:
    """The last variables of the dead work: those that no later dead assignment of another reads."""
    work = [node for node in dead if not flow.in_loop_header(node)]
    written = {liveness.written_variable(node): node for node in work}
    return [
        variable
        for variable, last in written.items()
        if variable
        and not any(
            each.variable is variable for node in work if node.start > last.start for each in node.children[1].walk()
        )
    ]


def _is_storable(variable: Variable) -> bool:
    """A number, or an array of known extents."""
    return all(variable.shape) if variable.shape else variable.type.kind not in ("array", "tuple")


def _end_of(variable: Variable, dead: Sequence[Node]) -> Node:
    """The statement after which a variable has its final value and is still in scope."""
    writes = [node for node in dead if liveness.written_variable(node) is variable]
    first = variable.declaration if variable.declaration and variable.declaration.parent else writes[0]
    statement = writes[-1]
    for parent in statement.ancestors():
        # A block that stands directly in another, without braces, is the parts of one statement.
        parts = parent.op == ";" or (
            parent.parent and parent.parent.kind == "block" and parent.unit[parent.start] != "{"
        )
        if parent.kind == "block" and not parts and parent.start <= first.start:
            return statement
        statement = parent
    raise RefusedError(f"`{variable.name}` has no place for a store")


def _sinks(dialect: Dialect, results: Sequence[Variable], dead: Sequence[Node], real: bool) -> tuple[Edit, ...]:
    return tuple(edit for each in results for edit in dialect.keep_alive(each, _end_of(each, dead), real))


def _statements(dead: Sequence[Node], function: Function) -> list[Node]:
    """The outermost statements that hold only dead work."""
    needed = liveness.needed_by(function, liveness.effects(function))
    found: dict[Node, None] = {}
    for node in dead:
        loops = [each for each in node.ancestors() if each.kind == "loop" and not needed.intersection(each.walk())]
        found[loops[-1] if loops else node] = None
    return list(found)


def _conclude(
    subject: Subject, statements: Sequence[Node], fix: Proposal, names: str, kernels: Sequence[Kernel]
) -> list[Finding]:
    kept, baseline = (kernel.binary.instructions if kernel.binary else 0 for kernel in kernels)
    listing, lost = subject.kernel.listing, kept - baseline
    if listing is None or lost < FEWEST_OPERATIONS:
        return []
    empty = not any(
        each.mnemonic.startswith(("ST", "ATOM", "RED", "CAL", "SU", "BPT", "UTMA", "UBLK"))
        for each in listing.instructions
    )
    message = f"Nothing observes {names}, so the compiler removed the work behind it: about {lost:,} instructions."
    if empty:
        message += (
            f" The whole kernel is empty ({len(listing.instructions)} instructions are left), so timing it means "
            "nothing."
        )
    shown = [node for node in statements if node.span]
    main = max(shown, key=lambda node: (node.kind == "loop", node.start), default=None)
    rest = (
        Finding(NAME, "hint", own_span(subject, node), f"Removed: nothing observes {names}.", faded=True)
        for node in shown
        if node is not main
    )
    return [
        Finding(
            NAME,
            "warning" if empty else "information",
            own_span(subject, main),
            message,
            proposals=(fix,),
            faded=main is not None,
        ),
        *rest,
    ]


def check(subject: Subject) -> Iterator[Experiment]:
    if not subject.kernel.listing or not subject.dialect or not (program := subject.program):
        return
    for function in program.reached():
        dead = liveness.unobserved(function)
        results = [each for each in _results(dead) if _is_storable(each)]
        if (
            not results
            or not is_in_file(subject, dead[-1])
            or sum(_operations(n) for n in dead if not flow.in_loop_header(n)) < FEWEST_OPERATIONS
        ):
            continue
        try:
            variants = tuple(_sinks(subject.dialect, results, dead, real) for real in (True, False))
        except RefusedError:
            continue
        names = either([each.name for each in results])
        fix = Proposal(f"Keep {names.replace('`', '')} alive", variants[0], safe=False)
        yield Experiment(variants, partial(_conclude, subject, _statements(dead, function), fix, names))
