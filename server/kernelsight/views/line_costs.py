"""What a line, a device function or a last use costs, in sentences with code in backticks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from kernelsight.binary.sass import is_library_helper
from kernelsight.frontends.api import Subject
from kernelsight.model.machine import Listing
from kernelsight.model.recent import recent
from kernelsight.model.text import Place, Span
from kernelsight.model.tree import Function, Node
from kernelsight.syntax import liveness
from kernelsight.views import summary
from kernelsight.views.markdown import count

WORTH_SAYING = 8
"""Instructions that must hang on a use for the hover to mention it."""
_MERGED = "The compiler removed its work, or folded or merged it into other lines, so it need not be free."


def _assignments(function: Function, nodes: set[Node]) -> set[Place]:
    """The lines of the assignments and loop headers among some nodes."""
    own = (
        node for node in function.body.walk() if node in nodes and node.kind in ("assign", "binary", "call", "index")
    )
    return {place for node in own for place in node.places}


@recent(256)
def _hanging(function: Function, line: Place) -> set[Place]:
    """The lines whose work only the effects on one line need."""
    effects = liveness.effects(function) if line in function.definition.places else []
    if not (here := [node for node in effects if line in node.places]):
        return set()
    others = _assignments(function, liveness.needed_by(function, [node for node in effects if node not in here]))
    return _assignments(function, liveness.needed_by(function, here)) - others - {line}


def _kept_alive(program: Function, listing: Listing, line: Place) -> Iterator[str]:
    for function in program.reached():
        hanging = _hanging(function, line)
        if (amount := len(listing.at(hanging))) >= WORTH_SAYING and (span := function.definition.span):
            first, last = map(span.shown_line_at, (min(hanging), max(hanging)))
            lines = f"line {first}" if first == last else f"lines {first.number} to {last}"
            yield (
                f"This is the last use of the work on {lines}: {count(amount, 'instruction')} there hang on it, "
                "and would be removed without it."
            )


def _as_function(program: Function, listing: Listing, point: Span, where: str) -> Iterator[str]:
    for function in program.reached()[1:]:
        whole, parameters = function.definition.span, function.parameter_list.span
        if whole and parameters and Span(whole.source, whole.start, parameters.start).contains(point):
            instructions = listing.at(function.definition.places)
            if not instructions:
                yield f"No instruction of {where} carries a line of `{function.name}`. {_MERGED}"
                return
            how = (
                "called, not inlined"
                if any(each.function for each in instructions)
                else f"inlined at {count(len(function.calls), 'call')}"
            )
            mix = summary.instruction_mix(instructions, zeros=False)
            yield f"`{function.name}` costs {count(len(instructions), 'instruction')} in {where} ({how}): {mix}."
            return


def sentences(subject: Subject, point: Span, where: str) -> list[str]:
    """`where` names the kernel."""
    listing, program, line = subject.kernel.listing, subject.program, point.place
    if listing is None:
        return []
    if program and (whole := list(_as_function(program, listing, point, where))):
        return whole
    instructions = listing.at([line])
    if not instructions:
        computes = any(
            n.kind in ("assign", "binary", "call") and n.span and n.span.place == line
            for n in (program.nodes() if program else ())
        )
        return [f"No instruction of {where} carries this line. {_MERGED}"] if computes else []
    text = f"{count(len(instructions), 'instruction')} on this line in {where}"
    if inlined := sum(each.places[0] != line for each in instructions):
        text += f", {inlined} of them from inlined calls"
    text += f": {summary.instruction_mix(instructions, zeros=False)}."
    sizes = Counter(each.function for each in listing.instructions if each.function)
    for callee in dict.fromkeys(each.callee for each in instructions if each.callee in sizes):
        text += f" It calls {'the helper ' * is_library_helper(callee)}`{callee}`, which has {sizes[callee]} more."
    return [text, *(_kept_alive(program, listing, line) if program else ())]
