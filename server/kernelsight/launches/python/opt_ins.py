"""Finds where host code allows a kernel more than the default of dynamic shared memory."""

from __future__ import annotations

import re
from collections.abc import Iterator

from kernelsight.launches.python.certainty import chain
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol
from kernelsight.model.text import Span

_ATTRIBUTE = "max_dynamic_shared_size_bytes"
_WRITTEN = re.compile(rf"\.{_ATTRIBUTE}\s*=(?!=)|setattr\(.*{_ATTRIBUTE}|(?i:funcSetAttribute)|MAX_DYNAMIC_SHARED")


def _identity(kernel: Symbol) -> tuple[object, object]:
    """Where a kernel is made, and its name, if that is known. A factory that keeps its kernels makes each once."""
    calls = [each for each in chain(kernel) if each.op == "call"]
    named = [each.argument(0, "name") for each in calls if each.parts[0].name == "get_function"]
    name = named[0] if named else calls[-1].argument(1, "name")
    return calls[-1].site and calls[-1].site.node, name if isinstance(name, str) else None


def _stores(run: Interpreter) -> Iterator[tuple[Symbol, Span]]:
    for event in run.events:
        for effect in event.effects:
            if effect.op == "store" and effect.name == _ATTRIBUTE and effect.span:
                yield event, effect.span


def _has_unfollowed(run: Interpreter, followed: set[Span]) -> bool:
    for source, _ in run.trees.values():
        for found in _WRITTEN.finditer(source.plain):
            commented = source.plain[source.plain.rfind("\n", 0, found.start()) + 1 :].lstrip().startswith("#")
            if not commented and not any(e.source == source and e.start <= found.start() < e.end for e in followed):
                return True
    return False


def note_opt_ins(run: Interpreter) -> None:
    """An opt-in counts for every kernel, unless the reading has seen which ones it is for."""
    stores = list(_stores(run))
    any_kernel = _has_unfollowed(run, {span for _, span in stores})
    allowed = {_identity(kernel) for kernel, _ in stores}
    for event in run.events if any_kernel or allowed else ():
        place, name = _identity(event)
        if event.event:
            event.event.opted_in = any_kernel or any(
                place is other and (name == called or None in (name, called)) for other, called in allowed
            )
