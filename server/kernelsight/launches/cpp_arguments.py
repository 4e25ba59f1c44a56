"""What is wrong with a C++ launch's argument before it gets there: it points to host memory, or was cut to 32 bits."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from kernelsight.model.kernel import Truncation
from kernelsight.model.tree import Node, Type
from kernelsight.syntax.cpp import types

MAX_DEPTH = 12
Values = Callable[[Node], list[Node]]
"""The expressions that a name may stand for."""
Known = Callable[[Node], int | float | None]

_CONTAINER = re.compile(r"(?:std::)?(vector)<[^,]*>|(?:std::)?(array)<.*>|thrust::(host_vector)<[^,]*>")
_SHARED_WITH_DEVICE = re.compile(
    r"HostRegister|[pP]ageableMemoryAccess|PAGEABLE_MEMORY_ACCESS|\boperator\s+new\b|define\s+[cm]alloc\b"
    r"|\b(?:struct|class|using)\s+(?:vector|array)\b"
)


def may_share_host_memory(texts: Iterable[str]) -> bool:
    """Whether a program may have made ordinary memory visible to the device, or have its own allocator."""
    return any(map(_SHARED_WITH_DEVICE.search, texts))


def _container(node: Node) -> str:
    found = _CONTAINER.fullmatch(node.type.name) if node.kind == "name" else None
    return f"the host `{found[found.lastindex or 0]}` `{node.text}`" if found else ""


def _addressed(place: Node, values: Values, depth: int) -> str:
    if place.kind == "index":
        return _container(place.children[0]) or host_memory(place.children[0], values, depth)
    variable = place.variable
    plain = variable and variable.role == "local" and "&" not in variable.qualifiers and variable.type.bits
    return f"the host variable `{place.text}`" if plain else ""


def host_memory(node: Node, values: Values, depth: int = 0) -> str:
    """The ordinary host memory that a pointer is sure to point into, as a noun. Empty if it may point elsewhere."""
    depth, variable = depth + 1, node.variable
    if depth > MAX_DEPTH:
        return ""
    if node.kind == "cast" or (node.kind == "binary" and node.op in "+-" and node.children[0].type.kind == "array"):
        return host_memory(node.children[0], values, depth)
    if node.kind == "unary" and node.op == "&":
        return _addressed(node.children[0], values, depth)
    if node.kind == "call" and node.op == ".data":
        return _container(node.children[0])
    if node.kind == "call" and node.op in ("malloc", "calloc") and not node.callee:
        return f"memory from `{node.op}`"
    if node.op == "new_expression" and re.match(r"new [\w: ]+\[", node.text):
        return "memory from `new`"
    if node.kind != "name" or variable is None or variable.type.kind != "array":
        return ""
    if variable.shape and variable.role != "parameter":
        specifiers = variable.qualifiers - {"static", "const", "constexpr", "unsigned"}
        return f"the host array `{variable.name}`" if variable.role == "local" or len(specifiers) == 1 else ""
    found = [host_memory(each, values, depth) for each in values(node)]
    return found[0] if found and all(found) else ""


def _cut(value: int | float | None, kind: Type, place: Node) -> Truncation | None:
    if isinstance(value, int) and kind.integer and kind.bits == 32 and value > kind.largest:
        return Truncation(value, types.name_of(kind) or "", place.span)
    return None


def truncation(node: Node, values: Values, known: Known, depth: int = 0) -> Truncation | None:
    """Where a number on its way to an expression became too large for a 32-bit type."""
    if depth > MAX_DEPTH:
        return None
    if node.kind == "name" and len(inputs := values(node)) == 1:
        own = _cut(known(inputs[0]), node.type, inputs[0]) if inputs[0].type.bits == 64 else None
    elif node.kind == "cast" and node.type.kind == "int":  # a cast to unsigned is how low bits are taken
        inputs = node.children
        own = _cut(known(inputs[0]), node.type, node) if inputs[0].type.bits == 64 else None
    elif node.kind == "binary" and node.op in ("+", "-", "*", "/"):
        inputs = node.children
        own = _cut(types.fold(node.op, *map(known, inputs)), node.type, node) if node.type.kind == "int" else None
    else:
        return None
    return next(filter(None, (truncation(each, values, known, depth + 1) for each in inputs)), own)
