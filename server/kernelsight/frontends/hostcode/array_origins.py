"""Follows an array from a launch back to where it is made, as long as nothing else would notice another dtype."""

from __future__ import annotations

import ast
from collections.abc import Collection

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.model.text import Span
from kernelsight.syntax.python.forms import called
from kernelsight.syntax.python.scopes import Name, Scopes

_FRESH = frozenset(
    "arange zeros ones full array randint integers permutation choice argsort astype repeat tile concatenate cumsum "
    "flatnonzero searchsorted copy flatten".split()
)
"""What they return shares no memory with anything."""


def _only_measures(parent: ast.AST) -> bool:
    return called(parent) == "len" or (isinstance(parent, ast.Attribute) and parent.attr in ("size", "shape", "ndim"))


def _is_from_numpy(modules: Modules, file: Scopes, node: ast.expr) -> bool:
    name = modules.meaning(file, node)
    if isinstance(name, Name):
        return (
            name.assigned is not None
            and name.assigned is not node
            and _is_made_by_numpy(modules, name.file, name.assigned)
        )
    return _is_made_by_numpy(modules, file, node)


def _is_made_by_numpy(modules: Modules, file: Scopes, node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_made_by_numpy(modules, file, node.left)
    return isinstance(node, ast.Call) and modules.library_name(file, node.func).startswith("numpy.")


def sole_origin(modules: Modules, file: Scopes, node: ast.expr, own: Collection[ast.AST]) -> Span:
    """`own` are the reads of the array that may see another dtype."""
    if isinstance(name := modules.meaning(file, node), Name):
        if name.assigned is None or len(getattr(name.file.parents[name.assigned], "targets", ())) > 1:
            raise RefusedError(f"`{name.text}` is not made in one place")
        for user, read in modules.references(name):
            if read not in own and not _only_measures(user.parents[read]):
                raise RefusedError(f"{user.where(read)} uses `{name.text}` too")
        return sole_origin(modules, name.file, name.assigned, [name.assigned])
    copies = modules.library_name(file, node.func) if isinstance(node, ast.Call) else ""
    if isinstance(node, ast.Call) and copies.endswith(("cuda.to_device", "cupy.asarray")) and len(node.args) == 1:
        if any(each.arg != "stream" for each in node.keywords):
            raise RefusedError(f"the copy on {file.where(node)} has options")
        try:
            return sole_origin(modules, file, node.args[0], node.args)
        except RefusedError:
            # The copy on the device can have another type than the array that the host keeps.
            if not _is_from_numpy(modules, file, node.args[0]):
                raise
            return file.span(node.args[0])
    foreign = any(modules.library_name(file, each).startswith("torch") for each in ast.walk(node))
    if (isinstance(node, ast.BinOp) or called(node) in _FRESH) and not foreign:
        return file.span(node)
    raise RefusedError(f"the array on {file.where(node)} may share its memory with another")
