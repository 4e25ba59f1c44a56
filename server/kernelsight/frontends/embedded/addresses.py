"""Launches that list their arguments one by one, and pass an array as its address."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

from kernelsight.frontends.embedded.formatting import grouped
from kernelsight.frontends.layouts import element_bytes
from kernelsight.frontends.python_names import append_argument
from kernelsight.launches.python.operators import has_gap
from kernelsight.launches.python.trace import arguments
from kernelsight.launches.python.values import Site, Symbol, Value
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.text import Edit
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.text import words
from kernelsight.syntax.python.forms import called
from kernelsight.syntax.python.scopes import Scopes

_ADDRESSES = ("ptr", "gpudata")
_TRANSFERS = ("In", "Out", "InOut")


def array_behind(value: Value) -> Symbol | None:
    """The `x` of `x.data.ptr`, `x.gpudata` or `x.data_ptr()`."""
    if not isinstance(value, Symbol):
        return None
    if value.op == "call" and value.parts[0].op == "attribute" and value.parts[0].name == "data_ptr":
        holder = value.parts[0].parts[0]
    elif value.op == "attribute" and value.name in _ADDRESSES:
        holder = value.parts[0]
        holder = holder.parts[0] if holder.op == "attribute" and holder.name == "data" else holder
    else:
        return None
    return holder if isinstance(holder, Symbol) and holder.data and holder.data.library != "numpy" else None


def array_node(node: ast.expr) -> ast.expr:
    """The same in the text, and the `x` of PyCUDA's `In(x)`. Any other expression is itself."""
    if isinstance(node, ast.Call) and called(node) in _TRANSFERS and len(node.args) == 1:
        return node.args[0]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "data_ptr":
        return node.func.value
    if isinstance(node, ast.Attribute) and node.attr in _ADDRESSES:
        return node.value.value if isinstance(node.value, ast.Attribute) and node.value.attr == "data" else node.value
    return node


def _is_wrapped(value: Value) -> bool:
    return array_behind(value) is not None or getattr(value, "callee", "").rpartition(".")[2] in _TRANSFERS


def listed_arguments(
    values: Sequence[Value], site: Site | None, nodes: Sequence[ast.expr]
) -> tuple[Argument, ...] | None:
    """An array's text is its own where its address is taken at the launch. Otherwise that text is no array."""
    if has_gap(values):
        return None
    written = len(nodes) == len(values)
    wrapped = list(map(_is_wrapped, values))
    inner = [array_node(node) if is_wrapped else node for node, is_wrapped in zip(nodes, wrapped, strict=False)]
    found = list(arguments([array_behind(each) or each for each in values], site, inner if written else []) or ())
    for at in (at for at, is_wrapped in enumerate(wrapped) if is_wrapped and found[at].library):
        is_array = written and inner[at] is not nodes[at]
        found[at] = replace(found[at], bounds=None, library=found[at].library if is_array else "unknown")
    return tuple(found)


def _as_elements(allocation: Argument, parameter: str) -> Argument:
    kind = types.parse_type(parameter.partition("*")[0].replace("const", "").strip(), lambda _: None)
    width = element_bytes(str(kind)) if kind.bits and parameter.count("*") == 1 else 0
    if not width or allocation.size is None:
        return Argument(allocation.span, certain=allocation.certain)
    return replace(allocation, dtype=str(kind), shape=(allocation.size // width,), origin=None)


def typed_allocations(launch: Launch, kernel: Declared | None) -> Launch:
    """An allocation of so many bytes holds whatever its parameter points to."""
    if launch.arguments is None or kernel is None or len(launch.arguments) != len(kernel.parameters):
        return launch
    typed = (
        _as_elements(each, words(parameter)) if (each.library, each.dtype) == ("unknown", "uint8") else each
        for each, parameter in zip(launch.arguments, kernel.parameters, strict=True)
    )
    return replace(launch, arguments=tuple(typed), proof=launch.proof and typed_allocations(launch.proof, kernel))


def inserted(file: Scopes, call: ast.Call, position: int, text: str) -> Edit:
    """One more argument at a position, before any that are passed by name."""
    later = [*(grouped(file, each) for each in call.args[position:]), *map(file.span, call.keywords)]
    return later[0].prepend(f"{text}, ") if later else append_argument(file.span(call), text)
