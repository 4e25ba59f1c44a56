"""Reads the branches of a factory that its known callers do not take, where they give a kernel."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from kernelsight.frontends.numba import discovery
from kernelsight.launches.python.callers import named_in
from kernelsight.launches.python.certainty import chain
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.trace import OTHER_FILE_STEPS, enter_blindly
from kernelsight.launches.python.values import Symbol
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import dotted_name


def _may_give_kernel(decorator: ast.expr) -> bool:
    """`cuda.jit` or `cuda.jit(...)`, but not with `device=True`."""
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    device = next((each.value for each in getattr(decorator, "keywords", ()) if each.arg == "device"), None)
    return dotted_name(called).endswith("cuda.jit") and getattr(device, "value", None) is not True


def _kernels_in(factory: ast.FunctionDef) -> Iterator[ast.FunctionDef]:
    nodes = [node for statement in factory.body for node in ast.walk(statement)]
    calls = (node for node in nodes if isinstance(node, ast.Call) and node.args and _may_give_kernel(node.func))
    passed = {each.id for call in calls for each in ast.walk(call.args[0]) if isinstance(each, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and (
            node.name in passed or any(map(_may_give_kernel, node.decorator_list))
        ):
            yield node


def _definition(event: Symbol) -> ast.AST | None:
    return next((found.node for each in chain(event) if (found := discovery.python_function(each))), None)


def reach(run: Interpreter, source: Source) -> None:
    """What this adds to the events is of new kernels only, so that nothing changes for the others."""
    factories = [node for node, names in named_in(run.tree(source)).items() if "jit" in names and node in run.functions]
    for factory in factories:
        known = {each.node for each in discovery.kernels(run, source)}
        if missing := set(_kernels_in(factory)) - known:
            count = len(run.events)
            with run.within(OTHER_FILE_STEPS):
                enter_blindly(run, run.functions[factory], defaults=False)
            run.events[count:] = [each for each in run.events[count:] if _definition(each) in missing]
