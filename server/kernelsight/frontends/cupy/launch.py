"""What host code says at the call of a raw kernel."""

from __future__ import annotations

import ast

from kernelsight.launches.python.certainty import judged
from kernelsight.launches.python.operators import has_gap
from kernelsight.launches.python.trace import arguments, at_least_one, dimensions, part_span, shared_bytes
from kernelsight.launches.python.values import Symbol
from kernelsight.model.kernel import Launch


def read_launch(event: Symbol) -> Launch:
    """`kernel(grid, block, args, shared_mem=...)`."""
    return judged(event, _as_written)


def _as_written(event: Symbol) -> Launch:
    if has_gap(event.parts):
        return Launch(event.span, shared=None)
    node = event.site.node if event.site else None
    written = dict(zip(("grid", "block", "args", "shared_mem"), getattr(node, "args", ()), strict=False))
    written |= {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ())}
    listed = written.get("args")
    return Launch(
        event.span,
        arguments(
            event.argument(2, "args"), event.site, listed.elts if isinstance(listed, ast.Tuple | ast.List) else []
        ),
        dimensions(at_least_one(event.argument(0, "grid"))),
        dimensions(at_least_one(event.argument(1, "block"))),
        shared_bytes(event, event.argument(3, "shared_mem")),
        *(part_span(event.site, written.get(name)) for name in ("grid", "block", "shared_mem")),
    )
