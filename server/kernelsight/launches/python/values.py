"""What the interpreter computes with.

Numbers, strings and containers are Python's own. Everything that a library would make is a `Symbol`:
a record of how it would be made, with what is known of it. A value that is not known is a `Symbol` too.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from kernelsight.launches.python.budget import CHARACTERS, ITEMS_MADE, ITEMS_SCANNED, charge
from kernelsight.model.kernel import Argument, Guard
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import span_of

Value = Any
MISSING: Value = object()
clock = itertools.count()
"""Orders everything that the interpreter makes or assigns."""


@dataclass(eq=False, repr=False)
class Symbol:
    op: Literal["unknown", "name", "attribute", "item", "call", "operator", "store"]
    name: str = ""
    """Why it is unknown, its dotted name in a library, the attribute, or the operator."""
    parts: tuple[Value, ...] = ()
    """The object or callee, then subscripts, arguments or other operands."""
    keywords: dict[str, Value] = field(default_factory=dict)
    site: Site | None = None
    data: Argument | None = None
    """What is known of it as an array or a scalar."""
    effects: list[Symbol] = field(default_factory=list)
    """What may have changed it in place."""
    time: int = field(default_factory=lambda: next(clock))
    doubted: bool = False
    """Of an event: it stands under a run-time condition."""
    example: Value = MISSING
    """Of an unknown that is one of several values, the first."""
    recipe: tuple[Callable[..., Value], tuple[Value, ...]] | None = None
    """Of an unknown string, the function that would give it, and that function's arguments."""
    sources: tuple[Value, ...] = ()
    """Of an unknown, what it was computed from, and so may be or hold."""
    tests: tuple[Value, ...] = ()
    """Of an unknown that is one of several values, the tests that choose it."""
    views: tuple[Symbol, ...] = ()
    """The arrays that were made from it and may share its memory."""
    overwritten: bool = False
    """Nothing is known any more of the elements of any array that shares its memory."""
    event: Event | None = None
    choices: tuple[Value, ...] = ()
    """In the first reading, the values that a run-time condition chooses this one from."""
    fork: tuple[Value, Value, Value] | None = None
    """Of an unknown that an `if` chooses: the test, and the value where that holds and where it does not."""
    template: str | None = None
    """Of an unknown that is the result of formatting, the string that holds the fields."""
    root: str = field(init=False)
    """The dotted name that it comes from by calls, subscripts and attributes alone."""

    def __post_init__(self) -> None:
        if self.op in ("call", "item", "attribute"):
            self.root = getattr(self.parts[0], "root", "")
        else:
            self.root = self.name if self.op == "name" else ""

    def __repr__(self) -> str:
        return f"<{self.op} {self.name}>"

    @property
    def span(self) -> Span | None:
        return self.site.span if self.site else None

    @property
    def callee(self) -> str:
        """The dotted name of the library function that this is a call of."""
        return library_name(self.parts[0]) if self.op == "call" else ""

    def argument(self, position: int, keyword: str, default: Value = None) -> Value:
        """An argument of a call, however it was passed."""
        return self.parts[position + 1] if position + 1 < len(self.parts) else self.keywords.get(keyword, default)


class Gap(Symbol):
    """Stands in a list or dictionary for what may have been added to it, or changed in it, unseen."""


class Unseen(Symbol):
    """Stands for a value that code which is not followed may have replaced."""


class Raised(Symbol):
    """The result of a call that is certain to raise an exception."""


class AnyArguments(Gap):
    """Stands for the arguments of a function whose callers are not known."""


@dataclass(eq=False, repr=False)
class Event:
    """What is noted of a call that makes or launches a kernel."""

    facts: object
    """All that was known of its arguments, in a form that can be compared."""
    guards: frozenset[Guard] = frozenset()
    twins: tuple[Symbol, ...] = ()
    """The same call in the wary reading. What all of these agree on is certain."""
    defaults: tuple[str, ...] = ()
    """The parameters whose defaults the other facts come from."""
    opted_in: bool = False
    program: PurePath | None = None
    """The file whose code led to it."""
    repeats: bool = False
    """It stands in a loop whose rounds were not all followed."""


@dataclass(frozen=True)
class Site:
    """The expression that made a value."""

    source: Source
    node: ast.AST
    scope: Scope | None = field(default=None, compare=False)

    @property
    def span(self) -> Span:
        return span_of(self.source, self.node)


@dataclass(eq=False, repr=False)
class Scope:
    """A module, a class body, or one call of a function."""

    source: Source
    parent: Scope | None = None
    values: dict[str, Value] = field(default_factory=dict)
    history: dict[str, list[tuple[int, Value, ast.AST | None]]] = field(default_factory=dict)
    shared: dict[str, Scope] = field(default_factory=dict)
    """Where names that were declared `global` or `nonlocal` live."""
    stars: list[Module | str] = field(default_factory=list)
    """The modules and libraries of `import *`."""
    function: Function | None = None
    is_class: bool = False
    time: int = field(default_factory=lambda: next(clock))
    finished: int | None = None
    """Of a module, when its top level ended."""
    volatile: set[str] = field(default_factory=set)
    """The names that code which is not followed may assign."""
    exposed: set[str] = field(default_factory=set)
    """The names that such code reads."""

    def assign(self, name: str, value: Value, node: ast.AST | None = None) -> None:
        scope = self.shared.get(name, self)
        scope.values[name] = value
        scope.history.setdefault(name, []).append((next(clock), value, node))

    def chain(self) -> Iterator[Scope]:
        """The scopes that code in this one can see."""
        yield self
        scope = self.parent
        while scope:
            if not scope.is_class:
                yield scope
            scope = scope.parent

    def owner(self, name: str) -> Scope | None:
        scope: Scope | None = self.shared.get(name)
        if scope or name in self.values:
            return scope or self
        scope = self.parent
        while scope and (scope.is_class or name not in scope.values):
            scope = scope.parent
        return scope

    def at(self, name: str, time: int | None) -> tuple[Value, ast.AST | None]:
        """What a name held at some time, and the target that was assigned."""
        past = self.history[name]
        if past[-1][2] and (time is None or past[-1][0] < time):
            return past[-1][1], past[-1][2]
        entries = [entry for entry in past if time is None or entry[0] < time] or past[:1]
        return entries[-1][1], next((node for _, _, node in reversed(entries) if node), None)


@dataclass(eq=False, repr=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Value] = field(default_factory=dict)
    receiver: Value = None
    """`self` or `cls`, in a bound method."""
    marks: frozenset[str] = frozenset()
    """Decorators that leave it as it is, by their last name: `staticmethod`, `lru_cache` and so on."""
    setter: Function | None = None
    """Of a property."""

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


class Field(NamedTuple):
    """Of a dataclass or a named tuple."""

    default: Value
    factory: Value
    passed: bool
    by_keyword: bool
    kept: bool
    """False for an `InitVar`."""


@dataclass(eq=False, repr=False)
class Class:
    node: ast.ClassDef
    scope: Scope
    bases: tuple[Value, ...]
    fields: dict[str, Field] | None = None
    opaque: bool = False
    """It has a decorator, a metaclass or a special method whose effects are not followed."""

    @cached_property
    def order(self) -> list[Class]:
        """The user's classes that a name is looked for in: each comes before all of its bases."""
        inherited = [each for base in self.bases if isinstance(base, Class) for each in base.order]
        return [self, *reversed(dict.fromkeys(reversed(inherited)))]

    def find(self, name: str) -> Value:
        return next((each.scope.values[name] for each in self.order if name in each.scope.values), MISSING)


@dataclass(eq=False, repr=False)
class Instance:
    kind: Class
    attributes: dict[str, Value] = field(default_factory=dict)
    time: int = field(default_factory=lambda: next(clock))
    forgotten: bool = False
    shared: bool = False
    """Any of the project's code may have used it since it was made."""


@dataclass(frozen=True)
class Module:
    """A module or package of the user's project. It is read when something is first taken from it."""

    location: Any
    """The path of its file without `.py`, or of its folder."""


@dataclass(frozen=True)
class Imported:
    """`from module import name`, not yet looked up."""

    module: Module
    name: str
    time: int = field(default_factory=lambda: next(clock), compare=False)


@dataclass(frozen=True, eq=False)
class Method:
    """A method of a string, number or container."""

    receiver: Value
    name: str


@dataclass(frozen=True, eq=False)
class OneOf:
    """Kernels or functions, of which a run-time condition picks one."""

    options: tuple[Value, ...]


SCALARS = (type(None), bool, int, float, complex, str, bytes, type(...))


MAX_WEIGHT = 1 << 18
"""The most items that plain data can hold, counting each as often as a comparison or `repr` would meet it."""
MAX_CHOICES = 4
_NUMBERS = frozenset({type(None), bool, int, float, complex, type(...), range})
_ATOMS = _NUMBERS | {str, bytes, MappedText}
_CONTAINERS = (tuple, list, set, frozenset, dict)


def unknown(
    reason: str, site: Site | None = None, data: Argument | None = None, sources: tuple[Value, ...] = ()
) -> Symbol:
    return Symbol("unknown", reason, site=site, data=data, sources=sources)


def library_name(value: Value) -> str:
    return value.name if isinstance(value, Symbol) and value.op == "name" else ""


def wrapped_function(value: Value) -> Function | None:
    """The function that a library's decorator was applied to."""
    if isinstance(value, Symbol) and value.op == "call" and len(value.parts) == 2:
        return value.parts[1] if isinstance(value.parts[1], Function) else wrapped_function(value.parts[1])
    return None


def decorator_name(decorator: Value) -> str:
    """The dotted name of `@name` and of `@name(...)`."""
    return library_name(decorator) or (decorator.callee if isinstance(decorator, Symbol) else "")


def _contents(container: Value) -> Value:
    if isinstance(container, slice):
        return container.start, container.stop, container.step
    return (*container, *container.values()) if isinstance(container, dict) else container


def members(value: Value) -> list[Value]:
    """What a container holds but numbers and strings, each once."""
    if not isinstance(value, _CONTAINERS):
        return []
    held = _contents(value)
    charge(len(held) // ITEMS_SCANNED)
    if _ATOMS.issuperset(map(type, held)):
        return []
    charge(len(held) // ITEMS_MADE)
    return [each for each in dict(zip(map(id, held), held, strict=True)).values() if type(each) not in _ATOMS]


def reachable(start: Value, following: Callable[[Value], Iterable[Value]]) -> Iterator[Value]:
    """A value and all that it leads to, each once, the nearest first."""
    pending, seen = [start], set()
    for each in pending:
        if id(each) not in seen:
            seen.add(id(each))
            charge(len(seen) % 4 == 0)
            yield each
            pending += following(each)


def is_known(value: Value, depth: int = 0) -> bool:
    """Whether a value is plain data throughout, and small enough to compute with."""
    if type(value) in _ATOMS:
        return True
    level, weight = {id(value): (value, 1)}, 0
    for _ in range(depth, 21):
        below: dict[int, tuple[Value, int]] = {}
        for each, times in level.values():
            if isinstance(each, (*_CONTAINERS, slice)):
                held = _contents(each)
                if (weight := weight + times * len(held)) > MAX_WEIGHT:
                    return False
                flat = _NUMBERS.issuperset(map(type, held))
                charge(len(held) // (ITEMS_SCANNED if flat else 16))
                for inner in () if flat else held:
                    below[id(inner)] = inner, times + below.get(id(inner), (None, 0))[1]
            elif isinstance(each, str | bytes):
                weight += times * (len(each) // CHARACTERS)
            elif not isinstance(each, (*SCALARS, range, PurePath)):
                return False
        charge(len(below) // 16)
        if not (level := below):
            return weight <= MAX_WEIGHT
    return False


def first_unknown(value: Value) -> Symbol | None:
    """What keeps a value from being known: an unknown that it was made from, else the earliest library call."""

    def inputs(each: Value) -> Iterable[Value]:
        if isinstance(each, OneOf):
            return each.options
        return (*each.parts, *each.keywords.values()) if isinstance(each, Symbol) else members(each)

    calls = []
    for each in reachable(value, inputs):
        if isinstance(each, Symbol) and each.op == "unknown":
            return each
        if isinstance(each, Symbol) and each.op == "call":
            calls.append(each)
    return min(calls, key=lambda call: call.time, default=value if isinstance(value, Symbol) else None)


def why_unknown(value: Value) -> str:
    """A clause that says why a value cannot be had without running the program."""
    cause = first_unknown(value)
    if cause is None:
        return "it is not plain data, or is too large"
    if cause.op == "unknown":
        return cause.name
    written = " ".join(cause.site.span.text.split())[:60] if cause.site else cause.name
    return f"it would take the call `{written}`" if cause.op == "call" else f"it depends on `{written}`"


def describe(value: Value) -> Argument | None:
    """A value as a launch would pass it."""
    if isinstance(value, Symbol):
        return value.data
    if isinstance(value, bool):
        return Argument(dtype="bool", shape=(), bounds=(int(value), int(value)), python=True)
    if isinstance(value, int):
        return Argument(dtype="uint64" if value >> 63 == 1 else "int64", shape=(), bounds=(value, value), python=True)
    if isinstance(value, float | complex):
        return Argument(dtype="float64" if isinstance(value, float) else "complex128", shape=(), python=True)
    return None


def join_data(a: Argument | None, b: Argument | None) -> Argument | None:
    if a is None or b is None or a.dtype != b.dtype or a.is_scalar != b.is_scalar:
        return None
    shape = None
    if a.shape is not None and b.shape is not None and len(a.shape) == len(b.shape):
        shape = tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
    layout, origin = a.layout if a.layout == b.layout else None, a.origin if a.origin == b.origin else None
    bounds, library = a.bounds if a.bounds == b.bounds else None, a.library if a.library == b.library else "unknown"
    return replace(a, shape=shape, layout=layout, bounds=bounds, origin=origin, library=library)


def _is_callable(value: Value) -> bool:
    if isinstance(value, Symbol):
        return value.op in ("call", "item") and value.data is None
    return isinstance(value, Function | Class | OneOf)


def possibilities(value: Value) -> tuple[Value, ...]:
    """The values that a run-time condition chooses between, or else the value alone."""
    return value.choices if isinstance(value, Symbol) and value.choices else (value,)


def join(a: Value, b: Value, site: Site | None = None) -> Value:
    """One value for two that a run-time condition chooses between.

    None gives way to an array, a kernel or an object, where it marks what is unused.
    """
    if a is b or a is MISSING or b is MISSING:
        return b if a is MISSING else a
    if (a is None or b is None) and not is_known((a, b)):
        return b if a is None else a
    if (is_known((a, b)) and repr(a) == repr(b)) or (isinstance(a, Module | Imported) and a == b):
        return a
    if library_name(a) and library_name(a) == library_name(b):
        return a
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(join(x, y, site) for x, y in zip(a, b, strict=True))
    if _is_callable(a) and _is_callable(b):
        options = (option for each in (a, b) for option in (each.options if isinstance(each, OneOf) else (each,)))
        return OneOf(tuple(dict.fromkeys(options))[:16])
    where = f" on line {site.span.shown_line}" if site else ""
    joined = unknown(f"it depends on a run-time condition{where}", site, join_data(describe(a), describe(b)), (a, b))
    joined.choices = tuple({id(each): each for each in (*possibilities(a), *possibilities(b))}.values())[:MAX_CHOICES]
    if joined.data and not joined.data.is_scalar:
        joined.data = replace(joined.data, bounds=None)  # a write to either would not reach it
    if not isinstance(site and site.node, ast.For | ast.While):  # one round of a loop is no example of its result
        joined.example = next((each for each in (a, b) if each is not None and is_known(each)), b if a is None else a)
    return joined


def note_fork(joined: Value, test: Value, then: Value, otherwise: Value) -> Value:
    """Remember the test that chooses between two values, if `joined` was made from just those."""
    if isinstance(joined, Symbol) and joined.choices and joined is not then and joined is not otherwise:
        joined.fork = test, then, otherwise
    return joined


def join_all(values: Iterable[Value], site: Site | None = None) -> Value:
    """MISSING for no values."""
    return reduce(lambda a, b: join(a, b, site), values, MISSING)
