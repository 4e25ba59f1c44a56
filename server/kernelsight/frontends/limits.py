"""Refuses a file that is no text, or far larger than any written by hand, before anything parses it."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import partial

from kernelsight.frontends.api import Build, Context, Frontend, NoCompile
from kernelsight.frontends.isolation import isolated
from kernelsight.model.kernel import Failure, Kernel, Problem
from kernelsight.model.text import Source, Span

MAX_CHARACTERS = 2_000_000
MAX_KERNELS = 1000

_KERNEL = re.compile(
    r"__global__|cuda\.jit|rawkernel|(?:Raw|Elementwise|Reduction)Kernel\s*\(|(?:Raw|Source)Module\s*\("
    r"|load_inline\s*\(|cuda\.reduce|target\s*=\s*.cuda|triton\.jit|(?:wp|warp|ct)\.kernel"
)
_TOO_MANY = f"it has more than {MAX_KERNELS:,} kernels, the limit for one file; split it"


def _refusal(source: Source, context: Context, reason: str) -> list[Build]:
    """One entry stands for all the file's kernels."""
    first = Span(source, 0, min(source.line_span(0).end, 80))
    return [NoCompile([Kernel(source.path.name, first, context.target).failed(Failure(reason))])]


def _nul_byte(source: Source, context: Context) -> list[Build]:
    """nvcc would skip the byte, and NVRTC would take it for the end of the text."""
    at = Span(source, start := source.text.index("\0"), start + 1)
    reason = f"line {at.shown_line} holds a NUL byte; save the file as UTF-8 text"
    problem = Problem(at, "This is a NUL byte: save the file as UTF-8 text.")
    return [NoCompile([Kernel(source.path.name, at, context.target, reason=reason)], [problem])]


def limited(frontends: Sequence[Frontend], suffixes: Collection[str]) -> Frontend:
    """The front ends as one. A file past a limit is passed over in silence if nothing in it looks like a kernel."""

    def plan(source: Source, context: Context) -> Sequence[Build]:
        if source.path.suffix not in suffixes:
            return []
        marks = len(_KERNEL.findall(source.text.replace("\0", "")))  # in UTF-16, a NUL stands beside each letter
        if len(source.text) > MAX_CHARACTERS:
            reason = f"it has {len(source.text):,} characters, and the limit for one file is {MAX_CHARACTERS:,}"
            return _refusal(source, context, reason) if marks else []
        if "\0" in source.text:
            return _nul_byte(source, context) if marks or source.path.suffix in (".cu", ".cuh") else []
        if marks > 2 * MAX_KERNELS:  # a kernel may be declared once and defined once
            return _refusal(source, context, _TOO_MANY)
        builds = [build for frontend in frontends for build in isolated(source, partial(frontend, source, context))]
        if len({(kernel.name, kernel.span.start) for build in builds for kernel in build.kernels}) > MAX_KERNELS:
            return _refusal(source, context, _TOO_MANY)
        return builds

    return plan
