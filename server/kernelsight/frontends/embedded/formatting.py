"""The Python expression that fills a field, and the edits that stop giving it."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.embedded.fields import Field
from kernelsight.frontends.hostcode.following import Use
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.python_names import is_primary
from kernelsight.model.text import Edit, Span
from kernelsight.syntax.python.module import dotted_name
from kernelsight.syntax.python.scopes import Name, Scopes

_METHODS = {"format": ("format", "format_map"), "Template": ("substitute", "safe_substitute"), "replace": ("replace",)}


@dataclass(frozen=True)
class Formatting:
    file: Scopes
    node: ast.expr
    """It gives the text with the field filled."""
    expression: str
    removal: tuple[Edit, ...] = ()
    """Stops passing the value, for when no field is left that takes it."""
    needed: bool = False
    """The formatting would fail without that."""


def _without(file: Scopes, whole: ast.expr, items: Sequence[Span], index: int) -> Edit:
    """Remove an item of a bracketed list, with its comma."""
    if index + 1 < len(items):
        return Span(file.source, items[index].start, items[index + 1].start).replace("")
    if index:
        return Span(file.source, items[index - 1].end, items[index].end).replace("")
    start = len(file.source.plain[: items[0].start].rstrip())
    return Span(file.source, start, file.span(whole).end - 1).replace("")


def _without_operands(file: Scopes, node: ast.BinOp, field: Field, alone: bool) -> Edit:
    """For `text % values` once the text has no field."""
    left, whole = file.span(node.left), file.span(node)
    sign = file.source.plain.index("%", left.end)
    if alone and not field.escapes and "#" not in file.source.plain[left.end : sign]:
        return Span(file.source, len(file.source.plain[:sign].rstrip(" \t\r\n\\")), whole.end).replace("")
    return Span(file.source, sign + 1, whole.end).replace(" ()")


def _unclear(file: Scopes, node: ast.expr) -> RefusedError:
    return RefusedError(f"it is not clear which value {file.where(node)} formats into it")


def _from_mapping(file: Scopes, node: ast.expr, mapping: ast.expr, key: str) -> Formatting:
    if isinstance(mapping, ast.Dict) and key in (keys := [getattr(each, "value", None) for each in mapping.keys]):
        if None in keys or keys.count(key) > 1:
            raise _unclear(file, node)
        pairs = zip(mapping.keys, mapping.values, strict=True)
        items = [Span(file.source, file.span(k or v).start, grouped(file, v).end) for k, v in pairs]
        at = keys.index(key)
        return Formatting(file, node, file.span(mapping.values[at]).text, (_without(file, mapping, items, at),))
    called = dotted_name(mapping.func) if isinstance(mapping, ast.Call) else ""
    if called == "dict" and isinstance(mapping, ast.Call):
        return _from_keywords(file, node, mapping, key)
    if called in ("locals", "vars", "globals") and isinstance(mapping, ast.Call):
        name = file.lookup(key, node)
        if not mapping.args and (called != "globals" or (name and name.is_global)):
            return Formatting(file, node, key)
        if called == "vars":
            return Formatting(file, node, f"{file.span(mapping.args[0]).text}.{key}")
    text = file.span(mapping).text
    return Formatting(file, node, f'{text if is_primary(text) else f"({text})"}["{key}"]')


def grouped(file: Scopes, node: ast.AST) -> Span:
    """An item of a list, with the parentheses that it may stand in. The last one before its end is the list's."""
    span, text = file.span(node), file.source.plain
    outer = file.span(file.parents[node])
    while text[: span.start].rstrip().endswith("(") and text[span.end :].lstrip().startswith(")"):
        wider = Span(file.source, text.rindex("(", 0, span.start), text.index(")", span.end) + 1)
        if wider.end >= outer.end:
            break
        span = wider
    return span


def _arguments(file: Scopes, call: ast.Call) -> list[Span]:
    return [*(grouped(file, each) for each in call.args), *map(file.span, call.keywords)]


def _from_keywords(file: Scopes, node: ast.expr, call: ast.Call, key: str) -> Formatting:
    for at, keyword in enumerate(call.keywords, len(call.args)):
        if keyword.arg == key:
            return Formatting(
                file, node, file.span(keyword.value).text, (_without(file, call, _arguments(file, call), at),)
            )
    mappings = [each.value for each in call.keywords if each.arg is None]
    mappings += call.args if getattr(call.func, "attr", "") != "format" else []
    if len(mappings) != 1:
        raise _unclear(file, node)
    return _from_mapping(file, node, mappings[0], key)


def _by_percent(modules: Modules, file: Scopes, node: ast.BinOp, field: Field, alone: bool) -> Formatting:
    if field.key:
        found = _from_mapping(file, node, node.right, field.key)
        emptied = found.removal and len(getattr(node.right, "keys", ())) == 1
        return (
            Formatting(file, node, found.expression, (_without_operands(file, node, field, alone),))
            if emptied
            else found
        )
    items = node.right.elts if isinstance(node.right, ast.Tuple) else [node.right]
    name = modules.meaning(file, node.right)
    packed = isinstance(name, Name) and any(isinstance(name.file.assigned(each), ast.Tuple) for each in name.bindings)
    if packed or len(items) != len(field.keys) or any(isinstance(each, ast.Starred) for each in items):
        raise _unclear(file, node)
    if len(items) == 1:
        removal = _without_operands(file, node, field, alone)
    elif len(items) == 2:  # what is left must stay a tuple
        kept = file.span(items[1 - field.index])
        removal = Edit(file.span(node.right), f"({file.source.text[kept.start : kept.end]},)")
    else:
        removal = _without(file, node.right, [grouped(file, each) for each in items], field.index)
    return Formatting(file, node, file.span(items[field.index]).text, (removal,), needed=True)


def _by_position(file: Scopes, call: ast.Call, field: Field) -> Formatting:
    at = int(field.key) if field.key else field.keys[: field.index].count("")
    if at >= len(call.args) or any(isinstance(each, ast.Starred) for each in call.args):
        raise _unclear(file, call)
    if not field.key and len(call.args) != field.keys.count(""):
        raise _unclear(file, call)
    # A numbered field's value stays where later ones would get other numbers.
    removal = (_without(file, call, _arguments(file, call), at),) if not field.key or at + 1 == len(call.args) else ()
    return Formatting(file, call, file.span(call.args[at]).text, removal, needed=not field.key)


def _by_replace(modules: Modules, file: Scopes, call: ast.Call, field: Field) -> Formatting | None:
    if len(call.args) != 2 or modules.constant(file, call.args[0]) != field.key:
        return None
    given = call.args[1]
    if not isinstance(given, ast.Call) or dotted_name(given.func) not in ("str", "repr") or len(given.args) != 1:
        raise _unclear(file, call)
    dot = file.source.plain.rindex(".", 0, file.span(call.func).end)
    removal = Span(file.source, len(file.source.plain[:dot].rstrip(" \t")), file.span(call).end).replace("")
    return Formatting(file, call, file.span(given.args[0]).text, (removal,))


def formatting_at(modules: Modules, use: Use, field: Field, alone: bool) -> Formatting | None:
    """What fills the field, if this use of its text does. With `alone`, the text is all of one literal."""
    file, parent, call = use.file, use.parent, use.method_call
    if field.style == "%":
        formats = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mod) and parent.left is use.node
        found = _by_percent(modules, file, parent, field, alone) if formats and isinstance(parent, ast.BinOp) else None
    elif call is None or use.member not in _METHODS.get(field.style, ()):
        found = None
    elif field.style == "replace":
        found = _by_replace(modules, file, call, field)
    elif field.key.isidentifier():
        found = _from_keywords(file, call, call, field.key)
    elif field.key.isdigit() or not field.key:
        found = _by_position(file, call, field)
    else:
        raise _unclear(file, call)
    # Text that was joined to it may have a field for the same value.
    return Formatting(file, found.node, found.expression) if found and not alone and not found.needed else found
