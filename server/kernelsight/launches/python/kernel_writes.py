"""Which of its arguments a kernel's launch may write."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from kernelsight.launches.python.operators import has_gap, items
from kernelsight.launches.python.values import Function, Symbol, Value, describe, wrapped_function
from kernelsight.model.recent import recent
from kernelsight.syntax.cpp.text import masked, split_arguments
from kernelsight.syntax.python.module import parameters

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

_SIZES = ("shape", "size", "ndim", "dtype", "strides")
_SUBSCRIPT = r"\s*\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*\])*\])*\]\s*"
_BY_VALUE = re.compile(r"(?:\b(?:if|while|switch|min|max|abs|float|double|int)|[^\w\s>])\s*\(\s*$")
"""Parentheses that are not those of a call that may take a reference."""


@recent(1024)
def _uses(function: ast.FunctionDef) -> dict[str, list[tuple[ast.AST, ast.Name]]]:
    """Each name in a function, with the node that holds it."""
    found: dict[str, list[tuple[ast.AST, ast.Name]]] = {}
    for parent in ast.walk(function):
        for child in ast.iter_child_nodes(parent):
            if isinstance(child, ast.Name):
                found.setdefault(child.id, []).append((parent, child))
    return found


def _python_reads(run: Interpreter, function: Function, position: int, ndim: int, depth: int = 0) -> bool:
    """Whether a kernel or device function does no more with an array than load its elements."""
    node = function.node
    if not isinstance(node, ast.FunctionDef) or position >= len(parameters(node)) or depth > 4:
        return False

    def reads(parent: ast.AST, name: ast.Name) -> bool:
        if isinstance(parent, ast.Subscript):
            given = parent.slice.elts if isinstance(parent.slice, ast.Tuple) else [parent.slice]
            element = len(given) == ndim and not any(isinstance(each, ast.Slice) for each in given)
            return element and isinstance(parent.ctx, ast.Load)
        if isinstance(parent, ast.Call) and isinstance(parent.func, ast.Name) and name in parent.args:
            called = wrapped_function(run.evaluate.lookup(parent.func.id, function.scope))
            if called is None or any(isinstance(each, ast.Starred) for each in parent.args):
                return parent.func.id == "len"
            return _python_reads(run, called, parent.args.index(name), ndim, depth + 1)
        return (isinstance(parent, ast.Attribute) and parent.attr in _SIZES) or (
            isinstance(parent, ast.For) and ndim == 1
        )

    return all(reads(*use) for use in _uses(node).get(parameters(node)[position], ()))


@recent(256)
def _cpp_reads(code: str, kernel: str, position: int) -> bool:
    """Whether a pointer parameter is to const, or its name is used for nothing but loads."""
    text = masked(code)
    name = re.escape(kernel.partition("<")[0].rpartition("::")[2].strip())
    headers = list(re.finditer(rf"\b{name}\s*\(([^()]*)\)\s*\{{", text))
    listed = split_arguments(headers[0][1]) if len(headers) == 1 else []
    if position >= len(listed) or not (declared := re.search(r"\*.*?(\w+)\s*$", listed[position], re.DOTALL)):
        return False
    body = text[headers[0].end() :].partition("__global__")[0]
    if re.search(r"\bconst\b[^*]*\*", listed[position]):
        return not re.search(rf"const_cast|\*\s*\)[\s(&]*{declared[1]}\b", body)
    for use in re.finditer(rf"\b{declared[1]}\b({_SUBSCRIPT})?", body):
        before, after = body[max(0, use.start() - 60) : use.start()], body[use.end() : use.end() + 8].lstrip(") ")
        passed = body[use.end() :].startswith((",", ")")) and re.search(r"[(,]\s*$", before)
        if not use[1] or re.match(r"(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--|\.", after):
            return False
        if re.search(r"(?:&|\+\+|--|&\s*\w+\s*=)[\s(]*$", before) or (passed and not _BY_VALUE.search(before)):
            return False
    return True


def written_by(run: Interpreter, launch: Symbol) -> list[Value]:
    """Only arrays with known bounds are looked into, as nothing else is known of contents."""
    callee, given = launch.parts[0], [*launch.parts[1:], *launch.keywords.values()]
    kernel = callee
    while kernel.op != "name" and not wrapped_function(kernel) and not kernel.callee:
        kernel = kernel.parts[0]
    constructor = kernel.callee.rpartition(".")[2]
    if constructor in ("ElementwiseKernel", "ReductionKernel") and kernel.callee.startswith("cupy."):
        inputs = kernel.argument(0, "in_params")
        plain = isinstance(inputs, str) and "raw" not in inputs.split() and not has_gap(launch.parts)
        return given[len(inputs.split(",")) :] if plain and inputs.strip() else given
    function, code = wrapped_function(kernel), kernel.argument(0, "code")
    name = callee.argument(0 if constructor == "RawModule" else 1, "name")
    is_raw = constructor in ("RawKernel", "RawModule") and isinstance(code, str) and isinstance(name, str)
    in_a_tuple = is_raw or (function is not None and callee is kernel)
    listed = items(launch.argument(2, "args") if in_a_tuple else launch.parts[1:])
    if listed is None or not (is_raw or function):
        return given

    def only_reads(position: int, value: Value) -> bool:
        data = describe(value)
        if not data or not data.bounds or not data.shape:
            return False
        if function:
            return _python_reads(run, function, position, len(data.shape))
        return _cpp_reads(str(code), str(name), position)

    return [value for position, value in enumerate(listed) if not only_reads(position, value)]
