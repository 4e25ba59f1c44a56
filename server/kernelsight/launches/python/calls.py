"""Calls. The user's functions are read, never run; a library's become symbols."""

from __future__ import annotations

import ast
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from kernelsight.launches.python import arrays, files, natives
from kernelsight.launches.python.operators import Gap, derived, items
from kernelsight.launches.python.statements import RETURNED
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Function,
    Instance,
    Method,
    OneOf,
    Scope,
    Site,
    Symbol,
    Value,
    is_known,
    join,
    join_all,
    library_name,
    unknown,
)
from kernelsight.model.recent import recent

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

MEMOISERS = frozenset({"lru_cache", "cache", "memoize", "cached_property"})
_TRANSPARENT = MEMOISERS | {"staticmethod", "classmethod", "property", "wraps"}
_OPEN = ("builtins.open", "io.open")
MAX_DEPTH = 10


def wrapped_function(value: Value) -> Function | None:
    """The function that a library's decorator was applied to."""
    if isinstance(value, Symbol) and value.op == "call" and len(value.parts) == 2:
        return value.parts[1] if isinstance(value.parts[1], Function) else wrapped_function(value.parts[1])
    return None


def decorator_name(decorator: Value) -> str:
    """The dotted name of `@name` and of `@name(...)`."""
    return library_name(decorator) or (decorator.callee if isinstance(decorator, Symbol) else "")


class Calls:
    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter
        self._active: list[ast.AST] = []
        self.entered: set[ast.AST] = set()

    def define(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Function:
        positional = [*node.args.posonlyargs, *node.args.args]
        pairs = [*zip(reversed(positional), reversed(node.args.defaults), strict=False)]
        pairs += [
            (each, default)
            for each, default in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
            if default
        ]
        function = Function(node, scope, {each.arg: self._run.evaluate(default, scope) for each, default in pairs})
        self._run.functions.setdefault(node, function)
        return function

    def decorate(self, function: Value, node: ast.FunctionDef, scope: Scope) -> Value:
        for written in reversed(node.decorator_list):
            decorator, site = self._run.evaluate(written, scope), Site(scope.source, written, scope)
            mark = decorator_name(decorator).rpartition(".")[2]
            if mark in _TRANSPARENT:
                if isinstance(function, Function):
                    function.marks |= {mark}
                continue
            result = self.call(decorator, [function], {}, site)
            # A decorator that could not be followed most likely hands the call on.
            function = function if isinstance(result, Symbol) and result.op == "unknown" else result
        return function

    def call(self, callee: Value, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
        if isinstance(callee, OneOf):
            with self._run.doubting():
                return join_all([self.call(option, arguments, keywords, site) for option in callee.options], site)
        if isinstance(callee, Function):
            return self.enter(callee, arguments, keywords, site)
        if isinstance(callee, Class):
            return self.construct(callee, arguments, keywords, site)
        if isinstance(callee, Instance):
            return self.call(self._run.evaluate.attribute(callee, "__call__", site), arguments, keywords, site)
        if isinstance(callee, Method):
            return self._method(callee, arguments, keywords, site)
        return self._library(callee, arguments, keywords, site) if isinstance(callee, Symbol) else derived(callee, site)

    def _method(self, method: Method, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
        if isinstance(method.receiver, PurePath) and method.name == "read_text":
            return files.read_text(method.receiver, self._run.project.snapshot, site)
        result = natives.method(method, arguments, keywords, site)
        if method.name in natives.MUTATORS and (result is MISSING or self._run.doubted(method.receiver)):
            self._run.spoil(method.receiver, site)
        if result is not MISSING:
            return self._run.born(result) if method.name in ("copy", "split") else result
        given = (method.receiver, arguments, keywords)
        return (
            derived(given, site) if not is_known(given) else unknown(f"it would take a call of `{method.name}`", site)
        )

    def _library(self, callee: Symbol, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
        name = library_name(callee)
        if name and (result := natives.call(name, arguments, keywords, site)) is not MISSING:
            return self._run.born(result)
        if name == "builtins.map" and len(arguments) == 2 and (listed := items(arguments[1])) is not None:
            return [self.call(arguments[0], [each], {}, site) for each in listed]
        if name == "builtins.getattr" and len(arguments) == 2 and isinstance(arguments[1], str):
            return self._run.evaluate.attribute(arguments[0], str(arguments[1]), site)
        if name == "builtins.locals" and site.scope:
            return {each: self._run.evaluate.lookup(each, site.scope) for each in site.scope.values}
        if callee.op == "attribute" and getattr(callee.parts[0], "callee", "") in _OPEN and not arguments:
            text = files.read_opened(callee.parts[0], callee.name, self._run.project.snapshot, site)
            if text is not MISSING:
                return text
        if callee.callee == "functools.partial" and len(callee.parts) > 1:
            return self.call(callee.parts[1], [*callee.parts[2:], *arguments], callee.keywords | keywords, site)
        if callee.op == "attribute" and getattr(callee.parts[0], "callee", "") == "string.Template":
            return natives.template_method(callee.parts[0], callee.name, arguments, keywords, site)
        if (
            decorator_name(callee).rpartition(".")[2] in _TRANSPARENT
            and arguments
            and isinstance(arguments[0], Function)
            and name != "functools.wraps"
        ):
            return replace(arguments[0], marks=arguments[0].marks | {decorator_name(callee).rpartition(".")[2]})
        wrapped = wrapped_function(callee)
        if wrapped and not self._run.is_watched(callee) and "numba" not in decorator_name(callee.parts[0]):
            return self.enter(wrapped, arguments, keywords, site)
        call = Symbol("call", parts=(callee, *arguments), keywords=keywords, site=site)
        call.data = arrays.of_call(call)
        if self._run.is_watched(call):
            call.doubted = self._run.doubt > 0
            self._run.events.append(call)
        return call

    def construct(self, kind: Class, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Instance:
        instance: Instance = self._run.born(Instance(kind))
        if isinstance(initialiser := kind.find("__init__"), Function):
            self.enter(replace(initialiser, receiver=instance), arguments, keywords, site)
        else:  # a dataclass or a named tuple
            fields = [ast.unparse(each.target) for each in kind.node.body if isinstance(each, ast.AnnAssign)]
            instance.attributes |= dict(zip(fields, arguments, strict=False)) | keywords
        return instance

    def _bind(self, function: Function, arguments: list[Value], keywords: dict[str, Value]) -> Scope:
        scope, spec = Scope(function.scope.source, function.scope, function=function), function.node.args
        arguments = arguments if function.receiver is None else [function.receiver, *arguments]
        gap = next((at for at, each in enumerate(arguments) if isinstance(each, Gap)), None)
        positional = [*spec.posonlyargs, *spec.args]
        given = dict(zip((each.arg for each in positional), arguments[:gap], strict=False)) | keywords
        defaults = {} if gap is not None or "**" in keywords else function.defaults
        for each in (*positional, *spec.kwonlyargs):
            value = given.pop(each.arg, defaults.get(each.arg, MISSING))
            reason = f"it depends on the argument `{each.arg}` of `{function.name}`"
            scope.assign(each.arg, unknown(reason, Site(scope.source, each)) if value is MISSING else value, each)
        if spec.vararg:
            scope.assign(
                spec.vararg.arg, tuple(arguments[len(positional) if gap is None else min(gap, len(positional)) :])
            )
        if spec.kwarg:
            scope.assign(spec.kwarg.arg, given)
        return scope

    def _body(self, node: ast.FunctionDef, scope: Scope, site: Site) -> Value:
        returned = self._run.statements.body(node.body, scope)
        result = scope.values.get(RETURNED, MISSING)
        if result is MISSING and returned:
            return unknown(f"`{node.name}` raises an exception", site)
        return result if returned else join(result, None, site)

    def enter(self, function: Function, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
        """Read a call of the user's function."""
        node, result = function.node, MISSING
        if node not in self._active and len(self._active) < MAX_DEPTH:
            scope = self._bind(function, arguments, keywords)
            self.entered.add(node)
            self._active.append(node)
            with self._run.budget(node):
                if isinstance(node, ast.Lambda):
                    result = self._run.evaluate(node.body, scope)
                else:
                    result = self._body(node, scope, site)
            self._active.pop()
        if result is MISSING or (result is None and _yields(node)):
            result = unknown(f"it would take a call of `{function.name}`", site)
            for each in (*arguments, *keywords.values()):
                self._run.changed(each, result)
        return result


@recent(1024)
def _yields(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
