"""Finds the fields of a template that Python refuses, whatever is formatted into them."""

from __future__ import annotations

import ast
import contextlib
import re
import string
from collections.abc import Collection
from typing import NamedTuple

from kernelsight.launches.python import strings
from kernelsight.launches.python.values import Site, Symbol, Value, members, reachable
from kernelsight.model.kernel import Problem
from kernelsight.syntax.python.scopes import is_undefined, scopes_of

_BRACE = "Write `{{` and `}}` for the braces of the CUDA source."


class _Fault(NamedTuple):
    text: str
    """The field, or its start, as it stands in the template."""
    message: str


def _of_braces(template: str, count: int | None, names: Collection[str] | None) -> _Fault | None:
    """`count` and `names` are of the arguments, and None where those are not written out."""
    try:
        fields = [name for _, name, _, _ in string.Formatter().parse(template) if name is not None]
    except ValueError as error:
        single = re.search(r"\{\w*[^\w{}!:.\[]|\}", re.sub(r"\{\{|\}\}|\{[\w!:.\[\]]*\}", "", template))
        return _Fault(single[0][0] if single else "{", f"`format` fails on this string ({error}). {_BRACE}")
    unnumbered = 0
    for field in fields:
        key = re.split(r"[.\[]", field)[0]
        position = int(key) if re.fullmatch(r"[0-9]{1,9}", key) else None if key else unnumbered
        unnumbered += not key
        if position is not None and count is not None and position >= count:
            return _Fault("{" + field, f"`format` is given no argument {position} for this field. {_BRACE}")
        if position is None and names is not None and key not in names:
            shown = " ".join(key.split())[:40]
            return _Fault("{" + field, f"`format` is given no `{shown}` for this field. {_BRACE}")
    return None


def _of_percents(template: str, given: ast.expr) -> _Fault | None:
    """The number 1 fits every conversion."""
    keys = [each.value for each in getattr(given, "keys", ()) if isinstance(each, ast.Constant)]
    listed = getattr(given, "elts", [])
    if isinstance(given, ast.Dict) and len(keys) == len(given.keys):
        values: object = dict.fromkeys(keys, 1)
    elif isinstance(given, ast.Tuple) and not any(isinstance(each, ast.Starred) for each in listed):
        values = (1,) * len(listed)
    else:
        return None
    try:
        _ = "" if re.search(r"%[^a-zA-Z%]*\d{6}", template) else str(template) % values
    except KeyError as error:
        return _Fault(f"%({error.args[0]})", f"The dictionary has no `{error.args[0]}` for this field.")
    except (TypeError, ValueError) as error:
        bare = re.search(r"%\s[^%]?", template.replace("%%", ""))
        message = f"`%` fails on this string ({error}). Write `%%` for the operator of the CUDA source."
        return _Fault(bare[0] if bare else "%", message)
    return None


def _of_dollars(template: str, names: Collection[str]) -> _Fault | None:
    for found in string.Template.pattern.finditer(template):
        key = found["named"] or found["braced"]
        if not found["escaped"] and key not in names:
            message = f"`substitute` is given no `{key}` for this field." if key else "Write `$$` for a plain `$`."
            return _Fault(found[0], message)
    return None


def _fault(template: str, node: ast.AST) -> _Fault | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        return _of_percents(template, node.right)
    if not isinstance(node, ast.Call):
        return None
    count = None if any(isinstance(each, ast.Starred) for each in node.args) else len(node.args)
    names = None if any(each.arg is None for each in node.keywords) else {str(each.arg) for each in node.keywords}
    method = getattr(node.func, "attr", "")
    if method == "substitute" and count == 0 and names is not None:
        return _of_dollars(template, names)
    return _of_braces(template, count, names) if method == "format" else None


def _is_tried(site: Site) -> bool:
    return any(isinstance(each, ast.Try) and each.handlers for each in scopes_of(site.source).ancestors(site.node))


def _problem(symbol: Symbol) -> Problem | None:
    assert symbol.site
    node = symbol.site.node
    if isinstance(node, ast.Name) and is_undefined(symbol.site.span):
        return Problem(symbol.site.span, f"`{node.id}` is not defined.")
    if symbol.template is None or (fault := _fault(symbol.template, node)) is None:
        return None
    text, span = strings.mapped(symbol.template), None
    with contextlib.suppress(ValueError):
        at = text.index(fault.text)
        span = text.locate(at, at + len(fault.text.partition("\n")[0].rstrip()))
    is_alone = text.count(fault.text) == 1 and span is not None and span.path == symbol.site.source.path
    return Problem(span if span and is_alone else symbol.site.span, fault.message)


def format_fault(value: Value) -> Problem | None:
    """What keeps a string from being made at all, in the file whose code makes it."""

    def inputs(each: Value) -> list[Value]:
        if not isinstance(each, Symbol):
            return members(each)
        return [] if each.choices else [*each.parts, *each.sources]

    unknowns = (each for each in reachable(value, inputs) if isinstance(each, Symbol) and each.op == "unknown")
    found = (problem for each in unknowns if each.site and (problem := _problem(each)) and not _is_tried(each.site))
    return next(found, None)
