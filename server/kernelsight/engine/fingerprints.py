"""Keys for what was worked out about some kernels of a file. An edit to another kernel leaves them as they are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelsight.engine.jobs import store
from kernelsight.frontends.api import Context
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source


def _outside(source: Source, kernels: Iterable[Kernel]) -> list[str]:
    spans = sorted({(span.start, span.end) for each in kernels for span in each.extent if span.path == source.path})
    parts, done = [], 0
    for start, end in spans:
        parts.append(source.text[done:start])
        done = max(done, end)
    return [*parts, source.text[done:]]


def _facts(kernel: Kernel) -> object:
    code = kernel.binary and (kernel.binary.digest, kernel.binary.resources)
    loops = [(each.kind, each.amount) for each in kernel.loops]
    kernel = replace(kernel, dry_runs=(), no_dry_run="")
    return code, loops, replace(kernel.without_code(), binary=None, loops=(), notes=(), preview=False, mix=None)


class Fingerprints:
    """Each holds the kernels' text, code and launches, the file outside all kernels, and the files read so far."""

    def __init__(self, source: Source, kernels: Sequence[Kernel], context: Context) -> None:
        others = [context.snapshot.read(path) for path in sorted(context.snapshot.consulted - {source.path})]
        names = [name for _, name in sorted({(each.span.start, each.name) for each in kernels})]
        self._shared = store.key(source.path, _outside(source, kernels), names, others, context.settings)

    def of(self, kernels: Iterable[Kernel], *more: object) -> str:
        return store.key(self._shared, list(map(_facts, kernels)), more)
