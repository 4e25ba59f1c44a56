"""A product is computed in 32 bits, where it overflows, and only then used as a 64-bit value.

## Why it matters

In C++, `int * int` is an `int`, whatever it is stored in. It is a warning where the sizes at a launch, or the size
of the array, need more than 32 bits. With no size known it is information, and only where the product is stored
in a 64-bit variable, which says that the author expects it to be large. The usual
`blockIdx.x * blockDim.x + threadIdx.x` and `a[row * n + i]` are reported only if known sizes overflow them.

numba computes in 64 bits unless the code casts down, so there the rule reports a cast that known sizes overflow.

## Example

```cuda
__global__ void clear(float* table, int width) {
    int row = blockIdx.x;
    table[row * width + threadIdx.x] = 0.0f;
}

void run(float* table) { clear<<<1000000, 256>>>(table, 4096); }
```

## Remedy

Widen one factor before multiplying: `(size_t)row * width`.

## Fix safety

The fix widens the product, and the 32-bit variables between it and the subscript. It changes only results that
overflowed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import inf

from kernelsight.frontends.api import Dialect, Subject
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Finding
from kernelsight.model.text import Edit
from kernelsight.model.tree import INT64, UINT64, Function, Node
from kernelsight.rules.support import own_span, propose, quote
from kernelsight.syntax import flow

NAME = "index-overflow"


def _narrow(node: Node | None, *ops: str) -> bool:
    return node is not None and node.kind == "binary" and node.op in ops and node.type.integer and node.type.bits == 32


def _products(top: Node) -> list[Node]:
    """The run-time products in a 32-bit sum."""
    if not _narrow(top, "+", "-", "*", "<<") or top.value is not None:
        return []
    return ([top] if top.op in ("*", "<<") else []) + [each for child in top.children for each in _products(child)]


def _is_usual(product: Node) -> bool:
    builtin = [child.kind == "builtin" for child in product.children]
    return all(builtin) or any(child.value is not None for child in product.children)


def _carries(node: Node) -> bool:
    """Whether a large value would be cut short here."""
    return not node.type.wide and (node.kind != "binary" or node.op in ("+", "-", "*", "<<"))


def _widen(dialect: Dialect, program: Function, top: Node, wide: Node | None) -> list[Edit]:
    kind = wide.type if wide else INT64 if top.type.kind == "int" else UINT64
    innermost = [each for each in _products(top) if not any(_products(child) for child in each.children)]
    on_the_way = [
        n.variable for n in flow.consumers(top, program, _carries) if n.variable and n.variable.role == "local"
    ]
    narrow = [
        v
        for v in dict.fromkeys(on_the_way)
        if v.type.integer and v.type.bits < 64 and not (v.type_node and v.type_node.text == "auto")
    ]
    retyped = [edit for variable in narrow for edit in dialect.retype(variable, kind)]
    return [*retyped, *dialect.cast([(each.children[0], kind) for each in innermost])]


def _limit(top: Node) -> int:
    """The largest value that survives the expression, and the 32-bit variable that it is stored in."""
    stored = top.parent if top.parent and top.parent.kind == "assign" and top.parent.type.integer else top
    return min(top.type.largest, stored.type.largest)


def _evidence(top: Node, program: Function, ranges: Sequence[Ranges]) -> str:
    """What known sizes say against a 32-bit index."""
    uses = [(node, array) for node in flow.consumers(top, program) if (array := flow.subscripted(node))]
    for each in ranges if uses else ():
        high = each(top.children[0] if top.kind == "cast" else top).high
        if _limit(top) < high < inf:
            return f"with this launch's sizes it reaches {int(high):,}"
        for product in _products(top):
            if product.type.largest < each(product).high < inf:
                return f"with this launch's sizes {quote(product)} reaches {int(each(product).high):,}"
        for node, array in uses if high == inf and top.kind != "cast" else ():
            # A thread's number may be scaled up in 64 bits before it is used, so it counts only as the whole subscript.
            counts = node is top or node.kind == "name" or not all(map(_is_usual, _products(top)))
            if counts and (given := each.argument(array)) and (given.size or 0) - 1 > _limit(top):
                return f"{quote(array)} has {given.size:,} elements"
    return ""


def check(subject: Subject) -> Iterator[Finding]:
    dialect = subject.dialect
    if not subject.kernel.binary or not dialect or not (program := subject.program):
        return
    ranges = Ranges.for_launches(program, subject.kernel.launches)
    for top in program.nodes():
        parent = top.parent
        if dialect.language == "python":
            if (
                top.kind == "cast"
                and top.type.integer
                and top.type.bits == 32
                and (why := _evidence(top, program, ranges))
            ):
                fix = propose("Keep this index in 64 bits", partial(dialect.cast, [(top, INT64)]))
                yield Finding(
                    NAME, "warning", own_span(subject, top), f"{quote(top)} has 32 bits, but {why}.", proposals=(fix,)
                )
            continue
        if parent is None or _narrow(parent, "+", "-", "*", "<<") or not (products := _products(top)):
            continue
        wide = parent if parent.kind in ("assign", "cast") and parent.type.wide else None
        why = _evidence(top, program, ranges) if subject.kernel.launches else ""
        if not why and not (
            wide and not all(map(_is_usual, products)) and any(r(top).high > top.type.largest for r in ranges)
        ):
            continue
        late = " before it is widened" if wide else ""
        yield Finding(
            NAME,
            "warning" if why else "information",
            own_span(subject, top),
            f"{quote(top)} is computed in 32 bits{late}, so it overflows above "
            f"{top.type.largest:,}{f', and {why}' if why else ''}.",
            proposals=(propose("Widen before multiplying", partial(_widen, dialect, program, top, wide)),),
        )
