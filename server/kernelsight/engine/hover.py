"""Hovers, in Markdown. They are read from a report, and never wait for a compile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kernelsight.binary.sass import is_library_helper
from kernelsight.engine import summary
from kernelsight.engine.markdown import code, count, sentence
from kernelsight.engine.report import Report
from kernelsight.frontends.api import Subject
from kernelsight.model.kernel import Kernel
from kernelsight.model.moves import Move
from kernelsight.model.text import Source, Span

MAX_IN_FULL = 2
MAX_LISTED = 12


class Hover(NamedTuple):
    span: Span
    markdown: str


def _title(kernel: Kernel) -> str:
    if kernel.binary:
        return f"**{summary.headline(kernel)}**"
    return f"**No counts:** {sentence(kernel.reason)}." if kernel.reason else "Compiling…"


def _kernel(kernel: Kernel) -> str:
    rows = "\n".join(f"- {label}: {sentence(text)}" for label, text in summary.details(kernel))
    return "\n\n".join([f"{code(kernel.name)}: {_title(kernel)}", rows, *map(sentence, kernel.notes)])


def _kernels(kernels: Sequence[Kernel]) -> str:
    parts = [_kernel(kernel) for kernel in kernels[:MAX_IN_FULL]]
    rest = [f"- {code(kernel.signature)}: {_title(kernel)}" for kernel in kernels[MAX_IN_FULL:MAX_LISTED]]
    rest += [f"- and {len(kernels) - MAX_LISTED} more"] if len(kernels) > MAX_LISTED else []
    return "\n\n---\n\n".join([*parts, "\n".join(rest)] if rest else parts)


def _computes(subject: Subject, line: Span) -> bool:
    """Whether a line holds an operation of the kernel or of a function that it calls."""
    nodes = subject.program.nodes() if subject.program else ()
    return any(
        node.kind in ("assign", "binary", "call") and node.span and node.span.place == line.place for node in nodes
    )


def _line(subject: Subject, line: Span, named: bool) -> str | None:
    kernel = subject.kernel
    if kernel.listing is None:
        return None
    where = f"{code(kernel.name)} {code(kernel.signature)}" if named else code(kernel.name)
    where += " (assumed types)" if kernel.signature_source == "assumed" else ""
    instructions = kernel.listing.at([line.place])
    if not instructions:
        merged = "The compiler folded its work or merged it into other lines, so it need not be free."
        return f"No instruction of {where} carries this line. {merged}" if _computes(subject, line) else None
    text = f"**{count(len(instructions), 'instruction')}** on this line in {where}"
    if inlined := sum(each.places[0] != line.place for each in instructions):
        text += f", {inlined} of them from inlined calls"
    text += f": {summary.instruction_mix(instructions, zeros=False)}."
    sizes = Counter(each.function for each in kernel.listing.instructions)
    for callee in dict.fromkeys(each.callee for each in instructions if each.callee in sizes and each.callee):
        kind = "the helper " if is_library_helper(callee) else ""
        text += f" It calls {kind}{code(callee)}, which has {sizes[callee]} more."
    return text


def hover(report: Report, offset: int) -> Hover | None:
    point = Span(report.source, offset, offset)
    if named := [kernel for kernel in report.kernels if kernel.span.contains(point)]:
        return Hover(named[0].span, _kernels(named))
    line = report.source.line_span(point.line)
    names = Counter(kernel.name for kernel in report.kernels)
    parts = [text for each in report.subjects if (text := _line(each, line, names[each.kernel.name] > 1))]
    if not parts and any(
        not k.listing and not k.reason and any(s.contains(point) for s in k.extent) for k in report.kernels
    ):
        parts = ["Compiling…"]
    return Hover(line, "\n\n".join(parts[:MAX_LISTED])) if parts else None


def stale_hover(report: Report, source: Source, offset: int) -> Hover | None:
    """What an earlier version's report says of the same text."""
    then = Move(source, report.source).offset(offset)
    found = None if then is None else hover(report, then)
    span = found and Move(report.source, source).span(found.span)
    return (
        Hover(span, f"_Stale: these figures are of an earlier version._\n\n{found.markdown}")
        if found and span
        else None
    )
