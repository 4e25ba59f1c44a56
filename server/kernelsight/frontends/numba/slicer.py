"""Cuts a slice: the definitions that one kernel needs, as steps for the agent.

The steps are written from the values that the interpreter found, not from the user's statements. So all
that runs is `def`, numba's decorators and what `allowed` calls data, across however many modules the values came from.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from kernelsight.agent.messages import Step
from kernelsight.frontends.numba import allowed, classes, linking
from kernelsight.frontends.numba.discovery import annotated_types, python_function
from kernelsight.frontends.reasons import PIN_SIGNATURE, pin_value, reason
from kernelsight.launches.python import files
from kernelsight.launches.python.calls import decorator_name
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import (
    MISSING,
    SCALARS,
    Class,
    Function,
    Instance,
    Module,
    Symbol,
    Value,
    is_known,
    library_name,
    why_unknown,
)
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.syntax.python.module import free_references, function_text, parameters, span_of

MAX_ITEMS = 200_000
"""Of all containers together. A tuple that holds another twice is written out twice."""
_PRELUDE = "import collections, enum, types"

Lookup = Callable[[Function, str, Value], Value]
"""What a dotted name in a function stands for, given what the source says of it."""


Option = Callable[[str, Value], Value]
"""What an option of a decorator is, given what the source says of it. MISSING leaves it out."""


class UnsliceableError(Exception):
    """A value that the kernel needs cannot be had without running the program. The message is the reason."""


@dataclass(frozen=True)
class Namespace:
    """Stands for an object or a module that cannot be made, and of which a kernel only reads attributes."""

    holder: Symbol


class _Need(NamedTuple):
    """What a value is written out for, as a reason would name it."""

    what: str
    place: Span | None = None
    way_out: str = "write it as a plain value"


@dataclass
class Slice:
    steps: list[Step] = field(default_factory=list)
    units: dict[str, MappedText] = field(default_factory=dict)
    """The text of each function, by the file name that the compiler knows it under."""
    functions: list[Function] = field(default_factory=list)
    """The kernel first."""
    references: dict[tuple[ast.AST, str], Value] = field(default_factory=dict)
    """What each dotted name in each function stands for."""
    files: list[Path] = field(default_factory=list)
    """What the compiler will read from disk."""
    unsure: set[str] = field(default_factory=set)
    """The names whose values are defaults, or assumed."""


def _is_namespace(value: Value) -> bool:
    return isinstance(value, Module | Namespace) or library_name(value) == "cupy"


def _is_dispatcher(symbol: Symbol) -> bool:
    return symbol.op == "call" and (python_function(symbol) is not None or symbol.callee in allowed.DECLARE)


class Slicer:
    def __init__(
        self,
        run: Interpreter,
        time: int | None,
        lookup: Lookup = lambda _user, _name, value: value,
        option: Option = lambda _name, value: value,
    ) -> None:
        """Globals are taken as they were at `time`, since numba freezes them when it compiles."""
        self._run, self._time, self._lookup, self._option = run, time, lookup, option
        self._slice = Slice()
        self._names: dict[object, str] = {}
        self._definitions: list[Step] = []
        self._statements: list[tuple[int, int, str]] = []
        self._pending: list[tuple[Symbol, _Need]] = []
        self._needed_for = _Need("its decorator")
        self._latest = -1
        self._items = 0

    def finish(self) -> Slice:
        """Statements keep the program's order, so that an array is filled before it is read."""
        for symbol, what in self._pending:
            self._needed_for = what
            if _is_dispatcher(symbol):
                made = self._declared(symbol) if symbol.callee in allowed.DECLARE else self.decorated(symbol)
                self._statements.append((symbol.time, 0, f"{self._names[symbol]} = {made}"))
                continue
            self._statements.append((symbol.time, 0, self._statement(symbol)))
            for effect in symbol.effects:
                if self._time is None or effect.time < self._time:
                    self._data(effect)
        ordered = dict.fromkeys(text for *_, text in sorted(self._statements, key=lambda each: each[:2]))
        self._slice.steps = [{"statement": _PRELUDE}, *self._definitions, {"statement": "\n".join(ordered)}]
        return self._slice

    def can_make(self, value: Value) -> bool:
        try:
            self._any(value)
            self.finish()
        except UnsliceableError:
            return False
        return True

    def signature(self, value: Value) -> str:
        self._needed_for = _Need("its signature", self._needed_for.place, PIN_SIGNATURE)
        return self._data(value)

    def decorated(self, made: Symbol) -> str:
        """An expression that applies one of numba's decorators to a function."""
        callee, function = made.parts[0], python_function(made)
        assert function
        name = decorator_name(callee)
        options = made.keywords | callee.keywords
        options = {key: value for key, value in options.items() if key not in ("cache", "func_or_sig")}
        if not is_known(options.get("device")):  # a kernel is compiled as one, and any function may be called
            del options["device"]
        if name in allowed.CPU_JIT:
            options = {key: value for key, value in options.items() if key in allowed.CPU_OPTIONS}
        chosen = {key: value if key == "link" else self._option(key, value) for key, value in options.items()}
        options = {key: value for key, value in chosen.items() if value is not MISSING}
        self._needed_for = self._needed_for._replace(place=self._needed_for.place or made.span)
        if name in allowed.CPU_JIT:
            return f"library({name!r})({self._keywords(options, made)})({self._function(function)})"
        if name.startswith(allowed.MLIR):
            if unlisted := sorted(options.keys() - allowed.MLIR_OPTIONS):
                raise self._refuse(f"the option `{unlisted[0]}` may run code or write files")
            if options.get("annotations_as_signatures") is not False and (
                given := annotated_types(self._run, function)
            ):
                need = _Need("its annotations", made.span, PIN_SIGNATURE)
                self._bind(f"{self._function(function)}.__annotations__", need, given, self._data)
        defined = self._function(function)
        signature = self._option("signature", callee.argument(0, "func_or_sig")) if callee.op == "call" else None
        signature = None if signature is MISSING else signature
        return f"library({name!r})({self._data(signature)}, {self._keywords(options, made)})({defined})"

    def _declared(self, call: Symbol) -> str:
        named = dict(zip(("name", "sig", "link", "use_cooperative", "abi"), call.parts[1:], strict=False))
        return f"library({call.callee!r})({self._keywords(named | call.keywords, call)})"

    def _keywords(self, keywords: dict[str, Value], call: Symbol) -> str:
        written = (
            f"{key!r}: {self._links(value, call) if key == 'link' else self._data(value)}"
            for key, value in keywords.items()
        )
        return f"**{{{', '.join(written)}}}"

    def _links(self, value: Value, call: Symbol) -> str:
        listed = value if isinstance(value, list | tuple | set) else [] if value is None else [value]
        return f"[{', '.join(self._link(each, call) for each in listed)}]"

    def _link(self, value: Value, call: Symbol) -> str:
        if not isinstance(value, str | PurePath) or call.site is None:
            return self._data(value)
        snapshot = self._run.project.snapshot
        source = next(filter(None, map(snapshot.read, files.candidates(value, call.site.source.path))), None)
        if source is None:
            why = f"it links `{value}`, which is neither beside the file nor in the project's root"
            raise UnsliceableError(reason(why, call.site.span, "build the file, or give its whole path"))
        if (path := source.path).suffix not in linking.TEXT_CLASSES:
            self._slice.files.append(path)
            return repr(str(path))
        self._slice.files += linking.headers(path, snapshot)
        kind = f"{decorator_name(call.parts[0]).partition('.')[0]}.cuda.{linking.TEXT_CLASSES[path.suffix]}"
        return f"library({kind!r})({source.plain.encode()!r}, {str(path)!r})"

    def _refuse(self, why: str) -> UnsliceableError:
        what, place, way_out = self._needed_for
        return UnsliceableError(reason(f"it needs {what}, but {why}", place, way_out))

    def _name(self, key: object) -> str:
        return self._names.setdefault(key, f"v{len(self._names)}")

    def _any(self, value: Value) -> str:
        """An expression for a value that is only stored, for the compiler to look at."""
        if _is_namespace(value):
            return self._made(library_name(value) or value, "types.ModuleType('namespace')")
        if isinstance(value, Function):
            if len(getattr(value.node, "decorator_list", ())) > len(value.marks):
                raise self._refuse(f"a decorator of `{value.name}` could not be followed")
            return self._function(value)
        if isinstance(value, Class):
            return self._class(value)
        if isinstance(value, Instance):
            return self._instance(value)
        if (name := allowed.standing_for(library_name(value))) and allowed.may_name(name):
            return f"library({name!r})"
        if isinstance(value, Symbol) and _is_dispatcher(value):
            return self._later(value)
        return self._container(value, self._any) or self._data(value)

    def _data(self, value: Value) -> str:
        """An expression for a value that may be called, or passed to a call."""
        if isinstance(value, float) and math.isfinite(value):
            return repr(value)
        if isinstance(value, float | complex):
            return f"{type(value).__name__}('{value}')"
        if isinstance(value, (*SCALARS, range)):
            return repr(value)
        if isinstance(value, slice):
            return f"slice(*{self._data((value.start, value.stop, value.step))})"
        if isinstance(value, Symbol) and value.op == "unknown":
            if value in self._run.unparsed:
                raise UnsliceableError(f"it needs {self._needed_for.what}, but {value.name}")
            raise self._refuse(value.name)
        if name := allowed.standing_for(library_name(value)):
            if not allowed.is_data(name):
                raise self._refuse(f"that would take {'using' if allowed.may_name(name) else 'importing'} `{name}`")
            return f"library({name!r})"
        if isinstance(value, Symbol) and not _is_dispatcher(value):
            return self._later(value)
        if text := self._container(value, self._data):
            return text
        if isinstance(value, Symbol | Function | Class | Instance | Module):
            raise self._refuse("it would take running the program's own code")
        raise self._refuse("it is not plain data, or a run-time condition decides what it is")

    def _container(self, value: Value, item: Callable[[Value], str]) -> str | None:
        if isinstance(value, dict):
            return f"dict({self._container(list(value.items()), item)})"
        kind = next((each for each in (tuple, list, set, frozenset) if isinstance(value, each)), None)
        if kind is None:
            return None
        self._items += len(value)
        if self._items > MAX_ITEMS:
            raise self._refuse(f"it has more than {MAX_ITEMS:,} entries")
        parts = [item(each) for each in value]
        return f"{kind.__name__}([{', '.join(parts if kind in (tuple, list) else sorted(parts))}])"

    def _class(self, kind: Class) -> str:
        bases, name = classes.library_bases(kind), kind.node.name
        if bases in (["enum.Enum"], ["enum.IntEnum"], ["enum.Flag"], ["enum.IntFlag"]):
            made = f"{bases[0]}({name!r}, {self._data(classes.members(kind))})"
        elif bases == ["typing.NamedTuple"]:
            made = f"collections.namedtuple({name!r}, {classes.fields(kind)!r})"
        elif len(bases) == 1 and bases[0].startswith("builtins.") and bases[0].endswith(("Error", "Exception")):
            made = f"type({name!r}, (Exception,), {{}})"
        elif classes.is_plain(kind):
            made = f"type({name!r}, (), {{}})"
        else:
            raise self._refuse(f"it would take running the class `{name}`")
        return self._made(kind, made)

    def _instance(self, instance: Instance) -> str:
        kind = instance.kind
        names = classes.fields(kind) if classes.library_bases(kind) == ["typing.NamedTuple"] else []
        values = [self._run.evaluate.attribute(instance, name, None) for name in names]
        return f"{self._class(kind)}(*{self._data(values)})"

    def _made(self, key: object, expression: str) -> str:
        if key not in self._names:
            self._definitions.append({"statement": f"{self._name(key)} = {expression}"})
        return self._names[key]

    def _later(self, symbol: Symbol) -> str:
        if symbol not in self._names:
            self._check(symbol)
            self._pending.append((symbol, self._needed_for))
        self._latest = max(self._latest, symbol.time)
        return self._name(symbol)

    def _check(self, symbol: Symbol) -> None:
        """Refuse a call or an attribute that is not data, in the words that the user wrote."""
        first = symbol.parts[0]
        written = " ".join(symbol.site.span.text.split())[:60] if symbol.site else symbol.name
        if symbol.op == "call" and isinstance(first, Symbol) and not _is_dispatcher(symbol):
            named = first.op == "name" and not allowed.is_data(allowed.standing_for(first.name))
            taken = first.op == "attribute" and not allowed.may_take(first.parts[0], first.name)
            if named or taken or _is_dispatcher(first):
                raise self._refuse(f"it would take the call `{written}`")
        if symbol.op in ("attribute", "store") and symbol.name and not allowed.may_take(first, symbol.name):
            raise self._refuse(why_unknown(symbol))

    def _statement(self, symbol: Symbol) -> str:
        first, *rest = map(self._data, symbol.parts)
        rest += (f"**{{{key!r}: {self._data(value)}}}" for key, value in symbol.keywords.items())
        if symbol.op == "store":
            return f"{first}.{symbol.name} = {rest[0]}" if symbol.name else f"{first}[{rest[0]}] = {rest[1]}"
        forms = {
            "attribute": f"{first}.{symbol.name}",
            "item": f"{first}[{', '.join(rest)}]",
            "call": f"{first}({', '.join(rest)})",
            "operator": f"({first}) {symbol.name} ({rest[0]})" if rest else f"{symbol.name}({first})",
        }
        return f"{self._names[symbol]} = {forms[symbol.op]}"

    def _bind(self, target: str, what: _Need, value: Value, write: Callable[[Value], str]) -> None:
        """Assign as soon as the value exists: a device function with a signature is compiled when it is decorated."""
        outer = self._latest, self._needed_for
        self._latest, self._needed_for = -1, what
        expression = write(value)
        self._statements.append((self._latest, 1, f"{target} = {expression}"))
        self._latest, self._needed_for = outer

    def _function(self, function: Function) -> str:
        node = function.node
        if not isinstance(node, ast.FunctionDef):
            raise self._refuse("it is a lambda")
        if function in self._names:
            return self._names[function]
        name, file = self._name(function), f"/kernelsight/{len(self._slice.units)}/{node.name}.py"
        # No two functions share a line number, as ptxas drops a step from one file to the same line of another.
        before = "\n" * next(reversed(self._slice.units.values()), "").count("\n")
        text = self._slice.units[file] = MappedText.concat([before, function_text(function.scope.source, node)])
        self._slice.functions.append(function)
        self._definitions.append({"function": str(text), "file": file, "variable": name})
        if defaults := tuple(function.defaults[each] for each in parameters(node) if each in function.defaults):
            need = _Need(f"the defaults of `{node.name}`", span_of(function.scope.source, node))
            self._bind(f"{name}.__defaults__", need, defaults, self._any)
        for dotted, written in free_references(node).items():
            place = span_of(function.scope.source, written)
            for target, what, value in self._resolve(function, name, dotted, place):
                self._bind(target, _Need(f"`{what}`", place, pin_value(what)), value, self._any)
        return name

    def _resolve(self, function: Function, variable: str, dotted: str, place: Span) -> Iterator[tuple[str, str, Value]]:
        """The assignments that make a dotted name mean in the slice what it means in the program."""
        first, *attributes = dotted.split(".")
        value = self._lookup(function, first, self._run.evaluate.lookup(first, function.scope, self._time))
        if value is MISSING:
            return  # numba says so, at the name
        self._slice.references[function.node, first] = value
        if library_name(value) != f"builtins.{first}":
            yield f"{variable}.__globals__[{first!r}]", first, value
        for at, attribute in enumerate(attributes):
            holder, first = value, f"{first}.{attribute}"
            if not isinstance(holder, Module | Class | Instance | Namespace) and not library_name(holder):
                return
            value = self._lookup(function, first, self._member(holder, attribute))
            self._slice.references[function.node, first] = value
            name = library_name(value)
            if _is_namespace(holder):
                yield f"vars({self._any(holder)})[{attribute!r}]", first, value
            elif name.startswith("numba") and not allowed.may_name(name):
                why = f"it uses `{first}`, which may run code while it compiles"
                raise UnsliceableError(reason(why, place, "only a kernel without it can be compiled here"))
            elif name.startswith("numba") and attributes[at + 1 :]:
                self._statements.append((-1, 0, f"preload({name!r})"))

    def _member(self, holder: Value, name: str) -> Value:
        scope = self._run.load(holder) if isinstance(holder, Module) else None
        if scope and name in scope.values:
            return self._run.evaluate.lookup(name, scope, self._time)
        return self._run.evaluate.attribute(holder.holder if isinstance(holder, Namespace) else holder, name, None)
