"""Calls. The user's functions are read, never run; a library's become symbols."""

from __future__ import annotations

import ast
import contextlib
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from kernelsight.launches.python import arrays, files, library_effects, mentions, natives
from kernelsight.launches.python.aliases import linked, shared_with
from kernelsight.launches.python.certainty import as_it_is, facts_of
from kernelsight.launches.python.conditions import ALL_GUARDS, Condition
from kernelsight.launches.python.control import RETURNED
from kernelsight.launches.python.kernel_writes import written_by
from kernelsight.launches.python.operators import derived, has_gap, is_decided, is_key, items
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Event,
    Function,
    Gap,
    Instance,
    Method,
    Module,
    OneOf,
    Raised,
    Scope,
    Site,
    Symbol,
    Value,
    is_known,
    library_name,
    members,
    reachable,
    unknown,
)
from kernelsight.launches.python.values import decorator_name as decorator_name
from kernelsight.launches.python.values import wrapped_function as wrapped_function

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

MEMOISERS = frozenset({"lru_cache", "cache", "memoize", "cached_property"})
_TRANSPARENT = MEMOISERS | {"staticmethod", "classmethod", "property", "wraps"}
_OPEN = ("builtins.open", "io.open")
_NAMESPACES = ("builtins.globals", "builtins.exec", "builtins.eval")
_KEYED = ("pop", "setdefault", "add", "discard", "remove", "insert")
LAUNCHERS = ("cuda.core.launch", "cuda.core.experimental.launch")
"""Their third argument is a kernel, and they are read as a call of it."""
MAX_DEPTH = 12


def _lacks_arguments(function: Function, arguments: list[Value], keywords: dict[str, Value], site: Site) -> bool:
    """Whether a call is out of date, and would fail. What it does pass may then be meant for other parameters."""
    written = site.node.args if isinstance(site.node, ast.Call) else ()
    is_decorated = isinstance(function.node, ast.FunctionDef) and function.node.decorator_list
    if not written or len(written) != len(arguments) or "**" in keywords or is_decorated:
        return False
    spec = function.node.args
    left = [*spec.posonlyargs, *spec.args][len(arguments) + (function.receiver is not None) :]
    is_spread = any(isinstance(each, Gap) for each in arguments)
    return not is_spread and any(each.arg not in keywords and each.arg not in function.defaults for each in left)


class Calls:
    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter
        self._active: list[ast.AST] = []
        self._sites: list[Site] = []
        self.entered: set[ast.AST] = set()
        self.entered_blindly: set[ast.AST] = set()
        self.eventful: set[ast.AST] = set()
        """The functions that have made or launched a kernel, themselves or through others."""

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
            if isinstance(written, ast.Attribute) and written.attr in ("setter", "deleter"):
                getter = self._run.evaluate(written.value, scope)
                if isinstance(getter, Function) and isinstance(function, Function):
                    function = replace(getter, setter=function) if written.attr == "setter" else getter
                    continue
            decorator, site = self._run.evaluate(written, scope), Site(scope.source, written, scope)
            mark = decorator_name(decorator).rpartition(".")[2]
            if mark in _TRANSPARENT:
                if isinstance(function, Function):
                    function.marks |= {mark}
                continue
            result = MISSING if self._run.wary else self._run.likely.launcher(decorator, function, site)
            if result is MISSING:
                result = self.call(decorator, [function], {}, site)
            # A decorator that could not be followed most likely hands the call on.
            hands_on = isinstance(result, Symbol) and result.op == "unknown" and not self._run.wary
            function = function if hands_on else result
        return function

    def call(self, callee: Value, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
        if isinstance(callee, OneOf):
            result = MISSING
            for option in callee.options:
                # Another condition may make sure that these arguments never meet this option.
                with self._run.doubting(Condition(guards=ALL_GUARDS if self._run.doubt else frozenset())):
                    result = self._run.join(result, self.call(option, arguments, keywords, site), site)
            return result
        if isinstance(callee, Function):
            return self.enter(callee, arguments, keywords, site)
        if isinstance(callee, Class):
            return self.construct(callee, arguments, keywords, site)
        if isinstance(callee, Instance):
            return self.call(self._run.evaluate.attribute(callee, "__call__", site), arguments, keywords, site)
        if isinstance(callee, Method):
            return self._method(callee, arguments, keywords, site)
        return self._library(callee, arguments, keywords, site) if isinstance(callee, Symbol) else derived(callee, site)

    def _is_exact(self, method: Method, arguments: list[Value], keywords: dict[str, Value]) -> bool:
        """Whether it is known what a method that changes a container does to it."""
        if has_gap(method.receiver) or has_gap(arguments) or "**" in keywords:
            return False
        if method.name == "update":
            return all(isinstance(each, dict) and all(map(is_known, each)) for each in arguments)
        if method.name in _KEYED and arguments and not is_known(arguments[0]):
            return False
        return not isinstance(method.receiver, set) and (
            isinstance(method.receiver, list) or all(map(is_known, method.receiver))
        )

    def _method(self, method: Method, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
        run, receiver, given = self._run, method.receiver, (method.receiver, arguments, keywords)
        if isinstance(receiver, PurePath) and method.name == "read_text":
            return files.read_text(receiver, run.project.snapshot, site)
        mutable = isinstance(receiver, list | dict | set)
        mutates = method.name in natives.MUTATORS or method.name.endswith(("_update", "item__"))
        if run.wary and mutable and method.name == "get" and arguments and not is_decided(receiver, arguments[0]):
            return run.forgetting.any_of(receiver, site, arguments[1] if arguments[1:] else None)
        if run.wary and mutable and mutates and not self._is_exact(method, arguments, keywords):
            run.forgetting.forget((receiver, *arguments, *keywords.values()))
            return derived(given, site)
        doubted = mutates and run.doubted(receiver)
        held = members(receiver) if doubted and run.wary and method.name != "append" else []
        result = natives.method(method, arguments, keywords, site)
        failed = isinstance(result, Symbol) and result.site is site
        if mutates and (result is MISSING or doubted or failed):
            run.spoil(receiver, site)
            run.forgetting.forget((*held, *arguments, *keywords.values()))
        if result is not MISSING:
            return run.born(result) if method.name in ("copy", "split") else result
        if is_known(given):
            return unknown(f"it would take a call of `{method.name}`", site, sources=given)
        return derived(given, site)

    def _builtin(self, name: str, arguments: list[Value], site: Site) -> Value:
        """Those that work on the user's objects. MISSING for any other call."""
        run, named = self._run, arguments[1:] and isinstance(arguments[1], str)
        if name == "map" and len(arguments) == 2 and (listed := items(arguments[1])) is not None:
            with run.doubting() if run.wary else contextlib.nullcontext():
                return [self.call(arguments[0], [each], {}, site) for each in listed]
        if name == "getattr" and len(arguments) == 2 and named:
            return run.evaluate.attribute(arguments[0], str(arguments[1]), site)
        if name in ("setattr", "object.__setattr__") and len(arguments) == 3 and named:
            run.statements.set_attribute(arguments[0], str(arguments[1]), arguments[2], site)
            return None
        if name == "locals" and site.scope:
            if site.scope.parent is None:
                run.forgetting.forget_module(site.scope)
            return {each: run.evaluate.lookup(each, site.scope) for each in site.scope.values}
        return MISSING if run.wary else run.likely.builtin(name, arguments, site)

    def _standard(self, callee: Symbol, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
        """What is worked out of the standard library. MISSING for any other call."""
        run, name = self._run, library_name(callee)
        if name and (result := natives.call(name, arguments, keywords, site)) is not MISSING:
            if (
                run.wary
                and isinstance(result, set | dict)
                and not (isinstance(result, dict) and all(map(is_key, result)))
            ):
                run.spoil(result, site)
            return result if name in ("builtins.min", "builtins.max") else run.born(result)
        if name.startswith("builtins.") and (result := self._builtin(name[9:], arguments, site)) is not MISSING:
            return result
        holder = callee.parts[0] if callee.op == "attribute" else None
        if getattr(holder, "callee", "") in _OPEN and not arguments:
            return files.read_opened(callee.parts[0], callee.name, run.project.snapshot, site)
        if getattr(holder, "callee", "") == "string.Template":
            return natives.template_method(callee.parts[0], callee.name, arguments, keywords, site)
        if isinstance(holder, Instance) and callee.parts[1:]:  # `super().__init__` of a dataclass
            run.objects.initialise(holder, callee.parts[1], arguments, keywords, site)
            return None
        if callee.callee == "functools.partial" and len(callee.parts) > 1:
            return self.call(callee.parts[1], [*callee.parts[2:], *arguments], callee.keywords | keywords, site)
        mark = decorator_name(callee).rpartition(".")[2]
        if mark in _TRANSPARENT and arguments and isinstance(arguments[0], Function) and name != "functools.wraps":
            setter = arguments[1] if arguments[1:] else keywords.get("fset")
            setter = setter if isinstance(setter, Function) else None
            return replace(arguments[0], marks=arguments[0].marks | {mark}, setter=setter)
        return MISSING

    def _library(self, callee: Symbol, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
        run = self._run
        if (result := self._standard(callee, arguments, keywords, site)) is not MISSING:
            return result
        launches = library_name(callee) in LAUNCHERS and arguments[2:] and not has_gap(arguments[:3])
        if launches and (isinstance(arguments[2], OneOf) or run.is_watched(arguments[2])):
            return self.call(arguments[2], [*arguments[:2], *arguments[3:]], keywords, site)
        wrapped, watched = wrapped_function(callee), run.is_watched(callee)
        if len(arguments) == 1 and isinstance(arguments[0], OneOf) and decorator_name(callee).endswith("jit"):
            made = [self._library(callee, [each], keywords, site) for each in arguments[0].options]
            return OneOf(tuple(made))
        if wrapped and not watched and not run.wary and "numba" not in decorator_name(callee.parts[0]):
            return self.enter(wrapped, arguments, keywords, site)
        call = Symbol("call", parts=(callee, *arguments), keywords=keywords, site=site)
        call.data = None if run.wary and self._is_guess(call) else arrays.of_call(call)
        if wrapped and not watched and not run.wary:
            call.data = run.likely.compiled_result(call)
        run.forgetting.has_bounds |= bool(call.data and call.data.bounds and not call.data.is_scalar)
        if watched:
            self._note(call)
        if watched and callee.op != "attribute":
            return call
        effects = library_effects.of(linked(call))
        if effects.reshaped is not None:
            run.forgetting.reshaped(effects.reshaped)
        if run.wary or "out" in keywords:
            run.forgetting.written(effects.written)
        if run.wary and not watched:
            self._hand_over(call, effects.escaped)
        return call

    def _is_guess(self, call: Symbol) -> bool:
        by_default = call.callee.startswith("torch.") and "dtype" not in call.keywords
        changed = by_default and any("set_default_" in source.text for source, _ in self._run.trees.values())
        return changed or arrays.is_guess(call)

    def _hand_over(self, call: Symbol, escaped: tuple[Value, ...]) -> None:
        """Even a function that changes nothing itself may call those that it is given."""
        forgetting, name = self._run.forgetting, call.callee or decorator_name(call.parts[0])
        if name in _NAMESPACES and call.site and call.site.scope:
            forgetting.forget_module(list(call.site.scope.chain())[-1])
        if name.startswith("numba") and wrapped_function(call):
            return  # compiled code sees only its arguments
        if name not in ("functools.partial", "functools.wraps", "dataclasses.field", "builtins.super"):
            given = reachable((*call.parts[1:], *call.keywords.values()), self._held)
            forgetting.forget(tuple(each for each in given if isinstance(each, Function | Method)))
        forgetting.forget(escaped)

    @staticmethod
    def _held(value: Value) -> list[Value]:
        is_partial = isinstance(value, Symbol) and value.callee == "functools.partial"
        return shared_with(value) if is_partial or isinstance(value, tuple) else []

    def _note(self, call: Symbol) -> None:
        """A call that makes or launches a kernel."""
        run, callee = self._run, call.parts[0]
        is_method = callee.op == "attribute" and not callee.name.startswith("prepared_")  # PyCUDA's launches
        if run.forgetting.has_bounds and not call.callee and not is_method and not wrapped_function(call):
            run.forgetting.written(tuple(written_by(run, call)))
        if callee.op == "item":
            callee = replace(callee, parts=(callee.parts[0], as_it_is(callee.parts[1], run.wary)))
        call.parts = (callee, *as_it_is(call.parts[1:], run.wary))
        call.keywords = {name: as_it_is(value, run.wary) for name, value in call.keywords.items()}
        call.doubted = run.doubt
        guards = run.conditions.guards(call) if run.wary else frozenset()
        entry = next((each for each in reversed(self._sites) if each.source.path == run.program), None)
        call.event = Event(facts_of(call), guards, program=run.program, repeats=bool(run.open_loops), entry=entry)
        run.events.append(call)
        self.eventful.update(self._active)

    def construct(self, kind: Class, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Instance:
        return self._run.objects.construct(kind, arguments, keywords, site)

    def _bind(self, function: Function, arguments: list[Value], keywords: dict[str, Value]) -> Scope:
        scope, spec = Scope(function.scope.source, function.scope, function=function), function.node.args
        arguments = arguments if function.receiver is None else [function.receiver, *arguments]
        gap = next((at for at, each in enumerate(arguments) if isinstance(each, Gap)), None)
        positional = [*spec.posonlyargs, *spec.args]
        given = dict(zip((each.arg for each in positional), arguments[:gap], strict=False)) | keywords
        spread = (*(() if gap is None else arguments[gap:]), *([given.pop("**")] if "**" in given else ()))
        for each in (*positional, *spec.kwonlyargs):
            default = function.defaults.get(each.arg, MISSING)
            if (value := given.pop(each.arg, MISSING if spread else default)) is MISSING:
                reason = f"it depends on the argument `{each.arg}` of `{function.name}`"
                value = unknown(reason, Site(scope.source, each), sources=(*spread, default))
                value.example = MISSING if self._run.wary or default is None else default
                self._run.note_default(value, each.arg, () if default is MISSING else arguments)
            scope.assign(each.arg, value, each)
        if spec.vararg:
            scope.assign(
                spec.vararg.arg, tuple(arguments[len(positional) if gap is None else min(gap, len(positional)) :])
            )
        if spec.kwarg:
            rest = (
                {Gap("unknown", "it depends on keywords that are not known"): keywords["**"]}
                if "**" in keywords
                else {}
            )
            scope.assign(spec.kwarg.arg, self._run.born({**given, **rest}))
        return scope

    def _body(self, node: ast.FunctionDef, scope: Scope, site: Site) -> Value:
        returned = self._run.statements.body(node.body, scope)
        result = scope.values.get(RETURNED, MISSING)
        if result is MISSING and returned:
            return Raised("unknown", f"`{node.name}` raises an exception", site=site)
        return result if returned else self._run.join(result, None, site)

    def enter(self, function: Function, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
        """Read a call of the user's function."""
        run, node, result = self._run, function.node, MISSING
        lazy, memoised = mentions.yields(node), run.wary and function.marks & (MEMOISERS - {"cached_property"})
        skipped = (lazy and self._active) if run.wary else _lacks_arguments(function, arguments, keywords, site)
        if node not in self._active and len(self._active) < MAX_DEPTH and not skipped:
            result = self._read(function, self._bind(function, arguments, keywords), site, bool(memoised) or lazy)
        if memoised:
            run.forgetting.forget(result if not isinstance(result, Function | Class | Module) else None)
        if result is MISSING or (lazy and (run.wary or result is None)):
            given = (*arguments, *keywords.values())
            result = unknown(f"it would take a call of `{function.name}`", site, sources=(function, *given))
            run.forgetting.forget(result)
            for each in () if run.wary else given:
                run.changed(each, result)
        return result

    def _read(self, function: Function, scope: Scope, site: Site, may_skip: bool) -> Value:
        run, node = self._run, function.node
        again = run.wary and may_skip and (node in self.entered or mentions.yields(node))
        self.entered.add(node)
        self._active.append(node)
        self._sites.append(site)
        run.frames.append(node)
        try:
            with run.budget(node), run.doubting() if again else contextlib.nullcontext():
                return run.evaluate(node.body, scope) if isinstance(node, ast.Lambda) else self._body(node, scope, site)
        finally:
            self._active.pop()
            self._sites.pop()
            run.frames.pop()
        run.abandon(node, function.scope)
        return MISSING
