"""Finds a file's numba kernels and their launches among what the interpreter saw."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernelsight.frontends.numba import allowed
from kernelsight.frontends.signatures.kinds import Kind
from kernelsight.launches.python import arrays
from kernelsight.launches.python.calls import decorator_name
from kernelsight.launches.python.certainty import judged
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.operators import has_gap
from kernelsight.launches.python.trace import arguments, dimensions, has_zero, part_span, shared_bytes
from kernelsight.launches.python.values import Function, Symbol, Value, library_name
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.recent import recent
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import dotted_name, parameters

JIT = allowed.JIT


@dataclass(frozen=True)
class Dispatcher:
    """A function that `cuda.jit` was applied to."""

    made: Symbol
    function: Function
    node: ast.FunctionDef
    launches: tuple[Symbol, ...]

    @property
    def options(self) -> Symbol:
        """The call that holds the decorator's arguments."""
        callee: Symbol = self.made.parts[0]
        return callee if callee.op == "call" else self.made

    @property
    def signature(self) -> Value:
        return None if self.options is self.made else self.options.argument(0, "func_or_sig")

    @property
    def library(self) -> str:
        """The agent that compiles it."""
        return "mlir" if decorator_name(self.made.parts[0]).startswith(allowed.MLIR) else "numba"


def _is_decorator(value: Value) -> bool:
    """`jit` or `jit(options)`, but not what either has made of a function."""
    return decorator_name(value) in (*JIT, *allowed.CPU_JIT) and python_function(value) is None


def python_function(value: Value) -> Function | None:
    """The user's function itself, or that inside any of numba's decorators."""
    while isinstance(value, Symbol):
        if value.op == "attribute" and value.name == "py_func":
            value = value.parts[0]
        elif value.op == "call" and _is_decorator(value.parts[0]):
            value = value.argument(0, "func_or_sig")
        else:
            return None
    return value if isinstance(value, Function) else None


def _is_type(value: Value) -> bool:
    if isinstance(value, Symbol) and value.op in ("item", "call"):
        return _is_type(value.parts[0])
    return library_name(value).startswith(allowed.MLIR) and allowed.is_data(library_name(value))


def annotated_types(run: Interpreter, function: Function) -> dict[str, Value]:
    """The types of its parameters if all are annotated with one, which numba-cuda-mlir takes as its signature."""
    spec = function.node.args
    written = {each.arg: each.annotation for each in (*spec.posonlyargs, *spec.args)}
    found = {name: node and run.evaluate(node, function.scope) for name, node in written.items()}
    return found if all(map(_is_type, found.values())) else {}


def launched(event: Symbol) -> Value:
    """The kernel in `kernel[grid, block](...)` or `kernel.forall(n)(...)`."""
    callee = event.parts[0]
    if callee.op == "call" and callee.parts[0].op == "attribute" and callee.parts[0].name in ("forall", "configure"):
        return callee.parts[0].parts[0]
    return callee.parts[0] if callee.op == "item" else None


def _returns_value(node: ast.FunctionDef) -> bool:
    nested = {
        inner
        for each in ast.walk(node)
        if isinstance(each, ast.FunctionDef) and each is not node
        for inner in ast.walk(each)
    }
    returns = (each for each in ast.walk(node) if isinstance(each, ast.Return) and each not in nested)
    return any(each.value and ast.unparse(each.value) != "None" for each in returns)


@recent(1024)
def _cannot_be_kernel(node: ast.FunctionDef) -> bool:
    """It returns a value, or takes a cooperative group, as the `grid` of `grid.sync()`."""
    callees = {dotted_name(each.func) for each in ast.walk(node) if isinstance(each, ast.Call)}
    return _returns_value(node) or any(f"{name}.sync" in callees for name in parameters(node))


def _is_device_function(found: Dispatcher) -> bool:
    """`device=True`, or `device=flag` under `if flag:`."""
    device, site = found.options.keywords.get("device"), found.options.site
    if not isinstance(device, Symbol) or site is None or site.scope is None or site.scope.function is None:
        return device is True
    flags = [ast.unparse(each.value) for each in getattr(site.node, "keywords", ()) if each.arg == "device"]
    tests = (node for node in ast.walk(site.scope.function.node) if isinstance(node, ast.If))
    branches = (test.body for test in tests if ast.unparse(test.test) in flags)
    return any(node is site.node for body in branches for statement in body for node in ast.walk(statement))


def kernels(run: Interpreter, source: Source) -> Iterator[Dispatcher]:
    """Without `device=True`, a function is still a device function if it returns a value, or is only called.

    But numba compiles any with a signature as a kernel.
    """
    launches: dict[Symbol, list[Symbol]] = {}
    for event in run.events:
        if isinstance(kernel := launched(event), Symbol):
            launches.setdefault(kernel, []).append(event)
    found = [
        Dispatcher(event, function, function.node, tuple(launches.get(event, ())))
        for event in run.events
        if decorator_name(event.parts[0]) in JIT
        and (function := python_function(event))
        and isinstance(function.node, ast.FunctionDef)
        and function.scope.source == source
    ]
    called = {
        n.func.id
        for each in found
        for n in ast.walk(each.node)
        if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)
    }
    for each in found:
        is_used = bool(each.launches) or each.signature is not None
        if not _is_device_function(each) and (
            is_used or not (each.node.name in called or _cannot_be_kernel(each.node))
        ):
            yield each


def read_launch(event: Symbol) -> Launch:
    return judged(event, _as_written)


def _as_written(event: Symbol) -> Launch:
    callee, site = event.parts[0], event.site
    given = arguments(event.parts[1:], site, getattr(site and site.node, "args", []))
    if callee.op != "item" or not isinstance(callee.parts[1], tuple) or has_gap(callee.parts[1]):
        if callee.op != "call" or callee.parts[0].name != "forall":
            return Launch(event.span, given, shared=None)
        shared, tasks = (
            shared_bytes(callee, callee.argument(3, "sharedmem")),
            arrays.as_int(callee.argument(0, "ntasks")),
        )
        return Launch(event.span, given, shared=shared, tasks=tasks)
    grid, block, _, shared = (*callee.parts[1], None, None, None, None)[:4]
    written = [*getattr(getattr(callee.site and callee.site.node, "slice", None), "elts", ()), None, None, None, None]
    spans = (part_span(callee.site, written[at]) for at in (0, 1, 3))
    launch = Launch(event.span, given, dimensions(grid), dimensions(block), arrays.as_int(shared or 0), *spans)
    return replace(launch, empty="grid" if has_zero(grid) else "block" if has_zero(block) else None)


def spell_type(argument: Argument) -> str | None:
    """The numba type that a launch would give an argument."""
    return Kind.of_argument(argument).spell()
