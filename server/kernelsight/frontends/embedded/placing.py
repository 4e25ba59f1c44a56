"""Shows, in the Python file, what came of compiling a string."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from kernelsight.frontends.api import Outcome, Subject
from kernelsight.frontends.outcomes import failure
from kernelsight.frontends.reasons import reason
from kernelsight.model.kernel import Kernel, Problem
from kernelsight.model.mapped import MappedText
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


def nul_character(text: MappedText, anchor: Span) -> Outcome | None:
    if (at := text.find("\0")) < 0:
        return None
    message = "This is a NUL character, which NVRTC takes for the end of the source."
    return Outcome(problems=[Problem(text.locate(at, at + 1) or anchor, message)])


def placed_outcome(
    outcome: Outcome,
    pending: Sequence[Kernel],
    anchor: Span,
    generated: Mapping[str, str],
    place: Callable[[Kernel], Kernel],
) -> Outcome:
    """`pending` stands in where the text is so broken that it shows no kernel."""
    problems = tuple(placed_problem(each, anchor, generated) for each in outcome.problems)
    empty = reason("its source defines no kernel", anchor, "declare one `__global__`")
    subjects = []
    for each in outcome.subjects or [Subject(replace(kernel, reason=empty)) for kernel in pending]:
        failed = problems and not any(other.kernel.binary for other in outcome.subjects)
        placed = replace(each, kernel=place(each.kernel))
        subjects.append(replace(placed, problems=problems).updated(reason=failure(problems[0])) if failed else placed)
    return Outcome(subjects, problems)
