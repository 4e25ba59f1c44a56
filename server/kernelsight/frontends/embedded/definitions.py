"""The arguments with which host code constructs a kernel: as read, or else as assumed."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Literal

from kernelsight.frontends.api import Outcome
from kernelsight.frontends.embedded.calling import Calling
from kernelsight.frontends.embedded.text import standing_for
from kernelsight.frontends.outcomes import excused, failure, noted
from kernelsight.frontends.reasons import RECORD, pin_value, reason
from kernelsight.frontends.signatures.value_pins import ValuePins, assuming
from kernelsight.launches.python.assuming import assume, assume_with_choices
from kernelsight.launches.python.format_faults import format_fault
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.trace import part_span
from kernelsight.launches.python.values import MISSING, Site, Symbol, Value, is_known, members, reachable, why_unknown
from kernelsight.launches.recording import Recorded
from kernelsight.model.kernel import Problem, SignatureSource
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.syntax.python.scopes import scopes_of

MAX_VARIANTS = 4
"""How many different sources are compiled for one place that makes a kernel."""

TEXTS = frozenset(
    "code name in_params out_params operation preamble loop_prep after_loop map_expr reduce_expr post_map_expr"
    " reduce_type backend".split()
)
LISTS = frozenset({"options", "name_expressions"})
_UNREAD = "Some of its options cannot be read without running the program, and are left out."


@dataclass(frozen=True)
class Library:
    """One that compiles CUDA C++ from strings."""

    calling: Calling
    arguments: Callable[[Symbol], dict[str, Value]]
    """Those of a constructor's call that matter, under CuPy's names where it has the like. With `**`, there may be
    others; with `unread`, options that are not known were left out."""
    required: Mapping[str, str]
    """For each constructor, the names of those that it cannot do without."""
    recordable: bool = False
    """Whether `kernelsight record` notes its sources."""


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
    """Plain data, by the names that `Library.arguments` gives. The code in it is mapped."""
    recorded: Sequence[Recorded] = ()
    origin: Literal["read", "recorded", "assumed"] = "read"
    notes: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    pinnable: Mapping[str, str] = field(default_factory=dict)
    """The assumed values, as a comment would give them."""
    branched: bool = False
    """Whether one of several pieces of text was assumed."""
    recordable: bool = True
    shown_at: Span | None = None
    """A place in the file that gives the source, where the constructor's call is in a helper of another file."""

    @property
    def anchor(self) -> Span:
        return self.shown_at or anchor_of(self.site)

    @property
    def label(self) -> str:
        """For a source that shows no kernel."""
        return str(self.text("name")) or self.constructor

    @property
    def signature_source(self) -> SignatureSource:
        return "declared" if self.origin == "read" else self.origin

    def described(self, outcome: Outcome, notes: Sequence[str]) -> Outcome:
        """With where the source is from on each kernel."""
        statements = tuple(filter(None, [self.site.span, self.text("code").locate(0, 1)]))
        subjects = [
            noted(each, [*self.notes, *notes]).updated(signature_source=self.signature_source, statements=statements)
            for each in outcome.subjects
        ]
        return replace(outcome, subjects=subjects)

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
        assumed, way_out = (
            f"if {' and '.join(self.assumptions)}",
            pin_value(next(iter(self.pinnable), "NAME"), self.recordable),
        )
        return excused(
            replace(outcome, subjects=subjects), assumed, way_out, but_lasting=not (self.branched or in_default)
        )


def anchor_of(site: Site) -> Span:
    """The constructor's name in its call."""
    return part_span(site, getattr(site.node, "func", None)) or site.span


def constructor_of(made: Symbol) -> str:
    return made.callee.rpartition(".")[2]


def named_arguments(call: Symbol, positional: str) -> dict[str, Value]:
    """By name, given the names in their order. One that is None counts as not given."""
    given = dict(zip(positional.split(), call.parts[1:], strict=False)) | call.keywords
    return {name: value for name, value in given.items() if value is not None}


def _checked(definition: Definition, library: Library) -> Definition:
    """With every text mapped, and every list a tuple of strings."""
    given = dict(definition.given)

    def refusal(why: str, way_out: str) -> UnreadableError:
        return UnreadableError(reason(why, definition.anchor, way_out))

    for name in library.required[definition.constructor].split():
        if name == "code" and name not in given:
            raise refusal("it loads compiled code", "check the file that the code is compiled from")
        if name not in given:
            raise refusal(f"its `{name}` is not given", "pass it")
    for name, value in given.items():
        if name in TEXTS and not isinstance(value, str):
            raise refusal(f"its `{name}` is not a string", "pass one")
        if name in LISTS:
            if not isinstance(value, tuple | list) or not all(isinstance(each, str | PurePath) for each in value):
                raise refusal(f"its `{name}` are not a sequence of strings", "pass a tuple of them")
            given[name] = tuple(map(str, value))
        elif name in (*TEXTS, "identity") and not getattr(value, "pieces", ()):
            given[name] = standing_for(str(value), definition.anchor)
    if given.get("unread"):
        notes, assumptions = (*definition.notes, _UNREAD), (*definition.assumptions, "its other options change nothing")
        definition = replace(definition, notes=notes, assumptions=assumptions, branched=True)
    return replace(definition, given=given)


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
    otherwise = f"run {RECORD}" if base.recordable else "build it from plain strings and numbers"
    way_out = pin_value(name, base.recordable) if 0 < len(name) <= 40 else otherwise
    return UnreadableError(reason(f"its {what} cannot be read: {why_unknown(value)}", place, way_out))


def _assumed(base: Definition, run: Interpreter | None) -> Definition:
    given, site = dict(base.given), base.site
    if problem := format_fault(given):
        raise UnreadableError(failure(problem), problem if problem.span.path == site.source.path else None)
    pins = ValuePins(run, base.anchor, site.scope) if run and site.scope else None
    pinned = pins.of if pins else lambda _: MISSING
    name = assume(given.pop("name", None), pinned)
    found = None if "**" in given else assume_with_choices(given, pinned)
    if found is None or any(not isinstance(found[0].value[each], str) for each in given.keys() & TEXTS):
        raise _unreadable(base, given, pins)
    guess, choices = found
    if choices.made_up and re.fullmatch(r"\s*\w+\s*", guess.value.get("code", "")):  # nothing but a made-up word
        raise _unreadable(base, given, pins)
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


def variants(
    library: Library,
    run: Interpreter | None,
    made: Sequence[Symbol],
    recorded: Sequence[Recorded] = (),
    note: str = "",
    from_recording: Callable[[Definition, Recorded], Definition] | None = None,
) -> list[Definition]:
    """Those that one place makes. Raises UnreadableError if none can be had."""
    first = made[0]
    assert first.site
    base = Definition(constructor_of(first), first.site, made, {}, recorded, notes=(note,) if note else ())
    base = replace(base, recordable=library.recordable)
    alike: dict[str, list[Symbol]] = {}
    for each in made:
        if is_known(given := library.arguments(each)):
            # Sources that differ in fractions alone compile alike, so the first stands for them all.
            alike.setdefault(re.sub(r"\d+\.\d+", "0.0", repr(given)), []).append(each)
    if alike:
        found = [replace(base, made=each, given=library.arguments(each[0])) for each in alike.values()]
    elif recorded and from_recording:
        found = [from_recording(replace(base, given=library.arguments(first)), each) for each in recorded]
    else:
        found = [_first_assumed(base, library, run)]
    return [_checked(each, library) for each in _distinct(found)[:MAX_VARIANTS]]


def merged(found: Sequence[Definition]) -> list[Definition]:
    """Places that take different kernels from one source share a compile."""
    shared: dict[object, list[Definition]] = {}
    for each in found:
        given = {name: value for name, value in each.given.items() if name != "name"}
        written = each.text("code").locate(0, 1) if "code" in given else each.anchor
        shared.setdefault((repr(given), written), []).append(each)
    return [
        replace(same[0], made=[m for each in same for m in each.made], recorded=[r for e in same for r in e.recorded])
        for same in shared.values()
    ]


def _distinct(found: Sequence[Definition]) -> list[Definition]:
    alike: dict[str, list[Definition]] = {}
    for each in found:
        alike.setdefault(repr(each.given), []).append(each)
    return [replace(same[0], recorded=[entry for each in same for entry in each.recorded]) for same in alike.values()]


def _first_assumed(base: Definition, library: Library, run: Interpreter | None) -> Definition:
    for each in base.made[1 : 4 * MAX_VARIANTS]:
        with contextlib.suppress(UnreadableError):
            return _assumed(replace(base, given=library.arguments(each)), run)
    return _assumed(replace(base, given=library.arguments(base.made[0])), run)
