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

The fix widens a kernel's products, and the 32-bit variables between them and the subscripts. It changes only results
that overflowed. It leaves alone what may be meant to wrap round, such as a hash that `%`, `&` or `^` reduces.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from kernelsight.frontends.api import Dialect, RefusedError, Subject
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import SameFault
from kernelsight.model.text import Edit
from kernelsight.model.tree import INT64, UINT32, UINT64, Function, Node, Type
from kernelsight.rules.support import is_in_file, own_span, propose, quote
from kernelsight.syntax import flow

NAME = "index-overflow"


class _Overflow(NamedTuple):
    top: Node
    wide: Node | None
    """The assignment or cast that widens it too late."""
    evidence: str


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


def _sums(top: Node) -> list[Node]:
    """The innermost operations of a 32-bit sum that have to be wide: products, and what is unsigned and may wrap."""
    if not _narrow(top, "+", "-", "*", "<<") or top.value is not None:
        return []
    inner = [each for child in top.children[: 1 if top.op == "<<" else 2] for each in _sums(child)]
    if inner:
        return inner
    may_wrap = top.type.kind == "uint" and (top.op == "-" or any(each.type.kind == "int" for each in top.children))
    return [top] if top.op in ("*", "<<") or may_wrap else []


def _wraps_on_purpose(top: Node, program: Function) -> bool:
    """A hash or a random number is reduced afterwards, and keeps only low bits anyway."""
    reducing = ("%", "&", "^", "%=", "&=", "^=", *((">>",) if top.type.kind == "uint" else ()))
    reached = flow.consumers(top, program)
    unused = top.type.kind == "uint" and not any(map(flow.subscripted, reached))
    return unused or any(each.parent and each.parent.op in reducing for each in reached)


def _widen(dialect: Dialect, program: Function, found: Sequence[_Overflow]) -> list[Edit]:
    """Each variable keeps its sign."""
    casts: dict[tuple[int, int], tuple[Node, Type]] = {}
    retyped: list[Edit] = []
    for top, wide, _ in found:
        if _wraps_on_purpose(top, program):
            raise RefusedError(f"{quote(top)} may be meant to wrap round")
        names = (each for each in top.walk() if each.kind == "name" and each.type == UINT32)
        if wrapped := next((n for n in names if any(e.op in ("-", "-=") for e in flow.origins(n))), None):
            raise RefusedError(f"{quote(wrapped)} may have wrapped round, which only a 32-bit sum undoes")
        kind = wide.type if wide else INT64 if top.type.kind == "int" else UINT64
        casts |= {(id(each.unit), each.start): (each.children[0], kind) for each in _sums(top)}
        for variable in dict.fromkeys(each.variable for each in flow.consumers(top, program, _carries)):
            inferred = variable and variable.type_node and variable.type_node.text == "auto"
            if (
                variable
                and variable.role == "local"
                and variable.type.integer
                and variable.type.bits < 64
                and not inferred
            ):
                retyped += dialect.retype(variable, INT64 if variable.type.kind == "int" else UINT64)
    return [*dict.fromkeys(retyped), *dialect.cast(list(casts.values()))]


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


def _overflows(subject: Subject, program: Function, python: bool) -> Iterator[_Overflow]:
    ranges = Ranges.for_launches(program, subject.kernel.launches)
    for top in program.nodes():
        parent = top.parent
        if python:
            narrows = top.kind == "cast" and top.type.integer and top.type.bits == 32
            if narrows and (why := _evidence(top, program, ranges)) and not _wraps_on_purpose(top, program):
                yield _Overflow(top, None, why)
        elif parent and not _narrow(parent, "+", "-", "*", "<<") and (products := _products(top)):
            wide = parent if parent.kind in ("assign", "cast") and parent.type.wide else None
            why = _evidence(top, program, ranges) if subject.kernel.launches else ""
            late = wide and not all(map(_is_usual, products)) and any(r(top).high > top.type.largest for r in ranges)
            if (why or late) and not (top.type.kind == "uint" and _wraps_on_purpose(top, program)):
                yield _Overflow(top, wide, why)


def _finding(subject: Subject, dialect: Dialect, program: Function, found: Sequence[_Overflow]) -> Finding:
    top, wide, why = next((each for each in found if is_in_file(subject, each.top)), found[0])
    if dialect.language == "python":
        message = f"{quote(top)} has 32 bits, but {why}."
        fix = propose("Keep this index in 64 bits", partial(dialect.cast, [(each.top, INT64) for each in found]))
    else:
        late = " before it is widened" if wide else ""
        message = f"{quote(top)} is computed in 32 bits{late}, so it overflows above {top.type.largest:,}"
        message += f", and {why}." if why else "."
        fix = propose("Widen before multiplying", partial(_widen, dialect, program, found))
    related = tuple(
        SameFault(each.top.span, "this overflows too") for each in found if each.top.span and each.top is not top
    )
    return Finding(
        NAME, "warning" if why else "information", own_span(subject, top), message, related, proposals=(fix,)
    )


def check(subject: Subject) -> Iterator[Finding]:
    dialect = subject.dialect
    if not subject.kernel.binary or not dialect or not (program := subject.program):
        return
    groups: dict[tuple[bool, bool], list[_Overflow]] = {}
    for each in _overflows(subject, program, dialect.language == "python"):
        groups.setdefault((bool(each.evidence), _wraps_on_purpose(each.top, program)), []).append(each)
    yield from (_finding(subject, dialect, program, group) for group in groups.values())
