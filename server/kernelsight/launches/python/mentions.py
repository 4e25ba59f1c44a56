"""What the text of host code alone says that it may read or change."""

from __future__ import annotations

import ast
import builtins
from typing import NamedTuple

from kernelsight.model.recent import recent

_INITIALISERS = ("__init__", "__post_init__")
_READING_ATTRIBUTES = frozenset({"get", "items", "keys", "values", "copy", "index", "count"})
_READING_CALLS = frozenset("len tuple list dict sorted min max sum print enumerate zip array asarray prod".split())


class Mentions(NamedTuple):
    names: frozenset[str]
    """Read or assigned. Of a function, only those that are not its own."""
    assigned: frozenset[str]
    shared: frozenset[str]
    """Declared `global` or `nonlocal`."""
    attributes: frozenset[str]
    stored: frozenset[str]
    """The attributes that are assigned or deleted, of anything but `self`."""


def _bound(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.name if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) else None


@recent(1024)
def of(code: ast.AST) -> Mentions:
    nodes = list(ast.walk(code))
    names = {each.id for each in nodes if isinstance(each, ast.Name)}
    assigned = frozenset(filter(None, map(_bound, nodes)))
    declared = frozenset(name for each in nodes if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names)
    if isinstance(code, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        names -= {each.arg for each in ast.walk(code.args) if isinstance(each, ast.arg)}
    attributes = [each for each in nodes if isinstance(each, ast.Attribute)]
    stored = (a for a in attributes if not isinstance(a.ctx, ast.Load) and getattr(a.value, "id", "") != "self")
    return Mentions(
        frozenset(names),
        assigned,
        declared & assigned,
        frozenset(each.attr for each in attributes),
        frozenset(each.attr for each in stored),
    )


class Changes(NamedTuple):
    """What a module's code may change after the module has been imported, or an object initialised."""

    variables: frozenset[str]
    attributes: frozenset[str]
    containers: frozenset[str]
    """The names and attributes that are used for more than reading their items."""
    called: frozenset[str]
    """The functions that it calls by their bare name, or as a method of `self`."""


def _only_reads(parent: ast.AST, child: ast.AST) -> bool:
    if isinstance(parent, ast.Subscript):
        return isinstance(parent.ctx, ast.Load) or child is parent.slice
    if isinstance(parent, ast.Attribute):
        return parent.attr in _READING_ATTRIBUTES
    if isinstance(parent, ast.Call):
        return getattr(parent.func, "id", getattr(parent.func, "attr", "")) in _READING_CALLS
    if isinstance(parent, ast.Assign | ast.AnnAssign):
        return child is not parent.value
    spread = isinstance(parent, ast.Starred) or (isinstance(parent, ast.keyword) and parent.arg is None)
    return spread or isinstance(parent, ast.For | ast.comprehension | ast.Compare | ast.BinOp | ast.FormattedValue)


@recent(64)
def changes(tree: ast.Module) -> Changes:
    variables: set[str] = set()
    attributes, containers, called = set(), set(), set()
    for statement in tree.body:
        if isinstance(statement, ast.If) and "__name__" in of(statement.test).names:
            variables |= of(statement).assigned
    pending: list[tuple[ast.AST, bool]] = [(tree, False)]
    for node, initialising in pending:
        if isinstance(node, ast.Global | ast.Nonlocal):
            variables.update(node.names)
        elif isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            if not initialising or getattr(node.value, "id", "") != "self":
                attributes.add(node.attr)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            called.add(node.func.id)
            if node.func.id == "setattr" and node.args[1:]:
                attributes.add(str(getattr(node.args[1], "value", "*")) if type(node.args[1]) is ast.Constant else "*")
            if node.func.id in ("globals", "exec"):
                variables.add("*")
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            called |= {node.func.attr} if getattr(node.func.value, "id", "") == "self" else set()
        elif isinstance(node, ast.FunctionDef):
            initialising = node.name in _INITIALISERS
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.Name | ast.Attribute) and not _only_reads(node, child):
                containers.add(child.id if isinstance(child, ast.Name) else child.attr)
            pending.append((child, initialising))
    if "__dict__" in containers or "vars" in called:
        attributes.add("*")
    return Changes(frozenset(variables), frozenset(attributes), frozenset(containers), frozenset(called))


@recent(1024)
def has_effects(function: ast.AST) -> bool:
    """Whether a function may do more than compute its result."""
    for node in ast.walk(function):
        if isinstance(node, ast.Global | ast.Nonlocal | ast.AugAssign | ast.With):
            return True
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            return True
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") not in ("format", "join"):
            name = getattr(node.func, "id", "")
            if not hasattr(builtins, name) or name in ("setattr", "delattr", "exec", "next"):
                return True
    return False


@recent(1024)
def yields(function: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(function))
