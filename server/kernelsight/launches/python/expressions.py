"""Evaluates expressions."""

from __future__ import annotations

import ast
import builtins
import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from kernelsight.launches.python import arrays, files, mentions, natives, operators, strings
from kernelsight.launches.python.aliases import linked
from kernelsight.launches.python.budget import QUICK_LENGTH, charge_for
from kernelsight.launches.python.conditions import Condition
from kernelsight.launches.python.operators import FAILURES, computed, derived, failed, items, truth
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Function,
    Gap,
    Imported,
    Instance,
    Method,
    Module,
    OneOf,
    Scope,
    Site,
    Symbol,
    Value,
    clock,
    is_known,
    join_all,
    note_fork,
    unknown,
    why_unknown,
)
from kernelsight.model.mapped import MappedText
from kernelsight.model.recent import recent
from kernelsight.model.text import Source
from kernelsight.syntax.python import literals
from kernelsight.syntax.python.module import span_of

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter


_ADDRESSES = ("ptr", "data_ptr", "ctypes", "device_ctypes_pointer", "__cuda_array_interface__", "__array_interface__")
_SETTLING_ROUNDS = 4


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


def _is_plain(value: Value) -> bool:
    return value is not None and not isinstance(value, Function | Method)


@recent(4096)
def _literal(source: Source, node: ast.Constant) -> Value:
    text = MappedText.concat(part for part in literals.scan(span_of(source, node)) if isinstance(part, str))
    return text if text == node.value else node.value  # inside an f-string, positions may be wrong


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
            value = self.imported(value) if isinstance(value, Imported) else value
            return self._run.sharing.variable(owner, name, value) if self._run.wary else value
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

    def imported(self, name: Imported) -> Value:
        found = self._run.member(name.module, name.name, name.time)
        return unknown(f"`{name.name}` is not set in any code that could be read") if found is MISSING else found

    def attribute(self, base: Value, name: str, site: Site | None) -> Value:
        found = MISSING
        if isinstance(base, OneOf):
            return OneOf(tuple(self.attribute(option, name, site) for option in base.options))
        if isinstance(base, Symbol):
            if base.op == "name":
                return library_value(f"{base.name}.{name}", site)
            if base.choices and not self._run.wary:
                found = self._run.likely.of_each(base, lambda each: self.attribute(each, name, site), site)
            if found is not MISSING:
                return found
            if (found := arrays.attribute(base, name)) is MISSING:
                found = Symbol("attribute", name, (base,), site=site)
                found.data = arrays.of_attribute(found)
                linked(found)
            if name in _ADDRESSES and self._run.wary:
                self._run.forgetting.written(base)
        elif isinstance(base, Module):
            found = self._run.member(base, name)
        elif isinstance(base, Instance | Class):
            if isinstance(base, Instance) and site and not self._run.wary:
                self._run.likely.attribute(base, name, site)
            found = self._run.objects.get(base, name, site)
        elif isinstance(base, PurePath) and (part := files.attribute(base, name)) is not MISSING:
            return part
        elif isinstance(base, PurePath) or (_is_plain(base) and callable(getattr(base, name, None))):
            return Method(base, name)
        elif _is_plain(base):
            return unknown("it is not plain data", site, sources=(base,))
        if found is MISSING:
            return unknown(f"`{name}` is not set in any code that could be read", site, sources=(base,))
        return found

    def item(self, base: Value, index: Value, site: Site) -> Value:
        if self._run.wary and isinstance(base, tuple | list | dict) and not operators.is_decided(base, index):
            return derived((base, index), site) if isinstance(index, slice) else self._run.forgetting.any_of(base, site)
        found = MISSING
        if isinstance(base, Instance) and not self._run.wary:
            found = self._run.likely.special(base, "__getitem__", [index], site)
        elif isinstance(base, Symbol) and base.choices and not self._run.wary:
            found = self._run.likely.of_each(base, lambda each: self.item(each, index, site), site)
        if found is not MISSING:
            return found
        found = operators.item(base, index, site)
        return self._run.born(found) if isinstance(index, slice) else found

    def operation(self, op: ast.AST, operands: tuple[Value, ...], site: Site) -> Value:
        if operators.length_of(op, operands) > QUICK_LENGTH and not self._run.patient:
            with self._run.skipping():
                return unknown("it is too large to work out", site, sources=operands)
        return self._run.born(operators.apply(op, operands, site))

    def sequence(self, nodes: list[ast.expr], scope: Scope) -> list[Value]:
        """The values of a list of expressions, with a gap for `*items` that are not known."""
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                spread = self(node.value, scope)
                listed = items(spread)
                values += [Gap("unknown", why_unknown(spread), sources=(spread,))] if listed is None else listed
            else:
                values.append(self(node, scope))
        return values

    def _constant(self, node: ast.Constant, _scope: Scope, site: Site) -> Value:
        return _literal(site.source, node) if isinstance(node.value, str) else node.value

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
        if isinstance(base, Symbol) and base.callee == "builtins.super" and method:
            first = next(iter((*method.node.args.posonlyargs, *method.node.args.args)), None)
            receiver = scope.values.get(first.arg) if first else None
            if isinstance(receiver, Instance | Class):
                member = self._run.objects.inherited(receiver, method, node.attr, site)
                if member is not MISSING:
                    return member
        return self.attribute(base, node.attr, site)

    def _subscript(self, node: ast.Subscript, scope: Scope, site: Site) -> Value:
        return self.item(self(node.value, scope), self(node.slice, scope), site)

    def _slice(self, node: ast.Slice, scope: Scope, _site: Site) -> Value:
        return slice(*(part and self(part, scope) for part in (node.lower, node.upper, node.step)))

    def _tuple(self, node: ast.Tuple, scope: Scope, site: Site) -> Value:
        return operators.bounded(tuple(self.sequence(node.elts, scope)), site)

    def _list(self, node: ast.List, scope: Scope, _site: Site) -> Value:
        return self._run.born(self.sequence(node.elts, scope))

    def _set(self, node: ast.Set, scope: Scope, site: Site) -> Value:
        return self._collect(set, self.sequence(node.elts, scope), site)

    def _dict(self, node: ast.Dict, scope: Scope, site: Site) -> Value:
        pairs: list[Value] = []
        for key, part in zip(node.keys, node.values, strict=True):
            if key:
                pairs.append((self(key, scope), self(part, scope)))
            else:
                value = self(part, scope)
                pairs += value.items() if isinstance(value, dict) else [(Gap("unknown", why_unknown(value)), value)]
        return self._collect(dict, pairs, site)

    def _collect(self, kind: Callable[[Any], Value], values: list[Value], site: Site) -> Value:
        try:
            made = self._run.born(kind(values))
        except FAILURES as error:
            return failed(error, site)
        charge_for(made)
        # The order of a set is not known, nor whether a key that is not known equals another.
        unknown_keys = kind is dict and any(isinstance(key, Symbol) and not operators.is_key(key) for key in made)
        if self._run.wary and (unknown_keys or (kind is set and len(made) > 1)):
            self._run.spoil(made, site)
        return made

    def _binop(self, node: ast.BinOp, scope: Scope, site: Site) -> Value:
        return self.operation(node.op, (self(node.left, scope), self(node.right, scope)), site)

    def _unaryop(self, node: ast.UnaryOp, scope: Scope, site: Site) -> Value:
        operand = self(node.operand, scope)
        if not isinstance(node.op, ast.Not):
            return operators.apply(node.op, (operand,), site)
        return derived(operand, site) if truth(operand) is None else not truth(operand)

    def _boolop(self, node: ast.BoolOp, scope: Scope, site: Site) -> Value:
        decisive = isinstance(node.op, ast.Or)
        doubts: list[Value] = []
        for part in node.values:
            with self._run.doubting(Condition(tuple(doubts))) if doubts else contextlib.nullcontext():
                value = self(part, scope)
            if truth(value) is decisive:
                as_a_test = isinstance(value, bool) and not self._run.wary
                return derived((*doubts, value), site) if doubts and not as_a_test else value
            doubts += [value] if truth(value) is None else []
        return value if not doubts or (len(doubts) == 1 and doubts[0] is value) else derived((*doubts, value), site)

    def _compare(self, node: ast.Compare, scope: Scope, site: Site) -> Value:
        left, answers = self(node.left, scope), list[Value]()
        for op, part in zip(node.ops, node.comparators, strict=True):
            with self._run.doubting() if not is_known(answers) else contextlib.nullcontext():
                listed = isinstance(part, ast.Set) and isinstance(op, ast.In | ast.NotIn)
                right = tuple(self.sequence(getattr(part, "elts", []), scope)) if listed else self(part, scope)
            answers.append(operators.compare(op, left, right, site))
            if answers[-1] is False and (is_known(answers) or not self._run.wary):
                return False
            left = right
        return answers[0] if len(answers) == 1 else True if is_known(answers) else derived(answers, site)

    def _ifexp(self, node: ast.IfExp, scope: Scope, site: Site) -> Value:
        test = self(node.test, scope)
        if (chosen := truth(test)) is not None:
            return self(node.body if chosen else node.orelse, scope)
        values = []
        for part in (node.body, node.orelse):
            with self._run.doubting(Condition(test)):
                values.append(self(part, scope))
        with self._run.doubting(Condition(test)):
            return note_fork(self._run.join(values[0], values[1], site), test, *values)

    def _namedexpr(self, node: ast.NamedExpr, scope: Scope, _site: Site) -> Value:
        value = self(node.value, scope)
        self._run.statements.bind(node.target.id, value, scope, node.target, self._run.wary and self._run.doubt)
        return value

    def _yield(self, node: ast.Yield | ast.YieldFrom, scope: Scope, site: Site) -> Value:
        if self._run.wary and node.value:
            self._run.forgetting.forget(self(node.value, scope))
        return unknown("it is not a plain expression", site)

    _yieldfrom = _yield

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

    def _rounds(
        self, generators: list[ast.comprehension], scope: Scope, doubts: list[Value], each_item: Callable[[], None]
    ) -> None:
        """Binds the targets of a comprehension for each of its items. What cannot be decided joins `doubts`."""
        if not generators:
            return each_item()
        run, iterable = self._run, self(generators[0].iter, scope)

        def one_round(value: Value) -> None:
            run.statements.assign(generators[0].target, value, scope)
            with contextlib.ExitStack() as stack:
                for test in (self(each, scope) for each in generators[0].ifs):
                    if truth(test) is False:
                        return
                    if truth(test) is None:
                        doubts.append(test)
                        stack.enter_context(run.doubting(Condition(test)))
                self._rounds(generators[1:], scope, doubts, each_item)

        listed, steps, events, impatient = items(iterable), run.steps.steps, len(run.events), False
        for value in listed or ():
            run.spend()
            if (impatient := run.is_impatient(steps, events)) or run.steps.is_low:
                break
            one_round(value)
        else:
            if listed is not None:
                return None
        with run.skipping() if impatient else contextlib.nullcontext():
            doubts.append(iterable if listed is None else unknown("it takes too long to work out"))
            for _ in range(_SETTLING_ROUNDS if run.wary else 1):
                losses, start = len(run.losses), next(clock)
                with run.doubting():
                    one_round(run.statements.some_item(iterable, None))
                if all(time > start for time in run.losses[losses:]):
                    break
        return None

    def _comprehend(self, node: Any, scope: Scope, site: Site, kind: Callable[[Any], Value]) -> Value:
        inner = Scope(scope.source, replace(scope, is_class=False) if scope.is_class else scope)
        doubts: list[Value] = []
        values: list[Value] = []

        def each_item() -> None:
            values.append((self(node.key, inner), self(node.value, inner)) if kind is dict else self(node.elt, inner))

        lazy = self._run.wary and isinstance(node, ast.GeneratorExp)
        with self._run.doubting() if lazy else contextlib.nullcontext():
            self._rounds(node.generators, inner, doubts, each_item)
        if self._run.wary and any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
            self._run.forgetting.volatile(scope, set(mentions.of(node).assigned))
        if doubts:
            gap = Gap("unknown", why_unknown(doubts), sources=tuple(doubts))
            example = join_all(value for _, value in values[-64:]) if values and kind is dict else None
            values.append((gap, None if self._run.wary else example) if kind is dict else gap)
        return self._collect(kind, values, site)

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp, scope: Scope, site: Site) -> Value:
        return self._comprehend(node, scope, site, list)

    _generatorexp = _listcomp

    def _setcomp(self, node: ast.SetComp, scope: Scope, site: Site) -> Value:
        return self._comprehend(node, scope, site, set)

    def _dictcomp(self, node: ast.DictComp, scope: Scope, site: Site) -> Value:
        return self._comprehend(node, scope, site, dict)
