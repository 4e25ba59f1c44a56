"""Gives the slicer a value for each global, closure value and option that is known only at run time.

In order: that of a comment, the default that the source gives, and one that is made up to fit the kernel's use of it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from functools import cache
from math import prod

from kernelsight.frontends.numba import changes
from kernelsight.frontends.numba.discovery import Dispatcher, python_function
from kernelsight.frontends.numba.slicer import Lookup, Namespace, Slicer
from kernelsight.frontends.signatures.usage import Use, global_uses, references_of
from kernelsight.frontends.signatures.value_pins import ValuePins, evaluated
from kernelsight.launches.python import arrays
from kernelsight.launches.python.assuming import NUMBER
from kernelsight.launches.python.dtypes import DTYPES, dtype_of
from kernelsight.launches.python.estimates import Estimate, integer_inputs
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.operators import has_gap
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Function,
    Instance,
    Module,
    Symbol,
    Value,
    describe,
    is_known,
    library_name,
    possibilities,
)
from kernelsight.model.kernel import Argument, ValueSource
from kernelsight.syntax import directives
from kernelsight.syntax.python.module import definition_span, free_references, name_span

EXTENT = 8
"""Of each axis of a table whose size is not known."""
FRACTION = 0.3
"""No power of two, by which the compiler would divide for free."""
MAX_ENTRIES = 4096
_DIMENSIONS = re.compile(r"d|n?_?dims?|dimensions?", re.IGNORECASE)
_TYPE_NAME = re.compile(r"type|real|float|precision|_t$", re.IGNORECASE)
_ARRAY_MEMBERS = frozenset({"shape", "size", "ndim", "dtype", "T", "real", "imag"})


def _is_code(value: Value) -> bool:
    return isinstance(value, Function | Class | Instance | Module) or python_function(value) is not None


def _is_empty(value: Value) -> bool:
    data = describe(value)
    return value is None or (isinstance(value, tuple | list) and not value) or (data is not None and data.size == 0)


def _is_placeholder(value: Value, use: Use) -> bool:
    """Whether a first value only waits for the real one. Compiled in, it would remove the code that depends on it."""
    if _is_empty(value) or (isinstance(value, tuple | list) and is_known(value) and not any(value)):
        return True
    return type(value) is int and value == 0 and (use.integer or use.bound) and not use.subscript


def _written(value: Value) -> str | None:
    """A value as a comment would give it."""
    if is_known(value):
        return repr(value) if len(repr(value)) <= 60 else None
    if dtype := dtype_of(value):
        return f"np.{dtype}"
    is_cast = (
        isinstance(value, Symbol) and value.op == "call" and dtype_of(value.parts[0]) and is_known(value.parts[1:])
    )
    return f"np.{dtype_of(value.parts[0])}({', '.join(map(repr, value.parts[1:]))})" if is_cast else None


def _table(data: Argument, use: Use) -> str:
    """Its entries differ, lest the compiler fold the loads."""
    extents = data.shape or (None,) * max(use.ndim, 1)
    shape = [extent or (EXTENT if len(extents) < 4 else 3) for extent in extents]
    shape[0] = max(min(shape[0], MAX_ENTRIES // prod(shape[1:])), use.length, 1)
    dtype = data.dtype if data.dtype in DTYPES else "int64" if use.integer else "float64"
    text = f"np.arange(1, {prod(shape) + 1}).astype(np.{'bool_' if dtype == 'bool' else dtype})"
    return f"{text}.reshape({', '.join(map(str, shape))})" if shape[1:] else text


class StandIns:
    """A lookup for the slicer."""

    def __init__(
        self,
        run: Interpreter,
        kernel: Dispatcher,
        time: int | None,
        told: Lookup = lambda _user, _name, value: value,
        changing: Collection[str] = (),
        branch: int = 0,
    ) -> None:
        """`told` is asked first. `changing` are the globals that are assigned again at run time."""
        self._run, self._time, self._told, self._changing = run, time, told, changing
        source = kernel.function.scope.source
        definition = definition_span(source, kernel.node)
        self._pins = ValuePins(run, name_span(source, kernel.node), kernel.function.scope)
        self._above = set(directives.above(definition, name_span(source, kernel.node).line, "assume"))
        self._estimate = Estimate(self._usable, self._pins.of, branch)
        self._uses = cache(lambda function: global_uses(function.node, references_of(run, function)))
        self._chosen: dict[Symbol, str] = {}
        self._subscripts = 0
        self._from_pins: set[str] = set()
        self.defaults: dict[str, Value] = {}
        self.made_up: dict[str, str] = {}
        self.dropped: list[str] = []
        """The decorator's options that were left out."""

    @property
    def names(self) -> set[str]:
        return {*self.defaults, *self.made_up, *self._pins.used, *self._from_pins}

    @property
    def branches(self) -> int:
        return self._estimate.branches

    @property
    def source(self) -> ValueSource:
        return "assumed" if self.made_up or self.dropped else "likely" if self.names else "known"

    @property
    def pinnable(self) -> dict[str, str]:
        written = {name: _written(value) for name, value in self.defaults.items() if name not in self._pins.used}
        return {name: text for name, text in written.items() if text} | self.made_up

    def notes(self) -> Iterator[str]:
        def shown(name: str, value: Value) -> str:
            function = python_function(value)
            line = function and function.scope.source.shown_line(function.node.lineno - 1)
            text = f"`{function.name}` (line {line})" if function else _written(value)
            return f"`{name}` = {text}" if text else f"`{name}`"

        if self._pins.used:
            yield self._pins.note
        if defaults := [shown(*each) for each in self.defaults.items() if each[0] not in self._pins.used]:
            yield f"Set at run time, and taken as the source has it by default or in one branch: {', '.join(defaults)}."
        if self.made_up:
            listed = ", ".join(f"`{name}` = {text}" for name, text in self.made_up.items())
            yield f"Not known without running the program, and assumed: {listed}."
        if self.dropped:
            yield f"Compiled without the decorator's {', '.join(dict.fromkeys(self.dropped))}, which is not known."

    def _usable(self, value: Value) -> bool:
        return is_known(value) or _is_code(value) or Slicer(self._run, self._time).can_make(value)

    def option(self, name: str, value: Value) -> Value:
        """One of a decorator's. MISSING leaves it out."""
        if self._usable(value):
            return value
        if (found := self._estimate(value)) is MISSING:
            self.dropped.append(f"`{name}`")
        else:
            self.defaults[name] = found
        return found

    def __call__(self, user: Function, name: str, value: Value) -> Value:
        told = self._told(user, name, value)
        changing = name in self._changing and told is value
        is_given = not changing and (told is MISSING or self._usable(told))
        pin = self._pins.pins.get(name)
        if pin and (not is_given or pin.span in self._above):
            return self._pins.named(name)
        if is_given:
            return told
        if self._is_namespace(user, name, value):
            return Namespace(value)
        use = self._uses(user)[name]
        if changing and value is not MISSING and self._usable(value) and not _is_placeholder(value, use):
            return value
        if (found := self._from_made_up(name, value, use)) is not MISSING:
            return found
        pinned = len(self._pins.used)
        found = MISSING if value is MISSING or self._usable(value) else self._estimate(value)
        earlier = [each for each in changes.earlier_values(self._run, user, name) if self._usable(each)]
        if found is MISSING or _is_empty(found):
            found = next((each for each in earlier if not _is_placeholder(each, use)), MISSING)
        if found is MISSING:
            return self._make_up(user, name, value, use, earlier)
        if len(self._pins.used) == pinned and all(self._pins.of(each) is MISSING for each in integer_inputs(value)):
            self.defaults[name] = found
        else:
            self._from_pins.add(name)
        return found

    def _from_made_up(self, name: str, value: Value, use: Use) -> Value:
        """A size that is worked out from an unknown integer, or chosen by one, agrees with what stands in for that."""
        leaves = [each for each in integer_inputs(value) if self._estimate(each) is MISSING]
        names = {leaf: self._pins.name_for(leaf) for leaf in leaves}
        if not (use.integer or use.bound) or not names or not all(each.isidentifier() for each in names.values()):
            return MISSING
        texts = {
            leaf: self._chosen.get(leaf) or self._number(names[leaf], Use(integer=True), Argument()) for leaf in names
        }
        given = {leaf: int(text) for leaf, text in texts.items() if text.isdigit()}
        found = Estimate(is_known, lambda each: given[each] if each in given else self._pins.of(each), 0)(value)
        if len(given) < len(texts) or type(found) is not int or found < 1:
            return MISSING
        self._chosen |= texts
        self.made_up |= {names[leaf]: text for leaf, text in texts.items()}
        self._from_pins.add(name)
        return found

    def _is_namespace(self, user: Function, name: str, value: Value) -> bool:
        """Whether a function does no more with a value than take settings from it, as in `config.size`."""
        assert isinstance(user.node, ast.FunctionDef)
        written = [each for each in free_references(user.node) if f"{each}.".startswith(f"{name}.")]
        members = {each.removeprefix(name).lstrip(".").partition(".")[0] for each in written}
        return isinstance(value, Symbol) and not describe(value) and members.isdisjoint({"", *_ARRAY_MEMBERS})

    def _make_up(self, user: Function, name: str, value: Value, use: Use, earlier: list[Value]) -> Value:
        """A function cannot be made up, so that value stays as it is."""
        if use.is_type or (use.called and _TYPE_NAME.search(name) and not library_name(value)):
            text = "np.float32"
        elif use.called or use.fields:
            return value
        elif isinstance(value, Symbol) and value in self._chosen:
            text = self._chosen[value]
        else:
            told = (each for each in (*possibilities(value), *earlier) if describe(each) or isinstance(each, tuple))
            text = self._fitting(name, use, value if describe(value) else next(told, None))
        if isinstance(value, Symbol):
            self._chosen[value] = text
        self.made_up[name] = text
        return evaluated(self._run, text, user.scope)

    def _fitting(self, name: str, use: Use, like: Value) -> str:
        """`like` is a value of its type, if there is any."""
        data = describe(like) or Argument()
        if isinstance(like, tuple) and like and not has_gap(like) and len(like) <= 16 and use.ndim <= 1:
            return f"({', '.join(self._number(name, use, describe(each) or Argument()) for each in like)},)"
        if data.shape is None and use.is_tuple:
            return f"({', '.join([self._number(name, use, data)] * use.length)},)"
        if use.ndim or data.shape or (data.library and data.shape is None):
            return _table(data if data.shape or data.library else arrays.of_nested(like) or Argument(), use)
        return self._number(name, use, data)

    def _number(self, name: str, use: Use, data: Argument) -> str:
        dtype = data.dtype if data.dtype in DTYPES else "int64" if use.integer or use.bound else ""
        number: float = FRACTION
        if dtype == "bool" or (not dtype and use.tested and not use.number):
            return "True"
        if "int" in dtype and use.subscript:
            number, self._subscripts = self._subscripts, self._subscripts + 1
        elif "int" in dtype:
            number = 3 if _DIMENSIONS.fullmatch(name) else NUMBER
        return repr(number) if data.python or data.dtype not in DTYPES else f"np.{dtype}({number})"
