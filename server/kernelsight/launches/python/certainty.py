"""Compares the two readings of host code. A fact of a launch is certain if the wary reading has it too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TypeVar

from kernelsight.launches.python.conditions import ALL_GUARDS
from kernelsight.launches.python.values import (
    Event,
    Function,
    Gap,
    OneOf,
    Symbol,
    Unseen,
    Value,
    is_known,
    members,
    reachable,
    wrapped_function,
)
from kernelsight.model.kernel import Argument, Launch

T = TypeVar("T")
CELL_ORDER = "<cell order>"
"""Stands among the names of defaults for a value that several cells of a notebook assign."""
MAX_UNEXPECTED = 64
_MAX_DEPTH, _MAX_ITEMS = 4, 256


def facts_of(value: Value, depth: int = 0) -> object:
    """What is known of a value, in a form that is equal in both readings if they know the same."""
    if isinstance(value, Symbol):
        if value.event:
            return value.event.facts
        if value.data:
            return replace(value.data, origin=None)
        if value.op in ("unknown", "operator") or depth > _MAX_DEPTH:
            return type(value)
        keywords = tuple((name, facts_of(each, depth + 1)) for name, each in value.keywords.items())
        return value.name, tuple(facts_of(each, depth + 1) for each in value.parts), keywords
    if isinstance(value, tuple | list | dict):
        listed = [*value, *value.values()] if isinstance(value, dict) else value
        small = len(listed) <= _MAX_ITEMS and depth <= _MAX_DEPTH
        return type(value), tuple(facts_of(each, depth + 1) for each in listed) if small else len(listed)
    if isinstance(value, OneOf):
        return OneOf, len(value.options)
    if isinstance(value, Function):
        return value.node
    if isinstance(value, str):
        return str(value)
    return repr(value) if not isinstance(value, set | frozenset) and is_known(value) else type(value)


def as_it_is(value: Value, arrays: bool, depth: int = 0) -> Value:
    """A copy that later changes to lists, and if asked to arrays, leave alone."""
    if isinstance(value, Symbol):
        return replace(value) if arrays and value.data else value
    if not isinstance(value, tuple | list) or depth > 2 or len(value) > _MAX_ITEMS:
        return value
    return type(value)(as_it_is(each, arrays, depth + 1) for each in value)


def chain(event: Symbol) -> Iterator[Symbol]:
    """A call, its callee, and so on to the library's function."""
    while event.op != "name":
        yield event
        event = event.parts[0]


def _place(event: Symbol) -> tuple[object, ...]:
    """The same in both readings: where a call stands, and where its kernel was made."""
    calls = [each for each in chain(event) if each.op == "call"]
    return tuple((each.site and each.site.node, getattr(wrapped_function(each), "node", None)) for each in calls)


def _noted(event: Symbol) -> Event:
    assert event.event
    return event.event


def _differences(first: Value, wary: Value) -> Iterator[Value]:
    """The wary reading's values, where they are not the first's."""
    if facts_of(first) == facts_of(wary):
        return
    if isinstance(first, tuple | list) and isinstance(wary, tuple | list) and len(first) == len(wary):
        yield from (each for pair in zip(first, wary, strict=True) for each in _differences(*pair))
    else:
        yield wary


def _defaults(event: Symbol, twin: Symbol, defaults: Mapping[Symbol, str]) -> tuple[str, ...]:
    def given(call: Symbol) -> tuple[Value, ...]:
        return call.parts[0].parts[1:] if call.parts[0].op == "item" else (), call.parts[1:], *call.keywords.values()

    def inputs(value: Value) -> Iterable[Value]:
        return (*value.parts, *value.keywords.values(), *value.sources) if isinstance(value, Symbol) else members(value)

    names: list[str] = []
    for difference in _differences(given(event), given(twin)) if defaults else ():
        causes = list(reachable(difference, inputs))
        found = [defaults[each] for each in causes if isinstance(each, Symbol) and each in defaults]
        if not found or any(type(each) in (Gap, Unseen) for each in causes):
            return ()
        names += found
    return tuple(dict.fromkeys(names))


def _rebased(callee: Symbol, counterparts: Mapping[Symbol, Symbol]) -> Symbol | None:
    """A callee of the wary reading, made from the first reading's kernel."""
    if callee in counterparts or callee.op == "name" or callee.callee or wrapped_function(callee):
        return counterparts.get(callee)
    base = _rebased(callee.parts[0], counterparts)
    return base and replace(callee, parts=(base, *callee.parts[1:]))


def _unexpected(events: Sequence[Symbol], counterparts: Mapping[Symbol, Symbol]) -> Iterator[Symbol]:
    """The launches that only the wary reading comes to. They may happen, but are no ground for a finding."""
    for twin in list({(_place(each), _noted(each).facts): each for each in events}.values())[:MAX_UNEXPECTED]:
        callee = None if wrapped_function(twin) or twin.parts[0].op == "attribute" else twin.parts[0]
        if callee and (callee := _rebased(callee, counterparts)):
            doubted = replace(twin, doubted=True, event=Event(_noted(twin).facts, ALL_GUARDS))
            yield replace(doubted, parts=(callee, *twin.parts[1:]), event=Event(_noted(twin).facts, twins=(doubted,)))


def pair(
    events: list[Symbol], wary: Sequence[Symbol], defaults: Mapping[Symbol, str], unchecked: Collection[Symbol] = ()
) -> None:
    """Give each event its twins, and add the launches that have none. The wary reading left out the `unchecked`."""
    places: dict[object, tuple[list[Symbol], list[Symbol]]] = defaultdict(lambda: ([], []))
    for side, listed in enumerate(([each for each in events if each not in unchecked], wary)):
        for event in listed:
            places[_place(event)][side].append(event)
    counterparts: dict[Symbol, Symbol] = {}
    unmatched: list[Symbol] = []
    for own, others in places.values():
        alike: dict[object, list[Symbol]] = defaultdict(list)
        for twin in others:
            alike[_noted(twin).facts].append(twin)
        seen = {_noted(each).facts for each in own}
        left = [each for each in own if _noted(each).facts not in alike]
        spare = [each for each in others if _noted(each).facts not in seen]
        for event in own:
            _noted(event).twins = _telling(alike.get(_noted(event).facts, ()))
        everything = _telling(spare)
        for at, event in enumerate(left):
            twins = _noted(event).twins = (spare[at],) if len(left) == len(spare) else everything
            _noted(event).defaults = _defaults(event, twins[0], defaults) if twins else ()
        first = {_noted(each).facts: each for each in reversed(own)}
        counterparts |= {twin: first.get(_noted(twin).facts, (left or own)[0]) for twin in others if own}
        unmatched += [] if left else spare
    at_place = {place: _telling(others) for place, (_, others) in places.items()} if unchecked else {}
    for event in unchecked:  # no more is certain of it than of any other launch at its place
        _noted(event).twins = at_place.get(_place(event), ())
    events += _unexpected(unmatched, counterparts)


def _telling(twins: Iterable[Symbol]) -> tuple[Symbol, ...]:
    return tuple({(_noted(each).facts, each.doubted, _noted(each).guards): each for each in twins}.values())


def _agreed(a: T | None, b: T | None) -> T | None:
    return a if a == b else None


def _common_argument(a: Argument, b: Argument) -> Argument:
    if a.python != b.python or (a.is_scalar != b.is_scalar and b.shape is not None):
        return Argument(a.span)
    shape = None
    if a.shape is not None and b.shape is not None and len(a.shape) == len(b.shape):
        shape = tuple(map(_agreed, a.shape, b.shape))
    within = a.bounds and b.bounds and a.bounds[0] <= b.bounds[0] and b.bounds[1] <= a.bounds[1]
    return replace(
        a,
        dtype=_agreed(a.dtype, b.dtype),
        shape=shape,
        layout=_agreed(a.layout, b.layout),
        bounds=a.bounds if within else None,
        library=a.library if a.library == b.library else a.library and b.library and "unknown",
    )


def _common(a: Launch, b: Launch) -> Launch:
    arguments = None
    if a.arguments is not None and b.arguments is not None and len(a.arguments) == len(b.arguments):
        arguments = tuple(map(_common_argument, a.arguments, b.arguments))
    grid, block, shared = _agreed(a.grid, b.grid), _agreed(a.block, b.block), _agreed(a.shared, b.shared)
    return replace(a, arguments=arguments, grid=grid, block=block, shared=shared, empty=_agreed(a.empty, b.empty))


def happening(event: Symbol) -> Launch:
    """No more of an event than whether it happens, and what guards it."""
    twins = event.event.twins if event.event else ()
    guards = frozenset.intersection(*(_noted(each).guards for each in twins)) if twins else ALL_GUARDS
    return Launch(
        event.span, certain=any(not each.doubted and not _noted(each).guards for each in twins), guards=guards
    )


def is_needed(event: Symbol, name: Callable[[Symbol], Value]) -> bool:
    """Whether a call is certain to ask for the name that it seems to, and no handler goes on after its failure."""
    twins = event.event.twins if event.event else ()
    agreed = all(facts_of(name(each)) == facts_of(name(event)) for each in twins)
    return bool(twins) and agreed and "caught" not in happening(event).guards


def judged(event: Symbol, read: Callable[[Symbol], Launch]) -> Launch:
    """The launch that `read` makes of an event, with what is certain of it."""
    noted, whether = event.event or Event(None), happening(event)
    launch = replace(read(event), certain=whether.certain, guards=whether.guards, opted_in=noted.opted_in)
    proof = reduce(_common, [read(each) for each in noted.twins] or [Launch(None, shared=None)], launch)
    return launch.with_proof(proof, _rests_on(noted.defaults))


def _rests_on(causes: Sequence[str]) -> str:
    names = [f"`{each}`" for each in causes if each != CELL_ORDER]
    clauses = [f"{' and '.join(names)} {'keep their defaults' if names[1:] else 'keeps its default'}"] if names else []
    if CELL_ORDER in causes:
        clauses.append("the cells run in their order")
    return " and ".join(clauses)


def with_any_arguments(event: Symbol) -> Symbol:
    """Another call at the same place, of which nothing is known."""
    callee, anything = event.parts[0], Gap("unknown", "it takes too long to work out")
    callee = replace(callee, parts=(callee.parts[0], anything)) if callee.op == "item" else callee
    return replace(event, parts=(callee, anything), keywords={"**": anything}, doubted=True, event=Event(anything))
