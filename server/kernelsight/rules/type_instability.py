"""A numba variable holds integers of types that merge into float64, which loses values above 2^53.

## Why it matters

A variable that is assigned in a loop or a branch gets one type that covers all its values. No integer type covers
both int64 and uint64, so numba picks float64, silently. A plain `0` is an int64, and so is a uint64 plus a plain
number. The same happens when a 64-bit integer from memory shares a variable with a float.

## Example

```python
from numba import cuda


@cuda.jit("void(uint64[::1], uint64[::1])")
def largest(keys, out):
    best = 0
    for k in range(keys.size):
        if keys[k] > best:
            best = keys[k]
    out[0] = best
```

## Remedy

Give every assignment the same type: `best = np.uint64(0)`.

## Fix safety

The fix casts the assignments to one integer type, which has to hold each of them. It changes only results that were
rounded. Where a signed argument is assigned, it asserts before each launch that this is not negative. Where only an
array's contents can tell, as for int64 beside a sentinel of -1, it is offered on demand.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from kernelsight.frontends.api import Subject
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.kernel import Related
from kernelsight.model.tree import FLOAT64, INT64, UINT64, Node, Type, Variable
from kernelsight.rules.support import own_span, quote
from kernelsight.rules.support.conditions import Need, Prover
from kernelsight.syntax import flow

NAME = "type-instability"


def _makes_float(node: Node) -> bool:
    """Whether a float enters here, and is not merely passed on."""
    return node.type.kind == "float" and (
        not flow.inputs(node)
        or (node.kind in ("cast", "call") and node.op not in ("min", "max", "abs"))
        or node.op == "/"
    )


def _merges(variable: Variable, values: list[Node]) -> bool:
    """Whether the float64 arises in this variable, and does not come from another."""
    from_others = (node for value in values for node in value.walk() if node.variable and node.variable is not variable)
    return any(value.type.wide for value in values) and not any(node.type == FLOAT64 for node in from_others)


class _Merge(NamedTuple):
    variable: Variable
    use: Node
    values: list[Node]
    kind: Type | None
    """That of the integers which share it with floats. None where int64 meets uint64."""


def _merged(subject: Subject) -> Iterator[_Merge]:
    dialect = subject.dialect
    if not dialect or dialect.language != "python" or not subject.kernel.types or not (program := subject.program):
        return
    merged = {
        n.variable: n for n in program.nodes() if n.variable and n.type == FLOAT64 and len(n.variable.sources) > 1
    }
    for variable, use in merged.items():
        values = [flow.given(source, variable) for source in variable.sources]
        if not _merges(variable, values):
            continue
        origins = flow.origins(use)
        floats = [node for node in origins if _makes_float(node)]
        loaded = [value for value in values if value.kind == "index" and value.type.wide and not flow.is_shape(value)]
        # Beside a float, an integer is lost only if it is meant to come back as one.
        stored = any(
            n.parent and n.parent.kind == "assign" and n.parent.children[0].type.wide
            for n in flow.consumers(use, program)
        )
        if floats and loaded and stored and all(node.value is not None for node in floats):
            yield _Merge(variable, use, values, loaded[0].type)
        elif not floats and any(n.type == UINT64 for n in origins):
            yield _Merge(variable, use, values, None)


def _terms_of(value: Node, variable: Variable) -> Iterator[Node]:
    """What is added to the variable or multiplied with it, or else the value itself."""
    if not any(each.variable is variable for each in value.walk()):
        yield value
    elif value.kind in ("binary", "call", "select"):
        yield from (each for part in flow.inputs(value) for each in _terms_of(part, variable))


def _proposal(merge: _Merge, prover: Prover, kind: Type, asked: bool) -> Proposal:
    variable, title = merge.variable, f"Keep {merge.variable.name} {'a' if kind.kind == 'uint' else 'an'} {kind}"
    needs: list[Need] = []
    for term in (each for value in merge.values for each in _terms_of(value, variable) if each.type != kind):
        if term.value is None:
            needs.append(Need(term, 0, upper=False) if kind == UINT64 else Need(term, kind.largest, upper=True))
        elif not (abs(term.value) < 2**63 and term.value == int(term.value) and (term.value >= 0 or kind == INT64)):
            return Proposal(title, (), refusal=f"{quote(term)} is no {kind}")
    # A difference that was a negative float would be a huge uint64.
    reached = flow.consumers(merge.use, prover.program, lambda each: each.kind != "cast")
    differences = (each for each in (*reached, *variable.sources) if each.op in ("-", "-=") and kind == UINT64)
    needs += (Need(each, 0, upper=False) for each in differences)
    odd = [(value, kind) for value in merge.values if value.type != kind and not value.implied]
    why = f"{prover.program.name} keeps {variable.name} in {kind}."
    return prover.proposal(title, prover.settle(needs), partial(prover.dialect.cast, odd), why, asked)


def _fix(subject: Subject, merge: _Merge, asked: bool) -> Proposal:
    """With the first type that will do."""
    assert subject.program and subject.dialect
    prover = Prover(subject.program, subject.dialect, Ranges.for_launches(subject.program, subject.kernel.launches))
    found = [_proposal(merge, prover, kind, asked) for kind in ([merge.kind] if merge.kind else [UINT64, INT64])]
    return next((each for each in found if each.edits), found[0])


def on_demand(subject: Subject, variable: Variable) -> Iterator[Proposal]:
    """The fix where it rests on the contents of an array."""
    fixes = (_fix(subject, merge, asked=True) for merge in _merged(subject) if merge.variable is variable)
    yield from (fix for fix in fixes if fix.changes_results)


def check(subject: Subject) -> Iterator[Finding]:
    for merge in _merged(subject):
        variable, use, values, kind = merge
        kinds = " and ".join(dict.fromkeys(str(v.type) for v in values if v.type.bits)) if kind else "int64 and uint64"
        yield Finding(
            NAME,
            "warning",
            own_span(subject, variable.sources[0].children[0] if variable.sources[0].kind == "assign" else use),
            f"`{variable.name}` is assigned both {kinds}, so numba makes it a float64, which rounds integers "
            "above 2^53.",
            tuple(Related(value.span, f"this is {value.type}") for value in values if value.span and value.type.bits),
            proposals=(_fix(subject, merge, asked=False),),
        )
