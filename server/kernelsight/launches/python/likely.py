"""What only the first reading takes for granted. The wary one does not, so none of it becomes certain."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Function,
    Instance,
    Site,
    Symbol,
    Value,
    decorator_name,
    describe,
    is_known,
    join_all,
    library_name,
    possibilities,
    wrapped_function,
)
from kernelsight.model.kernel import Argument
from kernelsight.model.recent import recent
from kernelsight.syntax.python.module import dotted_name

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

COMPILED_STEPS = 2_000
_PLAIN = (type(None), bool, int, float, complex, str, bytes, tuple, list, dict, set)
_ARRAY_CLASSES = {"numpy": "numpy.ndarray", "cupy": "cupy.ndarray", "torch": "torch.Tensor"}


@recent(1024)
def _assigned_attributes(method: ast.FunctionDef) -> frozenset[str]:
    """Those of `self` that a method gives a value other than None."""
    targets: list[ast.AST] = []
    for node in ast.walk(method):
        if isinstance(node, ast.Assign | ast.AnnAssign) and getattr(node.value, "value", 0) is not None:
            targets += node.targets if isinstance(node, ast.Assign) else [node.target]
    nodes = (each for target in targets for each in getattr(target, "elts", [target]))
    return frozenset(
        each.attr for each in nodes if isinstance(each, ast.Attribute) and dotted_name(each.value) == "self"
    )


@recent(1024)
def _returns_name(function: ast.AST) -> bool:
    return any(isinstance(each, ast.Return) and isinstance(each.value, ast.Name) for each in ast.walk(function))


def _type_of(value: Value) -> Value:
    if isinstance(value, Instance):
        return value.kind
    data = value.data if isinstance(value, Symbol) else None
    if data and data.library in _ARRAY_CLASSES:
        return Symbol("name", _ARRAY_CLASSES[data.library])
    kind = next((each for each in _PLAIN if isinstance(value, each)), None)
    return Symbol("name", f"builtins.{kind.__name__}") if kind else MISSING


def _is_instance(value: Value, kinds: Value) -> Value:
    kind, listed = _type_of(value), kinds if isinstance(kinds, tuple) else (kinds,)
    if isinstance(kind, Class):
        if any(each in kind.order for each in listed):
            return True
        own = all(isinstance(base, Class) for each in kind.order for base in each.bases)
        return False if own and all(isinstance(each, Class) for each in listed) else MISSING
    names = [library_name(each) for each in listed]
    if library_name(kind) and library_name(kind) in names:
        return True
    is_array = library_name(kind) in _ARRAY_CLASSES.values()
    others = (*_ARRAY_CLASSES.values(), *(f"builtins.{each.__name__}" for each in _PLAIN if is_array))
    comparable = all(isinstance(each, Class) or library_name(each) in others for each in listed)
    return False if kind is not MISSING and comparable else MISSING


class Likely:
    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter
        self._made: dict[Class, Instance | None] = {}
        self._unseen: set[Instance] = set()
        """The objects whose past is not known."""
        self._tried: set[tuple[Instance, ast.AST]] = set()

    def builtin(self, name: str, arguments: list[Value], site: Site) -> Value:
        """Tests of what a value is. MISSING for any other call, and where the answer is not known."""
        first = arguments[0] if arguments else MISSING
        if name == "type" and len(arguments) == 1:
            return _type_of(first)
        if name == "isinstance" and len(arguments) == 2:
            return _is_instance(first, arguments[1])
        if name == "callable" and (isinstance(first, Function | Class) or is_known(first) or describe(first)):
            return isinstance(first, Function | Class)
        if name == "getattr" and isinstance(first, Instance) and len(arguments) == 3 and isinstance(arguments[1], str):
            found = self._run.objects.get(first, arguments[1], site)
            return arguments[2] if found is MISSING and first.kind.find("__getattr__") is MISSING else found
        return MISSING

    def of_each(self, base: Value, take: Callable[[Value], Value], site: Site | None) -> Value:
        """An attribute or an item of one of several objects or dictionaries. MISSING for any other value."""
        options = possibilities(base)
        holders = [each for each in options if isinstance(each, Instance | dict)]
        if len(options) < 2 or not holders:
            return MISSING
        rest = [take(each) for each in options if isinstance(each, Symbol) and not each.choices][:1]
        return join_all([*map(take, holders), *rest], site)

    def special(self, holder: Value, name: str, arguments: list[Value], site: Site) -> Value:
        """The result of an object's `__getitem__` or `__setitem__`. MISSING if it has none."""
        method = holder.kind.find(name) if isinstance(holder, Instance) else MISSING
        if not isinstance(method, Function):
            return MISSING
        return self._run.calls.enter(replace(method, receiver=holder), arguments, {}, site)

    def launcher(self, decorator: Value, function: Value, site: Site) -> Value:
        """The kernel that a class of the project makes when it is first launched, as `kernel[grid, block](...)`.

        MISSING for any other decorator.
        """
        if not isinstance(decorator, Class) or not isinstance(decorator.find("__getitem__"), Function):
            return MISSING
        calls = (node for node in ast.walk(decorator.node) if isinstance(node, ast.Call))
        for call in (each for each in calls if dotted_name(each.func).endswith("cuda.jit")):
            jit = self._run.evaluate(call.func, decorator.scope)
            if self._run.is_watched(jit) and all(isinstance(each.value, ast.Constant) for each in call.keywords):
                options = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
                made = self._run.calls.call(self._run.calls.call(jit, [], options, site), [function], {}, site)
                made.sources = (decorator,)
                return made
        return MISSING

    def compiled_result(self, call: Symbol) -> Argument | None:
        """The type of the array that a function which numba compiles for the CPU returns."""
        function, run = wrapped_function(call.parts[0]), self._run
        is_cpu_jit = function is not None and decorator_name(call.parts[0].parts[0]) in ("numba.jit", "numba.njit")
        if not function or not is_cpu_jit or not call.site or not _returns_name(function.node):
            return None
        with run.within(COMPILED_STEPS):
            copies = [
                replace(each, effects=[], views=()) if isinstance(each, Symbol) else each for each in call.parts[1:]
            ]
            data = describe(run.calls.enter(function, copies, dict(call.keywords), call.site))
            return replace(data, bounds=None, origin=None) if data and data.shape else None
        return None

    def note_unseen(self, instance: Instance) -> None:
        self._unseen.add(instance)

    def attribute(self, holder: Instance, name: str, site: Site) -> None:
        """Where an attribute is not yet set, read a method that sets it."""

        def is_unset() -> bool:
            value = holder.attributes.get(name, holder.kind.find(name))
            return value is MISSING or (value is None and holder in self._unseen)

        if not is_unset() or any(getattr(each, "name", "") == "__init__" for each in self._run.frames[-1:]):
            return
        methods = (each for kind in holder.kind.order for each in kind.scope.values.values())
        for method in [each for each in methods if isinstance(each, Function) and each.name != "__init__"]:
            node = method.node
            sets_it = isinstance(node, ast.FunctionDef) and name in _assigned_attributes(node)
            if sets_it and is_unset() and (holder, node) not in self._tried and node not in self._run.frames:
                self._tried.add((holder, node))
                self._run.calls.enter(replace(method, receiver=holder), [], {}, site)

    def annotated(self, function: Function, site: Site) -> dict[str, Value]:
        """An object for each parameter that has no default, and is annotated with one of the project's classes."""
        spec, found = function.node.args, {}
        for each in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs):
            if each.annotation and dotted_name(each.annotation) and each.arg not in function.defaults:
                kind = self._run.evaluate(each.annotation, function.scope)
                if isinstance(kind, Class) and (made := self._any_object(kind, site)):
                    found[each.arg] = made
        return found

    def _any_object(self, kind: Class, site: Site) -> Instance | None:
        if kind not in self._made and isinstance(initialiser := kind.find("__init__"), Function):
            self._made[kind] = None
            self._made[kind] = made = self._run.calls.construct(kind, [], self.annotated(initialiser, site), site)
            self.note_unseen(made)
        return self._made.get(kind)
