"""What C++ host code says at `kernel<<<...>>>(...)`."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.tree import Node, Variable
from kernelsight.syntax import flow
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declarations, Declared
from kernelsight.syntax.cpp.names import Resolver

CALLER_LEVELS = 3
_ALLOCATORS = ("cudaMalloc", "cudaMallocManaged", "cudaMallocHost", "cudaMallocAsync", "cudaHostAlloc")


class LaunchSite(NamedTuple):
    node: Node
    launch: Launch


def _only_source(variable: Variable) -> list[Node]:
    """The expressions that a variable is set to, if it is never changed after that."""
    assigned = [source for source in variable.sources if flow.given(source, variable) is not source]
    changed = any(use.parent and use.parent.kind == "member" and flow.is_target(use.parent) for use in variable.uses)
    if (
        variable.escapes
        or changed
        or len(assigned) > (variable.role != "parameter")
        or any(a.op != "=" for a in assigned)
    ):
        return []
    return [flow.given(source, variable) for source in variable.sources]


def known(node: Node, depth: int = 0) -> int | float | None:
    """An expression's value at run time, where host code leaves it only one."""
    if node.value is not None or depth > 32:
        return node.value
    if node.kind == "name" and node.variable:
        values = {known(each, depth + 1) for each in _only_source(node.variable)}
        return types.convert(values.pop(), node.type) if len(values) == 1 else None
    if node.kind == "member" and node.op in ("x", "y", "z") and (extents := dimensions(node.children[0], depth + 1)):
        return (*extents, 1, 1)["xyz".index(node.op)]
    if node.kind not in ("binary", "cast", "call"):
        return None
    parts = [known(child, depth + 1) for child in node.children]
    if node.kind == "cast":
        return types.convert(parts[0], node.type)
    return types.convert(types.fold(node.op, *parts), node.type) if len(parts) == 2 and not node.callee else None


def dimensions(node: Node, depth: int = 0) -> tuple[int, ...] | None:
    """A grid or a block: a number, or a `dim3` in any spelling."""
    if node.kind == "name" and node.variable and node.type.name == "dim3" and depth <= 32:
        options = {dimensions(each, depth + 1) for each in _only_source(node.variable)}
        return options.pop() if len(options) == 1 else None
    parts = node.children if node.kind == "list" or node.op == "dim3" else [node]
    values = [known(part, depth + 1) for part in parts]
    extents = tuple(int(value) for value in values if value is not None and value > 0)
    return extents if 0 < len(extents) == len(values) <= 3 else None


def _allocated(node: Node) -> int | None:
    """The elements behind a pointer that is set by one allocation and nothing else."""
    sizes = set()
    origins = flow.origins(node)
    for use in (use for each in origins if each.variable for use in each.variable.uses):
        call = next((above for above in use.ancestors() if above.kind == "call"), None)
        if (
            call
            and call.op in _ALLOCATORS
            and len(call.children) > 1
            and flow.root_variable(call.children[0]) is use.variable
        ):
            sizes.add(known(call.children[1]))
    size, element = sizes.pop() if len(sizes) == 1 else None, node.type.element
    plain = all(each.kind == "name" or each.text in ("NULL", "nullptr", "0") for each in origins)
    return int(size) * 8 // element.bits if size and plain and element and element.bits else None


def _argument(node: Node) -> Argument:
    kind = node.type.element or node.type
    argument = Argument(node.span, str(kind) if kind.bits and kind.kind != "array" else None)
    if node.type.kind == "array":
        return replace(argument, shape=(_allocated(node),), layout="C")
    value = known(node)
    return replace(argument, shape=(), bounds=(value, value) if isinstance(value, int) else None)


def _launch(node: Node) -> Launch:
    grid, block, shared = (*node.children[0].children, None, None, None)[:3]
    size = known(shared) if shared else 0
    return Launch(
        node.span,
        tuple(map(_argument, node.children[1:])),
        dimensions(grid) if grid else None,
        dimensions(block) if block else None,
        None if size is None else int(size),
        *(part.span if part else None for part in (grid, block, shared)),
    )


def _text(function: Declared) -> str:
    return function.unit[function.node.start_byte : function.node.end_byte]


def launch_sites(declarations: Declarations) -> list[LaunchSite]:
    """Every launch. One in a template or a helper is listed once for each way that it is instantiated."""
    defined = [each for overloads in declarations.functions.values() for each in overloads if each.body]
    levels = [[each for each in defined if "<<<" in _text(each)]]
    while levels[-1] and len(levels) <= CALLER_LEVELS:
        called = re.compile(rf"\b(?:{'|'.join(re.escape(each.name) for each in levels[-1])})\b")
        seen = {each for level in levels for each in level}
        levels.append([each for each in defined if each not in seen and called.search(_text(each))])
    resolver = Resolver(declarations)
    for function in (each for level in reversed(levels) for each in level):
        if not any(declared == function for declared, _ in resolver.functions):
            resolver.function(function)
    nodes = (node for function in resolver.functions.values() for node in function.body.walk() if node.kind == "launch")
    return [LaunchSite(node, _launch(node)) for node in nodes]
