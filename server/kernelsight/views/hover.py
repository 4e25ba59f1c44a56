"""Hovers, in Markdown. They are read from a report, and never wait for a compile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelsight.engine.report import Report
from kernelsight.frontends.api import Subject
from kernelsight.model.dry_run import Access
from kernelsight.model.kernel import Kernel
from kernelsight.model.moves import Move
from kernelsight.model.text import Source, Span
from kernelsight.rules.support.unrolling import header_places
from kernelsight.rules.support.witnesses import shown_run
from kernelsight.views import dry_runs, line_costs, summary
from kernelsight.views.device_types import launch_types, type_at
from kernelsight.views.loops import loop_outcomes
from kernelsight.views.markdown import code, sentence

MAX_IN_FULL = 2
MAX_LISTED = 12


class Hover(NamedTuple):
    span: Span
    markdown: str


def _title(kernel: Kernel) -> str:
    if kernel.binary:
        return f"**{'Preview: ' if kernel.preview else ''}{summary.headline(kernel)}**"
    return f"**No counts:** {sentence(kernel.reason)}." if kernel.reason else "Compiling…"


def _kernel(kernel: Kernel) -> str:
    rows = "\n".join(f"- {label}: {sentence(text)}" for label, text in summary.details(kernel))
    return "\n\n".join([f"{code(kernel.name)}: {_title(kernel)}", rows, *map(sentence, kernel.notes)])


def _kernels(kernels: Sequence[Kernel]) -> str:
    parts = [_kernel(kernel) for kernel in kernels[:MAX_IN_FULL]]
    rest = [f"- {code(kernel.signature)}: {_title(kernel)}" for kernel in kernels[MAX_IN_FULL:MAX_LISTED]]
    rest += [f"- and {len(kernels) - MAX_LISTED} more"] if len(kernels) > MAX_LISTED else []
    return "\n\n---\n\n".join([*parts, "\n".join(rest)] if rest else parts)


def _accesses(subject: Subject, point: Span) -> list[str]:
    """Those of the array under the pointer, or else all of its line."""
    if not (witness := shown_run(subject)):
        return []
    found = dry_runs.accesses_at(witness.run, point.place)

    def is_under(access: Access) -> bool:
        nodes = witness.accesses(access.memory, access.mark, access.action)
        return any(node.span and node.span.contains(point) for node in nodes)

    return [dry_runs.access_sentence(witness, each) for each in list(filter(is_under, found)) or found][:MAX_LISTED]


def _inside(subject: Subject, point: Span, named: bool) -> list[str]:
    """Paragraphs on a place in a kernel, in a function that it calls, or in one of its launches."""
    kernel = subject.kernel
    where = f"`{kernel.label if named else kernel.name}`" + (f" ({kernel.rests_on})" if kernel.rests_on else "")
    if arguments := list(launch_types(subject, point)):
        title = f"{sentence(where)}: {_title(kernel)}. The host's types are not the device's:"
        return [title, "\n".join(f"- {sentence(each)}" for each in arguments)]
    typed = type_at(subject, point)
    nodes = subject.program.nodes() if subject.program and subject.kernel.listing else ()
    on_loop = any(node.kind == "loop" and point.place in header_places(node) for node in nodes)
    loops = [each.text for each in loop_outcomes(subject) if point.place in each.span.places] if on_loop else []
    accesses = (f"In {where}: {each[0].lower()}{each[1:]}" if named else each for each in _accesses(subject, point))
    costs = (*accesses, *line_costs.sentences(subject, point, where))
    return [sentence(text) for text in (*([typed[1]] if typed else ()), *loops, *costs)]


def _near(subjects: Sequence[Subject], point: Span) -> list[Subject]:
    """Those whose text, launches or device functions are on a line. Reading a kernel's source comes last."""
    line = point.source.line_span(point.line)

    def is_at(kernel: Kernel) -> bool:
        spans = [*kernel.extent, *(launch.span for launch in kernel.launches), *kernel.types]
        listed = kernel.listing is not None and point.place in kernel.listing.by_place
        return listed or any(span and span.touches(line) for span in spans)

    def calls_it(subject: Subject) -> bool:
        functions = subject.program.reached() if subject.program else []
        return any(point.place in function.definition.places for function in functions)

    found = [each for each in subjects if is_at(each.kernel)]
    if any(span.contains(point) for each in found for span in each.kernel.extent):
        return found
    one_of_each = {each.kernel.span: each for each in reversed(subjects) if not is_at(each.kernel)}
    callers = {span for span, each in one_of_each.items() if calls_it(each)}
    return [each for each in subjects if is_at(each.kernel) or (each.kernel.span in callers and calls_it(each))]


def hover(report: Report, offset: int, picked: Mapping[str, str] | None = None) -> Hover | None:
    """`picked` has the signatures that the user chose, by kernel. A line then speaks of those alone."""
    point, picked = Span(report.source, offset, offset), picked or {}
    if named := [kernel for kernel in report.kernels if kernel.span.contains(point)]:
        return Hover(named[0].span, _kernels(sorted(named, key=lambda each: each.signature != picked.get(each.name))))
    near = _near(report.subjects, point)
    names = Counter(subject.kernel.name for subject in near)
    chosen = {each.kernel.name: each for each in near if each.kernel.signature == picked.get(each.kernel.name)}
    near = [each for each in near if chosen.get(each.kernel.name, each) is each][:MAX_LISTED]
    parts = list(dict.fromkeys(text for each in near for text in _inside(each, point, names[each.kernel.name] > 1)))
    for finding in (each for each in report.findings if point.place in each.span.places):
        parts += (f"Fix: {sentence(fix.title)}" for fix in finding.fixes if fix.measured)
        parts += (f"No longer suggested: {sentence(fix.title)}" for fix in finding.slower)
    if not parts and any(not subject.kernel.listing and not subject.kernel.reason for subject in near):
        parts = ["Compiling…"]
    return Hover(report.source.line_span(point.line), "\n\n".join(parts)) if parts else None


def stale_hover(report: Report, source: Source, offset: int, picked: Mapping[str, str] | None = None) -> Hover | None:
    """What an earlier version's report says of the same text."""
    then = Move(source, report.source).offset(offset)
    found = None if then is None else hover(report, then, picked)
    span = found and Move(report.source, source).span(found.span)
    return (
        Hover(span, f"_Stale: these figures are of an earlier version._\n\n{found.markdown}")
        if found and span
        else None
    )
