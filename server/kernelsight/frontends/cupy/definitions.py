"""The arguments with which host code constructs a kernel: as read, else as recorded, else as assumed."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Literal

from kernelsight.frontends.api import Outcome
from kernelsight.frontends.embedded.text import standing_for
from kernelsight.frontends.outcomes import excused, failure
from kernelsight.frontends.reasons import RECORD, pin_value, reason
from kernelsight.frontends.signatures.value_pins import ValuePins, assuming
from kernelsight.launches.python.assuming import assume, assume_with_choices
from kernelsight.launches.python.format_faults import format_fault
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.trace import part_span
from kernelsight.launches.python.values import MISSING, Site, Symbol, Value, is_known, members, reachable, why_unknown
from kernelsight.launches.recording import Kind, Recorded
from kernelsight.model.kernel import Problem
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.syntax.python.scopes import scopes_of

MAX_VARIANTS = 4
"""How many different sources are compiled for one place that makes a kernel."""

KINDS: dict[str, Kind] = {
    "RawKernel": "raw",
    "RawModule": "raw",
    "ElementwiseKernel": "elementwise",
    "ReductionKernel": "reduction",
}
_POSITIONAL = {
    "RawKernel": "code name options backend",
    "RawModule": "",
    "ElementwiseKernel": "in_params out_params operation name reduce_dims preamble",
    "ReductionKernel": "in_params out_params map_expr reduce_expr post_map_expr identity name reduce_type reduce_dims"
    " preamble options",
}
_REQUIRED = {
    "raw": "code",
    "elementwise": "in_params out_params operation",
    "reduction": "in_params out_params map_expr reduce_expr post_map_expr",
}
_TEXTS = frozenset(
    "code name in_params out_params operation preamble loop_prep after_loop map_expr reduce_expr post_map_expr"
    " reduce_type backend".split()
)
_LISTS = frozenset({"options", "name_expressions"})
_USED = _TEXTS | _LISTS | {"identity", "reduce_dims", "translate_cucomplex", "jitify", "**"}
_RECORDED = "Its source is as it was recorded, since it cannot be read without running the program."


class UnreadableError(Exception):
    """The message is the reason why a kernel has no counts."""

    def __init__(self, message: str, problem: Problem | None = None) -> None:
        """`problem` is an error of the program itself."""
        super().__init__(message)
        self.problem = problem


@dataclass(frozen=True)
class Definition:
    constructor: str
    site: Site
    made: Sequence[Symbol]
    """The constructions that give this very source."""
    given: Mapping[str, Any]
    """Plain data, by CuPy's names. The code in it is mapped."""
    recorded: Sequence[Recorded] = ()
    origin: Literal["read", "recorded", "assumed"] = "read"
    notes: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    pinnable: Mapping[str, str] = field(default_factory=dict)
    """The assumed values, as a comment would give them."""
    branched: bool = False
    """Whether one of several pieces of text was assumed."""

    @property
    def anchor(self) -> Span:
        return anchor_of(self.site)

    def text(self, name: str) -> MappedText:
        text: MappedText = self.given.get(name) or MappedText()
        return text

    def judged(self, outcome: Outcome) -> Outcome:
        """With what was assumed of the source on each kernel, and no error that may come from that."""
        if not self.assumptions:
            return outcome
        file = scopes_of(self.site.source)
        statement = next(
            (each for each in file.ancestors(self.site.node) if isinstance(each, ast.stmt)), self.site.node
        )
        subjects = []
        for each in outcome.subjects:
            pins = assuming(file.span(statement), each.kernel.name, self.pinnable)
            marked = each.updated(value_source="likely")
            if self.origin == "assumed":
                marked = each.updated(value_source="assumed", signature_source="assumed")
            subjects.append(replace(marked, pins=(*each.pins, *pins)))
        functions = (each for each in file.ancestors(self.site.node) if isinstance(each, ast.FunctionDef))
        defaults = [file.span(default) for each in functions for default in each.args.defaults]
        in_default = any(default.contains(each.span) for default in defaults for each in outcome.problems)
        assumed, way_out = f"if {' and '.join(self.assumptions)}", pin_value(next(iter(self.pinnable), "NAME"))
        return excused(
            replace(outcome, subjects=subjects), assumed, way_out, but_lasting=not (self.branched or in_default)
        )


def anchor_of(site: Site) -> Span:
    """The constructor's name in its call."""
    return part_span(site, getattr(site.node, "func", None)) or site.span


def constructor_of(made: Symbol) -> str:
    return made.callee.rpartition(".")[2]


def arguments_of(made: Symbol) -> dict[str, Value]:
    given = dict(zip(_POSITIONAL[constructor_of(made)].split(), made.parts[1:], strict=False)) | made.keywords
    return {name: value for name, value in given.items() if name in _USED and value is not None}


def _refilled(template: MappedText, text: str) -> MappedText | None:
    """The text with the template's map, if the two differ only in what was formatted into them."""
    holes = [piece for piece in template.pieces if piece.kind == "hole"]
    starts, ends = [0, *(hole.end for hole in holes)], [*(hole.start for hole in holes), len(template)]
    fixed = [template.cut(start, end) for start, end in zip(starts, ends, strict=True)]
    parts, done = [fixed[0]], len(fixed[0])
    for hole, part in zip(holes, fixed[1:], strict=True):
        at = len(text) - len(part) if part is fixed[-1] else text.find(part, done)
        parts += [MappedText(text[done:at], [hole._replace(start=0, end=at - done)] if at > done else []), part]
        done = at + len(part)
    return result if (result := MappedText.concat(parts)) == text else None


def _checked(definition: Definition) -> Definition:
    """With every text mapped, and every list a tuple of strings."""
    given = dict(definition.given)

    def refusal(why: str, way_out: str) -> UnreadableError:
        return UnreadableError(reason(why, definition.anchor, way_out))

    for name in _REQUIRED[KINDS[definition.constructor]].split():
        if name == "code" and name not in given:
            raise refusal("it loads compiled code", "check the file that the code is compiled from")
        if name not in given:
            raise refusal(f"its `{name}` is not given", "pass it")
    for name, value in given.items():
        if name in _TEXTS and not isinstance(value, str):
            raise refusal(f"its `{name}` is not a string", "pass one")
        if name in _LISTS:
            if not isinstance(value, tuple | list) or not all(isinstance(each, str | PurePath) for each in value):
                raise refusal(f"its `{name}` are not a sequence of strings", "pass a tuple of them")
            given[name] = tuple(map(str, value))
        elif name in (*_TEXTS, "identity") and not getattr(value, "pieces", ()):
            given[name] = standing_for(str(value), definition.anchor)
    return replace(definition, given=given)


def _scope_name(site: Site) -> str:
    scopes = site.scope.chain() if site.scope else ()
    if site.scope and site.scope.is_class:
        return "<class>"
    return next((scope.function.name for scope in scopes if scope.function), "<module>")


def _last_scope(entry: Recorded) -> str:
    """Before Python 3.12, a comprehension is a function of its own."""
    parts = [each for each in entry.scope.split(".") if not each.endswith(("comp>", "<genexpr>", "<locals>"))]
    return parts[-1] if parts else "<module>"


def owner(entry: Recorded, places: Iterable[Symbol]) -> Symbol | None:
    """The construction that a recorded entry is of. Lines move, so they choose only among those that fit alike."""

    def fits(made: Symbol) -> bool:
        name = arguments_of(made).get("name")
        return (
            KINDS[constructor_of(made)] == entry.kind
            and made.site is not None
            and _scope_name(made.site) in (_last_scope(entry), "<class>")
            and (not isinstance(name, str) or name == entry.name)
        )

    distances = {made: abs(made.span.line + 1 - entry.line) for made in places if made.span and fits(made)}
    return min(distances, key=distances.__getitem__, default=None)


def _from_recording(base: Definition, entry: Recorded) -> Definition:
    noted = {**entry.definition, "options": entry.options, "name": entry.name}
    if entry.kind == "raw":
        noted |= {"code": entry.source, "name_expressions": entry.name_expressions}
    given = {name: value for name, value in noted.items() if name in _USED and value is not None}
    for name, value in base.given.items():
        if is_known(value):
            given[name] = value
        elif isinstance(given.get(name), str) and (guess := assume(value)) and isinstance(guess.value, MappedText):
            given[name] = _refilled(guess.value, given[name]) or given[name]
    if base.constructor == "RawModule":
        del given["name"]
    return replace(base, given=given, recorded=[entry], origin="recorded", notes=(*base.notes, _RECORDED))


def _first_cause(value: Value) -> Symbol | None:
    """The parameter or the call that an unknown string is made from."""

    def inputs(each: Value) -> list[Value]:
        if not isinstance(each, Symbol):
            return members(each)
        return [] if each.op == "call" else [*each.parts, *each.sources]

    symbols = (each for each in reachable(value, inputs) if isinstance(each, Symbol) and each.op != "name")
    return next(
        (each for each in symbols if each.site and (each.op == "call" or isinstance(each.site.node, ast.arg))), None
    )


def _unreadable(base: Definition, given: Mapping[str, Value], pins: ValuePins | None) -> UnreadableError:
    what, value = next((each for each in given.items() if not is_known(each[1])), ("**", None))
    what = {"code": "source", "**": "arguments"}.get(what, f"`{what}`")
    cause = _first_cause(value)
    name = pins.name_for(cause) if pins and cause else ""
    place = (cause and cause.span) or base.anchor
    way_out = pin_value(name) if 0 < len(name) <= 40 else f"run {RECORD}"
    return UnreadableError(reason(f"its {what} cannot be read: {why_unknown(value)}", place, way_out))


def _assumed(base: Definition, run: Interpreter | None) -> Definition:
    given, site = dict(base.given), base.site
    if problem := format_fault(given):
        raise UnreadableError(failure(problem), problem if problem.span.path == site.source.path else None)
    pins = ValuePins(run, base.anchor, site.scope) if run and site.scope else None
    pinned = pins.of if pins else lambda _: MISSING
    name = assume(given.pop("name", None), pinned)
    found = None if "**" in given else assume_with_choices(given, pinned)
    if found is None or any(not isinstance(found[0].value[each], str) for each in given.keys() & _TEXTS):
        raise _unreadable(base, given, pins)
    guess, choices = found
    named = {"name": name.value} if name and isinstance(name.value, str) and name.value.isidentifier() else {}
    notes = [pins.note] if pins and pins.used else []
    if guess.assumptions:
        notes.append(f"Its source is not known without running the program. Assumed: {'; '.join(guess.assumptions)}.")
    names = {pins.name_for(leaf): repr(value) for leaf, value in choices.chosen.items()} if pins else {}
    return replace(
        base,
        given=guess.value | named,
        origin="assumed" if choices.made_up else base.origin,
        notes=(*base.notes, *notes),
        assumptions=(*guess.assumptions, *(f"`{n}` is {text}" for n, text in (pins.used if pins else {}).items())),
        pinnable={name: text for name, text in names.items() if name},
        branched=choices.branched,
    )


def definitions(
    made: Sequence[Symbol], recorded: Sequence[Recorded], note: str, run: Interpreter | None = None
) -> list[Definition]:
    """The variants that one place makes. Raises UnreadableError if none can be had."""
    first = made[0]
    assert first.site
    base = Definition(constructor_of(first), first.site, made, {}, recorded, notes=(note,) if note else ())
    variants: dict[str, list[Symbol]] = {}
    for each in made:
        if is_known(given := arguments_of(each)):
            # Sources that differ in fractions alone compile alike, so the first stands for them all.
            variants.setdefault(re.sub(r"\d+\.\d+", "0.0", repr(given)), []).append(each)
    if variants:
        found = [replace(base, made=each, given=arguments_of(each[0])) for each in variants.values()]
    elif base.recorded:
        found = [_from_recording(replace(base, given=arguments_of(first)), each) for each in base.recorded]
    else:
        found = [_first_assumed(base, run)]
    return [_checked(each) for each in _distinct(found)[:MAX_VARIANTS]]


def _distinct(found: Sequence[Definition]) -> list[Definition]:
    alike: dict[str, list[Definition]] = {}
    for each in found:
        alike.setdefault(repr(each.given), []).append(each)
    return [replace(same[0], recorded=[entry for each in same for entry in each.recorded]) for same in alike.values()]


def _first_assumed(base: Definition, run: Interpreter | None) -> Definition:
    for each in base.made[1 : 4 * MAX_VARIANTS]:
        with contextlib.suppress(UnreadableError):
            return _assumed(replace(base, given=arguments_of(each)), run)
    return _assumed(replace(base, given=arguments_of(base.made[0])), run)
