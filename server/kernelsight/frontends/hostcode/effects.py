"""Whether an assertion before a launch could change what the program does, other than by stopping it."""

from __future__ import annotations

import ast

from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.hostcode.objects import marks
from kernelsight.syntax.python import forms
from kernelsight.syntax.python.forms import called
from kernelsight.syntax.python.module import dotted_name
from kernelsight.syntax.python.scopes import Def, Scopes

_TAKE_ASSERTIONS = ("AssertionError", "Exception", "BaseException")
_HARMLESS_CALLS = forms.NUMBER_FUNCTIONS | {"prod", "sum", "tuple", "isinstance"}


def _runs_on(function: Def, access: ast.Attribute | ast.Subscript) -> bool:
    if isinstance(access, ast.Subscript):
        return function.name == "__getitem__"
    return function.name == access.attr and "property" in marks(function)


def _may_be_an_object(modules: Modules, file: Scopes, node: ast.expr) -> bool:
    """Of one of the project's classes."""
    value = forms.definition(file, node) or node
    if isinstance(value, ast.Tuple | ast.List | ast.Dict) or getattr(value, "attr", "") == "shape":
        return False
    return not modules.library_name(file, value.func if isinstance(value, ast.Call) else value)


def _has_effect(modules: Modules, file: Scopes, function: Def, seen: set[Def]) -> bool:
    raised = {each.exc for each in ast.walk(function) if isinstance(each, ast.Raise)}
    for node in (each for statement in function.body for each in ast.walk(statement)):
        stores = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        calls = isinstance(node, ast.Call) and called(node) not in _HARMLESS_CALLS and node not in raised
        if stores or calls or isinstance(node, ast.Global | ast.Nonlocal) or _is_effect(modules, file, node, seen):
            return True
    return False


def _is_effect(modules: Modules, file: Scopes, node: ast.AST, seen: set[Def]) -> bool:
    if not isinstance(node, ast.Attribute | ast.Subscript) or not _may_be_an_object(modules, file, node.value):
        return False
    if isinstance(node, ast.Subscript):
        homes = modules.matching("__getitem__", r"\bdef __getitem__\b")
    else:
        homes = modules.matching(node.attr, rf"@property\s+(?:@.*\s+)*def {node.attr}\b")
    for home in dict.fromkeys([file, *homes]):
        for function in home.nodes:
            if isinstance(function, Def) and function not in seen and _runs_on(function, node):
                seen.add(function)
                if _has_effect(modules, home, function, seen):
                    return True
    return False


def runs_hidden_effect(modules: Modules, file: Scopes, expression: ast.expr) -> bool:
    """Whether it may run a property or a `__getitem__` of the project that does more than read."""
    return any(_is_effect(modules, file, node, set()) for node in ast.walk(expression))


def _takes_assertions(handler: ast.ExceptHandler) -> bool:
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    last = handler.body[-1]
    stops = isinstance(last, ast.Raise) or called(getattr(last, "value", last)) == "exit"
    return not stops and any(each is None or dotted_name(each) in _TAKE_ASSERTIONS for each in kinds)


def swallows_assertions(file: Scopes, statement: ast.AST) -> bool:
    """Whether the code around a statement goes on after an assertion fails there."""
    inside = {statement, *file.ancestors(statement)}
    for node in inside:
        if isinstance(node, ast.Try) and not inside.isdisjoint(node.body):
            if any(map(_takes_assertions, node.handlers)):
                return True
        elif isinstance(node, ast.With) and any(called(each.context_expr) == "suppress" for each in node.items):
            return True
    return False
