"""Forgets what code that is not followed may have changed.

A value that has escaped to such code stays forgotten, as the code may keep it and change it later. It is taken not to
change an array's dtype or shape, nor to put another kernel in the place of one.
"""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import TYPE_CHECKING

from kernelsight.launches.python import mentions
from kernelsight.launches.python.aliases import shared_with
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.operators import has_gap
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Function,
    Gap,
    Imported,
    Instance,
    Method,
    Module,
    OneOf,
    Scope,
    Site,
    Symbol,
    Unseen,
    Value,
    describe,
    is_known,
    join_data,
    library_name,
    members,
    reachable,
    unknown,
)

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

MAX_OPTIONS = 16


def unseen(value: Value, site: Site | None = None) -> Symbol:
    """What stands where a value did, if that may have been replaced."""
    return Unseen("unknown", "code that is not followed may change it", site=site, sources=(value,))


class Forgetting:
    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter
        self.escaped: dict[ast.AST, Function] = {}
        """Functions that may be called at any time, with any arguments."""
        self.stored: set[str] = set()
        """The attributes that those functions assign, perhaps of a module."""
        self.has_bounds = False
        """Whether the bounds of any array's elements have been known."""
        self._done: dict[int, Value] = {}

    def is_code(self, value: Value) -> bool:
        code = isinstance(value, Function | Class | Module | OneOf) or self._run.is_watched(value)
        return code or (bool(library_name(value)) and not dtype_of(value) and not describe(value))

    def _drop_bounds(self, value: Value) -> None:
        if isinstance(value, Symbol) and value.data and value.data.bounds and not value.data.is_scalar:
            value.data = replace(value.data, bounds=None)
            self._run.lose(value)

    def written(self, value: Value) -> None:
        """The elements of some arrays may have changed, and so may those of all that share their memory."""

        def neighbours(each: Value) -> list[Value]:
            if isinstance(each, Instance):
                return members(each.attributes)
            if isinstance(each, Symbol) and (each.overwritten or self._run.is_watched(each)):
                return []
            return [*shared_with(each), *getattr(each, "views", ())]

        found = list(reachable(value, neighbours)) if self.has_bounds else []
        may_grow = any(isinstance(each, list | dict | set | Instance) for each in found)
        for each in found:
            self._drop_bounds(each)
            if isinstance(each, Symbol) and (each.data or not may_grow):
                each.overwritten = True

    def reshaped(self, value: Value, keep_dtype: bool = True) -> None:
        """An array has been given another shape in place, under all its names."""

        def same(each: Value) -> list[Value]:
            if not isinstance(each, Symbol):
                return members(each.attributes if isinstance(each, Instance) else each)
            is_view = each.op in ("item", "attribute") and each.data is not None
            uses = (view for view in each.views if view.op not in ("item", "attribute"))
            return [*(() if is_view else shared_with(each)), *uses]

        for each in reachable(value, same):
            if isinstance(each, Symbol) and each.data and each.data.library:
                each.data = replace(each.data, shape=None, layout=None, dtype=each.data.dtype if keep_dtype else None)
                self._run.lose(each)

    def forget(self, value: Value) -> None:
        """Only the wary reading forgets."""
        for _ in reachable(value, self._forget_one) if self._run.wary else ():
            pass

    def _forget_one(self, value: Value) -> list[Value]:
        """Returns what escapes along with it."""
        if isinstance(value, tuple):
            return members(value)
        if id(value) in self._done or library_name(value) or self._run.is_watched(value):
            return []
        self._done[id(value)] = value
        if isinstance(value, list | dict | set):
            held = members(value)
            self._run.spoil(value, None)
            return held
        if isinstance(value, Symbol):
            self.written(value)
            return shared_with(value)
        if isinstance(value, Instance):
            value.forgotten = True
            self._run.lose(value)
            inherited = [each for kind in value.kind.order for each in kind.scope.values.values()]
            return [*value.attributes.values(), *inherited, *filter(None, [self._changed_class(value.kind)])]
        if isinstance(value, Class):
            return [*self._loosen(value.scope), *value.order[1:]]
        if isinstance(value, Module):
            scope = self._run.load(value)
            return [each for each in self._loosen(scope) if not isinstance(each, Module | Imported)] if scope else []
        if isinstance(value, Function):
            self.escaped.setdefault(value.node, value)
            return [value.receiver, value.setter, *value.defaults.values(), *self._expose(value.node, value.scope)]
        if isinstance(value, Imported):
            return [self._run.evaluate.imported(value)]
        return [value.receiver] if isinstance(value, Method) else list(getattr(value, "options", ()))

    @staticmethod
    def _changed_class(kind: Class) -> Class | None:
        return kind if any(mentions.of(each.node).stored for each in kind.order) else None

    def _loosen(self, scope: Scope) -> list[Value]:
        self.volatile(scope, set(scope.values) - {"__name__", "__file__"})
        return list(scope.values.values())

    def volatile(self, scope: Scope, names: set[str]) -> None:
        if not names <= scope.volatile:
            scope.volatile |= names
            self._run.lose(scope)

    def forget_module(self, scope: Scope) -> None:
        if self._run.wary:
            self.forget(tuple(self._loosen(scope)))

    def expose(self, code: ast.AST, scope: Scope) -> None:
        """Some code of the user's runs, or may run later, without being followed."""
        if self._run.wary:
            self.forget(tuple(self._expose(code, scope)))

    def _expose(self, code: ast.AST, scope: Scope) -> list[Value]:
        found, module = mentions.of(code), list(scope.chain())[-1]
        if not found.stored <= self.stored:
            self.stored |= found.stored
            self._run.lose(module)
        for name in found.shared:
            for owner in (module, scope.owner(name) or module):
                self.volatile(owner, {name})
        values = self._loosen(module) if found.names & {"globals", "exec"} else []
        for name in sorted(found.names):
            owner = scope.owner(name) or module
            owner.exposed.add(name)
            if name in owner.values or module.stars:
                values += self._used(self._run.evaluate.lookup(name, scope), found.attributes)
        return values

    def _used(self, value: Value, attributes: frozenset[str], depth: int = 0) -> list[Value]:
        """Of a module, only the members that some code names."""
        if not isinstance(value, Module):
            return [value]
        scope = self._run.load(value) if depth < 4 else None
        names = sorted(attributes & scope.values.keys() if scope else attributes if depth < 4 else ())
        return [each for name in names for each in self._used(self._run.member(value, name), attributes, depth + 1)]

    def join(self, a: Value, b: Value, site: Site | None) -> Value:
        """As `values.join`, with no guess. What loses its identity is forgotten, as it can be changed unseen."""
        if a is b or a is MISSING or b is MISSING:
            return b if a is MISSING else a
        if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b) and not (has_gap(a) or has_gap(b)):
            return tuple(self.join(x, y, site) for x, y in zip(a, b, strict=True))
        other = b if a is None else a
        if (a is None or b is None) and isinstance(other, Symbol) and self.is_code(other):
            return other  # whether it is None stays unknown
        if library_name(a) and library_name(a) == library_name(b):
            return a
        if isinstance(a, Module | Imported) and a == b:
            return a
        if options := self._options([a, b]):
            return options
        if (
            is_known((a, b))
            and not any(isinstance(e, tuple | list | dict | set) for e in (a, b))
            and repr(a) == repr(b)
        ):
            return a
        first, second = describe(a), describe(b)
        data = join_data(first, second) if first and second and first.python == second.python else None
        joined = unknown("it depends on a run-time condition", site, data, (a, b))
        joined.tests = self._run.conditions.latest_tests
        for each in (a, b):
            if isinstance(each, Symbol) and joined.data and joined.data.library:
                each.views += (joined,)
        self.forget((a, b))
        self._drop_bounds(joined)
        return joined

    def _options(self, values: list[Value]) -> Value:
        """One value for several kernels or functions, or None."""
        flat = [option for each in values for option in (each.options if isinstance(each, OneOf) else (each,))]
        if not flat or not all(isinstance(each, Function | Class) or self._run.is_watched(each) for each in flat):
            return None
        options = tuple(dict.fromkeys(flat))
        return None if len(options) > MAX_OPTIONS else options[0] if len(options) == 1 else OneOf(options)

    def any_of(self, container: Value, site: Site | None, default: Value = MISSING) -> Value:
        """One value for any item of a sequence, or any value of a dictionary."""
        if len(container) > 64:
            return unknown("it is one of many", site, sources=(container, default))
        pairs = container.items() if isinstance(container, dict) else zip(container, container, strict=True)
        values = [value for key, value in pairs if not isinstance(key, Gap) or value not in (key, None)]
        values += [] if default is MISSING else [default]
        if options := self._options([each for each in values if each is not None]):
            return options if isinstance(options, OneOf | Symbol) or not has_gap(container) else unseen(container)
        if has_gap(container) or not values:
            return unknown("it is taken from what is not known", site, sources=(container, default))
        merged = values[0]
        for each in values[1:]:
            merged = self.join(merged, each, site)
        return merged
