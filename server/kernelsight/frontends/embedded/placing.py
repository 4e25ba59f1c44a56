"""Shows, in the Python file, what came of compiling a string."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from kernelsight.model.kernel import Kernel, Problem
from kernelsight.model.text import Span


def placed_problem(problem: Problem, anchor: Span, generated: Mapping[str, str]) -> Problem:
    """`generated` says in words what each file that the library makes up holds."""
    file = problem.elsewhere[0] if problem.elsewhere else ""
    message = f"In {generated[file]}: {problem.detail}" if file in generated else problem.message
    return replace(problem, span=problem.span if problem.span.path == anchor.path else anchor, message=message)


def placed_kernel(kernel: Kernel, anchor: Span) -> Kernel:
    """A kernel that is written in another file is shown where this one constructs it."""
    if kernel.span.path == anchor.path:
        return kernel
    note = f"It is written in {kernel.span.path.name}, line {kernel.span.shown_line}."
    return replace(kernel, span=anchor, notes=(*kernel.notes, note))
