"""The argument types of a `cupyx.jit` kernel: those of a launch, or those that their use suggests."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelsight.frontends.cupy.signatures import Call, Signature
from kernelsight.launches.python.dtypes import DTYPES
from kernelsight.model.kernel import Argument, SignatureSource

_NARROWED = {"int64": "int32", "float64": "float32", "complex128": "complex64"}
_ARRAY_ATTRIBUTES = ("shape", "size", "strides", "ndim", "begin", "end")
_ON_INTEGERS = (ast.Mod, ast.FloorDiv, ast.LShift, ast.RShift, ast.BitAnd, ast.BitOr, ast.BitXor)


def _as_passed(argument: Argument, mode: str) -> Argument:
    """In the default mode, a Python number is passed in 32 bits if it fits."""
    wide = argument.bounds is not None and not -(1 << 31) <= argument.bounds[0] <= argument.bounds[1] < 1 << 31
    if argument.python and mode == "cuda" and not wide:
        return replace(argument, dtype=_NARROWED.get(str(argument.dtype), argument.dtype))
    return argument


def decided(call: Call, source: SignatureSource, mode: str) -> Signature | None:
    given = call.launch.arguments
    if given is None or any(each.dtype not in DTYPES or each.shape is None for each in given):
        return None
    launches = (call.launch,) if source != "pinned" else ()
    arguments = tuple(_as_passed(each, mode) for each in given)
    return Signature(arguments, source, launches, certain=call.certain, strides=call.strides)


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _takes_integers(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).endswith("range")
    return isinstance(node, ast.BinOp) and isinstance(node.op, _ON_INTEGERS)


def _integers(function: ast.FunctionDef) -> set[str]:
    """The names whose values, or elements, end up in a subscript or a range, or are compared with one that does."""
    found: set[str] = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Subscript):
            found |= _names(node.slice) - _measured(node.slice)
        elif _takes_integers(node):
            found |= _names(node) - _measured(node)
    for node in list(ast.walk(function))[::-1] * 2:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and node.targets[0].id in found:
            found |= _names(node.value) - _measured(node.value)
        elif isinstance(node, ast.Compare):
            sides = {each.id for each in (node.left, *node.comparators) if isinstance(each, ast.Name)}
            found |= sides if sides & found else set()
    return found


def _measured(node: ast.AST) -> set[str]:
    """The names of which only a size is taken."""
    sizes = (each for each in ast.walk(node) if isinstance(each, ast.Attribute) and each.attr in _ARRAY_ATTRIBUTES)
    lengths = (each for each in ast.walk(node) if isinstance(each, ast.Call) and ast.unparse(each.func) == "len")
    return {name for each in (*sizes, *lengths) for name in _names(each)}


def _ndims(function: ast.FunctionDef) -> Iterator[tuple[str, int]]:
    for node in ast.walk(function):
        count = 0
        while isinstance(node, ast.Subscript):
            count, node = count + (len(node.slice.elts) if isinstance(node.slice, ast.Tuple) else 1), node.value
        if count and isinstance(node, ast.Name):
            yield node.id, count
        elif isinstance(node, ast.Call) and "atomic_" in ast.unparse(node.func) and node.args:
            yield ast.unparse(node.args[0]), 1
    yield from ((name, 1) for name in _measured(function))


def guesses(function: ast.FunctionDef, calls: Sequence[Call], mode: str) -> list[Signature]:
    """Signatures to try, the likeliest first. They keep what the first launch does say."""
    names, ndims = [each.arg for each in function.args.args], dict(sorted(_ndims(function)))
    listed = (each.launch.arguments for each in calls if len(each.launch.arguments or ()) == len(names))
    given = next(listed, None) or (Argument(),) * len(names)
    integers = _integers(function)

    def guess(name: str, known: Argument, other: str) -> Argument:
        dtype = known.dtype if known.dtype in DTYPES else "int32" if name in integers else other
        shape = (None,) * ndims.get(name, 0) if known.shape is None else known.shape
        return _as_passed(replace(known, dtype=dtype, shape=shape), mode)

    launches = tuple(dict.fromkeys(each.launch for each in calls))
    found = (
        Signature(
            tuple(guess(*each, other) for each in zip(names, given, strict=True)), "assumed", launches, certain=False
        )
        for other in ("float32", "float64", "int32", "complex64")
    )
    return list({each.text: each for each in found}.values())
