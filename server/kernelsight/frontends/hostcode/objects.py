"""The calls of the user's functions, and the reads and writes of the attributes of the user's classes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from kernelsight.frontends.hostcode.modules import Modules, Written, uneditable
from kernelsight.launches.python.calls import MEMOISERS
from kernelsight.syntax.python.module import dotted_name
from kernelsight.syntax.python.scopes import Def, Name, Scopes

_PROPERTIES = frozenset({"property", "cached_property"})
_KEEPING = MEMOISERS | _PROPERTIES | {"staticmethod", "classmethod"}
"""Decorators that leave a function's arguments and result as they are."""


class Defined(NamedTuple):
    file: Scopes
    node: Def | ast.ClassDef


class Call(NamedTuple):
    file: Scopes
    node: ast.Call | ast.Attribute
    """Reading a property calls it."""
    arguments: dict[str, ast.expr]
    """By parameter, with the object for `self`. One that `*` or `**` may give is left out."""
    complete: bool = True
    """The parameters that are left out have their defaults."""


def marks(function: Def) -> set[str]:
    written = (each.func if isinstance(each, ast.Call) else each for each in function.decorator_list)
    return {dotted_name(each).rpartition(".")[2] for each in written}


def receiver(file: Scopes, function: ast.AST) -> Name | None:
    """A method's `self` or `cls`."""
    if not isinstance(function, Def) or not isinstance(file.scope_of(function), ast.ClassDef):
        return None
    first = [*function.args.posonlyargs, *function.args.args][:1]
    return Name(file, function, first[0].arg) if first and "staticmethod" not in marks(function) else None


def default_of(function: Def, parameter: str) -> ast.expr | None:
    spec = function.args
    pairs = [
        *zip(reversed([*spec.posonlyargs, *spec.args]), reversed(spec.defaults), strict=False),
        *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
    ]
    return next((default for each, default in pairs if each.arg == parameter), None)


def _definition(modules: Modules, file: Scopes, node: ast.AST) -> Defined | None:
    name = modules.meaning(file, node)
    if isinstance(name, Name) and len(name.bindings) == 1 and isinstance(name.bindings[0], Def | ast.ClassDef):
        return Defined(name.file, name.bindings[0])
    return None


def _lineage(modules: Modules, kind: Defined) -> list[Defined]:
    found = [kind]
    for file, node in found:
        bases = (_definition(modules, file, base) for base in getattr(node, "bases", ()))
        found += (base for base in bases if base and base not in found)
    return found


def class_of(modules: Modules, file: Scopes, node: ast.expr) -> Defined | None:
    """The user's class that an expression is, or is an instance of."""
    found = _definition(modules, file, node.func if isinstance(node, ast.Call) else node)
    if found:
        return found if isinstance(found.node, ast.ClassDef) else None
    name = modules.meaning(file, node)
    if not isinstance(name, Name):
        return None
    if name == receiver(name.file, name.scope) and isinstance(kind := name.file.scope_of(name.scope), ast.ClassDef):
        return Defined(name.file, kind)
    values = [name.file.assigned(each) for each in name.bindings]
    made = {_definition(modules, name.file, each.func) if isinstance(each, ast.Call) else None for each in values}
    found = made.pop() if len(made) == 1 else None
    return found if found and isinstance(found.node, ast.ClassDef) else None


class Attribute(NamedTuple):
    reads: list[Written]
    definitions: list[tuple[Scopes, ast.AST]]
    """Its targets, and what binds it in the body of a class."""


def attribute(modules: Modules, kind: Defined, text: str) -> Attribute:
    """Refuses where an object of unknown class has an attribute of this name."""
    found, family = Attribute([], []), _lineage(modules, kind)

    def related(other: Defined) -> bool:
        return other in family or kind in _lineage(modules, other)

    # The file of a base class imports none of this, and any file may be handed an object.
    files = [*modules.holding([text], kind.file), *(each.file for each in family)]
    for file in dict.fromkeys([*files, *modules.matching(text, rf"(?<!self)\.{text}\s*[(\[]")]):
        for node in file.nodes:
            if isinstance(node, ast.ClassDef) and (own := Name(file, node, text)).bindings:
                if related(Defined(file, node)):
                    found.definitions.extend((file, each) for each in own.bindings)
                    found.reads.extend(Written(file, each) for each in own.reads)
            elif isinstance(node, ast.Attribute) and node.attr == text and modules.meaning(file, node) is None:
                if (owner := class_of(modules, file, node.value)) is None:
                    raise uneditable(file, node, f"`{text}`")
                if related(owner) and isinstance(node.ctx, ast.Load):
                    found.reads.append(Written(file, node))
                elif related(owner):
                    found.definitions.append((file, node))
    return found


def bind(defined: Defined, file: Scopes, node: ast.Call) -> Call:
    function = defined.node
    assert isinstance(function, Def)
    names, given = [each.arg for each in (*function.args.posonlyargs, *function.args.args)], dict[str, ast.expr]()
    if own := receiver(defined.file, function):
        names = names[1:]
        given |= {own.text: node.func.value} if isinstance(node.func, ast.Attribute) else {}
    plain = next((at for at, each in enumerate(node.args) if isinstance(each, ast.Starred)), len(node.args))
    given |= dict(zip(names, node.args[:plain], strict=False)) | {k.arg: k.value for k in node.keywords if k.arg}
    return Call(file, node, given, plain == len(node.args) and all(each.arg for each in node.keywords))


def callee_of(modules: Modules, file: Scopes, call: ast.Call) -> Defined | None:
    """The user's function that a call surely runs."""
    found = _definition(modules, file, call.func)
    if found is None and isinstance(call.func, ast.Attribute) and (kind := class_of(modules, file, call.func.value)):
        defined = attribute(modules, kind, call.func.attr).definitions
        if len(defined) == 1 and isinstance(method := defined[0][1], Def):
            found = Defined(defined[0][0], method)
    return found if found and isinstance(found.node, Def) and marks(found.node) <= _KEEPING else None


def calls_of(modules: Modules, defined: Defined) -> Iterator[Call]:
    """Refuses a function that is used in any other way, or whose name may mean another."""
    home, function = defined
    assert isinstance(function, Def)
    what, scope = f"`{function.name}`", home.scope_of(function)
    if isinstance(scope, ast.ClassDef) and function.name == "__init__":
        reads, rivals = modules.references(Name(home, home.scope_of(scope), scope.name)), 1
    elif isinstance(scope, ast.ClassDef):
        found = attribute(modules, Defined(home, scope), function.name)
        reads, rivals = found.reads, len(found.definitions) + function.name.startswith("__")
    else:
        name = Name(home, scope, function.name)
        reads, rivals = modules.references(name), len(name.bindings)
    if rivals != 1 or not marks(function) <= _KEEPING:
        raise uneditable(home, function, what)
    own = receiver(home, function)
    for file, node in reads:
        parent = file.parents[node]
        if marks(function) & _PROPERTIES and own and isinstance(node, ast.Attribute):
            yield Call(file, node, {own.text: node.value})
        elif isinstance(parent, ast.Call) and parent.func is node:
            yield bind(defined, file, parent)
        elif not (isinstance(parent, ast.Attribute) and parent.attr.startswith("cache_")):
            raise uneditable(file, node, what)
