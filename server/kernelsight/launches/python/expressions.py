"""Evaluates expressions."""

from __future__ import annotations

import ast
import builtins
import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from kernelsight.launches.python import arrays, files, natives, operators, strings
from kernelsight.launches.python.operators import FAILURES, Gap, computed, derived, failed, items, truth
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Function,
    Imported,
    Instance,
    Method,
    Module,
    OneOf,
    Scope,
    Site,
    Symbol,
    Value,
    is_known,
    join,
    join_all,
    unknown,
    why_unknown,
)
from kernelsight.model.mapped import MappedText
from kernelsight.syntax.python import literals

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter


def library_value(name: str, site: Site | None = None) -> Value:
    if name in natives.CONSTANTS:
        return natives.CONSTANTS[name]
    return Symbol("name", name, site=site, data=arrays.of_name(name))


def _interpolate(node: ast.JoinedStr, site: Site, texts: list[str]) -> str:
    """An f-string, from the text of each of its parts."""
    fields = (text for text, part in zip(texts, node.values, strict=True) if isinstance(part, ast.FormattedValue))
    scanned = (p if isinstance(p, str) else literals.fill(p, next(fields, "")) for p in literals.scan(site.span))
    text, plain = MappedText.concat(scanned), strings.join("", texts)
    return text if text == plain else plain


class Evaluator:
    """Has one method for each kind of expression, named after its `ast` class."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter

    def __call__(self, node: ast.expr, scope: Scope) -> Value:
        self._run.spend()
        site = Site(scope.source, node, scope)
        handler: Callable[[Any, Scope, Site], Value] | None = getattr(self, f"_{type(node).__name__.lower()}", None)
        return handler(node, scope, site) if handler else unknown("it is not a plain expression", site)

    def lookup(self, name: str, scope: Scope, time: int | None = None) -> Value:
        """What a name means in a scope, now or at an earlier time; MISSING if it is not defined."""
        if (owner := scope.owner(name)) and name in owner.values:
            value = owner.values[name] if time is None else owner.at(name, time)[0]
            return self.attribute(value.module, value.name, None) if isinstance(value, Imported) else value
        stars = [module for each in scope.chain() for module in reversed(each.stars)]
        for module in stars:
            if isinstance(module, Module) and (found := self._run.member(module, name)) is not MISSING:
                return found
        if "math" in stars and hasattr(math, name):
            return library_value(f"math.{name}")
        if hasattr(builtins, name):
            return Symbol("name", f"builtins.{name}")
        libraries = [module for module in stars if isinstance(module, str) and module != "math"]
        return library_value(f"{libraries[0]}.{name}") if libraries else MISSING

    def attribute(self, base: Value, name: str, site: Site | None) -> Value:
        found = MISSING
        if isinstance(base, OneOf):
            return OneOf(tuple(self.attribute(option, name, site) for option in base.options))
        if isinstance(base, Symbol):
            if base.op == "name":
                return library_value(f"{base.name}.{name}", site)
            if (found := arrays.attribute(base, name)) is MISSING:
                found = Symbol("attribute", name, (base,), site=site)
                found.data = arrays.of_attribute(found)
        elif isinstance(base, Module):
            found = self._run.member(base, name)
        elif isinstance(base, Instance):
            found = base.attributes.get(name, MISSING)
            found = self._bind(base.kind.find(name), base, site) if found is MISSING else found
        elif isinstance(base, Class):
            found = self._bind(base.find(name), base, site)
        elif isinstance(base, PurePath) and (part := files.attribute(base, name)) is not MISSING:
            return part
        elif not isinstance(base, Function | Method) and base is not None:
            return Method(base, name)
        return unknown(f"`{name}` is not set in any code that could be read", site) if found is MISSING else found

    def _bind(self, member: Value, through: Instance | Class, site: Site | None) -> Value:
        if not isinstance(member, Function) or "staticmethod" in member.marks:
            return member
        if "classmethod" in member.marks:
            return replace(member, receiver=through.kind if isinstance(through, Instance) else through)
        if isinstance(through, Class):
            return member
        bound = replace(member, receiver=through)
        return (
            self._run.calls.call(bound, [], {}, site)
            if site and member.marks & {"property", "cached_property"}
            else bound
        )

    def sequence(self, nodes: list[ast.expr], scope: Scope) -> list[Value]:
        """The values of a list of expressions, with a gap for `*items` that are not known."""
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                spread = self(node.value, scope)
                listed = items(spread)
                values += [Gap("unknown", why_unknown(spread))] if listed is None else listed
            else:
                values.append(self(node, scope))
        return values

    def _constant(self, node: ast.Constant, _scope: Scope, site: Site) -> Value:
        if not isinstance(node.value, str):
            return node.value
        text = MappedText.concat(part for part in literals.scan(site.span) if isinstance(part, str))
        return text if text == node.value else node.value  # inside an f-string, positions may be wrong

    def _joinedstr(self, node: ast.JoinedStr, scope: Scope, site: Site) -> Value:
        texts = [self._field(part, scope, site) for part in node.values]
        return computed(partial(_interpolate, node, site), (texts,), site)

    def _field(self, part: ast.expr, scope: Scope, site: Site) -> Value:
        if not isinstance(part, ast.FormattedValue):
            return getattr(part, "value", "")
        value = self(part.value, scope)
        spec = [self._field(each, scope, site) for each in getattr(part.format_spec, "values", ())]
        conversion = chr(part.conversion) if part.conversion > 0 else None
        return computed(lambda given, words: strings.formatted(given, conversion, "".join(words)), (value, spec), site)

    def _name(self, node: ast.Name, scope: Scope, site: Site) -> Value:
        value = self.lookup(node.id, scope)
        return unknown(f"`{node.id}` is not defined", site) if value is MISSING else value

    def _attribute(self, node: ast.Attribute, scope: Scope, site: Site) -> Value:
        base, method = self(node.value, scope), scope.function
        if isinstance(base, Symbol) and base.callee == "builtins.super" and method and method.receiver:
            parents = [each for kind in self._run.classes if kind.scope is method.scope for each in kind.bases]
            for member in (each.find(node.attr) for each in parents if isinstance(each, Class)):
                if member is not MISSING:
                    return self._bind(member, method.receiver, site)
        return self.attribute(base, node.attr, site)

    def _subscript(self, node: ast.Subscript, scope: Scope, site: Site) -> Value:
        return operators.item(self(node.value, scope), self(node.slice, scope), site)

    def _slice(self, node: ast.Slice, scope: Scope, _site: Site) -> Value:
        return slice(*(part and self(part, scope) for part in (node.lower, node.upper, node.step)))

    def _tuple(self, node: ast.Tuple, scope: Scope, _site: Site) -> Value:
        return tuple(self.sequence(node.elts, scope))

    def _list(self, node: ast.List, scope: Scope, _site: Site) -> Value:
        return self._run.born(self.sequence(node.elts, scope))

    def _set(self, node: ast.Set, scope: Scope, site: Site) -> Value:
        return self._collect(set, self.sequence(node.elts, scope), site)

    def _dict(self, node: ast.Dict, scope: Scope, site: Site) -> Value:
        pairs: list[Value] = []
        for key, part in zip(node.keys, node.values, strict=True):
            value = self(part, scope)
            if key:
                pairs.append((self(key, scope), value))
            else:
                pairs += value.items() if isinstance(value, dict) else [(Gap("unknown", why_unknown(value)), value)]
        return self._collect(dict, pairs, site)

    def _collect(self, kind: Callable[[Any], Value], values: list[Value], site: Site) -> Value:
        try:
            return self._run.born(kind(values))
        except FAILURES as error:
            return failed(error, site)

    def _binop(self, node: ast.BinOp, scope: Scope, site: Site) -> Value:
        return operators.apply(node.op, (self(node.left, scope), self(node.right, scope)), site)

    def _unaryop(self, node: ast.UnaryOp, scope: Scope, site: Site) -> Value:
        operand = self(node.operand, scope)
        if not isinstance(node.op, ast.Not):
            return operators.apply(node.op, (operand,), site)
        return derived(operand, site) if truth(operand) is None else not truth(operand)

    def _boolop(self, node: ast.BoolOp, scope: Scope, site: Site) -> Value:
        decisive = isinstance(node.op, ast.Or)
        doubts: list[Value] = []
        for part in node.values:
            with self._run.doubting() if doubts else contextlib.nullcontext():
                value = self(part, scope)
            if truth(value) is decisive:
                return derived(doubts, site) if doubts and not isinstance(value, bool) else value
            doubts += [value] if truth(value) is None else []
        return value if not doubts or doubts == [value] else derived(doubts, site)

    def _compare(self, node: ast.Compare, scope: Scope, site: Site) -> Value:
        values = self.sequence([node.left, *node.comparators], scope)
        answers = [operators.compare(op, a, b, site) for op, a, b in zip(node.ops, values, values[1:], strict=False)]
        if len(answers) == 1 or any(answer is False for answer in answers):
            return answers[0] if len(answers) == 1 else False
        return True if is_known(answers) else derived(answers, site)

    def _ifexp(self, node: ast.IfExp, scope: Scope, site: Site) -> Value:
        chosen = truth(self(node.test, scope))
        if chosen is None:
            with self._run.doubting():
                return join(self(node.body, scope), self(node.orelse, scope), site)
        return self(node.body if chosen else node.orelse, scope)

    def _namedexpr(self, node: ast.NamedExpr, scope: Scope, _site: Site) -> Value:
        value = self(node.value, scope)
        self._run.statements.assign(node.target, value, scope)
        return value

    def _lambda(self, node: ast.Lambda, scope: Scope, _site: Site) -> Value:
        return self._run.calls.define(node, scope)

    def _await(self, node: ast.Await, scope: Scope, _site: Site) -> Value:
        return self(node.value, scope)

    def _call(self, node: ast.Call, scope: Scope, site: Site) -> Value:
        callee, arguments = self(node.func, scope), self.sequence(node.args, scope)
        keywords: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self(keyword.value, scope)
            if keyword.arg:
                keywords[keyword.arg] = value
            else:
                known = isinstance(value, dict) and is_known(list(value))
                keywords |= {str(key): each for key, each in value.items()} if known else {"**": derived(value, site)}
        return self._run.calls.call(callee, arguments, keywords, site)

    def _rounds(self, generators: list[ast.comprehension], scope: Scope, doubts: list[Value]) -> Iterator[None]:
        """Binds the targets of a comprehension for each of its items. What cannot be decided joins `doubts`."""
        if not generators:
            yield
            return
        iterable = self(generators[0].iter, scope)
        listed = items(iterable)
        doubts += [iterable] if listed is None else []
        for value in [self._run.statements.some_item(iterable, None)] if listed is None else listed:
            self._run.statements.assign(generators[0].target, value, scope)
            tests = [self(test, scope) for test in generators[0].ifs]
            doubts += (test for test in tests if truth(test) is None)
            if all(truth(test) is not False for test in tests):
                yield from self._rounds(generators[1:], scope, doubts)

    def _comprehend(self, node: Any, scope: Scope, site: Site, kind: Callable[[Any], Value]) -> Value:
        inner = Scope(scope.source, replace(scope, is_class=False) if scope.is_class else scope)
        doubts: list[Value] = []
        values = [
            (self(node.key, inner), self(node.value, inner)) if kind is dict else self(node.elt, inner)
            for _ in self._rounds(node.generators, inner, doubts)
        ]
        if doubts:
            gap = Gap("unknown", why_unknown(doubts))
            values.append((gap, join_all(value for _, value in values) if values else None) if kind is dict else gap)
        return self._collect(kind, values, site)

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp, scope: Scope, site: Site) -> Value:
        return self._comprehend(node, scope, site, list)

    _generatorexp = _listcomp

    def _setcomp(self, node: ast.SetComp, scope: Scope, site: Site) -> Value:
        return self._comprehend(node, scope, site, set)

    def _dictcomp(self, node: ast.DictComp, scope: Scope, site: Site) -> Value:
        return self._comprehend(node, scope, site, dict)
