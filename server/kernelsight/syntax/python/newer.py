"""Reads a file with syntax that only a newer Python knows, into the nodes that this Python has."""

from __future__ import annotations

import ast
from typing import Any

from kernelsight.toolchain import newer_python

_PLACE = ("lineno", "col_offset", "end_lineno", "end_col_offset")


def _unknown(place: dict[str, int]) -> ast.expr:
    """An expression whose value nobody can tell."""
    return ast.Call(ast.Name("<newer syntax>", ast.Load(), **place), [], [], **place)


def _node(kind: str, given: dict[str, Any]) -> ast.AST:
    place = {name: given[name] for name in _PLACE if name in given}
    if known := getattr(ast, kind, None):
        node: ast.AST = known(**{name: _rebuilt(given.get(name)) for name in known._fields}, **place)
        return node
    if kind == "TypeAlias":
        return ast.Assign([_rebuilt(given["name"])], _unknown(place), **place)
    return _unknown(place)


def _rebuilt(value: Any) -> Any:
    match value:
        case {"node": kind, "fields": fields}:
            return _node(kind, fields)
        case {"literal": text}:
            return ast.literal_eval(text)
        case list():
            return list(map(_rebuilt, value))
    return value


def parse_newer(text: str, ours: SyntaxError) -> ast.Module:
    """Type parameters are left out. Raises the error of the user's Python, or `ours` if that is no newer."""
    match newer_python.parsed(text):
        case {"tree": tree}:
            module: ast.Module = _rebuilt(tree)
            return module
        case {"error": [message, place]}:
            raise SyntaxError(message, tuple(place))
    raise ours
