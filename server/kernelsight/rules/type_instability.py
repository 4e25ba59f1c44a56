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

The fix casts the assignments to uint64, or to int64 where one can be negative. It changes only results that were
rounded.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Related
from kernelsight.model.tree import FLOAT64, INT64, UINT64, Node, Variable
from kernelsight.rules.support import own_span, propose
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


def check(subject: Subject) -> Iterator[Finding]:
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
        if (floats and not (loaded and stored and all(node.value is not None for node in floats))) or not (
            floats or any(n.type == UINT64 for n in origins)
        ):
            continue
        negative = any((value.value or 0) < 0 for value in values)
        kind = loaded[0].type if floats else INT64 if negative else UINT64
        odd = [value for value in values if value.type != kind and not value.implied]
        exact = all(
            value.value is None or (abs(value.value) < 2**63 and value.value == int(value.value)) for value in odd
        )
        assumes = "needs every value < 2^63" if kind == INT64 and not floats else ""
        fix = propose(
            f"Keep {variable.name} a {kind}", partial(dialect.cast, [(value, kind) for value in odd]), assumes=assumes
        )
        kinds = (
            " and ".join(dict.fromkeys(str(v.type) for v in values if v.type.bits)) if floats else "int64 and uint64"
        )
        yield Finding(
            NAME,
            "warning",
            own_span(subject, variable.sources[0].children[0] if variable.sources[0].kind == "assign" else use),
            f"`{variable.name}` is assigned both {kinds}, so numba makes it a float64, which rounds integers "
            "above 2^53.",
            tuple(Related(value.span, f"this is {value.type}") for value in values if value.span and value.type.bits),
            proposals=(fix,) if exact else (),
        )
